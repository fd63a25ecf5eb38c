"""Edits JSON that may have comments and trailing commas, changing no other character."""

import json
import re
from dataclasses import dataclass
from typing import Any

from agent_memory.connect.wiring import Keys
from agent_memory.setup.document import Document, SettingsError

_TRIVIA = re.compile(r"(?:[ \t\r\n]+|//[^\n]*|/\*.*?\*/)*", re.DOTALL)
_BLANKS = " \t\r\n"
_decode = json.JSONDecoder().raw_decode


@dataclass(frozen=True)
class _Item:
    """A member of an object or an item of an array, with its offsets in the text."""

    key: str | int
    value: Any
    start: int  # of its key, if it has one
    value_start: int
    end: int
    comma: int | None


@dataclass(frozen=True)
class _Container:
    """An object or array, with its offsets in the text."""

    start: int
    close: int  # where its closing bracket is
    items: list[_Item]

    def find(self, key: str | int) -> _Item | None:
        """Return the item with a key or index. If a key is repeated, the last one counts."""
        return next((item for item in reversed(self.items) if item.key == key), None)


class JsonDocument(Document):
    """A JSON file. With `strict`, comments and trailing commas are errors."""

    def __init__(self, text: str, strict: bool = False) -> None:
        self._strict = strict
        self.text = text
        if self._skip_trivia(0) == len(text):  # empty, or only comments
            if text and not text.endswith("\n"):
                self.text += "\n"
            self.text += "{}\n"
        self._parse()

    def put(self, keys: Keys, value: Any) -> None:
        container = self._container_at(keys[:-1])
        if item := container.find(keys[-1]):
            indent = self._indent_at(item.start) if self._is_multiline(container) else None
            self._splice((item.value_start, item.end, self._render(value, indent)))
        else:
            label = "" if isinstance(keys[-1], int) else f"{self._render(keys[-1], None)}: "
            self._insert(container, label, value)

    def remove(self, keys: Keys) -> None:
        text = self.text
        container = self._container_at(keys[:-1])
        item = container.find(keys[-1])
        if not item:
            return
        start, end = item.start, item.end
        cuts = []  # a comma that must go too, and is not next to the item
        if item.comma == item.end:
            end += 1
        elif item.comma is not None:
            cuts.append((item.comma, item.comma + 1, ""))
        elif len(container.items) > 1:
            comma = container.items[-2].comma
            if comma:
                cuts.append((comma, comma + 1, ""))
        before = len(text[:start].rstrip(_BLANKS))
        ends_its_line = not text[end:].partition("\n")[0].strip()
        if ends_its_line or "\n" not in text[before:start]:  # else that newline may end a comment
            start = before
        remainder = text[container.start + 1 : start] + text[end : container.close]
        if not remainder.strip():
            start, end = container.start + 1, container.close
        self._splice((start, end, ""), *cuts)

    def _insert(self, container: _Container, label: str, value: Any) -> None:
        last = container.items[-1] if container.items else None
        if last and not self._is_multiline(container):
            self._splice((last.end, last.end, f", {label}{self._render(value, None)}"))
            return
        outer = self._indent_at(container.start)
        indent = self._indent_at(last.start) if last else outer + self._indent_unit()
        line = f"\n{indent}{label}{self._render(value, indent)}"
        after_comments = len(self.text[: container.close].rstrip(_BLANKS))
        if last is None:
            self._splice((after_comments, container.close, f"{line}\n{outer}"))
        elif last.comma is None:
            self._splice((last.end, last.end, ","), (after_comments, after_comments, line))
        else:
            self._splice((after_comments, after_comments, f"{line},"))

    def _render(self, value: Any, indent: str | None) -> str:
        """Format a value on one line, or on several that continue from this indentation."""
        unit = None if indent is None else self._indent_unit()
        return json.dumps(value, ensure_ascii=False, indent=unit).replace("\n", f"\n{indent}")

    def _indent_unit(self) -> str:
        root = self._container_at(())
        return (self._indent_at(root.items[0].start) if root.items else "") or "  "

    def _is_multiline(self, container: _Container) -> bool:
        return "\n" in self.text[container.start : container.items[0].start]

    def _indent_at(self, position: int) -> str:
        line = self.text[self.text.rfind("\n", 0, position) + 1 : position]
        return line[: len(line) - len(line.lstrip(" \t"))]

    def _splice(self, *changes: tuple[int, int, str]) -> None:
        """Replace each range of the text, given as (start, end, new text), and parse again."""
        for start, end, new in sorted(changes, key=lambda change: change[0])[::-1]:
            self.text = self.text[:start] + new + self.text[end:]
        self._parse()

    def _parse(self) -> None:
        start = self._skip_trivia(0)
        try:
            self.data, end = self._parse_value(start)
        except RecursionError:
            raise SettingsError("it is nested too deeply") from None
        if not isinstance(self.data, dict):
            raise self._error("expected a JSON object", start)
        end = self._skip_trivia(end)
        if end < len(self.text):
            raise self._error("expected nothing more", end)

    def _container_at(self, keys: Keys) -> _Container:
        container = self._parse_container(self._skip_trivia(0))
        for key in keys:
            item = container.find(key)
            assert item, keys
            container = self._parse_container(item.value_start)
        return container

    def _parse_value(self, start: int) -> tuple[Any, int]:
        """Return the value at an offset, and where it ends.

        The standard parser is tried first, since one of these files can run to many MB.
        """
        try:
            return _decode(self.text, start)
        except ValueError as error:
            if self._strict or not self.text.startswith(("{", "["), start):
                problem = str(getattr(error, "msg", error)).removesuffix(" at").lower()
                raise self._error(problem, getattr(error, "pos", start)) from None
        container = self._parse_container(start)
        values = {item.key: item.value for item in container.items}
        return values if self.text[start] == "{" else [*values.values()], container.close + 1

    def _parse_container(self, start: int) -> _Container:
        close = "}" if self.text[start] == "{" else "]"
        items: list[_Item] = []
        at = self._skip_trivia(start + 1)
        while not self.text.startswith(close, at):
            if items and items[-1].comma is None:
                raise self._error(f"expected `,` or `{close}`", at)
            key, value_start = self._parse_key(at) if close == "}" else (len(items), at)
            value, end = self._parse_value(value_start)
            after = self._skip_trivia(end)
            comma = after if self.text.startswith(",", after) else None
            items.append(_Item(key, value, start=at, value_start=value_start, end=end, comma=comma))
            at = after if comma is None else self._skip_trivia(comma + 1)
        return _Container(start, at, items)

    def _parse_key(self, start: int) -> tuple[str | int, int]:
        """Return the key at an offset, and where its value starts."""
        if not self.text.startswith('"', start):
            raise self._error("expected a key in double quotes", start)
        key, end = self._parse_value(start)
        colon = self._skip_trivia(end)
        if not self.text.startswith(":", colon):
            raise self._error("expected `:`", colon)
        return key, self._skip_trivia(colon + 1)

    def _skip_trivia(self, position: int) -> int:
        """Return the next offset that is not in whitespace or a comment."""
        trivia = _TRIVIA.match(self.text, position)
        return trivia.end() if trivia else position

    def _error(self, problem: str, position: int) -> SettingsError:
        where = json.JSONDecodeError(problem, self.text, position)
        return SettingsError(f"{problem} (at line {where.lineno}, column {where.colno})")
