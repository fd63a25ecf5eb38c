"""The kinds of thing that we put in a settings file. Each can find itself there again."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from agent_memory.connect.agent import NAME
from agent_memory.setup.commands import STORE_VARIABLE, hook_event
from agent_memory.setup.document import Document, Keys, SettingsError


class Entry(ABC):
    purpose: str

    @abstractmethod
    def add(self, document: Document) -> None:
        """Or bring it up to date. What is as it should be is left alone."""

    @abstractmethod
    def places(self, document: Document) -> list[Keys]:
        """Where it is now, up to date or not, in the order of the text."""

    def take_out(self, document: Document, original: Document) -> None:
        while places := self.places(document):
            remove(document, places[-1], original)


@dataclass(frozen=True)
class Hooks(Entry):
    under: Keys
    handlers: dict[str, dict[str, Any]]  # by event
    groups: dict[str, dict[str, Any]] | None  # the keys beside `hooks`, where handlers are grouped
    purpose = "hooks"

    def add(self, document: Document) -> None:
        for event, handler in self.handlers.items():
            events = (*self.under, event)
            place = next((p for p in self.places(document) if p[: len(events)] == events), None)
            if place is None:
                # At the end, since Codex knows the hooks that it trusts by their positions.
                is_flat = self.groups is None
                group = {} if self.groups is None else self.groups[event]
                document.append(events, handler if is_flat else group | {"hooks": [handler]})
                continue
            for key, value in handler.items():
                if key not in document.get(place) or _command({key: value}):
                    document.set((*place, key), value)
            self._widen_matcher(document, event, place)
        for place in reversed(self.places(document)):
            if place[len(self.under)] not in self.handlers:  # an earlier version's
                remove(document, place, None)

    def _widen_matcher(self, document: Document, event: str, place: Keys) -> None:
        """An earlier version's, which ours only adds to. One that the person has changed stays."""
        if self.groups is None:
            wanted = self.handlers[event].get("matcher", "")
        else:
            wanted, place = self.groups[event].get("matcher", ""), place[: len(self.under) + 2]
        group = document.get(place)
        is_ours_alone = len(group.get("hooks", [group])) == 1
        if is_ours_alone and wanted.startswith(f"{group.get('matcher')}|"):
            document.set((*place, "matcher"), wanted)

    def places(self, document: Document) -> list[Keys]:
        return [
            place
            for event, items in (document.get(self.under, dict) or {}).items()
            for place, handler in _handlers((*self.under, event), items)
            if _command(handler)
        ]

    def commands(self, document: Document) -> list[str]:
        return [_command(document.get(place)) for place in self.places(document)]


def _handlers(keys: Keys, items: Any) -> Iterator[tuple[Keys, dict[str, Any]]]:
    for number, item in enumerate(items if isinstance(items, list) else ()):
        if isinstance(item, dict):
            yield (*keys, number), item
            yield from _handlers((*keys, number, "hooks"), item.get("hooks"))


def _command(handler: dict[str, Any]) -> str:
    """Empty unless it is one that we wrote."""
    command = handler.get("command") or handler.get("bash")
    return command if isinstance(command, str) and hook_event(command) else ""


@dataclass(frozen=True)
class Server(Entry):
    keys: Keys
    launch: dict[str, Any]  # the command and its environment, which are kept up to date
    defaults: dict[str, Any]  # which the person may change
    purpose = "MCP server"

    def add(self, document: Document) -> None:
        if not (present := document.get(self.keys, dict)):
            document.set(self.keys, self.defaults | {k: v for k, v in self.launch.items() if v})
            return
        if not self.places(document):
            raise SettingsError(f"it has another MCP server named {NAME}; rename that one")
        for key, value in ({k: v for k, v in self.defaults.items() if k not in present}).items():
            document.set((*self.keys, key), value)
        for key, value in self.launch.items():
            variable = (*self.keys, key, STORE_VARIABLE)
            if not isinstance(value, dict):
                document.set((*self.keys, key), value)
            elif value:
                document.set(variable, value[STORE_VARIABLE])
            elif document.get(variable):
                remove(document, variable, None)

    def places(self, document: Document) -> list[Keys]:
        names = map(os.path.basename, self.command(document))
        return [self.keys] if {NAME, "agent_memory"}.intersection(names) else []

    def command(self, document: Document) -> list[str]:
        present = document.get(self.keys, dict) or {}
        parts = (present.get(key) or [] for key in ("command", "args"))
        return [str(w) for part in parts for w in (part if isinstance(part, list) else [part])]

    def environment(self, document: Document) -> dict[str, str]:
        key = next(key for key, value in self.launch.items() if isinstance(value, dict))
        return {k: str(v) for k, v in (document.get((*self.keys, key), dict) or {}).items()}


