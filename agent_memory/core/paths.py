"""Where the store is. Hooks need this, so it imports nothing that takes time."""

import os
import sys

CODE_CACHE = "code-cache"
TEAM_FILE = "team.json"
TEAM_URL_VARIABLE = "AGENT_MEMORY_TEAM_URL"


def home_folder() -> str:
    if chosen := os.environ.get("AGENT_MEMORY_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    return _platform_folder(os.environ.get("XDG_DATA_HOME"))


def has_team(folder: str) -> bool:
    return bool(os.environ.get(TEAM_URL_VARIABLE)) or os.path.exists(f"{folder}/{TEAM_FILE}")


def usual_folder() -> str:
    """Where it is for a process whose environment has been cleared."""
    return _platform_folder(None)


def _platform_folder(xdg_data: str | None) -> str:
    if sys.platform == "darwin":
        data = os.path.expanduser("~/Library/Application Support")
    else:
        data = xdg_data or os.path.expanduser("~/.local/share")
    return os.path.abspath(os.path.join(data, "agent-memory"))
