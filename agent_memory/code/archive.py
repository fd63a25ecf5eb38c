"""Exports, imports, redacts and forgets anchors, with their locations and attachments."""

import re
from collections.abc import Collection, Iterator
from typing import Annotated, Any

from msgspec import Meta, Struct, field

from agent_memory.code import tables
from agent_memory.code.fingerprint import SKETCH_HASHES, Fingerprint
from agent_memory.code.model import Anchor, AnchorLocation, Attachment, Kind, Symbol, is_id
from agent_memory.core.times import rfc3339
from agent_memory.store import change_log
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from pipeline.records import Timestamp
from pipeline.records import parse as parse_record
from pipeline.redaction import Redactor

RECORD_TYPE = "anchor"
TARGET_ID = re.compile(r"[a-z]+_\w{1,40}")  # the id of a memory or a task

_Hashes = Annotated[str, Meta(pattern=rf"\A(?:[0-9a-f]{{4}}){{0,{SKETCH_HASHES}}}\Z")]
_CommitId = Annotated[str, Meta(pattern=r"\A[0-9a-f]{40,64}\Z")]
_TargetId = Annotated[str, Meta(pattern=rf"\A{TARGET_ID.pattern}\Z")]
_LineNumber = Annotated[int, Meta(gt=0, lt=2**31)]


class _SymbolRecord(Struct, kw_only=True):
    """An exported symbol, with the fields of its fingerprint beside its own."""

    path: str
    kind: Kind
    name: str | None = None
    line: _LineNumber
    first_line: _LineNumber
    last_line: _LineNumber
    digest: _Hashes | None = None
    signature: _Hashes | None = None
    words: _Hashes | None = None
    phrases: _Hashes | None = None

    def __post_init__(self) -> None:
        if {"", ".."} & set(self.path.split("/")) or "\0" in self.path:
            raise ValueError("`path` is not a path within a repository")
        if self.name and "\0" in self.name:
            raise ValueError("`name` has a null character")

    def to_symbol(self) -> Symbol:
        return Symbol(
            path=self.path,
            kind=self.kind,
            name=self.name or "",
            line=self.line,
            first_line=self.first_line,
            last_line=self.last_line,
            fingerprint=Fingerprint(
                digest=self.digest or "",
                signature=self.signature or "",
                words=self.words or "",
                phrases=self.phrases or "",
            ),
        )


class _LocationRecord(_SymbolRecord, kw_only=True):
    """An exported location: a symbol, and when it was seen."""

    at: Timestamp
    commit: _CommitId | None = None
    lookalikes: list[_SymbolRecord] | None = None

    def to_location(self) -> AnchorLocation:
        return AnchorLocation(
            symbol=self.to_symbol(),
            commit=self.commit,
            lookalikes=tuple(each.to_symbol() for each in self.lookalikes or ()),
            at=int(self.at),
        )


class _AttachmentRecord(Struct, kw_only=True):
    """An exported attachment, inside the record of its anchor."""

    target: _TargetId
    at: Timestamp
    digest: _Hashes | None = None
    agent: str | None = None
    session: str | None = None

    def to_attachment(self, anchor_id: str) -> Attachment:
        return Attachment(
            anchor=anchor_id,
            target=self.target,
            digest=self.digest or "",
            agent=self.agent,
            session=self.session,
            at=int(self.at),
        )


class _AnchorRecord(Struct, kw_only=True):
    """An exported anchor."""

    id: str
    project: Annotated[str, Meta(min_length=1)]
    at: Timestamp
    locations: Annotated[list[_LocationRecord], Meta(min_length=1)] = field(name="sightings")
    attachments: list[_AttachmentRecord] | None = None
    digest: _Hashes | None = None
    session: str | None = None
    owner: str | None = None

    def __post_init__(self) -> None:
        if not is_id(self.id):
            raise ValueError("`id` is not the id of an anchor")


