"""Puts a file's own lines in place of those of a write from which a secret was removed.

The result is only compared with the file. It is never stored, shown or sent.
"""

import re

from agent_memory.blame.matching import Versions, WrittenText
from agent_memory.blame.text import Text, reduced

_MARKER = re.compile(r"\[REDACTED(?::[\w-]+)?\]")
_MIN_KEPT_CHARS = 6  # of a line, around its markers


def with_redacted_lines(written: WrittenText, versions: Versions) -> WrittenText:
    """Return a write in which each line with a marker is the file's line that fits it, if any.

    A write from before the file's previous commit is left alone, as the secret may have changed.
    """
    write = written.write
    if "[REDACTED" not in write.new or write.at <= versions.previous_at():
        return written
    kept = set(write.old.split("\n"))
    lines = write.new.split("\n")
    filled = [line if line in kept else _line_that_fits(line, versions.after) for line in lines]
    return WrittenText(write._replace(new="\n".join(filled)), set(filled).difference(lines))


def _line_that_fits(line: str, file: Text) -> str:
    """Return the file's only line that has a value in place of each marker, or else `line`."""
    parts = _MARKER.split(reduced(line))
    if len(parts) == 1 or len("".join(parts)) < _MIN_KEPT_CHARS:
        return line
    fitting = {each for each in file.lines if _fits(each, parts)}
    return fitting.pop() if len(fitting) == 1 else line


def _fits(line: str, parts: list[str]) -> bool:
    """Return whether a line is these parts in order, with something between each two."""
    first, *middle, last = parts
    if not (line.startswith(first) and line.endswith(last)):
        return False
    end = len(first)
    for part in middle:
        if (start := line.find(part, end + 1)) < 0:
            return False
        end = start + len(part)
    return end < len(line) - len(last)
