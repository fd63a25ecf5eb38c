"""Cuts a tool call's name and arguments out of its text, by means of its layout.

A call's text is the tool's name and then `argument: value` for each argument, with strings
unescaped. That is the only copy of the values, so whatever removes text removes them too. The
layout says where each part ends and what type it has, and holds none of the call's words.

A layout is a letter for each part. The first stands for the name, and says what follows it:

    n  nothing
    v  one value that has no name
    o  the arguments of an object

Each further letter is a value, which is `s` for a string and `j` for JSON. A number after a letter
counts the line breaks in that part. `:` and a length follow if an argument's name could not be
told from its value. So `oss2j` is a name, a string of one line, a string of three, and some JSON.

A call without structure has the empty layout.
"""

from typing import Any, NamedTuple

import orjson

from pipeline import lazy_regex

MAX_ARGUMENTS = 1000
MAX_DEPTH = 100  # of a JSON value. Writers of JSON refuse much more, so a deeper one stays text.
LAYOUT_PATTERN = (
    r"\A(?:n[0-9]{0,9}|v[0-9]{0,9}[sj][0-9]{0,9}"
    rf"|o[0-9]{{0,9}}(?:[sj][0-9]{{0,9}}(?::[0-9]{{1,9}})?){{0,{MAX_ARGUMENTS}}})\Z"
)

_LAYOUT = lazy_regex.pattern(LAYOUT_PATTERN)
_PART = lazy_regex.pattern(r"([a-z])(\d*)(?::(\d+))?")
_STRING_OR_MARKER = lazy_regex.pattern(r'("(?:[^"\\]|\\.)*+"?)|\[REDACTED:[\w-]+\]')


class ToolCall(NamedTuple):
    """A tool's name and the arguments that it was called with."""

    tool: str
    arguments: Any


class _Part(NamedTuple):
    """The tool's name, or one value."""

    letter: str
    key: str | None  # the argument's name
    text: str

    @property
    def label(self) -> str:
        return "" if self.key is None else f"{self.key}: "


def layout_of(tool: str, arguments: Any) -> str:
    """Return the layout of the text that `call_text` makes of a call."""
    if arguments is None:
        return _code("n", tool)
    if not isinstance(arguments, dict):
        value = _code("s", arguments) if isinstance(arguments, str) else "j"
        return _code("v", tool) + value
    if len(arguments) > MAX_ARGUMENTS:
        return ""
    codes = [
        _code("s", value, str(key)) if isinstance(value, str) else _code("j", "", str(key))
        for key, value in arguments.items()
    ]
    return _code("o", tool) + "".join(codes)


def _code(letter: str, text: str, key: str | None = None) -> str:
    breaks = text.count("\n")
    if key and (": " in key or "\n" in key):
        breaks += key.count("\n")
        return f"{letter}{breaks or ''}:{len(key)}"
    return f"{letter}{breaks}" if breaks else letter


def cut_call(text: str, layout: str) -> ToolCall | None:
    """Return the call in a text, or None if it has no layout or does not fit its layout."""
    parts = _split(text, layout)
    if not parts:
        return None
    name, *values = parts
    if name.letter == "o":
        return ToolCall(name.text, {part.key: _value(part) for part in values})
    return ToolCall(name.text, _value(values[0]) if values else None)


def _split(text: str, layout: str) -> list[_Part]:
    """Return a text's parts, or none if it does not fit the layout."""
    if not (isinstance(layout, str) and _LAYOUT.match(layout)):  # a damaged row holds anything
        return []
    lines = text.split("\n")
    parts: list[_Part] = []
    end = 0
    for letter, breaks, key_length in _PART.findall(layout):
        start, end = end, end + int(breaks or 0) + 1
        piece = "\n".join(lines[start:end])
        if not parts or parts[0].letter != "o":
            parts.append(_Part(letter, None, piece))
            continue
        length = int(key_length) if key_length else piece.find(": ")
        if length < 0 or not piece.startswith(": ", length):
            return []
        parts.append(_Part(letter, piece[:length], piece[length + 2 :]))
    return parts if end == len(lines) else []


def _value(part: _Part) -> Any:
    """Return a part's value. JSON that a redaction has broken is returned as its text."""
    if part.letter == "s":
        return part.text
    source = part.text
    if "[REDACTED:" in source:  # a marker in place of a number becomes a string
        source = _STRING_OR_MARKER.sub(lambda found: found[1] or f'"{found[0]}"', source)
    try:
        value = orjson.loads(source)
    except orjson.JSONDecodeError:
        return part.text
    return part.text if _is_too_deep(value) else value


def _is_too_deep(value: Any) -> bool:
    level = [value]
    for _ in range(MAX_DEPTH):
        nested = [each for each in level if isinstance(each, list | dict)]
        if not nested:
            return False
        level = [x for each in nested for x in (each.values() if isinstance(each, dict) else each)]
    return True


def layout_after(layout: str, old: str, new: str) -> str:
    """Return the layout of a call once spans of its `old` text have been replaced, giving `new`.

    It is empty if an argument's name was removed, or if where one begins is no longer certain.
    """
    if not layout or old == new:
        return layout
    parts = _split(old, layout)
    if not parts:
        return ""
    # Redaction adds no line, so if none has gone then each is where it was.
    if [part.key for part in _split(new, layout)] == [part.key for part in parts]:
        return layout
    codes = []
    old_end = start = 0
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        old_end += len(part.label) + len(part.text)
        end = _find_again(f"\n{following.label}", old_end, old, new) if following else len(new)
        if end < start + len(part.label):
            return ""
        codes.append(_code(part.letter, new[start + len(part.label) : end], part.key))
        old_end += 1
        start = end + 1
    return "".join(codes)


def _find_again(separator: str, at: int, old: str, new: str) -> int:
    """Return where the separator that is `at` a place in `old` is in `new`, or -1 if unsure."""
    if new.startswith(old[: at + len(separator)]):
        return at
    if old.count(separator) == new.count(separator):
        pieces = new.split(separator)[: old.count(separator, 0, at) + 1]
        return len(separator.join(pieces))
    return len(new) - len(old) + at if new.endswith(old[at:]) else -1
