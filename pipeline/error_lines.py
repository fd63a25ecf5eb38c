"""Finds the lines that say why a command failed, in a form that is the same when it fails again.

A hook loads this for every failed command, so it imports nothing slow.
"""

import re

_DETAILS = (
    r"(?<![^\s\"'`(\[=:])[\w.@~+-]*/(?:[\w.@~+-]*/)*"  # the directories of a path
    r"|\b(?:0x)?(?=[a-fA-F-]*\d)[0-9a-fA-F]{7,}(?:-[0-9a-fA-F]{4,})*\b"  # a hash, or another id
    r"|\b\d+(?:\.\d+)*(?:[a-zA-Zµ]{1,2})?\b"  # a number, with its unit
)


def without_details(text: str) -> str:
    """Return a text without its directories, ids and numbers."""
    return re.sub(_DETAILS, " ", text)
