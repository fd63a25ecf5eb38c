"""What a file of an agent's becomes when our entries are added to it, or taken out."""

import json
import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from agent_memory.setup.document import Document, SettingsError
from agent_memory.setup.entries import Default, Entry, Hooks
from agent_memory.setup.jsonc import JsonDocument
from agent_memory.setup.toml import TomlDocument

MAX_BYTES = 128 << 20

Content = bytes | None  # None for a file that does not exist

_COMMANDS = re.compile(rb"^const COMMANDS = (\{.*?\})\r?$", re.MULTILINE | re.DOTALL)


@dataclass
class File(ABC):
    path: Path

    @property
    @abstractmethod
    def purposes(self) -> list[str]: ...

    @abstractmethod
    def added(self, content: Content) -> Content: ...

    @abstractmethod
    def removed(self, content: Content, original: Content) -> Content: ...

    @abstractmethod
    def holds_any(self, content: Content) -> bool: ...

    @abstractmethod
    def hook_commands(self, content: Content) -> list[str]:
        """As they stand in the file."""


@dataclass
class Settings(File):
    """A JSON or TOML file that we share with the person."""

    entries: list[Entry] = field(default_factory=list)
    blank: dict[str, Any] = field(default_factory=dict)  # what the agent needs in a new one
    strict: bool = False  # the agent takes no comment and no trailing comma
    takes_bom: bool = True

    @property
    def purposes(self) -> list[str]:
        return [entry.purpose for entry in self.entries]

    def added(self, content: Content) -> Content:
        document = self.parse(content)
        before = document.text
        for key in self.blank.keys() - document.data.keys() if document.data else self.blank:
            document.set((key,), self.blank[key])
        for entry in self.entries:
            entry.add(document)
        return content if document.text == before else _styled_like(content, document.text)

    def removed(self, content: Content, original: Content) -> Content:
        document, first = self.parse(content), self.parse(self._blank_file())
        if not any(entry.places(document) for entry in self.entries):
            return content
        with suppress(SettingsError):
            first = self.parse(original) if original is not None else first
        for entry in self.entries:
            entry.take_out(document, first)
        if original is None and document.text.strip() == first.text.strip():
            return None
        return _styled_like(content, document.text)

    def holds_any(self, content: Content) -> bool:
        """A default is no sign of a part, since several may want it."""
        document = self.parse(content)
        return any(e.places(document) for e in self.entries if not isinstance(e, Default))

    def hook_commands(self, content: Content) -> list[str]:
        hooks = (entry for entry in self.entries if isinstance(entry, Hooks))
        return [command for entry in hooks for command in entry.commands(self.parse(content))]

    def parse(self, content: Content) -> Document:
        if content and content.startswith(BOM_UTF8) and not self.takes_bom:
            raise SettingsError("it starts with a BOM, for which its agent ignores it")
        try:
            text = (content or b"").decode("utf-8-sig")
        except UnicodeDecodeError as error:
            raise SettingsError(f"it is not UTF-8 text (at byte {error.start})") from None
        text = text.replace("\r\n", "\n") if _has_crlf(content) else text
        return (
            TomlDocument(text) if self.path.suffix == ".toml" else JsonDocument(text, self.strict)
        )

    def _blank_file(self) -> Content:
        return Settings(self.path, blank=self.blank).added(None)


def _has_crlf(content: Content) -> bool:
    """Throughout. A file with both endings keeps each, and its new lines end in LF."""
    return content is not None and content.count(b"\r\n") == content.count(b"\n") > 0


def _styled_like(content: Content, text: str) -> bytes:
    encoded = (text.replace("\n", "\r\n") if _has_crlf(content) else text).encode()
    return BOM_UTF8 + encoded if content and content.startswith(BOM_UTF8) else encoded


@dataclass
class Script(File):
    """A file that is all ours. It is known by its first line, and runs hooks from a table."""

    template: bytes
    commands: dict[str, str]

    @property
    def purposes(self) -> list[str]:
        return [Hooks.purpose]

    def added(self, content: Content) -> Content:
        if content and not self.holds_any(content):
            raise SettingsError("it is not the file that we would write there; move it aside")
        table = f"const COMMANDS = {json.dumps(self.commands, indent=2)}".encode()
        return _styled_like(content, _COMMANDS.sub(lambda _: table, self.template).decode())

    def removed(self, content: Content, original: Content) -> Content:
        return None if self.holds_any(content) else content

    def holds_any(self, content: Content) -> bool:
        return self.template.partition(b".")[0] in (content or b"")[:200]

    def hook_commands(self, content: Content) -> list[str]:
        table = _COMMANDS.search(content or b"")
        try:
            return list(map(str, json.loads(table[1]).values())) if table else []
        except ValueError:
            return []


def read(path: Path) -> Content:
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(content) > MAX_BYTES:
        raise SettingsError(f"it is over {MAX_BYTES >> 20} MB")
    return content


def peek(path: str, *keys: str) -> dict[str, Any]:
    """A table in one of the agent's files. One that cannot be read has nothing."""
    try:
        return Settings(Path(path)).parse(read(Path(path))).get(keys, dict) or {}
    except (SettingsError, OSError):
        return {}


@contextmanager
def naming(path: Path) -> Iterator[None]:
    """Gives whatever goes wrong with a file its name."""
    try:
        yield
    except (SettingsError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SettingsError(f"{path}: {cause}") from None
