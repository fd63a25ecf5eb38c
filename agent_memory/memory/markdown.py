"""Markdown as people and agents save it."""

import re
from contextlib import suppress
from pathlib import Path

import yaml

from agent_memory.errors import UserError
from agent_memory.plain import one_line

SUMMARY_CHARS = 150
_MAX_FRONT_MATTER_CHARS = 8000

_FIELD = r"[A-Za-z_][\w-]*\s*:.*"
_CLOSED = re.compile(r"\s*---[ \t]*\n((?:(?!\n#).*\n)*?)(?:---|\.\.\.)[ \t]*(?:\n|\Z)")
_UNCLOSED = re.compile(rf"\s*---[ \t]*\n({_FIELD}\n(?:(?:{_FIELD}|[ \t]+\S.*)\n)*)")
_MARKS = re.compile(r"^(?:#+|[-*+>]|\d+\.)\s+")


def read_markdown(file: Path) -> str:
    try:
        text = file.read_text("utf-8-sig")
    except UnicodeDecodeError:
        text = "\0"
    if "\0" in text:
        raise UserError(f"{file} is not UTF-8 text. Save it as UTF-8.")
    return text


def front_matter(text: str) -> tuple[dict[str, str], str]:
    """Its plain fields, and the text after it. One that is broken is left out all the same."""
    block = _CLOSED.match(text)
    if block and block[1].strip() and not re.search(r"^[\w-]+\s*:", block[1], re.MULTILINE):
        block = None  # prose between two rules
    if not (block := block or _UNCLOSED.match(text)):
        return {}, text
    fields = None
    with suppress(yaml.YAMLError, RecursionError):
        fields = yaml.load(block[1][:_MAX_FRONT_MATTER_CHARS], yaml.BaseLoader)
    pairs = fields.items() if isinstance(fields, dict) else ()
    return {k: v for k, v in pairs if isinstance(v, str)}, text[block.end() :].lstrip("\n")


def summary(text: str) -> str:
    """For an index: the description, else the first line, and after a heading the next too."""
    fields, body = front_matter(text)
    lines = [line.strip() for line in body[:4000].splitlines() if line.strip(" \t-=`")]
    opening = lines[: 2 if lines and lines[0].startswith("#") else 1]
    line = one_line(fields.get("description") or ": ".join(_MARKS.sub("", s) for s in opening))
    return line if len(line) <= SUMMARY_CHARS else line[: SUMMARY_CHARS - 1] + "…"
