"""Reads the watcher's log, which may be rotated while it is being read."""

import os
from collections import deque
from collections.abc import Iterator
from itertools import count, takewhile
from pathlib import Path
from typing import BinaryIO


class LogReader:
    """Returns each complete line of a log once. The log need not exist yet."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._file: BinaryIO | None = None
        self._unfinished = b""

    def last(self, wanted: int) -> list[str]:
        """Return the last lines, reaching back into rotated files. `new_lines` follows on."""
        lines = deque(self.new_lines(), maxlen=wanted)
        for path in self._rotated_files():
            if len(lines) == wanted:
                break
            lines = deque(
                [*map(_decode_line, path.read_bytes().splitlines()), *lines], maxlen=wanted
            )
        return list(lines)

    def new_lines(self) -> Iterator[str]:
        """Yield the lines that have been completed since the last call."""
        # Look before reading, so that what was written just before a rotation is not missed.
        replaced = self._is_replaced()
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
        self._file = None
        self._unfinished = b""

    def _rotated_files(self) -> Iterator[Path]:
        return takewhile(Path.exists, (Path(f"{self._path}.{number}") for number in count(1)))

    def _is_replaced(self) -> bool:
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
                line = self._unfinished
                self._unfinished = b""
                yield _decode_line(line)


def _decode_line(line: bytes) -> str:
    return line.rstrip(b"\r\n").decode(errors="replace")
