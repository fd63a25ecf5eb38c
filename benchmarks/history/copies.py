"""A larger history made of copies of one, which is far quicker than generating it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.product import transcripts

# The middle of a UUID. Starting with a fixed character makes the search many times faster.
_UUID = re.compile(rb"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-")


def copy_history(history: Path, targets: Sequence[Path]) -> None:
    """Each copy has ids of its own, or capture would take it for the same sessions, or forks."""
    for file in transcripts(history):
        place, content = _Ids(bytes(file.relative_to(history))), _Ids(file.read_bytes())
        for number, target in enumerate(targets):
            path = target / place.renumbered(number).decode()
            if path.name == file.name:  # a sub-agent's id is no UUID
                path = path.with_stem(f"{path.stem}{number}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.renumbered(number))


class _Ids:
    def __init__(self, data: bytes) -> None:
        self._data = np.frombuffer(data, np.uint8).copy()
        starts = np.array([match.start() for match in _UUID.finditer(data)], np.intp)
        # The third group, whose first digit is the version: no real UUID is of version c.
        self._digits = starts[:, None] + np.arange(6, 10)

    def renumbered(self, copy: int) -> bytes:
        self._data[self._digits] = np.frombuffer(b"c%03x" % copy, np.uint8)
        return self._data.tobytes()
