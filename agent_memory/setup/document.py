"""The base class for editing a settings file's text in place, by the path to a value."""

from abc import ABC, abstractmethod
from typing import Any

from agent_memory.connect.wiring import Keys
from agent_memory.core.errors import UserError


class SettingsError(UserError):
    """A settings file cannot be read or edited. The message does not name the file."""


class Document(ABC):
    """A settings file's text and the data that it holds, which edits keep in step."""

    text: str
    data: dict[str, Any]  # what the text says now

    @abstractmethod
    def put(self, keys: Keys, value: Any) -> None:
        """Replace a value, or add one to the end of an existing table or list."""

    @abstractmethod
    def remove(self, keys: Keys) -> None:
        """Remove a key or a list item."""

    def get(self, keys: Keys, kind: type | None = None) -> Any:
        """Return the value at a path, or None if it is absent.

        Raise SettingsError if the value is not of this `kind`, or the path runs through something
        that is not a table or list.
        """
        value: Any = self.data
        for depth, key in enumerate(keys):
            _require_kind(keys[:depth], value, list if isinstance(key, int) else dict)
            value = value[key] if isinstance(key, int) else value.get(key)
            if value is None:
                return None
        return _require_kind(keys, value, kind) if kind else value

    def set(self, keys: Keys, value: Any) -> None:
        """Set a value, creating any tables that it needs. An equal value stays as written."""
        if self.get(keys) == value:
            return
        while len(keys) > 1 and self.get(keys[:-1]) is None:
            value = {keys[-1]: value}
            keys = keys[:-1]
        self.put(keys, value)

    def append(self, keys: Keys, value: Any) -> None:
        """Append a value to a list, creating the list if need be."""
        items = self.get(keys, list)
        if items is None:
            self.set(keys, [value])
        else:
            self.put((*keys, len(items)), value)


def _require_kind(keys: Keys, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        wanted = "a list" if kind is list else "a table of keys"
        raise SettingsError(f"`{'.'.join(map(str, keys))}` is not {wanted}")
    return value
