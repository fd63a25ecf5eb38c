"""Asks the running watcher for the start note, which spares a hook importing the store's code.

The watcher runs the same function on the same store, at that moment. It does so only if its
`surroundings` equal the hook's, so the note is the one that the hook would have built.
"""

import json
import os
import sys
import time

from agent_memory.core import store_files
from agent_memory.core.paths import has_team

ACCEPTED = b"+"  # the watcher sends this before it does anything, and then the note as JSON
ACCEPT_SECONDS = 0.1  # about what the hook takes by itself
NOTE_SECONDS = 1.0  # a watcher that takes longer is stuck, or busy with other work
_READ_BYTES = 1 << 16

# The starts of the names of the variables that a note can depend on, besides HOME.
# A test checks that it reads no other.
VARIABLES = ("AGENT_MEMORY_", "GIT_CONFIG_", "TZ", "XDG_CONFIG_HOME")
_INSTALLATION = [__file__, os.stat(__file__).st_ino, os.stat(__file__).st_mtime_ns]


def ask_watcher(
    folder: str, directory: str, own_session: str, max_bytes: int, takes_over: bool
) -> str | None:
    """Return what `start_note` would, or None if the caller has to build the note itself."""
    path = socket_path(folder)
    if not os.path.exists(path) or has_team(folder):  # a team's note waits for its server anyway
        return None
    import _socket  # `socket` would add a tenth to the time of the hook

    request = [surroundings(directory), directory, own_session, max_bytes, takes_over]
    watcher = None
    try:
        watcher = _socket.socket(_socket.AF_UNIX)
        watcher.settimeout(ACCEPT_SECONDS)
        watcher.connect(path)
        watcher.sendall(json.dumps(request).encode() + b"\n")
        if watcher.recv(1) != ACCEPTED:
            return None
        watcher.settimeout(NOTE_SECONDS)
        note: str = json.loads(b"".join(iter(lambda: watcher.recv(_READ_BYTES), b"")))
    except (OSError, ValueError):
        return None
    finally:
        if watcher:
            watcher.close()
    return note


def socket_path(folder: str) -> str:
    return os.path.join(folder, store_files.SOCKETS, "notes")


def surroundings(directory: str) -> list[object]:
    """Return, as JSON, what a note depends on in the process that builds it."""
    variables = {name: os.environ[name] for name in os.environ if name.startswith(VARIABLES)}
    variables.pop("AGENT_MEMORY_HOME", None)  # the socket is in the store, however that was named
    return [
        _INSTALLATION,
        variables,
        # In a container or a sandbox that shares the store, a path may lead to another folder.
        _folder_identity("/"),
        _folder_identity(directory),
        os.getuid(),
        os.path.expanduser("~"),
        os.path.abspath(directory),
        time.localtime().tm_gmtoff,
        sys.getfilesystemencoding(),
    ]


def _folder_identity(path: str) -> list[int] | None:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return None
    return [status.st_dev, status.st_ino]
