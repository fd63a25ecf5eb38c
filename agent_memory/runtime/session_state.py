"""What a session's hooks remember between events, so that no context is given twice."""

import os
import time
import zlib

from agent_memory.core import store_files
from agent_memory.runtime.state_file import LockedJsonFile, hashed_name

SAME_EVENT_SECONDS = 15  # a plugin's hook, the user's and a project's all run within this
SUBSTANTIAL_EDITS = 2
_TAIL_BYTES = 8 << 20


class SessionState(LockedJsonFile):
    """One session's state. Read and change it only inside a `with` block."""

    def __init__(self, folder: str, session: str) -> None:
        super().__init__(os.path.join(folder, store_files.SESSION_STATE), hashed_name(session))

    @property
    def has_start_note(self) -> bool:
        """Whether the model has the start note in its context."""
        return bool(self._data.get("has_start_note"))

    @has_start_note.setter
    def has_start_note(self, value: bool) -> None:
        self._data["has_start_note"] = value

    @property
    def was_prompted(self) -> bool:
        """Whether the session has been reminded, at a stop, to record its work."""
        return bool(self._data.get("was_prompted"))

    @was_prompted.setter
    def was_prompted(self, value: bool) -> None:
        self._data["was_prompted"] = value

    @property
    def edited_since(self) -> int | None:
        """The latest time since which the session has made SUBSTANTIAL_EDITS edits, if it has."""
        edits = self._data.get("edits", [])
        return int(edits[0]) if len(edits) == SUBSTANTIAL_EDITS else None

    def count_edit(self) -> None:
        """Record that the session is editing a file now."""
        edits = [*self._data.get("edits", []), time.time_ns() // 1_000_000]
        self._data["edits"] = edits[-SUBSTANTIAL_EDITS:]

    def reset_edits(self) -> None:
        self._data.pop("edits", None)

    def has_edited(self, file: str) -> bool:
        """Return whether the session has edited a file, and so been told what is attached to it."""
        return hashed_name(file) in self._data.get("files", ())

    def mark_edited(self, files: list[str]) -> None:
        for file in files:
            self._data.setdefault("files", []).append(hashed_name(file))

    def record_error(self, error: str) -> bool:
        """Record that the session has had an error, and return whether that is its first time."""
        errors = self._data.setdefault("errors", [])
        is_new = hashed_name(error) not in errors
        if is_new:
            errors.append(hashed_name(error))
        return is_new

    def record_event(self, event: str) -> bool:
        """Record an event, and return False if another hook has just handled the same one."""
        now = time.time()
        name = str(zlib.crc32(event.encode(errors="replace")))
        events = self._data.get("events", {})
        recent = {each: at for each, at in events.items() if 0 <= now - at < SAME_EVENT_SECONDS}
        self._data["events"] = {name: now} | recent
        return name not in recent

    def find_new_marker(self, transcript: str, marker: bytes) -> bool:
        """Return whether a marker has been written to the transcript since the last call."""
        try:
            with open(transcript, "rb") as file:
                size = file.seek(0, os.SEEK_END)
                file.seek(max(size - _TAIL_BYTES, self._data.get("seen", 0)))
                self._data["seen"] = size
                return marker in file.read(_TAIL_BYTES)
        except FileNotFoundError:
            return False
