"""Finds the files that an agent's tool call is about to change."""

import os

from pipeline.edits import PATCH_KEYS, PATH_KEYS, patched_files

MAX_FILES = 20


def files_in(arguments: dict[str, object], directory: str) -> list[str]:
    """Return the real path of each file that an editing tool's arguments name."""
    if arguments.get("command") == "view":
        return []
    named = [arguments.get(key) for key in PATH_KEYS]
    for key in ("command", *PATCH_KEYS):
        if key in arguments:
            named += patched_files(str(arguments[key]))
    paths = [path for path in named if isinstance(path, str) and "\0" not in path][:MAX_FILES]
    return list(dict.fromkeys(os.path.realpath(os.path.join(directory, path)) for path in paths))


def files_to_check(folder: str, files: list[str]) -> list[str]:
    """Return the files that exist and may have a risk or a lesson in the store at `folder`."""
    existing = [file for file in files if os.path.isfile(file)]
    if not existing:
        return []
    from agent_memory.app.hook_context.edit_filter import files_with_possible_warnings

    return files_with_possible_warnings(folder, existing)
