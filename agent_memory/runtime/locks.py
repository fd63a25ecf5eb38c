"""Kernel file locks, which are released when their process dies and so are never stale."""

import fcntl
import os


class Lock:
    """An open lock file, which is not locked until `take` or `wait` is called.

    Leaving the `with` block releases the lock, unless a child has inherited the descriptor.
    """

    def __init__(self, path: "str | os.PathLike[str]") -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def take(self) -> bool:
        """Take the lock if it is free, and return whether it was."""
        return take(self.descriptor)

    def wait(self) -> None:
        """Block until the lock is free, and take it."""
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)


def take(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    """Try to lock an open file without waiting, and return whether that succeeded."""
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: str) -> bool:
    """Return whether anyone holds an exclusive lock on the file."""
    if not os.path.exists(path):
        return False
    with open(path, "rb") as file:  # a sandbox may not let us open it for writing
        return not take(file.fileno(), fcntl.LOCK_SH)
