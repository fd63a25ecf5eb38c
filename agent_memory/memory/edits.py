"""The memory tool's two ways to change a text. A refusal says how to correct the call."""

import re
from itertools import islice

from agent_memory.core.errors import UserError
from agent_memory.memory.markdown import normalize_text

_PLACES_SHOWN = 10


def split_lines(text: str) -> list[str]:
    """Return a text's lines. Only LF ends a line."""
    return text.removesuffix("\n").split("\n") if text else []


def replace_once(text: str, old: str, new: str) -> str:
    """Return a text with `old` replaced by `new`. `old` must appear exactly once."""
    old = normalize_text(old)
    found = re.finditer(f"(?={re.escape(old)})", text) if old in text else iter(())
    starts = [match.start() for match in islice(found, _PLACES_SHOWN)]
    if not starts:
        raise UserError(
            "Nothing was changed: `old_str` does not appear in the memory, which may have changed."
            " View it, and copy the text exactly, without the line numbers.",
            "no_match",
        )
    if len(starts) > 1:
        numbers = dict.fromkeys(str(text.count("\n", 0, start) + 1) for start in starts)
        raise UserError(
            f"Nothing was changed: `old_str` appears more than once (lines {', '.join(numbers)})."
            " Include more of the text around it, so that it is unique.",
            "ambiguous",
        )
    return text.replace(old, new)


def insert_after(text: str, after: int, new: str) -> str:
    """Return a text with new lines after line number `after`. Line 0 is the top."""
    lines = split_lines(text)
    if not 0 <= after <= len(lines):
        raise UserError(f"`insert_line` must be from 0 (the top) to {len(lines)} (the end).")
    return "\n".join([*lines[: int(after)], *split_lines(new), *lines[int(after) :]]) + "\n"
