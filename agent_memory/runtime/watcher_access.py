"""Tells a hook whether the watcher may need its help to find out a directory's project."""

import json
import os

from agent_memory.core import store_files


def may_need_project(folder: str, directory: str) -> bool:
    """Return whether a directory is new to the store, or is one that the watcher cannot read.

    It searches the file of places without parsing it, which would take a hook too long.
    """
    try:
        with open(os.path.join(folder, store_files.PLACES)) as places:
            if f'"directory": {json.dumps(os.path.normpath(directory))}' not in places.read():
                return True
        with open(os.path.join(folder, store_files.WATCH_LOCK)) as status:
            unreadable = json.load(status)["unreadable"]
    except (FileNotFoundError, ValueError, KeyError):  # the watcher is only just starting
        return True
    return any(f"{directory}/".startswith(f"{each}/") for each in unreadable)
