"""Names sub-agents, whose own ids may be unique only within one session."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable

_RANDOM = re.compile(r"[0-9a-f]{8}-[0-9a-f]{4}-|(?=[A-Za-z]*\d)[A-Za-z0-9]{16}")


def subagent_id(parent: str, own: str) -> str:
    """Return a sub-agent's native id: its own if that is long and random, else `parent/own`."""
    return own if _RANDOM.search(own) else f"{parent}/{own}"


def namesakes(
    native_id: str, paths: Iterable[str], parent_of: Callable[[str], str | None]
) -> dict[str, list[str]]:
    """Return the files that have one id, by the native id of the session that each belongs to.

    They are one session's, unless the id is short and they are under several parents.
    """
    by_parent = defaultdict(list)
    for path in (paths := list(paths)):
        by_parent[parent_of(path)].append(path)
    if len(by_parent.keys() - {None}) < 2 or _RANDOM.search(native_id):
        return {native_id: paths}
    return {
        subagent_id(parent, native_id) if parent else native_id: own
        for parent, own in by_parent.items()
    }
