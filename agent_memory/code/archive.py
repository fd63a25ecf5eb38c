"""Anchors as a `Subject`: exported with their sightings and attachments, merged and forgotten."""

import re
from collections.abc import Collection, Iterator
from typing import Any

from agent_memory.code import tables
from agent_memory.code.fingerprint import SKETCH_HASHES, Fingerprint
from agent_memory.code.model import KINDS, Anchor, AnchorLocation, Attachment, Symbol, is_id
from agent_memory.core.times import rfc3339
from agent_memory.store import change_log
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.store.knowledge import Sql
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from sources.fields import choice_field, objects_field, text_field, time_field

RECORD_TYPE = "anchor"

_HASHES = re.compile(rf"(?:[0-9a-f]{{4}}){{0,{SKETCH_HASHES}}}")
_COMMIT = re.compile(r"[0-9a-f]{40,64}")
TARGET = re.compile(r"[a-z]+_\w{1,40}")
_LINES = ("line", "first_line", "last_line")


def records(sql: Sql) -> Iterator[dict[str, Any]]:
    for anchor in tables.select(sql, "1 = 1"):
        yield record_of(anchor, tables.attachments(sql, [anchor.id]))


def record_of(anchor: Anchor, attached: list[Attachment]) -> dict[str, Any]:
    return anchor._asdict() | {
        "at": rfc3339(anchor.at),
        "sightings": list(map(_sighting_json, anchor.sightings)),
        "attachments": [each._asdict() | {"at": rfc3339(each.at)} for each in attached],
    }


def merge(sql: Sql, record: dict[str, Any], redactor: Redactor, by: Caller) -> bool:
    """The sightings and attachments of both sides are kept, and of two alike, the later."""
    anchor, attached = parse(record, redactor)
    return any([tables.add(sql, anchor), *(tables.attach(sql, each) for each in attached)])


def parse(record: dict[str, Any], redactor: Redactor) -> tuple[Anchor, list[Attachment]]:
    id, project = text_field(record, "id") or "", text_field(record, "project")
    sightings = [_sighting(each) for each in objects_field(record, "sightings")]
    if not (is_id(id) and project and sightings):
        raise BadRecordError("an anchor needs a valid `id`, `project` and `sightings`")
    facts = _hashes(record, "digest"), text_field(record, "session"), _time(record)
    anchor = _redacted(
        Anchor(id, project, *facts, sightings, text_field(record, "owner")), redactor
    )
    return anchor, [_attachment(id, each) for each in objects_field(record, "attachments")]


def redact(sql: Sql, redactor: Redactor) -> int:
    changed = 0
    for anchor in tables.select(sql, "1 = 1"):
        if (clean := _redacted(anchor, redactor)) != anchor:
            sql.run("DELETE FROM anchor_sightings WHERE anchor = ?", anchor.id)
            changed += tables.add(sql, clean)
    return changed


def doomed(sql: Sql, request: DeleteRequest) -> dict[str, str]:
    """An anchor goes with the session or time that made it, unless another has attached to it."""

    def is_covered(anchor: Anchor) -> bool:
        return request.covers(anchor.project, anchor.session, anchor.at) and all(
            request.covers(anchor.project, each.session, each.at)
            for each in tables.attachments(sql, [anchor.id])
        )

    return {
        anchor.id: f"{anchor.id}, the anchor of {anchor.sightings[0].symbol.address}"
        for anchor in tables.select(sql, "1 = 1")
        if request.id == anchor.id or is_covered(anchor)
    }


def forget(sql: Sql, ids: Collection[str]) -> None:
    for id in ids:
        if tables.erase(sql, id):
            change_log.note_removal(sql, id, "forgotten")


def _redacted(anchor: Anchor, redactor: Redactor) -> Anchor:
    def clean(symbol: Symbol) -> Symbol:
        return symbol._replace(path=redactor.redact(symbol.path), name=redactor.redact(symbol.name))

    sightings = [
        each._replace(symbol=clean(each.symbol), lookalikes=tuple(map(clean, each.lookalikes)))
        for each in anchor.sightings
    ]
    return anchor._replace(sightings=sightings)


def _sighting_json(sighting: AnchorLocation) -> dict[str, Any]:
    return _symbol_json(sighting.symbol) | {
        "commit": sighting.commit,
        "lookalikes": list(map(_symbol_json, sighting.lookalikes)),
        "at": rfc3339(sighting.at),
    }


def _symbol_json(symbol: Symbol) -> dict[str, Any]:
    described = symbol._asdict()
    del described["fingerprint"]
    return described | symbol.fingerprint._asdict()


def _sighting(record: dict[str, Any]) -> AnchorLocation:
    if (commit := text_field(record, "commit")) is not None and not _COMMIT.fullmatch(commit):
        raise BadRecordError("`commit` is not a commit's id")
    lookalikes = tuple(map(_symbol, objects_field(record, "lookalikes")))
    return AnchorLocation(_symbol(record), commit, lookalikes, _time(record))


def _symbol(record: dict[str, Any]) -> Symbol:
    path, name = text_field(record, "path") or "", text_field(record, "name") or ""
    if {"", ".."} & set(path.split("/")) or "\0" in path + name:
        raise BadRecordError("`path` is not a path within a repository")
    line, first, last = lines = [record.get(each, 0) for each in _LINES]
    if not all(type(each) is int and 0 < each < 2**31 for each in lines):
        raise BadRecordError(f"{', '.join(_LINES)} must be numbers of lines")
    fingerprint = Fingerprint._make(_hashes(record, each) for each in Fingerprint._fields)
    return Symbol(path, choice_field(record, "kind", KINDS), name, line, first, last, fingerprint)


def _attachment(anchor: str, record: dict[str, Any]) -> Attachment:
    if not TARGET.fullmatch(target := text_field(record, "target") or ""):
        raise BadRecordError("an attachment's `target` is not the id of a memory or a task")
    writer = text_field(record, "agent"), text_field(record, "session")
    return Attachment(anchor, target, _hashes(record, "digest"), *writer, _time(record))


def _hashes(record: dict[str, Any], name: str) -> str:
    if not _HASHES.fullmatch(value := text_field(record, name) or ""):
        raise BadRecordError(f"`{name}` is not as `export` writes it")
    return value


def _time(record: dict[str, Any]) -> int:
    if (at := time_field(record, "at")) is None:
        raise BadRecordError("an anchor, a sighting and an attachment each need an `at`")
    return at
