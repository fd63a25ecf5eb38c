"""Reads Markdown as people and agents save it: its encoding, front matter and summary."""

import re
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path
from stat import S_ISREG
from typing import IO

from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from pipeline import lazy_regex
from pipeline.text import storable

SUMMARY_CHARS = 150
MAX_FILE_BYTES = 4 << 20
_MAX_FRONT_MATTER_CHARS = 8000

_OPENING = lazy_regex.pattern(r"\s*-{3,}[ \t]*\n")
_CLOSING = lazy_regex.pattern(r"^(?:-{2,}|\.\.\.)[ \t]*$\n?", re.MULTILINE)
# Keys are taken to be in lower case wherever "Note: …" might as well be a sentence.
_KEY = r"[a-z_][\w-]*[ \t]*:(?!\S)"
_FIELDS = lazy_regex.pattern(rf"(?:{_KEY}(?:[ \t]*(?:\n- .*)+|.*)(?:\n[ \t]+\S.*)*(?:\n|\Z))++")
# A line that is not a field, with a blank line or a heading above it, or a blank line below.
_PROSE = lazy_regex.pattern(
    rf"^(?:[ \t]*|#.*)\n(?!{_KEY}|[\s#]|\Z)|^(?![\w-]+[ \t]*:|[\s#-]).+\n[ \t]*\n", re.MULTILINE
)
_LOOKS_LIKE_FIELDS = lazy_regex.pattern(r"\A\s*(?:[\[{:]|\Z)|^[ \t]*[\w-]+[ \t]*[:=]", re.MULTILINE)
_PLAIN_FIELD = lazy_regex.pattern(r"^([\w-]+):[ \t]+(\S.*)", re.MULTILINE)
_LINE_MARKER = lazy_regex.pattern(r"^(?:#+|[-*+>]|\d+\.)\s+")


def normalize_text(text: str) -> str:
    """Return a text without a leading byte order mark, and with LF in place of CRLF."""
    return text.removeprefix("\ufeff").replace("\r\n", "\n")


def read_markdown(file: Path) -> str:
    """Return a file's text, without a byte order mark and with LF line endings."""
    if not S_ISREG(file.stat().st_mode):  # opening a FIFO would block for ever
        raise UserError(f"{file} is not a regular file.")
    with file.open("rb") as opened:
        return read_text(opened, str(file))


def read_text(stream: IO[bytes], name: str) -> str:
    """Return a stream's text, and refuse one that is too large or is not UTF-8."""
    data = stream.read(MAX_FILE_BYTES + 1)
    if len(data) > MAX_FILE_BYTES:
        raise UserError(f"{name} is over {MAX_FILE_BYTES >> 20} MB. Split it.", "too_large")
    try:
        text = TextIOWrapper(BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    return text


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """Return the front matter's string fields, and the text that follows it.

    Malformed front matter is left out of the text too.
    """
    text = normalize_text(text)
    found = _find_front_matter(text)
    if not found:
        return {}, text
    block, end = found
    return _parse_fields(block[:_MAX_FRONT_MATTER_CHARS]), text[end:].lstrip("\n")


def body(text: str) -> str:
    """Return a stored memory's text without its front matter."""
    found = _find_front_matter(text)
    if not found:
        return text
    _, end = found
    return text[end:].lstrip("\n")


def _find_front_matter(text: str) -> tuple[str, int] | None:
    """Return the front matter and the offset of the body. One fence may be missing."""
    opening = _OPENING.match(text)
    if not opening:
        fields = _FIELDS.match(text)
        closing = fields and _CLOSING.match(text, fields.end())
        return (text[: closing.start()], closing.end()) if closing else None
    if closing := _CLOSING.search(text, opening.end()):
        block = text[opening.end() : closing.start()]
        if _LOOKS_LIKE_FIELDS.search(block) and not _PROSE.search(
            block
        ):  # else those dashes are a rule
            return block, closing.end()
    fields = _FIELDS.match(text, opening.end())
    return (fields[0], fields.end()) if fields else None


def _parse_fields(block: str) -> dict[str, str]:
    import yaml  # slow to import, and a search needs only `body`

    with suppress(yaml.YAMLError, RecursionError, OverflowError, ValueError):  # as for \U
        fields = yaml.load(block, yaml.BaseLoader)
        if isinstance(fields, dict):
            return {storable(k): storable(v) for k, v in fields.items() if isinstance(v, str)}
    # Models often write a value with a colon in it, and no quotes.
    return {key: value.strip(" \t\"'") for key, value in _PLAIN_FIELD.findall(block)}


def summary(text: str) -> str:
    """Return one line for an index: the description, or else the first line.

    After a heading, the next line is included too.
    """
    fields, rest = front_matter(text)
    lines = [line.strip() for line in rest[:4000].splitlines() if line.strip(" \t-=`")]
    opening = lines[: 2 if lines and lines[0].startswith("#") else 1]
    line = one_line(
        fields.get("description") or ": ".join(_LINE_MARKER.sub("", s) for s in opening)
    )
    return line if len(line) <= SUMMARY_CHARS else line[: SUMMARY_CHARS - 1] + "…"
