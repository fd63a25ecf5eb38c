"""A few facts about a session, which its hooks share. They are never text, and can be lost."""

import fcntl
import json
import os
import time
import zlib

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any, Self

KEPT_SECONDS = 30 * 86400


class LockedJsonFile:
    """Locked for the length of a block. With no facts, it has no file."""

    def __init__(self, folder: str, name: str) -> None:
        self.path = os.path.join(folder, name)
        self._facts: dict[str, Any] = {}

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def __enter__(self) -> "Self":
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        while True:
            self._file = open(self.path, "a+")
            fcntl.flock(self._file, fcntl.LOCK_EX)
            if os.fstat(self._file.fileno()).st_nlink:  # or it was removed while we waited
                break
            self._file.close()
        self._file.seek(0)
        self._saved = self._file.read()
        try:
            self._facts = json.loads(self._saved)
        except ValueError:  # new, or cut short by a full disk
            self._facts = {}
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            if not self._facts:
                os.unlink(self.path)
            elif (facts := json.dumps(self._facts)) != self._saved:
                self._file.truncate(0)
                self._file.write(facts)
                if not self._saved:
                    drop_old(os.path.dirname(self.path), KEPT_SECONDS)


def file_name(text: str) -> str:
    name = text.encode(errors="replace")
    return f"{zlib.crc32(name):08x}{zlib.adler32(name):08x}"


def drop_old(folder: str, seconds: int) -> None:
    for entry in os.scandir(folder):
        try:
            if time.time() - entry.stat().st_mtime > seconds:
                os.unlink(entry.path)
        except FileNotFoundError:  # another hook was quicker
            continue
