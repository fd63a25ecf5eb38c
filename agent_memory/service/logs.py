"""Reading the watcher's log, which rotates under the reader."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO


class LogReader:
    """Gives each whole line once. The log need not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._unfinished = b""

    def last(self, wanted: int) -> list[str]:
        """The latest lines, reaching back into rotated files. `fresh` goes on from there."""
        lines = deque(self.fresh(), maxlen=wanted)
        for path in self._rotated():
            if len(lines) == wanted:
                break
            lines = deque([*map(_text, path.read_bytes().splitlines()), *lines], maxlen=wanted)
        return list(lines)

    def fresh(self) -> Iterator[str]:
        # Look before reading, so that what was written just before a rotation is not missed.
        replaced = self._replaced()
        yield from self._read()
        if replaced:
            self.close()
            try:
                self._file = self._path.open("rb")
            except FileNotFoundError:
                return
            yield from self._read()

    def close(self) -> None:
        if self._file:
            self._file.close()
        self._file, self._unfinished = None, b""

    def _rotated(self) -> Iterator[Path]:
        return takewhile(Path.exists, (Path(f"{self._path}.{number}") for number in count(1)))

    def _replaced(self) -> bool:
        if not self._file:
            return True
        try:
            now = self._path.stat()
        except FileNotFoundError:
            return False
        emptied = now.st_size < self._file.tell()
        return emptied or not os.path.samestat(now, os.fstat(self._file.fileno()))

    def _read(self) -> Iterator[str]:
        for piece in self._file or ():
            self._unfinished += piece
            if piece.endswith(b"\n"):
                line, self._unfinished = self._unfinished, b""
                yield _text(line)


def _text(line: bytes) -> str:
    return line.rstrip(b"\r\n").decode(errors="replace")
