"""Regular expressions that are compiled when they are first used.

Compiling all of the redaction and quotation patterns would slow the start of every command that
imports them, and a short run needs few of them.
"""

import re
from typing import Any, cast


class _LazyPattern:
    """Stands in for a compiled pattern, and compiles it when one of its methods is used."""

    def __init__(self, source: str, flags: int) -> None:
        self._source = source
        self._flags = flags

    def __getattr__(self, name: str) -> Any:
        method = getattr(re.compile(self._source, self._flags), name)
        setattr(self, name, method)  # so that later uses cost nothing extra
        return method


def pattern(source: str, flags: int = 0) -> re.Pattern[str]:
    """Return what `re.compile` would, but compile it at its first use."""
    return cast(re.Pattern[str], _LazyPattern(source, flags))
