"""TOML, through tomlkit, which keeps its style."""

import tomllib
from collections.abc import Callable
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError
from tomlkit.items import InlineTable

from agent_memory.setup.document import Document, Keys, SettingsError


class TomlDocument(Document):
    def __init__(self, text: str) -> None:
        try:
            self.text, self.data = text, tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SettingsError(str(error)) from None

    def put(self, keys: Keys, value: Any) -> None:
        def change(parent: Any) -> None:
            if isinstance(parent, list) and keys[-1] == len(parent):
                parent.append(value)
            else:
                parent[keys[-1]] = _inline(value) if isinstance(parent, InlineTable) else value

        self._edit(keys, change)

    def remove(self, keys: Keys) -> None:
        self._edit(keys, lambda parent: parent.pop(keys[-1]))

    def _edit(self, keys: Keys, change: Callable[[Any], object]) -> None:
        """Among dotted keys, a new table can swallow the keys after it, so this checks."""
        expected = deepcopy(self.data)
        change(reduce(getitem, keys[:-1], expected))  # type: ignore[arg-type]
        try:
            styled = tomlkit.parse(self.text)
            change(reduce(getitem, keys[:-1], styled))  # type: ignore[arg-type]
            data = tomllib.loads(text := styled.as_string())
            is_sound = _leaves(data) == _leaves(expected)
        except (TOMLKitError, ValueError):
            is_sound = False
        if not is_sound:
            name = ".".join(map(str, keys))
            raise SettingsError(f"`{name}` cannot be edited safely; write `[{keys[0]}]` as a table")
        self.text, self.data = text, data


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _leaves(table: dict[str, Any], keys: Keys = ()) -> dict[Keys, str]:
    """Empty tables are left out, as one that only held others goes with the last of them."""
    leaves: dict[Keys, str] = {}
    for key, value in table.items():
        here = (*keys, key)
        leaves |= _leaves(value, here) if isinstance(value, dict) else {here: repr(value)}
    return leaves
