"""The tables of anchors. The rules are in `anchors.py`."""

import json
from collections.abc import Collection

from agent_memory.code.model import Anchor, Attachment, Sighting, Symbol
from agent_memory.knowledge.database import Row, Sql, marks


def select(sql: Sql, where: str, *parameters: object) -> list[Anchor]:
    """Oldest first."""
    rows = sql.rows(
        f"""SELECT id, project, anchors.digest, session, anchors.at,
                   symbol, head, lookalikes, anchor_sightings.at
            FROM anchors JOIN anchor_sightings ON anchor = id WHERE {where}
            ORDER BY anchors.at, id, anchor_sightings.at DESC, path, name""",
        *parameters,
    )
    anchors: dict[str, Anchor] = {}
    for *facts, symbol, head, lookalikes, at in rows:
        others = tuple(map(Symbol.from_row, json.loads(lookalikes)))
        anchor = anchors.setdefault(facts[0], Anchor._make([*facts, []]))
        anchor.sightings.append(Sighting(Symbol.from_row(json.loads(symbol)), head, others, at))
    return list(anchors.values())


def by_ids(sql: Sql, ids: Collection[str]) -> list[Anchor]:
    return select(sql, f"id IN {marks(len(ids))}", *ids)


def last_seen(sql: Sql, project: str) -> list[Row]:
    """Each anchor's id, and the time of its latest sighting."""
    return sql.rows(
        """SELECT id, max(anchor_sightings.at) FROM anchors JOIN anchor_sightings ON anchor = id
           WHERE project = ? GROUP BY id""",
        project,
    )


def add(sql: Sql, anchor: Anchor) -> bool:
    """Whether any of it was news."""
    sql.run("INSERT INTO anchors VALUES (?, ?, ?, ?, ?) ON CONFLICT DO NOTHING", *anchor[:5])
    return sum(add_sighting(sql, anchor.id, sighting) for sighting in anchor.sightings) > 0


def add_sighting(sql: Sql, id: str, sighting: Sighting) -> bool:
    symbol, head, lookalikes, at = sighting
    others = json.dumps([each.row() for each in lookalikes])
    changed = sql.run(
        """INSERT INTO anchor_sightings VALUES (?, ?, ?, ?, ?, ?, ?, ?)
           ON CONFLICT (anchor, path, name, digest) DO UPDATE SET symbol = excluded.symbol,
               head = excluded.head, lookalikes = excluded.lookalikes, at = excluded.at
           WHERE excluded.at > anchor_sightings.at""",
        *(id, symbol.path, symbol.name, symbol.digest, json.dumps(symbol.row()), head, others, at),
    )
    return bool(changed)


def attach(sql: Sql, attachment: Attachment) -> bool:
    """Attaching again says that the knowledge holds for the code as it is then."""
    changed = sql.run(
        """INSERT INTO anchor_attachments VALUES (?, ?, ?, ?, ?, ?)
           ON CONFLICT (anchor, target) DO UPDATE SET digest = excluded.digest,
               agent = excluded.agent, session = excluded.session, at = excluded.at
           WHERE excluded.at >= anchor_attachments.at
               AND excluded.digest != anchor_attachments.digest""",
        *attachment,
    )
    return bool(changed)


def detach(sql: Sql, anchors: Collection[str], target: str) -> int:
    where = f"target = ? AND anchor IN {marks(len(anchors))}"
    return sql.run(f"DELETE FROM anchor_attachments WHERE {where}", target, *anchors)


def attachments(sql: Sql, anchors: Collection[str]) -> list[Attachment]:
    """Newest first."""
    where = f"anchor IN {marks(len(anchors))} ORDER BY at DESC, target, anchor"
    rows = sql.rows(f"SELECT * FROM anchor_attachments WHERE {where}", *anchors)
    return list(map(Attachment._make, rows))


def anchors_of(sql: Sql, target: str) -> list[Anchor]:
    """Those that a memory or a task is attached to."""
    return select(sql, "id IN (SELECT anchor FROM anchor_attachments WHERE target = ?)", target)


def erase(sql: Sql, id: str) -> None:
    """An anchor, or the attachments of a memory or a task."""
    sql.run("DELETE FROM anchors WHERE id = ?", id)
    sql.run("DELETE FROM anchor_sightings WHERE anchor = ?", id)
    sql.run("DELETE FROM anchor_attachments WHERE anchor = ? OR target = ?", id, id)