def records(sql: Sql) -> Iterator[dict[str, Any]]:
    """Yield an export record for every anchor."""
    for anchor in tables.all_anchors(sql):
        yield to_record(anchor, tables.attachments(sql, [anchor.id]))


def to_record(anchor: Anchor, attached: list[Attachment]) -> dict[str, Any]:
    """Return the export record of an anchor and its attachments."""
    return {
        "id": anchor.id,
        "project": anchor.project,
        "digest": anchor.digest,
        "session": anchor.session,
        "at": rfc3339(anchor.at),
        "sightings": [_location_json(location) for location in anchor.locations],
        "owner": anchor.owner,
        "attachments": [each._asdict() | {"at": rfc3339(each.at)} for each in attached],
    }


def parse(record: dict[str, Any], redactor: Redactor) -> tuple[Anchor, list[Attachment]]:
    """Validate an export record, and return its redacted anchor and its attachments."""
    parsed = parse_record(record, _AnchorRecord)
    anchor = Anchor(
        id=parsed.id,
        project=parsed.project,
        digest=parsed.digest or "",
        session=parsed.session,
        at=int(parsed.at),
        locations=[each.to_location() for each in parsed.locations],
        owner=parsed.owner,
    )
    attachments = [each.to_attachment(anchor.id) for each in parsed.attachments or ()]
    return _redact_anchor(anchor, redactor), attachments


def merge(sql: Sql, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
    """Import a record, and return whether it added anything.

    The locations and attachments of both stores are kept. Where both have one, the later wins.
    """
    anchor, attachments = parse(record, redactor)
    added_location = tables.add(sql, anchor)
    added_attachments = [tables.attach(sql, attachment) for attachment in attachments]
    return added_location or any(added_attachments)


def redact(sql: Sql, redactor: Redactor) -> int:
    """Redact the stored paths and names again, and return how many anchors changed."""
    changed = 0
    for anchor in tables.all_anchors(sql):
        redacted = _redact_anchor(anchor, redactor)
        if redacted != anchor:
            tables.delete_locations(sql, anchor.id)
            changed += tables.add(sql, redacted)
    return changed


def plan_delete(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """Return the anchors that a request would delete: each id, with a line to show.

    An anchor goes with the session or time that made it, unless another has attached to it.
    """

    def is_covered(anchor: Anchor) -> bool:
        return request.covers(anchor.project, anchor.session, anchor.at) and all(
            request.covers(anchor.project, each.session, each.at)
            for each in tables.attachments(sql, [anchor.id])
        )

    return {
        anchor.id: f"{anchor.id}, the anchor of {anchor.last_seen.symbol.address}"
        for anchor in tables.all_anchors(sql)
        if request.id == anchor.id or is_covered(anchor)
    }


def forget(sql: Sql, ids: Collection[str]) -> None:
    """Delete the anchors among these ids, and the attachments of the memories and tasks."""
    for id in ids:
        if tables.erase(sql, id):
            change_log.record_removal(sql, id, "forgotten")


def _redact_anchor(anchor: Anchor, redactor: Redactor) -> Anchor:
    def redact_symbol(symbol: Symbol) -> Symbol:
        return symbol._replace(path=redactor.redact(symbol.path), name=redactor.redact(symbol.name))

    locations = [
        location._replace(
            symbol=redact_symbol(location.symbol),
            lookalikes=tuple(map(redact_symbol, location.lookalikes)),
        )
        for location in anchor.locations
    ]
    return anchor._replace(locations=locations)


def _location_json(location: AnchorLocation) -> dict[str, Any]:
    return _symbol_json(location.symbol) | {
        "commit": location.commit,
        "lookalikes": [_symbol_json(each) for each in location.lookalikes],
        "at": rfc3339(location.at),
    }


def _symbol_json(symbol: Symbol) -> dict[str, Any]:
    fields = symbol._asdict()
    del fields["fingerprint"]
    return fields | symbol.fingerprint._asdict()
