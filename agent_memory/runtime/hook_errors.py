"""The log of hooks' errors, which are kept from the agent and reported by `doctor`."""

import json
import os
import time

from agent_memory.core import store_files

MAX_BYTES = 64 << 10

# `doctor` sets this variable to a scratch folder. The hook then writes there, and not in the store.
PROBE = "AGENT_MEMORY_PROBE"


def record(folder: str, hook: str, error: str) -> None:
    """Append an error to the log, first emptying a log that has grown too large."""
    os.makedirs(folder, 0o700, exist_ok=True)
    with open(os.path.join(folder, store_files.HOOK_ERRORS), "a") as file:
        if file.tell() > MAX_BYTES:
            file.truncate(0)
        at = time.time_ns() // 1_000_000
        file.write(json.dumps({"at": at, "hook": hook, "error": error}) + "\n")
