"""The SQL for anchors, their locations and their attachments. The rules are in `service.py`."""

import json
from collections.abc import Collection

from agent_memory.code.model import Anchor, AnchorLocation, Attachment, Symbol
from agent_memory.store import change_log
from agent_memory.store.knowledge import Sql, placeholders


def select(sql: Sql, where: str, *parameters: object) -> list[Anchor]:
    """Return the anchors that match an SQL condition, oldest first."""
    rows = sql.rows(
        f"""SELECT id, project, anchors.digest, session, anchors.at, owner,
                   symbol, head, lookalikes, anchor_sightings.at
            FROM anchors JOIN anchor_sightings ON anchor = id WHERE {where}
            ORDER BY anchors.at, id, anchor_sightings.at DESC, path, name""",
        *parameters,
    )
    anchors: dict[str, Anchor] = {}
    for id, project, digest, session, created_at, owner, symbol, head, lookalikes, seen_at in rows:
        if id not in anchors:
            anchors[id] = Anchor(
                id=id,
                project=project,
                digest=digest,
                session=session,
                at=created_at,
                locations=[],
                owner=owner,
            )
        location = AnchorLocation(
            symbol=Symbol.from_row(json.loads(symbol)),
            commit=head,
            lookalikes=tuple(map(Symbol.from_row, json.loads(lookalikes))),
            at=seen_at,
        )
        anchors[id].locations.append(location)
    return list(anchors.values())


def all_anchors(sql: Sql) -> list[Anchor]:
    return select(sql, "1 = 1")


def by_ids(sql: Sql, ids: Collection[str]) -> list[Anchor]:
    return select(sql, f"id IN {placeholders(len(ids))}", *ids)


def last_seen_times(sql: Sql, project: str) -> dict[str, int]:
    """Return the time of each anchor's latest location, by the anchor's id."""
    rows = sql.rows(
        """SELECT id, max(anchor_sightings.at) FROM anchors JOIN anchor_sightings ON anchor = id
           WHERE project = ? GROUP BY id""",
        project,
    )
    return dict(rows)


def add(sql: Sql, anchor: Anchor) -> bool:
    """Store an anchor and its locations, and return whether any location was new."""
    insert = "INSERT INTO anchors VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    sql.run(
        insert, anchor.id, anchor.project, anchor.digest, anchor.session, anchor.at, anchor.owner
    )
    return sum(add_location(sql, anchor.id, location) for location in anchor.locations) > 0


def add_location(sql: Sql, id: str, location: AnchorLocation) -> bool:
    """Store a location unless it is already known from a later time. Return whether it was."""
    symbol = location.symbol
    changed = sql.run(
        """INSERT INTO anchor_sightings VALUES (?, ?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (anchor, path, name, digest) DO UPDATE SET symbol = excluded.symbol,
               head = excluded.head, lookalikes = excluded.lookalikes, at = excluded.at
           WHERE excluded.at > anchor_sightings.at""",
        id,
        symbol.path,
        symbol.name,
        symbol.digest,
        json.dumps(symbol.to_row()),
        location.commit,
        json.dumps([each.to_row() for each in location.lookalikes]),
        location.at,
    )
    return _log_change(sql, id, changed)


def delete_locations(sql: Sql, id: str) -> None:
    sql.run("DELETE FROM anchor_sightings WHERE anchor = ?", id)


def attach(sql: Sql, attachment: Attachment) -> bool:
    """Store an attachment unless it was detached later, and return whether anything changed.

    Attaching again confirms that the knowledge holds for the code as it is then.
    """
    anchor, target = attachment.anchor, attachment.target
    detached_since = "SELECT 1 FROM anchor_detachments WHERE anchor = ? AND target = ? AND at >= ?"
    if sql.rows(detached_since, anchor, target, attachment.at):
        return False
    sql.run("DELETE FROM anchor_detachments WHERE anchor = ? AND target = ?", anchor, target)
    changed = sql.run(
        """INSERT INTO anchor_attachments VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT (anchor, target) DO UPDATE SET digest = excluded.digest,
               agent = excluded.agent, session = excluded.session, at = excluded.at
           WHERE excluded.at >= anchor_attachments.at
               AND excluded.digest != anchor_attachments.digest""",
        *attachment,
    )
    return _log_change(sql, anchor, changed)


def detach(sql: Sql, anchors: Collection[str], target: str) -> int:
    """Detach a memory or a task from these anchors now, and return how many it was attached to."""
    attached = [each.anchor for each in attachments(sql, anchors) if each.target == target]
    return sum(detach_at(sql, id, target, next_time(sql, id, target)) for id in attached)


def detach_at(sql: Sql, anchor: str, target: str, at: int) -> bool:
    """Record a detachment at a given time, unless there is a later attachment or detachment."""
    where = "WHERE anchor = ? AND target = ? AND at"
    sql.run(f"DELETE FROM anchor_attachments {where} <= ?", anchor, target, at)
    if sql.rows(f"SELECT 1 FROM anchor_attachments {where} > ?", anchor, target, at):
        return False
    changed = sql.run(
        """INSERT INTO anchor_detachments VALUES (?, ?, ?) ON CONFLICT (anchor, target)
           DO UPDATE SET at = excluded.at WHERE excluded.at > anchor_detachments.at""",
        anchor,
        target,
        at,
    )
    return _log_change(sql, anchor, changed)


def next_time(sql: Sql, anchor: str, target: str) -> int:
    """Return a time after the last attachment or detachment, whatever other clocks said then."""
    select = "SELECT at + 1 FROM {} WHERE anchor = ?1 AND target = ?2"
    both = " UNION ".join(map(select.format, ("anchor_attachments", "anchor_detachments")))
    return max([sql.now(), *(at for (at,) in sql.rows(both, anchor, target))])


def detachments(sql: Sql, anchor: str) -> dict[str, int]:
    """Return when each memory or task was detached from an anchor, by its id."""
    return dict(sql.rows("SELECT target, at FROM anchor_detachments WHERE anchor = ?", anchor))


def set_owner(sql: Sql, id: str, owner: str | None) -> None:
    sql.run("UPDATE anchors SET owner = ? WHERE id = ?", owner, id)


def attachments(sql: Sql, anchors: Collection[str]) -> list[Attachment]:
    """Return the attachments of these anchors, newest first."""
    where = f"anchor IN {placeholders(len(anchors))} ORDER BY at DESC, target, anchor"
    rows = sql.rows(f"SELECT * FROM anchor_attachments WHERE {where}", *anchors)
    return list(map(Attachment._make, rows))


def anchors_of(sql: Sql, target: str) -> list[Anchor]:
    """Return the anchors that a memory or a task is attached to."""
    return select(sql, "id IN (SELECT anchor FROM anchor_attachments WHERE target = ?)", target)


def erase(sql: Sql, id: str) -> bool:
    """Delete an anchor, or the attachments of a memory or a task. Return True for an anchor."""
    sql.run("DELETE FROM anchor_detachments WHERE anchor = ? OR target = ?", id, id)
    delete_locations(sql, id)
    sql.run("DELETE FROM anchor_attachments WHERE anchor = ? OR target = ?", id, id)
    return _log_change(sql, id, sql.run("DELETE FROM anchors WHERE id = ?", id))


def _log_change(sql: Sql, id: str, changed: int) -> bool:
    if changed:
        change_log.record_change(sql, id)
    return bool(changed)
