"""Writes files atomically, so that each appears complete or not at all."""

import glob
import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_PARTIAL = re.compile(r"\.(?P<pid>\d{1,9})\.partial(?:-wal|-shm|-journal)?$")


@contextmanager
def atomic_path(target: Path) -> Iterator[Path]:
    """Give an owner-only file to write, which becomes `target` if the block succeeds."""
    with partial_file(target) as partial:
        yield partial
        flush(partial)
        partial.replace(target)


@contextmanager
def partial_file(target: Path) -> Iterator[Path]:
    """Create an owner-only file beside `target`, and remove it unless the block renames it."""
    remove_abandoned(target.parent, glob.escape(target.name))
    partial = target.with_name(f"{target.name}.{os.getpid()}.partial")
    try:
        os.close(os.open(partial, os.O_CREAT | os.O_TRUNC | os.O_WRONLY, 0o600))
        yield partial
    finally:
        partial.unlink(missing_ok=True)
        remove_side_files(partial)


def flush(file: Path) -> None:
    """Write a file to disk, so that a power cut after its renaming cannot leave it empty."""
    with file.open("rb") as opened:
        os.fsync(opened.fileno())


def remove_side_files(database: Path) -> None:
    """Remove the files that SQLite keeps beside a database, and would apply to its successor."""
    for ending in ("-wal", "-shm", "-journal"):
        Path(f"{database}{ending}").unlink(missing_ok=True)


def remove_abandoned(folder: Path, targets: str) -> None:
    """Remove the partial files that killed processes left, for the targets that match a glob."""
    for file in folder.glob(f"{targets}.*.partial*"):
        match = _PARTIAL.search(file.name)
        if match and not _is_running(int(match["pid"])):
            file.unlink(missing_ok=True)


def _is_running(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError as error:
        return not isinstance(error, ProcessLookupError)
    return True