@dataclass(frozen=True)
class Listed(Entry):
    keys: Keys
    rule: str
    purpose = "allow list"

    def add(self, document: Document) -> None:
        if not self.places(document):
            document.append(self.keys, self.rule)

    def places(self, document: Document) -> list[Keys]:
        rules = document.get(self.keys, list) or []
        return [(*self.keys, number) for number, rule in enumerate(rules) if rule == self.rule]


@dataclass(frozen=True)
class Rule(Entry):
    """In a table of patterns, where the last that matches wins."""

    table: str
    pattern: str
    verdict: str
    purpose = "allow list"

    def add(self, document: Document) -> None:
        if isinstance(for_all := document.get((self.table,)), str):
            document.set((self.table,), {"*": for_all})
        if not self.places(document):
            document.set((self.table, self.pattern), self.verdict)

    def places(self, document: Document) -> list[Keys]:
        table = document.get((self.table,))
        return [(self.table, self.pattern)] * (isinstance(table, dict) and self.pattern in table)


@dataclass(frozen=True)
class Default(Entry):
    """A setting of the agent's, unless the person has chosen one. It is known by its value."""

    keys: Keys
    value: Any
    purpose = Server.purpose

    def add(self, document: Document) -> None:
        if document.get(self.keys) is None:
            document.set(self.keys, self.value)

    def places(self, document: Document) -> list[Keys]:
        return [self.keys] if document.get(self.keys) == self.value else []


@dataclass(frozen=True)
class Off(Entry):
    """A setting that we make false. Unlike other entries, it replaces a value of the person's."""

    keys: tuple[str, ...]
    name: str  # in the record of the switch
    earlier: Any  # None if it had no value; false too if we have not changed it
    purpose = "its own memory"

    def add(self, document: Document) -> None:
        if document.get(self.keys) is not False:
            document.set(self.keys, False)

    def places(self, document: Document) -> list[Keys]:
        return [self.keys] * (document.get(self.keys) is False and self.earlier is not False)

    def take_out(self, document: Document, original: Document) -> None:
        if self.earlier is None:
            super().take_out(document, original)
        elif self.places(document):
            document.set(self.keys, self.earlier)


@dataclass(frozen=True)
class Values(Entry):
    """The keys of a file that is all ours."""

    values: dict[str, Any]
    purpose = "plugin"

    def add(self, document: Document) -> None:
        for key, value in self.values.items():
            document.set((key,), value)

    def places(self, document: Document) -> list[Keys]:
        return [(key,) for key in self.values if key in document.data]


@dataclass(frozen=True)
class Gained(Entry):
    """A key that the agent's own command adds and removes."""

    keys: Keys
    purpose = "plugin"

    def add(self, document: Document) -> None:
        pass

    def places(self, document: Document) -> list[Keys]:
        return [] if document.get(self.keys) is None else [self.keys]


def remove(document: Document, keys: Keys, original: Document | None) -> None:
    """With what that leaves empty around it, unless the original had it."""
    document.remove(keys)
    while (keys := keys[:-1]) and (around := _if_there(document, keys)) is not None:
        is_group = isinstance(keys[-1], int)  # of hooks, whose list of them has just gone
        if (around and not is_group) or (original and _has_named(original, keys)):
            return
        document.remove(keys)


def _has_named(document: Document, keys: Keys) -> bool:
    """A place in a list tells nothing, since other items come and go."""
    return all(isinstance(key, str) for key in keys) and _if_there(document, keys) is not None


def _if_there(document: Document, keys: Keys) -> Any:
    try:
        return document.get(keys)
    except SettingsError:
        return None
