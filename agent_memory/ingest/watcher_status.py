"""Whether a watcher is running on a store, and which."""

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path

from agent_memory.core.home import Home
from agent_memory.runtime.locks import WATCHER, is_held
from pipeline.discovery import file_signature
from pipeline.text import digest

_PACKAGES = ("agent_memory", "pipeline", "sinks", "sources")


@dataclass(frozen=True)
class WatcherStatus:
    pid: int = 0
    version: str = ""
    build: str = ""  # differs between installations, and after an upgrade of one
    problem: str | None = None  # why it is not capturing


def running_watcher(home: Home) -> WatcherStatus | None:
    """The lock says whether, so a crash leaves nothing stale. The file's content says which."""
    path = home.folder / WATCHER
    if not is_held(str(path)):
        return None
    try:
        said = json.loads(path.read_bytes())
        return WatcherStatus(said["pid"], said["version"], said["build"], said["problem"])
    except (OSError, ValueError, KeyError):  # it is only just starting
        return WatcherStatus()


def installed_build() -> str:
    """Changes with the code on disk, as an upgrade from git need not change the version.

    An idle watcher asks every minute, and `Path.rglob` takes twice as long.
    """
    top = Path(__file__).parents[2]
    folders = (each for package in _PACKAGES for each in os.walk(top / package))
    paths = (f"{folder}/{name}" for folder, _, names in folders for name in names)
    files = sorted(path for path in paths if path.endswith(".py"))
    return f"{digest(repr([(file, file_signature(file)) for file in files])):x}"


def announce(home: Home, presence: WatcherStatus) -> None:
    """In place, and over the same bytes, so that it works on a full disk."""
    with open(os.open(home.folder / WATCHER, os.O_WRONLY), "wb") as file:
        file.write(json.dumps(asdict(presence)).encode().ljust(4096))
        file.truncate()
