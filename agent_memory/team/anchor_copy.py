"""An anchor as it passes between a machine and its team server. Copies merge, in any order.

Every sighting counts, and of an attachment and a detachment, the later.
"""

from typing import Any, NamedTuple

from agent_memory.code import archive, tables
from agent_memory.code.model import Anchor, AnchorLocation, Attachment
from agent_memory.store import change_log
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from sources.values import from_epoch

MAX_SIGHTINGS = 50  # the latest are sent
MAX_TARGETS = 1000  # likewise
MAX_SYMBOLS = 2000  # with lookalikes
MAX_NAME_BYTES = 2000  # which PostgreSQL can still index


class AnchorCopy(NamedTuple):
    anchor: Anchor
    attached: list[Attachment]
    detached: dict[str, int]

    @classmethod
    def of(cls, sql: Sql, id: str) -> "AnchorCopy | None":
        for anchor in tables.by_ids(sql, [id]):
            return cls(anchor, tables.attachments(sql, [id]), tables.detachments(sql, id))
        return None

    @classmethod
    def parse(cls, record: dict[str, Any], redactor: Redactor) -> "AnchorCopy":
        (anchor, attached), detached = archive.parse(record, redactor), record.get("detached")
        if not isinstance(detached, dict) or not all(
            archive.TARGET.fullmatch(target) and type(at) is int and from_epoch(at)
            for target, at in detached.items()
        ):
            raise BadRecordError("`detached` does not give a time for each id")
        symbols = [s for each in anchor.sightings for s in (each.symbol, *each.lookalikes)]
        if (
            len(anchor.sightings) > MAX_SIGHTINGS
            or len(attached) + len(detached) > MAX_TARGETS
            or len(symbols) > MAX_SYMBOLS
            or any(len(each.address.encode()) > MAX_NAME_BYTES for each in symbols)
        ):
            raise BadRecordError(
                "an anchor has too many sightings or attachments, or too long a name"
            )
        return cls(anchor, attached, detached)._anonymous()

    def as_json(self) -> dict[str, Any]:
        anchor, attached, detached = self._anonymous()
        anchor = anchor._replace(sightings=anchor.sightings[:MAX_SIGHTINGS])
        latest = self.times
        attached = [each for each in attached if each.target in latest]
        detached = {target: at for target, at in detached.items() if target in latest}
        return archive.record_of(anchor, attached) | {"detached": detached}

    def adds_to(self, other: "AnchorCopy") -> bool:
        places, times = set(map(_place, other.anchor.sightings)), other.times
        is_later = any(at > times.get(target, 0) for target, at in self.times.items())
        return is_later or not places.issuperset(map(_place, self.anchor.sightings[:MAX_SIGHTINGS]))

    @property
    def times(self) -> dict[str, int]:
        """When each of the latest targets was attached or detached."""
        every = {each.target: each.at for each in self.attached} | self.detached
        return dict(sorted(every.items(), key=lambda item: item[::-1])[-MAX_TARGETS:])

    def _anonymous(self) -> "AnchorCopy":
        """The sessions that made it may not be shared."""
        attached = [each._replace(agent=None, session=None) for each in self.attached]
        return self._replace(anchor=self.anchor._replace(session=None), attached=attached)


def merge(sql: Sql, copy: AnchorCopy) -> None:
    """A place that is known keeps its time, or clones on two branches would never agree."""
    anchor, id = copy.anchor, copy.anchor.id
    known = {_place(each) for held in tables.by_ids(sql, [id]) for each in held.sightings}
    news = [each for each in anchor.sightings if _place(each) not in known]
    tables.add(sql, anchor._replace(sightings=news))
    if not known:
        record_project(sql, anchor.project)
    # The older of two anchors speaks for both, so all machines must agree on their ages.
    update = "UPDATE anchors SET digest = ?, at = ? WHERE id = ? AND at > ?"
    if sql.run(update, anchor.digest, anchor.at, id, anchor.at):
        change_log.note(sql, id)
    for each in copy.attached:
        tables.attach(sql, each)
        update = (
            "UPDATE anchor_attachments SET at = ?1 WHERE anchor = ?2 AND target = ?3 AND at < ?1"
        )
        if sql.run(update, each.at, id, each.target):
            change_log.note(sql, id)
    for target, at in copy.detached.items():
        tables.detach_at(sql, id, target, at)


def move(sql: Sql, id: str, project: str) -> None:
    record_project(sql, project)
    sql.run("UPDATE anchors SET project = ? WHERE id = ?", project, id)
    change_log.note(sql, id)


def _place(sighting: AnchorLocation) -> tuple[str, str, str]:
    return sighting.symbol.path, sighting.symbol.name, sighting.symbol.digest
