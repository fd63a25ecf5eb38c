"""The tables of anchors. The rules are in `anchors.py`."""

import json
from collections.abc import Collection

from agent_memory.code.model import Anchor, AnchorLocation, Attachment, Symbol
from agent_memory.store import change_log
from agent_memory.store.knowledge import Row, Sql, placeholders


def select(sql: Sql, where: str, *parameters: object) -> list[Anchor]:
    """Oldest first."""
    rows = sql.rows(
        f"""SELECT id, project, anchors.digest, session, anchors.at, owner,
                   symbol, head, lookalikes, anchor_sightings.at
            FROM anchors JOIN anchor_sightings ON anchor = id WHERE {where}
            ORDER BY anchors.at, id, anchor_sightings.at DESC, path, name""",
        *parameters,
    )
    anchors: dict[str, Anchor] = {}
    for *facts, owner, symbol, head, lookalikes, at in rows:
        others = tuple(map(Symbol.from_row, json.loads(lookalikes)))
        anchor = anchors.setdefault(facts[0], Anchor._make([*facts, [], owner]))
        anchor.sightings.append(
            AnchorLocation(Symbol.from_row(json.loads(symbol)), head, others, at)
        )
    return list(anchors.values())


def by_ids(sql: Sql, ids: Collection[str]) -> list[Anchor]:
    return select(sql, f"id IN {placeholders(len(ids))}", *ids)


def last_seen(sql: Sql, project: str) -> list[Row]:
    """Each anchor's id, and the time of its latest sighting."""
    return sql.rows(
        """SELECT id, max(anchor_sightings.at) FROM anchors JOIN anchor_sightings ON anchor = id
           WHERE project = ? GROUP BY id""",
        project,
    )


def add(sql: Sql, anchor: Anchor) -> bool:
    """Whether any of it was news."""
    insert = "INSERT INTO anchors VALUES (?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING"
    sql.run(insert, *anchor[:5], anchor.owner)
    return sum(add_sighting(sql, anchor.id, sighting) for sighting in anchor.sightings) > 0


def add_sighting(sql: Sql, id: str, sighting: AnchorLocation) -> bool:
    symbol, head, lookalikes, at = sighting
    others = json.dumps([each.row() for each in lookalikes])
    changed = sql.run(
        """INSERT INTO anchor_sightings VALUES (?, ?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (anchor, path, name, digest) DO UPDATE SET symbol = excluded.symbol,
               head = excluded.head, lookalikes = excluded.lookalikes, at = excluded.at
           WHERE excluded.at > anchor_sightings.at""",
        *(id, symbol.path, symbol.name, symbol.digest, json.dumps(symbol.row()), head, others, at),
    )
    return _noted(sql, id, changed)


def attach(sql: Sql, attachment: Attachment) -> bool:
    """Attaching again says that the knowledge holds for the code as it is then."""
    anchor, target, *_, at = attachment
    detached_since = "SELECT 1 FROM anchor_detachments WHERE anchor = ? AND target = ? AND at >= ?"
    if sql.rows(detached_since, anchor, target, at):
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
    return _noted(sql, anchor, changed)


def detach(sql: Sql, anchors: Collection[str], target: str) -> int:
    attached = [each.anchor for each in attachments(sql, anchors) if each.target == target]
    return sum(detach_at(sql, id, target, next_time(sql, id, target)) for id in attached)


def detach_at(sql: Sql, anchor: str, target: str, at: int) -> bool:
    """Unless it has been attached or detached since."""
    where = "WHERE anchor = ? AND target = ? AND at"
    sql.run(f"DELETE FROM anchor_attachments {where} <= ?", anchor, target, at)
    if sql.rows(f"SELECT 1 FROM anchor_attachments {where} > ?", anchor, target, at):
        return False
    changed = sql.run(
        """INSERT INTO anchor_detachments VALUES (?, ?, ?) ON CONFLICT (anchor, target)
           DO UPDATE SET at = excluded.at WHERE excluded.at > anchor_detachments.at""",
        *(anchor, target, at),
    )
    return _noted(sql, anchor, changed)


def next_time(sql: Sql, anchor: str, target: str) -> int:
    """Later than it was last attached or detached, whatever another machine's clock said then."""
    select = "SELECT at + 1 FROM {} WHERE anchor = ?1 AND target = ?2"
    both = " UNION ".join(map(select.format, ("anchor_attachments", "anchor_detachments")))
    return max([sql.now(), *(at for (at,) in sql.rows(both, anchor, target))])


def detachments(sql: Sql, anchor: str) -> dict[str, int]:
    """When each memory or task was taken off it."""
    return dict(sql.rows("SELECT target, at FROM anchor_detachments WHERE anchor = ?", anchor))


def set_owner(sql: Sql, id: str, owner: str | None) -> None:
    sql.run("UPDATE anchors SET owner = ? WHERE id = ?", owner, id)


def attachments(sql: Sql, anchors: Collection[str]) -> list[Attachment]:
    """Newest first."""
    where = f"anchor IN {placeholders(len(anchors))} ORDER BY at DESC, target, anchor"
    rows = sql.rows(f"SELECT * FROM anchor_attachments WHERE {where}", *anchors)
    return list(map(Attachment._make, rows))


def anchors_of(sql: Sql, target: str) -> list[Anchor]:
    """Those that a memory or a task is attached to."""
    return select(sql, "id IN (SELECT anchor FROM anchor_attachments WHERE target = ?)", target)


def erase(sql: Sql, id: str) -> bool:
    """An anchor, or the attachments of a memory or a task. Returns whether it was an anchor."""
    sql.run("DELETE FROM anchor_detachments WHERE anchor = ? OR target = ?", id, id)
    sql.run("DELETE FROM anchor_sightings WHERE anchor = ?", id)
    sql.run("DELETE FROM anchor_attachments WHERE anchor = ? OR target = ?", id, id)
    return _noted(sql, id, sql.run("DELETE FROM anchors WHERE id = ?", id))


def _noted(sql: Sql, id: str, changed: int) -> bool:
    if changed:
        change_log.note(sql, id)
    return bool(changed)
