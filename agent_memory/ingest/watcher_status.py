"""Tells whether a watcher is running on a store, and describes it."""

import json
import os
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field
from pathlib import Path

from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.runtime.locks import is_held
from pipeline.discovery import file_signature
from pipeline.text import digest

_PACKAGES = ("agent_memory", "pipeline", "sinks", "sources")


@dataclass(frozen=True)
class WatcherStatus:
    """What a running watcher writes about itself in its lock file."""

    pid: int = 0
    version: str = ""
    build: str = ""  # differs between installations, and after an upgrade of one
    problem: str | None = None  # why it is not capturing
    unreadable: list[str] = field(default_factory=list)  # folders that it may not read


def running_watcher(home: Home) -> WatcherStatus | None:
    """Return the status of the store's watcher, or None if none is running.

    The lock says whether one runs, so a crash leaves nothing stale.
    """
    path = home.folder / store_files.WATCH_LOCK
    if not is_held(str(path)):
        return None
    try:
        fields = json.loads(path.read_bytes())
        return WatcherStatus(
            pid=fields["pid"],
            version=fields["version"],
            build=fields["build"],
            problem=fields["problem"],
            unreadable=fields.get("unreadable", []),
        )
    except (OSError, ValueError, KeyError):  # it is only just starting
        return WatcherStatus()


def installed_build() -> str:
    """Return a digest of the installed code, as an upgrade from git need not change the version.

    An idle watcher asks every minute, so this avoids `Path.rglob`, which takes far longer.
    """
    top = Path(__file__).parents[2]
    files = sorted(file for package in _PACKAGES for file in _modules_in(f"{top}/{package}"))
    return f"{digest(repr([(file, file_signature(file)) for file in files])):x}"


def _modules_in(package: str) -> Iterator[str]:
    for folder, subfolders, names in os.walk(package):
        subfolders[:] = [name for name in subfolders if name != "__pycache__"]
        yield from (f"{folder}/{name}" for name in names if name.endswith(".py"))


def write_status(home: Home, status: WatcherStatus) -> None:
    """Write the watcher's status over the same bytes as before, which works on a full disk."""
    with open(os.open(home.folder / store_files.WATCH_LOCK, os.O_WRONLY), "wb") as file:
        file.write(json.dumps(asdict(status)).encode().ljust(4096))
        file.truncate()
