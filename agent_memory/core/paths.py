"""Finds the store's folder. Every hook imports this, so it uses strings and not `pathlib`."""

import os
import sys

from agent_memory.core import store_files

TEAM_URL_VARIABLE = "AGENT_MEMORY_TEAM_URL"


def home_folder() -> str:
    """Return the store's folder: $AGENT_MEMORY_HOME, or else one in the user's data directory."""
    if chosen := os.environ.get("AGENT_MEMORY_HOME"):
        return os.path.abspath(os.path.expanduser(chosen))
    return _platform_folder(os.environ.get("XDG_DATA_HOME"))


def has_team(folder: str) -> bool:
    """Return whether the store in this folder is configured to use a team server."""
    if os.environ.get(TEAM_URL_VARIABLE):
        return True
    return os.path.exists(os.path.join(folder, store_files.TEAM))


def default_folder() -> str:
    """Return the folder that a process would use if its environment were cleared."""
    return _platform_folder(None)


def _platform_folder(xdg_data: str | None) -> str:
    if sys.platform == "darwin":
        data = os.path.expanduser("~/Library/Application Support")
    else:
        data = xdg_data or os.path.expanduser("~/.local/share")
    return os.path.abspath(os.path.join(data, "agent-memory"))
