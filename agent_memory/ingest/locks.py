"""Kernel file locks, which die with their process and so are never stale."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

INGESTER = "ingest.lock"  # held by whoever is capturing
EMBEDDER = "embed.lock"  # apart, so that an hour of embedding delays no capture


@contextmanager
def try_lock(path: Path) -> Iterator[bool]:
    """Whether we got the lock. If so, it is ours for the length of the block."""
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            held = False
        else:
            held = True
        yield held
    finally:
        os.close(descriptor)
