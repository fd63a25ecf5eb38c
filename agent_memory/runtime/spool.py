"""The spool: messages for the ingester, each a small JSON file of ids and paths, never text."""

import json
import os
import time

from agent_memory.core import store_files

Message = dict[str, object]


def write_message(folder: str, message: Message, name: str | None = None) -> str:
    """Write a message atomically into the store folder's spool, and return its path."""
    spool = os.path.join(folder, store_files.SPOOL)
    os.makedirs(spool, 0o700, exist_ok=True)
    path = os.path.join(spool, name or f"{time.time_ns()}-{os.getpid()}.note")
    with open(path + ".partial", "wb") as file:
        file.write(json.dumps(message).encode())
    os.replace(path + ".partial", path)
    return path
