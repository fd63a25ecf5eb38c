"""Works out an agent's file's new content when our entries are added or removed."""

import json
import re
from abc import ABC, abstractmethod
from codecs import BOM_UTF8
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from agent_memory.setup.document import Document, SettingsError
from agent_memory.setup.entries import Entry, Hooks, Retired
from agent_memory.setup.jsonc import JsonDocument
from agent_memory.setup.toml import TomlDocument

MAX_BYTES = 128 << 20

Content = bytes | None  # None for a file that does not exist

_COMMANDS = re.compile(rb"^const COMMANDS = (\{.*?\})\r?$", re.MULTILINE | re.DOTALL)


@dataclass
class File(ABC):
    """One of an agent's files. Its methods transform content, and never write it."""

    path: Path

    @property
    @abstractmethod
    def purposes(self) -> list[str]:
        """What our entries in the file are for, as the plan names them."""

    @abstractmethod
    def add_entries(self, content: Content) -> Content:
        """Return the content with our entries added or brought up to date."""

    @abstractmethod
    def remove_entries(self, content: Content, original: Content) -> Content:
        """Return the content without our entries, or None if the file should be deleted."""

    def remove_retired(self, content: Content, original: Content) -> Content:
        """Return the content without what only earlier versions added."""
        return content

    @abstractmethod
    def has_entries(self, content: Content) -> bool:
        """Return whether the content holds any of our entries."""

    @abstractmethod
    def hook_commands(self, content: Content) -> list[str]:
        """Return the commands of our hooks, as the content has them."""


@dataclass
class SettingsFile(File):
    """A JSON or TOML file that we share with the user."""

    entries: list[Entry] = field(default_factory=list)
    blank: dict[str, Any] = field(default_factory=dict)  # what the agent needs in a new one
    strict: bool = False  # the agent takes no comment and no trailing comma
    takes_bom: bool = True

    @property
    def purposes(self) -> list[str]:
        return [entry.purpose for entry in self.entries]

    def add_entries(self, content: Content) -> Content:
        document = self.parse(content)
        before = document.text
        missing = [key for key in self.blank if key not in document.data]
        for key in missing:
            document.set((key,), self.blank[key])
        for entry in self.entries:
            entry.add(document)
        return content if document.text == before else _encode_like(content, document.text)

    def remove_entries(self, content: Content, original: Content) -> Content:
        document = self.parse(content)
        baseline = self.parse(self._blank_file())
        if not any(entry.locations(document) for entry in self.entries):
            return content
        with suppress(SettingsError):
            baseline = self.parse(original) if original is not None else baseline
        for entry in self.entries:
            entry.remove_from(document, baseline)
        if original is None and document.text.strip() == baseline.text.strip():
            return None
        return _encode_like(content, document.text)

    def remove_retired(self, content: Content, original: Content) -> Content:
        retired: list[Entry] = [entry for entry in self.entries if isinstance(entry, Retired)]
        if not (retired and self.has_entries(content)):
            return content
        return replace(self, entries=retired).remove_entries(content, original)

    def has_entries(self, content: Content) -> bool:
        """Return whether any entry is there but a `Retired` one, which several parts may share."""
        document = self.parse(content)
        return any(e.locations(document) for e in self.entries if not isinstance(e, Retired))

    def hook_commands(self, content: Content) -> list[str]:
        hooks = (entry for entry in self.entries if isinstance(entry, Hooks))
        return [command for entry in hooks for command in entry.commands(self.parse(content))]

    def parse(self, content: Content) -> Document:
        """Return the content as an editable document, or raise SettingsError."""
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
        return SettingsFile(self.path, blank=self.blank).add_entries(None)


def _has_crlf(content: Content) -> bool:
    """Return whether every line ends in CRLF. A mixed file keeps each ending, and gains LFs."""
    return content is not None and content.count(b"\r\n") == content.count(b"\n") > 0


def _encode_like(content: Content, text: str) -> bytes:
    """Encode a text with the line endings and byte order mark of the earlier content."""
    encoded = (text.replace("\n", "\r\n") if _has_crlf(content) else text).encode()
    return BOM_UTF8 + encoded if content and content.startswith(BOM_UTF8) else encoded


@dataclass
class ScriptFile(File):
    """A script that is all ours. We recognise it by its first line, and fill in its commands."""

    template: bytes
    commands: dict[str, str]

    @property
    def purposes(self) -> list[str]:
        return [Hooks.purpose]

    def add_entries(self, content: Content) -> Content:
        if content and not self.has_entries(content):
            raise SettingsError("it is not the file that we would write there; move it aside")
        table = f"const COMMANDS = {json.dumps(self.commands, indent=2)}".encode()
        return _encode_like(content, _COMMANDS.sub(lambda _: table, self.template).decode())

    def remove_entries(self, content: Content, original: Content) -> Content:
        return None if self.has_entries(content) else content

    def has_entries(self, content: Content) -> bool:
        return self.template.partition(b".")[0] in (content or b"")[:200]

    def hook_commands(self, content: Content) -> list[str]:
        table = _COMMANDS.search(content or b"")
        try:
            return list(map(str, json.loads(table[1]).values())) if table else []
        except ValueError:
            return []


def read(path: Path) -> Content:
    """Return a file's bytes, or None if it does not exist."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except FileNotFoundError:
        return None
    if len(content) > MAX_BYTES:
        raise SettingsError(f"it is over {MAX_BYTES >> 20} MB")
    return content


def read_table(path: str, *keys: str) -> dict[str, Any]:
    """Return a table from one of an agent's files, or an empty one if it cannot be read."""
    try:
        return SettingsFile(Path(path)).parse(read(Path(path))).get(keys, dict) or {}
    except (SettingsError, OSError):
        return {}


@contextmanager
def errors_naming(path: Path) -> Iterator[None]:
    """Turn any error about a file into a SettingsError that starts with the file's path."""
    try:
        yield
    except (SettingsError, OSError) as error:
        cause = getattr(error, "strerror", None) or error
        raise SettingsError(f"{path}: {cause}") from None
