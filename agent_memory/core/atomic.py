"""Replacing a file that someone else may be reading."""

import os
from contextlib import suppress
from pathlib import Path


def atomic_write(file: Path, content: bytes, mode: int = 0o600) -> None:
    """Whole or not at all, and to the target of a link, which may be kept with other dotfiles.

    A file that exists keeps its mode and its owner.
    """
    file = file.resolve()
    file.parent.mkdir(parents=True, exist_ok=True)
    draft = file.with_name(f".{file.name}.{os.getpid()}")
    try:
        with draft.open("wb") as written:
            with suppress(FileNotFoundError, PermissionError):
                status = file.stat()
                mode = status.st_mode
                os.fchown(written.fileno(), status.st_uid, status.st_gid)
            os.fchmod(written.fileno(), mode & 0o7777)
            written.write(content)
            written.flush()
            os.fsync(written.fileno())
        draft.replace(file)
    finally:
        draft.unlink(missing_ok=True)
