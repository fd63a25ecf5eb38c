"""TOML, through tomlkit, which keeps its style."""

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

from agent_memory.setup.document import Document, Keys, SettingsError

_Change = Callable[[Any], object]  # to the table or list that holds a value


class TomlDocument(Document):
    def __init__(self, text: str) -> None:
        try:
            self.text, self.data = text, tomllib.loads(text)
        except (tomllib.TOMLDecodeError, RecursionError) as error:
            raise SettingsError(str(error)) from None

    def put(self, keys: Keys, value: Any) -> None:
        def putting(written: Any) -> _Change:
            def change(parent: Any) -> None:
                if isinstance(parent, list) and keys[-1] == len(parent):
                    parent.append(written)
                else:
                    parent[keys[-1]] = written

            return change

        # Inside an inline table, or among dotted keys, a table has to be inline.
        self._edit(keys, putting(value), putting(_inline(value)))

    def remove(self, keys: Keys) -> None:
        """With what tomlkit added to make room for it: a blank line, or its table's header."""
        before = self.text
        self._edit(keys, lambda parent: parent.pop(keys[-1]))
        table = re.escape(".".join(map(str, keys[:-1])))
        bare_header = re.compile(rf"^\[{table}\]\n+(?=\[{table}\.)", re.MULTILINE)
        tidied = self.text if bare_header.search(before) else bare_header.sub("", self.text, 1)
        if tidied.endswith("\n\n") and not before.endswith("\n\n"):
            tidied = tidied[:-1]
        if tomllib.loads(tidied) == self.data:
            self.text = tidied

    def _edit(self, keys: Keys, *ways: _Change) -> None:
        """Takes the first way that does to the text what it does to the data, and nothing else."""
        expected = deepcopy(self.data)
        ways[0](_parent(expected, keys))
        for change in ways:
            with suppress(TOMLKitError, ValueError):
                styled = tomlkit.parse(self.text)
                change(_parent(styled, keys))
                data = tomllib.loads(text := styled.as_string())
                if _leaves(data) == _leaves(expected):
                    self.text, self.data = text, data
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
    """Empty tables are left out, as one that only held others goes with the last of them."""
    leaves: dict[Keys, str] = {}
    for key, value in table.items():
        here = (*keys, key)
        leaves |= _leaves(value, here) if isinstance(value, dict) else {here: repr(value)}
    return leaves
