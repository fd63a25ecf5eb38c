"""Reads in people's own folders without waiting for ever, and remembers what could not be read.

macOS keeps a background service out of some folders. Opening a file there fails, or blocks until
the person answers a prompt. Nothing can interrupt such a call, so it is made in a thread that can
be left behind. Hooks load this module, so it uses `_thread`, which costs no import.
"""

import _thread
import errno
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import TypeVar

WAIT_SECONDS = 2.0
SHORT_WAIT_SECONDS = 0.25  # in a protected folder where another call is already blocked

_PROTECTED = (  # relative to the home folder
    "Desktop",
    "Documents",
    "Downloads",
    "Library/CloudStorage",
    "Library/Mobile Documents",
    "/Volumes",
)

T = TypeVar("T")

# The calls that were left behind, by path and inode. Each lock is held until its call returns.
_blocked: dict[tuple[str, int], _thread.LockType] = {}
_unreadable: dict[str, Callable[[], object]] = {}  # the call that failed, by path

os.register_at_fork(after_in_child=_blocked.clear)  # a child has none of the threads


def protected_folder(path: str) -> str | None:
    """Return the folder, of those that macOS protects, that a path is in."""
    folders = _protected_folders(os.path.expanduser("~"))
    return next((folder for folder in folders if f"{path}/".startswith(f"{folder}/")), None)


@cache  # a sweep asks about every folder that it lists
def _protected_folders(home: str) -> list[str]:
    return [os.path.join(home, folder) for folder in _PROTECTED]


def read_text(path: Path, encoding: str = "utf-8", errors: str = "strict") -> str:
    """Return a file's text. Raises OSError if it cannot be read, or if opening it blocks."""
    return without_blocking(str(path), lambda: path.read_text(encoding, errors))


def without_blocking(path: str, read: Callable[[], T]) -> T:
    """Return the result of `read`, which opens `path`. Raises TimeoutError if that blocks."""
    _unreadable.pop(path, None)
    try:
        return _call_in_thread(path, read)
    except (PermissionError, TimeoutError):
        _unreadable[path] = read
        raise


def unreadable_folders() -> list[str]:
    """List the folders in which this process's last try to read something was denied or blocked."""
    paths = list(_unreadable)
    return sorted({protected_folder(path) or path.partition("/.git/")[0] for path in paths})


def retry_unreadable() -> None:
    """Try again what could not be read, so that `unreadable_folders` is up to date."""
    for path, read in list(_unreadable.items()):
        with suppress(OSError, ValueError):
            without_blocking(path, read)


def _call_in_thread(path: str, read: Callable[[], T]) -> T:
    key = path, os.stat(path).st_ino
    waiting = [each for each, lock in list(_blocked.items()) if lock.locked()]
    results: list[T] = []
    errors: list[Exception] = []
    running = _thread.allocate_lock()

    def run() -> None:
        try:
            results.append(read())
        except Exception as error:
            errors.append(error)
        finally:
            running.release()

    if key not in waiting:
        folder = protected_folder(path)
        is_likely_blocked = folder and any(protected_folder(each) == folder for each, _ in waiting)
        running.acquire()
        _thread.start_new_thread(run, ())
        if running.acquire(timeout=SHORT_WAIT_SECONDS if is_likely_blocked else WAIT_SECONDS):
            if errors:
                raise errors[0]
            return results[0]
        _blocked[key] = running
    raise TimeoutError(errno.ETIMEDOUT, "Opening it does not finish", path)
