"""The kinds of entry that we put in a settings file. Each can find itself there again."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agent_memory.connect.agent import NAME
from agent_memory.connect.wiring import Keys
from agent_memory.setup.commands import STORE_VARIABLE, hook_event
from agent_memory.setup.document import Document, SettingsError


class Entry(ABC):
    """Something that we add to a settings file. `purpose` names it in the plan and in `doctor`."""

    purpose: str

    @abstractmethod
    def add(self, document: Document) -> None:
        """Add the entry or bring it up to date. What is already right is left alone."""

    @abstractmethod
    def locations(self, document: Document) -> list[Keys]:
        """Return the paths at which the entry is now, up to date or not, in text order."""

    def remove_from(self, document: Document, original: Document) -> None:
        """Remove the entry. `original` is the document from before we first changed it."""
        while locations := self.locations(document):
            remove(document, locations[-1], original)


@dataclass(frozen=True)
class Hooks(Entry):
    """Our hook for each of an agent's events."""

    under: Keys
    handlers: dict[str, dict[str, Any]]  # by event
    groups: dict[str, dict[str, Any]] | None  # the keys beside `hooks`, where handlers are grouped
    purpose = "hooks"

    def add(self, document: Document) -> None:
        for event, handler in self.handlers.items():
            events = (*self.under, event)
            location = next(
                (p for p in self.locations(document) if p[: len(events)] == events), None
            )
            if location is None:
                # At the end, since Codex knows the hooks that it trusts by their positions.
                if self.groups is None:
                    document.append(events, handler)
                else:
                    document.append(events, self.groups[event] | {"hooks": [handler]})
                continue
            for key, value in handler.items():
                if key not in document.get(location) or _our_command({key: value}):
                    document.set((*location, key), value)
            self._widen_matcher(document, event, location)
        for location in reversed(self.locations(document)):
            if location[len(self.under)] not in self.handlers:  # an event we no longer hook
                remove(document, location, None)

    def _widen_matcher(self, document: Document, event: str, location: Keys) -> None:
        """Extend a matcher that an earlier version wrote. One that the user has changed stays."""
        if self.groups is None:
            wanted = self.handlers[event].get("matcher", "")
        else:
            wanted = self.groups[event].get("matcher", "")
            location = location[: len(self.under) + 2]  # the event, and the group's position
        group = document.get(location)
        is_ours_alone = len(group.get("hooks", [group])) == 1
        if is_ours_alone and wanted.startswith(f"{group.get('matcher')}|"):
            document.set((*location, "matcher"), wanted)

    def locations(self, document: Document) -> list[Keys]:
        return [
            location
            for event, items in (document.get(self.under, dict) or {}).items()
            for location, handler in _handlers((*self.under, event), items)
            if _our_command(handler)
        ]

    def commands(self, document: Document) -> list[str]:
        """Return the commands of our hooks, as the document has them."""
        return [_our_command(document.get(location)) for location in self.locations(document)]


def _handlers(keys: Keys, items: Any) -> Iterator[tuple[Keys, dict[str, Any]]]:
    """Yield each handler in an event's list with its path, looking inside groups too."""
    for number, item in enumerate(items if isinstance(items, list) else ()):
        if isinstance(item, dict):
            yield (*keys, number), item
            yield from _handlers((*keys, number, "hooks"), item.get("hooks"))


def _our_command(handler: dict[str, Any]) -> str:
    """Return a handler's command if we wrote it, or else ""."""
    command = handler.get("command") or handler.get("bash")
    return command if isinstance(command, str) and hook_event(command) else ""


@dataclass(frozen=True)
class Server(Entry):
    """The registration of our MCP server."""

    keys: Keys
    launch: dict[str, Any]  # the command and its environment, which are kept up to date
    defaults: dict[str, Any]  # which the person may change
    purpose = "MCP server"

    def add(self, document: Document) -> None:
        present = document.get(self.keys, dict)
        if not present:
            document.set(self.keys, self.defaults | {k: v for k, v in self.launch.items() if v})
            return
        if not self.locations(document):
            raise SettingsError(f"it has another MCP server named {NAME}; rename that one")
        for key, value in self.defaults.items():
            if key not in present:
                document.set((*self.keys, key), value)
        for key, value in self.launch.items():
            variable = (*self.keys, key, STORE_VARIABLE)
            if not isinstance(value, dict):
                document.set((*self.keys, key), value)
            elif value:
                document.set(variable, value[STORE_VARIABLE])
            elif document.get(variable):
                remove(document, variable, None)

    def locations(self, document: Document) -> list[Keys]:
        names = map(os.path.basename, self.command(document))
        return [self.keys] if {NAME, "agent_memory"}.intersection(names) else []

    def command(self, document: Document) -> list[str]:
        """Return the server's command and arguments, as the document has them."""
        present = document.get(self.keys, dict) or {}
        parts = (present.get(key) or [] for key in ("command", "args"))
        return [str(w) for part in parts for w in (part if isinstance(part, list) else [part])]

    def environment(self, document: Document) -> dict[str, str]:
        """Return the server's environment, as the document has it."""
        key = next(key for key, value in self.launch.items() if isinstance(value, dict))
        return {k: str(v) for k, v in (document.get((*self.keys, key), dict) or {}).items()}


