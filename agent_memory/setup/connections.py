"""Writes agents' files, and keeps the record that lets `uninstall` restore each one."""

import errno
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from agent_memory.core.atomic import atomic_write
from agent_memory.core.home import Home
from agent_memory.setup.files import Content, read

BACKUP_SUFFIX = ".agent-memory.bak"
_ABSENT = "absent"
_CHANGED = "changed by someone else"


def backup_of(path: Path) -> Path:
    """Return the path of a file's backup."""
    return path.with_name(path.name + BACKUP_SUFFIX)


class Connections:
    """The record of the files and folders that `setup` has changed, as paths and hashes.

    If the record is lost, `uninstall` still removes our entries.
    """

    def __init__(self, home: Home) -> None:
        self._home = home
        try:
            saved = json.loads(home.connections.read_bytes())
        except (FileNotFoundError, ValueError):
            saved = {}
        # For each file, the hashes of what it was before us and of what we last left in it.
        self._files: dict[str, list[str]] = saved.get("files", {})
        self._folders: list[str] = saved.get("folders", [])  # those that we created
        self._parts: dict[str, list[str]] = saved.get("parts", {})  # by runtime

    def parts(self, runtime: str) -> list[str]:
        """Return the names of the parts that are recorded as wired for an agent."""
        return self._parts.get(runtime, [])

    def record_part(self, runtime: str, part: str, is_wired: bool) -> None:
        """Record whether one part of an agent's connection is wired."""
        if is_wired != (part in self.parts(runtime)):
            others = [each for each in self.parts(runtime) if each != part]
            self._parts[runtime] = [*others, part] if is_wired else others
            self._save()

    def original(self, path: Path) -> Content:
        """Return a file's content from before we first changed it, as far as that is known."""
        original_hash, _ = self._files.get(str(path), (None, None))
        return None if original_hash == _ABSENT else read(backup_of(path))

    def is_restorable(self, path: Path, content: Content) -> bool:
        """Return whether nobody else has changed the file or its backup since we first did."""
        return self._files.get(str(path)) == [_hash(self.original(path)), _hash(content)]

    def write(self, path: Path, content: Content, has_entries: bool, mode: int) -> None:
        """Back up a file and replace it, or delete it if `content` is None.

        `has_entries` says whether the file already holds our entries. `mode` is for a new file.
        """
        target = path.resolve()
        if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o200):
            raise PermissionError(errno.EACCES, "it is read-only")
        with self.changing(path, has_entries):
            if content is None:
                target.unlink(missing_ok=True)
                return
            for folder in reversed([each for each in target.parents if not each.exists()]):
                folder.mkdir()
                folder.chmod(mode | (mode & 0o444) >> 2)  # searchable by whoever may read
                self._folders.append(str(folder))
            atomic_write(target, content, mode)

    @contextmanager
    def changing(self, path: Path, has_entries: bool) -> Iterator[None]:
        """Back up a file and record its hashes around a change, whether ours or the agent's."""
        key = str(path)
        content = read(path)
        if key not in self._files:
            # Keep an earlier installation's backup if the file still has that one's entries.
            if content is not None and not (has_entries and backup_of(path).exists()):
                atomic_write(backup_of(path), content, path.stat().st_mode & 0o777)
            self._files[key] = [_hash(content), _hash(content)]
        original_hash, last_hash = self._files[key]
        self._files[key] = [original_hash, _CHANGED]  # this stays if we are killed
        self._save()
        try:
            yield
        finally:
            if last_hash == _hash(content):
                self._files[key] = [original_hash, _hash(read(path))]
                self._save()

    def forget_file(self, path: Path) -> None:
        """Drop the record of a file that no longer holds our entries.

        Its backup stays only if it differs. Folders that we created are removed if they are empty.
        """
        if self._files.pop(str(path), None) is None:
            return
        if read(backup_of(path)) == read(path):
            backup_of(path).unlink(missing_ok=True)
        for folder in path.resolve().parents:
            if str(folder) in self._folders:
                with suppress(OSError):  # it has other files by now
                    folder.rmdir()
                    self._folders.remove(str(folder))
        self._save()

    def _save(self) -> None:
        self._home.create()
        saved = {"files": self._files, "folders": self._folders, "parts": self._parts}
        atomic_write(self._home.connections, json.dumps(saved, indent=1).encode())


def _hash(content: Content) -> str:
    return _ABSENT if content is None else sha256(content).hexdigest()
