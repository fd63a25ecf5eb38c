"""Markdown as people and agents save it."""

import re
from contextlib import suppress
from io import BytesIO, TextIOWrapper
from pathlib import Path
from stat import S_ISREG
from typing import IO

from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from pipeline.text import storable

SUMMARY_CHARS = 150
MAX_FILE_BYTES = 4 << 20
_MAX_FRONT_MATTER_CHARS = 8000

_OPENING = re.compile(r"\s*-{3,}[ \t]*\n")
_CLOSING = re.compile(r"^(?:-{2,}|\.\.\.)[ \t]*$\n?", re.MULTILINE)
# Keys are taken to be in lower case wherever "Note: …" might as well be a sentence.
_KEY = r"[a-z_][\w-]*[ \t]*:(?!\S)"
_FIELDS = re.compile(rf"(?:{_KEY}(?:[ \t]*(?:\n- .*)+|.*)(?:\n[ \t]+\S.*)*(?:\n|\Z))++")
# What is no field, and is set apart: by a blank line or a heading above it, or a blank line below.
_PROSE = re.compile(
    rf"^(?:[ \t]*|#.*)\n(?!{_KEY}|[\s#]|\Z)|^(?![\w-]+[ \t]*:|[\s#-]).+\n[ \t]*\n", re.MULTILINE
)
_ATTEMPT = re.compile(r"\A\s*(?:[\[{:]|\Z)|^[ \t]*[\w-]+[ \t]*[:=]", re.MULTILINE)
_PLAIN_FIELD = re.compile(r"^([\w-]+):[ \t]+(\S.*)", re.MULTILINE)
_MARKS = re.compile(r"^(?:#+|[-*+>]|\d+\.)\s+")


def read_markdown(file: Path) -> str:
    """Without a BOM, and with plain newlines."""
    if not S_ISREG(file.stat().st_mode):  # to open a FIFO is to wait for ever
        raise UserError(f"{file} is not a regular file.")
    with file.open("rb") as opened:
        return read_text(opened, str(file))


def read_text(stream: IO[bytes], name: str) -> str:
    if len(data := stream.read(MAX_FILE_BYTES + 1)) > MAX_FILE_BYTES:
        raise UserError(f"{name} is over {MAX_FILE_BYTES >> 20} MB. Split it.", "too_large")
    try:
        text = TextIOWrapper(BytesIO(data), "utf-8-sig").read()
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{name} is not UTF-8 text. Save it as UTF-8.")
    return text


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """Its plain fields, and the text after it. One that is broken is left out all the same."""
    text = text.removeprefix("\ufeff").replace("\r\n", "\n")
    if not (found := _block(text)):
        return {}, text
    block, end = found
    return _fields(block[:_MAX_FRONT_MATTER_CHARS]), text[end:].lstrip("\n")


def body(text: str) -> str:
    """A stored memory's text, without its front matter."""
    return text[found[1] :].lstrip("\n") if (found := _block(text)) else text


def _block(text: str) -> tuple[str, int] | None:
    """What is between the fences, one of which may be missing, and where the text starts."""
    if not (opening := _OPENING.match(text)):
        fields = _FIELDS.match(text)
        closing = fields and _CLOSING.match(text, fields.end())
        return (text[: closing.start()], closing.end()) if closing else None
    if closing := _CLOSING.search(text, opening.end()):
        block = text[opening.end() : closing.start()]
        if _ATTEMPT.search(block) and not _PROSE.search(block):  # else those dashes are a rule
            return block, closing.end()
    fields = _FIELDS.match(text, opening.end())
    return (fields[0], fields.end()) if fields else None


def _fields(block: str) -> dict[str, str]:
    import yaml  # slow to import, and a search needs only `body`

    with suppress(yaml.YAMLError, RecursionError, OverflowError, ValueError):  # as for \U
        if isinstance(fields := yaml.load(block, yaml.BaseLoader), dict):
            return {storable(k): storable(v) for k, v in fields.items() if isinstance(v, str)}
    # Models often write a value with a colon in it, and no quotes.
    return {key: value.strip(" \t\"'") for key, value in _PLAIN_FIELD.findall(block)}


def summary(text: str) -> str:
    """For an index: the description, else the first line, and after a heading the next too."""
    fields, rest = front_matter(text)
    lines = [line.strip() for line in rest[:4000].splitlines() if line.strip(" \t-=`")]
    opening = lines[: 2 if lines and lines[0].startswith("#") else 1]
    line = one_line(fields.get("description") or ": ".join(_MARKS.sub("", s) for s in opening))
    return line if len(line) <= SUMMARY_CHARS else line[: SUMMARY_CHARS - 1] + "…"
