"""Notes for the ingester, a small JSON file each. They hold ids and paths, never text."""

import json
import os
import time

SPOOL = "spool"

Note = dict[str, object]


def leave(folder: str, note: Note, name: str | None = None) -> str:
    """Add a note, which appears whole. Returns its path."""
    spool = os.path.join(folder, SPOOL)
    os.makedirs(spool, 0o700, exist_ok=True)
    path = os.path.join(spool, name or f"{time.time_ns()}-{os.getpid()}.note")
    with open(path + ".partial", "wb") as file:
        file.write(json.dumps(note).encode())
    os.replace(path + ".partial", path)
    return path
