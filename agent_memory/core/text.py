"""Formats untrusted text so that it cannot act on a terminal or escape from a quotation."""

import json
import re

from agent_memory.core.quotation_marks import without_marks
from pipeline import lazy_regex

# Control characters but for tab and newline, and those that reorder what is shown.
_CONTROL = lazy_regex.pattern("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_COLOUR = lazy_regex.pattern(r"\x1b\[[0-9;]*[mK]")
_UNSAFE_IN_JSON_LINE = "[\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff]"


def printable(text: str) -> str:
    """Make a text safe to show in a terminal or inside a quotation.

    Colour codes, which tool output is full of, are removed. Other control characters are shown as
    escapes.
    """
    if text.replace("\n", "").replace("\t", "").isprintable():  # as nearly all text is
        return without_marks(text)
    return escape_controls(without_marks(without_colour(text)))


def without_colour(text: str) -> str:
    """Remove a terminal's colour codes."""
    return _COLOUR.sub("", text)


def escape_controls(text: str) -> str:
    """Show control characters as escapes, except for tabs and the ends of lines."""
    return _CONTROL.sub(lambda control: ascii(control[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str) -> str:
    """Make a text printable, and collapse each run of whitespace to one space."""
    return " ".join(printable(text).split())


def format_block_quote(text: str) -> str:
    """Format a text as a Markdown block quotation, which no line of the text can leave."""
    return "\n".join(f"> {line}".rstrip() for line in printable(text).strip().splitlines())


def to_json(value: object) -> str:
    """Encode a value as one line of JSON, escaping what a terminal or line reader would act on."""
    encoded = json.dumps(value, ensure_ascii=False)
    return re.sub(_UNSAFE_IN_JSON_LINE, lambda char: f"\\u{ord(char[0]):04x}", encoded)


def format_count(number: int, noun: str) -> str:
    """Format a number with its noun, such as `1 memory` or `1,200 turns`."""
    plural = f"{noun[:-1]}ies" if noun.endswith("ry") else f"{noun}s"
    return f"{number:,} {noun if number == 1 else plural}"


def format_size(size: int) -> str:
    """Format a number of bytes, such as `310 bytes`, `12 kB` or `1,204.5 MB`."""
    if size < 1_000:
        return format_count(size, "byte")
    return f"{size / 1e3:.0f} kB" if size < 999_500 else f"{size / 1e6:,.1f} MB"


def format_counts(counts: dict[str, int]) -> str:
    """Format the counts that are not zero, such as `2 sessions, 310 turns, 1 memory`."""
    return ", ".join(format_count(number, noun) for noun, number in counts.items() if number)
