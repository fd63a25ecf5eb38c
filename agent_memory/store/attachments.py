"""Reads which code a memory or a task is attached to."""

from collections.abc import Collection

from agent_memory.store.knowledge import Sql, placeholders

MAX_PLACES = 10


def attached_code(sql: Sql, target: str, hidden: Collection[str]) -> list[dict[str, str]]:
    """Return each anchor that a memory or a task is attached to, with where it was last seen.

    Anchors of the `hidden` projects are left out.
    """
    rows = sql.rows(
        f"""SELECT id, path, name FROM anchor_attachments AS attached
            JOIN anchors ON id = attached.anchor JOIN anchor_sightings AS seen ON id = seen.anchor
            WHERE target = ? AND project NOT IN {placeholders(len(hidden) + 1)}
            ORDER BY attached.at, id, seen.at, path, name""",
        target,
        "",  # keeps the list from being empty
        *hidden,
    )
    latest = {
        id: {"anchor": id, "ref": f"{path}:{name}" if name else path} for id, path, name in rows
    }
    return list(latest.values())[:MAX_PLACES]
