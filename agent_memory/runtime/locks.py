"""Kernel file locks, which die with their process and so are never stale."""

import fcntl
import os

INGESTER = "ingest.lock"  # held by whoever is capturing
WATCHER = "watch.lock"  # held by `ingest --watch` as well
EMBEDDER = "embed.lock"  # apart, so that an hour of embedding delays no capture
EXCHANGER = "team.lock"  # held by whoever is sending to the team server
RESHARER = "share.lock"  # held by whoever would change what is shared, for whom uploads make way
NEXT_EXCHANGER = "team-next.lock"  # held by the one hook's pass that waits to send
SERVERS = "serve.lock"  # shared by all that serve a store, so that none runs while it is moved
DETACHED = "detached.lock"  # held by the pass that a hook started


class Lock:
    """Closing it lets go, unless a child has inherited the descriptor."""

    def __init__(self, path: "str | os.PathLike[str]") -> None:
        self.descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)

    def __enter__(self) -> "Lock":
        return self

    def __exit__(self, *_: object) -> None:
        os.close(self.descriptor)

    def take(self) -> bool:
        return take(self.descriptor)

    def wait(self) -> None:
        """Until it is taken."""
        fcntl.flock(self.descriptor, fcntl.LOCK_EX)


def take(descriptor: int, mode: int = fcntl.LOCK_EX) -> bool:
    """Never waits."""
    try:
        fcntl.flock(descriptor, mode | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


def is_held(path: str) -> bool:
    if not os.path.exists(path):
        return False
    with Lock(path) as lock:
        return not take(lock.descriptor, fcntl.LOCK_SH)
