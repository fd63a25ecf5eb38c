"""Which sessions have been given which note, so that several hooks for one event give it once."""

import os
import time
import zlib

from agent_memory.runtime.state_file import LockedJsonFile, file_name

SESSION_STATE_FOLDER = "given"
SAME_EVENT_SECONDS = 15  # a plugin's hook, the user's and a project's all run within this
SUBSTANTIAL_EDITS = 2
_TAIL_BYTES = 8 << 20


class SessionState(LockedJsonFile):
    def __init__(self, folder: str, session: str) -> None:
        super().__init__(os.path.join(folder, SESSION_STATE_FOLDER), file_name(session))

    @property
    def has_start_note(self) -> bool:
        return bool(self._facts.get("has_start_note"))

    @has_start_note.setter
    def has_start_note(self, value: bool) -> None:
        self._facts["has_start_note"] = value

    @property
    def was_prompted(self) -> bool:
        """At a stop."""
        return bool(self._facts.get("was_prompted"))

    @was_prompted.setter
    def was_prompted(self, value: bool) -> None:
        self._facts["was_prompted"] = value

    @property
    def edited_since(self) -> int | None:
        """The latest time from which its edits are substantial, if they are."""
        edits = self._facts.get("edits", [])
        return int(edits[0]) if len(edits) == SUBSTANTIAL_EDITS else None

    def count_edit(self) -> None:
        edits = [*self._facts.get("edits", []), time.time_ns() // 1_000_000]
        self._facts["edits"] = edits[-SUBSTANTIAL_EDITS:]

    def drop_edits(self) -> None:
        self._facts.pop("edits", None)

    def has_edited(self, file: str) -> bool:
        """And so has been told what is attached to it."""
        return file_name(file) in self._facts.get("files", ())

    def note_edited(self, files: list[str]) -> None:
        for file in files:
            self._facts.setdefault("files", []).append(file_name(file))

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
