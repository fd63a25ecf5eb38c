"""A small locked JSON file, in which a session's hooks share state.

Such files never hold a conversation's text, and losing one does no harm.
"""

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
    """A JSON object that is locked and read on entering a `with` block, and saved on leaving.

    An empty object has no file.
    """

    def __init__(self, folder: str, name: str) -> None:
        self.path = os.path.join(folder, name)
        self._data: dict[str, Any] = {}

    def exists(self) -> bool:
        return os.path.exists(self.path)

    def __enter__(self) -> "Self":
        os.makedirs(os.path.dirname(self.path), 0o700, exist_ok=True)
        while True:
            self._file = open(self.path, "a+")
            fcntl.flock(self._file, fcntl.LOCK_EX)
            if os.fstat(self._file.fileno()).st_nlink:  # zero if it was deleted while we waited
                break
            self._file.close()
        self._file.seek(0)
        self._saved = self._file.read()
        try:
            self._data = json.loads(self._saved)
        except ValueError:  # new, or cut short by a full disk
            self._data = {}
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            if not self._data:
                os.unlink(self.path)
                return
            encoded = json.dumps(self._data)
            if encoded != self._saved:
                self._file.truncate(0)
                self._file.write(encoded)
                if not self._saved:
                    delete_old_files(os.path.dirname(self.path), KEPT_SECONDS)


def hashed_name(text: str) -> str:
    """Return a short file name for any text. It uses zlib, since hashlib is slow to import."""
    name = text.encode(errors="replace")
    return f"{zlib.crc32(name):08x}{zlib.adler32(name):08x}"


def delete_old_files(folder: str, seconds: int) -> None:
    """Delete the files in a folder that have not changed for this many seconds."""
    for entry in os.scandir(folder):
        try:
            if time.time() - entry.stat().st_mtime > seconds:
                os.unlink(entry.path)
        except FileNotFoundError:  # another hook was quicker
            continue
