"""An anchor as it passes between a machine and its team server.

Copies merge in any order: every location is kept, and the later of an attachment and a detachment
wins.
"""

from typing import Annotated, Any, NamedTuple

from msgspec import Meta, Struct

from agent_memory.code import archive, tables
from agent_memory.code.model import Anchor, AnchorLocation, Attachment
from agent_memory.store import change_log
from agent_memory.store.knowledge import Sql
from agent_memory.store.projects import record_project
from pipeline.errors import BadRecordError
from pipeline.records import parse
from pipeline.redaction import Redactor
from sources.values import YEAR_3000

MAX_LOCATIONS = 50  # only the latest are sent
MAX_TARGETS = 1000  # only the latest are sent
MAX_SYMBOLS = 2000  # including lookalikes
MAX_NAME_BYTES = 2000  # which PostgreSQL can still index


class _Detachments(Struct):
    """The field that a copy adds to an anchor's export record: Unix milliseconds, by target."""

    detached: dict[str, Annotated[int, Meta(gt=0, lt=YEAR_3000)]]


class AnchorCopy(NamedTuple):
    """An anchor, with what is attached to it and what has been detached."""

    anchor: Anchor
    attached: list[Attachment]
    detached: dict[str, int]  # when each target was detached

    @classmethod
    def of(cls, sql: Sql, id: str) -> "AnchorCopy | None":
        """Return the copy of a stored anchor, or None if no anchor has that id."""
        for anchor in tables.by_ids(sql, [id]):
            return cls(anchor, tables.attachments(sql, [id]), tables.detachments(sql, id))
        return None

    @classmethod
    def parse(cls, record: dict[str, Any], redactor: Redactor) -> "AnchorCopy":
        """Validate and redact a copy that the other side sent. Raises BadRecordError."""
        anchor, attached = archive.parse(record, redactor)
        detached = parse(record, _Detachments).detached
        if not all(map(archive.TARGET_ID.fullmatch, detached)):
            raise BadRecordError("a key of `detached` is not the id of a memory or a task")
        symbols = [s for each in anchor.locations for s in (each.symbol, *each.lookalikes)]
        if (
            len(anchor.locations) > MAX_LOCATIONS
            or len(attached) + len(detached) > MAX_TARGETS
            or len(symbols) > MAX_SYMBOLS
            or any(len(each.address.encode()) > MAX_NAME_BYTES for each in symbols)
        ):
            raise BadRecordError(
                "an anchor has too many locations or attachments, or too long a name"
            )
        return cls(anchor, attached, detached)._without_sessions()

    def as_json(self) -> dict[str, Any]:
        """Return the record that is sent, cut down to the limits."""
        anchor, attached, detached = self._without_sessions()
        anchor = anchor._replace(locations=anchor.locations[:MAX_LOCATIONS])
        latest = self.times
        attached = [each for each in attached if each.target in latest]
        detached = {target: at for target, at in detached.items() if target in latest}
        return archive.to_record(anchor, attached) | {"detached": detached}

    def adds_to(self, other: "AnchorCopy") -> bool:
        """Return whether merging this copy into the other would change the other."""
        known = set(map(_location_key, other.anchor.locations))
        times = other.times
        is_later = any(at > times.get(target, 0) for target, at in self.times.items())
        return is_later or not known.issuperset(
            map(_location_key, self.anchor.locations[:MAX_LOCATIONS])
        )

    @property
    def times(self) -> dict[str, int]:
        """The time at which each of the latest targets was attached or detached."""
        every = {each.target: each.at for each in self.attached} | self.detached
        oldest_first = sorted(every, key=lambda target: (every[target], target))
        return {target: every[target] for target in oldest_first[-MAX_TARGETS:]}

    def _without_sessions(self) -> "AnchorCopy":
        """Return the copy without agents and sessions, which may not be shared."""
        attached = [each._replace(agent=None, session=None) for each in self.attached]
        return self._replace(anchor=self.anchor._replace(session=None), attached=attached)


def merge(sql: Sql, copy: AnchorCopy) -> None:
    """Add a copy's locations, attachments and detachments to the stored anchor.

    A location that is already known keeps its time, or clones on two branches would never agree.
    """
    anchor = copy.anchor
    id = anchor.id
    known = {
        _location_key(each) for stored in tables.by_ids(sql, [id]) for each in stored.locations
    }
    new_locations = [each for each in anchor.locations if _location_key(each) not in known]
    tables.add(sql, anchor._replace(locations=new_locations))
    if not known:
        record_project(sql, anchor.project)
    # The older of two anchors stands for both, so all machines must agree on their ages.
    update = "UPDATE anchors SET digest = ?, at = ? WHERE id = ? AND at > ?"
    if sql.run(update, anchor.digest, anchor.at, id, anchor.at):
        change_log.record_change(sql, id)
    for each in copy.attached:
        tables.attach(sql, each)
        update = (
            "UPDATE anchor_attachments SET at = ?1 WHERE anchor = ?2 AND target = ?3 AND at < ?1"
        )
        if sql.run(update, each.at, id, each.target):
            change_log.record_change(sql, id)
    for target, at in copy.detached.items():
        tables.detach_at(sql, id, target, at)


def move(sql: Sql, id: str, project: str) -> None:
    """Put an anchor in another project."""
    record_project(sql, project)
    sql.run("UPDATE anchors SET project = ? WHERE id = ?", project, id)
    change_log.record_change(sql, id)


def _location_key(location: AnchorLocation) -> tuple[str, str, str]:
    return location.symbol.path, location.symbol.name, location.symbol.digest
