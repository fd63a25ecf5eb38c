"""Which sessions have been given which note, so that several hooks for one event give it once."""

import fcntl
import json
import os
import time
import zlib

GIVEN = "given"
SAME_EVENT_SECONDS = 15  # a plugin's hook, the user's and a project's all run within this
KEPT_SECONDS = 30 * 86400
_TAIL_BYTES = 8 << 20


class Given:
    """One session's record, locked for the length of a block. It holds no text."""

    def __init__(self, folder: str, session: str) -> None:
        self._folder = os.path.join(folder, GIVEN)
        name = session.encode(errors="replace")
        self._path = os.path.join(self._folder, f"{zlib.crc32(name):08x}{zlib.adler32(name):08x}")

    def __enter__(self) -> "Given":
        os.makedirs(self._folder, 0o700, exist_ok=True)
        self._file = open(self._path, "a+")
        fcntl.flock(self._file, fcntl.LOCK_EX)
        self._file.seek(0)
        try:
            self._facts = json.load(self._file)
        except ValueError:  # new, or cut short by a full disk
            self._facts = {}
            self._drop_old_records()
        return self

    def __exit__(self, *_: object) -> None:
        with self._file:
            self._file.truncate(0)
            json.dump(self._facts, self._file)

    @property
    def has_start_note(self) -> bool:
        return bool(self._facts.get("has_start_note"))

    @has_start_note.setter
    def has_start_note(self, value: bool) -> None:
        self._facts["has_start_note"] = value

    def is_new(self, event: str) -> bool:
        """False for an event that another hook has just dealt with."""
        now, name = time.time(), str(zlib.crc32(event.encode(errors="replace")))
        events = self._facts.get("events", {})
        recent = {each: at for each, at in events.items() if 0 <= now - at < SAME_EVENT_SECONDS}
        self._facts["events"] = {name: now} | recent
        return name not in recent

    def has_gained(self, transcript: str, sign: bytes) -> bool:
        """Whether the sign has been written to the transcript since the last look."""
        try:
            with open(transcript, "rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - _TAIL_BYTES, self._facts.get("seen", 0)))
                self._facts["seen"] = size
                return sign in file.read(_TAIL_BYTES)
        except FileNotFoundError:
            return False

    def _drop_old_records(self) -> None:
        for entry in os.scandir(self._folder):
            try:
                if time.time() - entry.stat().st_mtime > KEPT_SECONDS:
                    os.unlink(entry.path)
            except FileNotFoundError:  # another hook was quicker
                continue
