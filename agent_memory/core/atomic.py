"""Replaces a file atomically, so that a reader never sees part of it."""

import os
from contextlib import suppress
from pathlib import Path


def atomic_write(file: Path, content: bytes, mode: int = 0o600) -> None:
    """Write a file completely or not at all.

    A symbolic link is followed, since its target may be kept with the user's other dotfiles. An
    existing file keeps its mode and its owner; `mode` is for a new one.
    """
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    temporary = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        with temporary.open("wb") as stream:
            with suppress(FileNotFoundError, PermissionError):
                status = file.stat()
                mode = status.st_mode
                os.fchown(stream.fileno(), status.st_uid, status.st_gid)
            os.fchmod(stream.fileno(), mode & 0o7777)
            stream.write(content)
            stream.flush()
            os.fsync(stream.fileno())
        temporary.replace(file)
    finally:
        temporary.unlink(missing_ok=True)