@dataclass(frozen=True)
class ListRule(Entry):
    """An item in a list, such as an allow list."""

    keys: Keys
    rule: str
    purpose = "allow list"

    def add(self, document: Document) -> None:
        if not self.locations(document):
            document.append(self.keys, self.rule)

    def locations(self, document: Document) -> list[Keys]:
        rules = document.get(self.keys, list) or []
        return [(*self.keys, number) for number, rule in enumerate(rules) if rule == self.rule]


@dataclass(frozen=True)
class TableRule(Entry):
    """A rule in a table of patterns, in which the last match wins."""

    table: str
    pattern: str
    verdict: str
    purpose = "allow list"

    def add(self, document: Document) -> None:
        for_all = document.get((self.table,))
        if isinstance(for_all, str):  # one verdict for every tool
            document.set((self.table,), {"*": for_all})
        if not self.locations(document):
            document.set((self.table, self.pattern), self.verdict)

    def locations(self, document: Document) -> list[Keys]:
        table = document.get((self.table,))
        is_present = isinstance(table, dict) and self.pattern in table
        return [(self.table, self.pattern)] if is_present else []


@dataclass(frozen=True)
class Retired(Entry):
    """A value that an earlier version set, and that we now only remove."""

    keys: Keys
    value: Any
    purpose = Server.purpose

    def add(self, document: Document) -> None:
        pass

    def locations(self, document: Document) -> list[Keys]:
        return [self.keys] if document.get(self.keys) == self.value else []

    def remove_from(self, document: Document, original: Document) -> None:
        if not self.locations(original):  # or the user had set it before we came
            super().remove_from(document, original)


@dataclass(frozen=True)
class DisabledSetting(Entry):
    """A setting that we make false. Unlike other entries, it replaces the user's value."""

    keys: tuple[str, ...]
    name: str  # its key in the record of the memory switch
    earlier: Any  # its value before: None if it had none, False if we have not changed it
    purpose = "its own memory"

    def add(self, document: Document) -> None:
        if document.get(self.keys) is not False:
            document.set(self.keys, False)

    def locations(self, document: Document) -> list[Keys]:
        is_our_change = document.get(self.keys) is False and self.earlier is not False
        return [self.keys] if is_our_change else []

    def remove_from(self, document: Document, original: Document) -> None:
        if self.earlier is None:
            super().remove_from(document, original)
        elif self.locations(document):
            document.set(self.keys, self.earlier)


@dataclass(frozen=True)
class Values(Entry):
    """The keys of a file that is all ours."""

    values: dict[str, Any]
    purpose = "plugin"

    def add(self, document: Document) -> None:
        for key, value in self.values.items():
            document.set((key,), value)

    def locations(self, document: Document) -> list[Keys]:
        return [(key,) for key in self.values if key in document.data]


@dataclass(frozen=True)
class ExpectedKey(Entry):
    """A key that the agent's own command adds and removes."""

    keys: Keys
    purpose = "plugin"

    def add(self, document: Document) -> None:
        pass

    def locations(self, document: Document) -> list[Keys]:
        return [] if document.get(self.keys) is None else [self.keys]


def remove(document: Document, keys: Keys, original: Document | None) -> None:
    """Remove a value, and any containers that are left empty and were not in the original."""
    document.remove(keys)
    while len(keys) > 1:
        keys = keys[:-1]
        parent = _get_or_none(document, keys)
        if parent is None:
            return
        is_group = isinstance(keys[-1], int)  # a group of hooks, whose list has just been removed
        if (parent and not is_group) or (original and _has_named_key(original, keys)):
            return
        document.remove(keys)


def _has_named_key(document: Document, keys: Keys) -> bool:
    """Return whether a path exists. One through a list never counts, as positions shift."""
    return all(isinstance(key, str) for key in keys) and _get_or_none(document, keys) is not None


def _get_or_none(document: Document, keys: Keys) -> Any:
    try:
        return document.get(keys)
    except SettingsError:
        return None
