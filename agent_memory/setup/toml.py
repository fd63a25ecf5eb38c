"""Edits TOML through tomlkit, which keeps its comments and layout."""

import re
import tomllib
from collections.abc import Callable
from contextlib import suppress
from copy import deepcopy
from functools import reduce
from operator import getitem
from typing import Any

import tomlkit
from tomlkit.exceptions import TOMLKitError

from agent_memory.connect.wiring import Keys
from agent_memory.setup.document import Document, SettingsError

_Change = Callable[[Any], object]  # changes the table or list that holds a value


class TomlDocument(Document):
    """A TOML file. Every edit is checked by parsing the result."""

    def __init__(self, text: str) -> None:
        try:
            self.text = text
            self.data = tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SettingsError(str(error)) from None

    def put(self, keys: Keys, value: Any) -> None:
        def change_to(written: Any) -> _Change:
            def change(parent: Any) -> None:
                if isinstance(parent, list) and keys[-1] == len(parent):
                    parent.append(written)
                else:
                    parent[keys[-1]] = written

            return change

        # Inside an inline table, or among dotted keys, a table has to be inline.
        self._edit(keys, change_to(value), change_to(_inline(value)))

    def remove(self, keys: Keys) -> None:
        """Remove a value, and any blank line or table header that tomlkit added for it."""
        before = self.text
        self._edit(keys, lambda parent: parent.pop(keys[-1]))
        table = re.escape(".".join(map(str, keys[:-1])))
        bare_header = re.compile(rf"^\[{table}\]\n+(?=\[{table}\.)", re.MULTILINE)
        tidied = self.text if bare_header.search(before) else bare_header.sub("", self.text, 1)
        if tidied.endswith("\n\n") and not before.endswith("\n\n"):
            tidied = tidied[:-1]
        if tomllib.loads(tidied) == self.data:
            self.text = tidied

    def _edit(self, keys: Keys, *changes: _Change) -> None:
        """Apply the first of these alternatives that alters the text as intended, and no more."""
        expected = deepcopy(self.data)
        changes[0](_parent(expected, keys))
        for change in changes:
            with suppress(TOMLKitError, ValueError):
                styled = tomlkit.parse(self.text)
                change(_parent(styled, keys))
                text = styled.as_string()
                data = tomllib.loads(text)
                if _leaves(data) == _leaves(expected):
                    self.text = text
                    self.data = data
                    return
        name = ".".join(map(str, keys))
        raise SettingsError(f"`{name}` cannot be edited safely; write `[{keys[0]}]` as a table")


def _parent(document: Any, keys: Keys) -> Any:
    return reduce(getitem, keys[:-1], document)


def _inline(value: Any) -> Any:
    if not isinstance(value, dict):
        return value
    table = tomlkit.inline_table()
    table.update({key: _inline(each) for key, each in value.items()})
    return table


def _leaves(table: dict[str, Any], keys: Keys = ()) -> dict[Keys, str]:
    """Flatten a table for comparison.

    Empty tables are left out, since one that only held others disappears with the last of them.
    """
    leaves: dict[Keys, str] = {}
    for key, value in table.items():
        here = (*keys, key)
        leaves |= _leaves(value, here) if isinstance(value, dict) else {here: repr(value)}
    return leaves
