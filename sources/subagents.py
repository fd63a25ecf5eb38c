"""Tells apart the files of sub-agents whose ids are unique only within one session.

The names given here are proposals. `sinks/sqlite/namesakes.py` settles them by what is stored.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

from pipeline.model import qualified_id

_RANDOM = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|(?=[A-Za-z]*\d)[A-Za-z0-9]{16}")


def is_short(native_id: str) -> bool:
    """Return whether another session's sub-agent may have this id too."""
    return not _RANDOM.search(native_id)


def namesakes(
    native_id: str, paths: Iterable[str], parent_of: Callable[[str], str | None]
) -> dict[str, list[str]]:
    """Return the files that have one id, by the native id of the session that each belongs to.

    They are one session's, unless the id is short and they are under several parents.
    """
    by_parent = defaultdict(list)
    for path in (paths := list(paths)):
        by_parent[parent_of(path) or ""].append(path)
    if len(by_parent.keys() - {""}) < 2 or not is_short(native_id):
        return {native_id: paths}
    first = min(by_parent)
    return {
        native_id if parent == first else qualified_id(native_id, parent): own
        for parent, own in by_parent.items()
    }
