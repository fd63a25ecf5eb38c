"""Where a tool call names the files that it changes. Hooks need this, so it imports little."""

import re

PATH_KEYS = (
    "file_path", "filePath", "path", "target_file", "TargetFile", "notebook_path",
    "target_notebook",
)  # fmt: skip
PATCH_KEYS = ("input", "patch", "patchText")
_PATCHED = r"\n\*\*\* (?:(?:Add|Update|Delete) File|Move to): *(.*\S)"


def patched_files(patch: str) -> list[str]:
    return re.findall(_PATCHED, f"\n{patch}")
