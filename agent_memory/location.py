"""Where the store is. Hooks need this, so it imports nothing that takes time."""

import os
import sys


def home_folder() -> str:
    if chosen := os.environ.get("AGENT_MEMORY_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    if sys.platform == "darwin":
        data = os.path.expanduser("~/Library/Application Support")
    else:
        data = os.environ.get("XDG_DATA_HOME") or os.path.expanduser("~/.local/share")
    return os.path.join(data, "agent-memory")
