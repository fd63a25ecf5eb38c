"""Reads the changes in a patch, which is a unified diff or in the format of `apply_patch`."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_FILE_HEADER = re.compile(
    r"^(?:\*\*\* (?:Add|Update|Delete) File: *(?P<path>.*\S)\s*?"
    r"(?:\n\*\*\* Move to: *(?P<moved>.*\S)\s*?)?"
    r"|--- (?:a/)?(?P<old>[^\t\n]+).*\n\+\+\+ (?:b/)?(?P<new>[^\t\n]+).*(?=\n@@))$",
    re.MULTILINE,
)


class TextChange(NamedTuple):
    """Text that replaced other text in a file. Either may include lines that stayed the same."""

    path: str  # as the call spells it, and empty if the call does not
    old: str = ""
    new: str = ""
    moved_from: str = ""


def patch_changes(patch: str) -> Iterator[TextChange]:
    """Yield a change for each hunk. A file with no hunk has one without text."""
    headers = list(_FILE_HEADER.finditer(patch))
    for header, following in zip(headers, [*headers[1:], None], strict=False):
        path = header["moved"] or header["path"] or header["new"]
        if path == "/dev/null":
            path = header["old"]
        moved_from = header["path"] if header["moved"] else ""
        body = patch[header.end() : following.start() if following else len(patch)]
        hunks = [hunk for hunk in re.split(r"\n@@.*", body) if hunk.strip()]
        for hunk in hunks or [""]:
            yield TextChange(path, _side(hunk, "-"), _side(hunk, "+"), moved_from)


def _side(hunk: str, sign: str) -> str:
    """Return a hunk's lines as they were before it (`-`) or after it (`+`)."""
    return "\n".join(line[1:] for line in hunk.split("\n") if line.startswith((sign, " ")))
