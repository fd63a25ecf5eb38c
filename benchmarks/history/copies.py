"""Makes a larger history from copies of one, which is far quicker than generating it."""

import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from benchmarks.product import transcripts

# The middle of a UUID. Starting with a fixed character makes the search many times faster.
_UUID = re.compile(rb"-[0-9a-f]{4}-[0-9a-f]{4}-[0-9a-f]{4}-")


def copy_history(history: Path, targets: Sequence[Path]) -> None:
    """Copy a history into each target folder, with different ids in each copy.

    With the same ids, capture would take the copies for the same sessions, or for forks.
    """
    for file in transcripts(history):
        relative_path = _UuidRewriter(bytes(file.relative_to(history)))
        content = _UuidRewriter(file.read_bytes())
        for number, target in enumerate(targets):
            path = target / relative_path.renumber(number).decode()
            if path.name == file.name:  # a sub-agent's id is no UUID
                path = path.with_stem(f"{path.stem}{number}")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content.renumber(number))


class _UuidRewriter:
    """Rewrites every UUID in some bytes, so that it is unique to one copy."""

    def __init__(self, data: bytes) -> None:
        self._data = np.frombuffer(data, np.uint8).copy()
        starts = np.array([match.start() for match in _UUID.finditer(data)], np.intp)
        # The third group, whose first digit is the version: no real UUID is of version c.
        self._digits = starts[:, None] + np.arange(6, 10)

    def renumber(self, copy: int) -> bytes:
        self._data[self._digits] = np.frombuffer(b"c%03x" % copy, np.uint8)
        return self._data.tobytes()
