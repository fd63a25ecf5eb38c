"""A settings file's text, edited in place by the path to a value."""

from abc import ABC, abstractmethod
from typing import Any

from agent_memory.core.errors import UserError

Keys = tuple[str | int, ...]


class SettingsError(UserError):
    """The file is not as its agent would have it. The message does not name the file."""


class Document(ABC):
    text: str
    data: dict[str, Any]  # what the text says now

    @abstractmethod
    def put(self, keys: Keys, value: Any) -> None:
        """Replace a value, or add one to the end of an existing table or list."""

    @abstractmethod
    def remove(self, keys: Keys) -> None: ...

    def get(self, keys: Keys, kind: type | None = None) -> Any:
        """None if it is absent. What is there must be of this kind, and in tables and lists."""
        value: Any = self.data
        for depth, key in enumerate(keys):
            _check(keys[:depth], value, list if isinstance(key, int) else dict)
            value = value[key] if isinstance(key, int) else value.get(key)
            if value is None:
                return None
        return _check(keys, value, kind) if kind else value

    def set(self, keys: Keys, value: Any) -> None:
        """Makes whatever tables it needs. An equal value stays as it was written."""
        if self.get(keys) == value:
            return
        while len(keys) > 1 and self.get(keys[:-1]) is None:
            keys, value = keys[:-1], {keys[-1]: value}
        self.put(keys, value)

    def append(self, keys: Keys, value: Any) -> None:
        items = self.get(keys, list)
        if items is None:
            self.set(keys, [value])
        else:
            self.put((*keys, len(items)), value)


def _check(keys: Keys, value: Any, kind: type) -> Any:
    if not isinstance(value, kind):
        wanted = "a list" if kind is list else "a table of keys"
        raise SettingsError(f"`{'.'.join(map(str, keys))}` is not {wanted}")
    return value
