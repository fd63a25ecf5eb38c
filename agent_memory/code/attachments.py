"""Anchors as other subjects meet them. Hooks import this, so it loads no parser until it must."""

from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager

from agent_memory.store.caller import Caller
from agent_memory.store.context import Shelf
from agent_memory.store.knowledge import Sql, marks

MAX_PLACES = 10


@contextmanager
def attaching(shelf: Shelf, caller: Caller, refs: Sequence[str]) -> Iterator[Callable[[str], str]]:
    """One write with the block, which does not run unless each ref names exactly one thing.

    It gives a function that attaches an id, and returns a sentence to add to the reply.
    """
    if not refs:
        yield lambda _: ""
        return
    from agent_memory.code.service import Anchors

    with Anchors(shelf, caller) as anchors:
        prepared = anchors.prepare(refs)

        def attach(id: str) -> str:
            anchors.attach(prepared, [id])
            return f" Anchored to {', '.join(each.symbol.label for each in prepared)}."

        with shelf.knowledge.writing():
            yield attach


def code_of(sql: Sql, target: str, hidden: Collection[str]) -> list[dict[str, str]]:
    """What a memory or a task is attached to, where it was last seen."""
    rows = sql.rows(
        f"""SELECT id, path, name FROM anchor_attachments AS attached
            JOIN anchors ON id = attached.anchor JOIN anchor_sightings AS seen ON id = seen.anchor
            WHERE target = ? AND project NOT IN {marks(len(hidden) + 1)}
            ORDER BY attached.at, id, seen.at, path, name""",
        *(target, "", *hidden),
    )
    latest = {
        id: {"anchor": id, "ref": f"{path}:{name}" if name else path} for id, path, name in rows
    }
    return list(latest.values())[:MAX_PLACES]
