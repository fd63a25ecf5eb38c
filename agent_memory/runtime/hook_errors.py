"""A hook says nothing of its errors to the agent. It leaves them here, for `doctor`."""

import json
import os
import time

ERRORS = "hook-errors.jsonl"
MAX_BYTES = 64 << 10

# `doctor` sets this to a file's name. The hook then leaves no trace but a report in that file.
PROBE = "AGENT_MEMORY_PROBE"


def record(folder: str, hook: str, error: str) -> None:
    os.makedirs(folder, 0o700, exist_ok=True)
    with open(os.path.join(folder, ERRORS), "a") as file:
        if file.tell() > MAX_BYTES:
            file.truncate(0)
        at = time.time_ns() // 1_000_000
        file.write(json.dumps({"at": at, "hook": hook, "error": error}) + "\n")
