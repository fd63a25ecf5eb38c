"""Finds the files that a tool call changes. Hooks use this module, so it imports little."""

import re

PATH_KEYS = (
    "file_path", "filePath", "path", "target_file", "TargetFile", "notebook_path",
    "target_notebook",
)  # fmt: skip
PATCH_KEYS = ("input", "patch", "patchText")
_PATCHED = r"\n\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*\S)"


def patched_files(patch: str) -> list[str]:
    """Return the paths that an `apply_patch` patch adds, updates, moves to or deletes."""
    return re.findall(_PATCHED, f"\n{patch}")
