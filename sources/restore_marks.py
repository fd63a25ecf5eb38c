"""Writes and reads the marks that say which stored turns a restored transcript's records are.

An agent's own ids are not stored, so `restore` gives records new ones. Each record therefore has a
field of ours, which agents ignore, with the key, ref and time of each turn that it stands for. So
capturing the file adds nothing to the store that it came from, and a copy in another agent shares
its origin's keys.

A mark names its turn's text by a digest. It holds the text only if the record words it otherwise,
as it does for a call that became another agent's.
"""

from collections.abc import Iterable, Iterator
from typing import Any

from pipeline.calls import cut_call
from pipeline.kinds import KINDS
from pipeline.model import Change, Effect, RestoredThrough, Session, Turn
from pipeline.refs import TURN_MASK
from pipeline.text import digest
from sources.effects import effects_of
from sources.lines import Record
from sources.recorder import Recorder
from sources.values import from_epoch

FIELD = "agentMemory"

_FLAGS = ("positional", "failed", "inherited")


def turn_mark(turn: Turn, is_in_record: bool) -> Record:
    """Return a turn's mark. Hashes are hexadecimal, since JavaScript would round them."""
    mark: Record = {"key": f"{turn.key:x}", "kind": turn.kind, "at": turn.at}
    mark |= {"digest": f"{digest(turn.text):x}"} if is_in_record else {"text": turn.text}
    mark |= {name: value for name in (*_FLAGS, "call", "layout") if (value := getattr(turn, name))}
    if turn.ref not in (None, turn.key & TURN_MASK):
        mark["ref"] = turn.ref
    return mark


def mark_ends(
    records: Iterable[Record], native_id: str, parent: str | None, last_key: int
) -> Iterator[Record]:
    """Yield records, of which the first names the session's parent, and the last its last turn.

    A rewind that cuts the transcript short takes that last mark with it.
    """
    records = iter(records)
    record = next(records)
    record.setdefault(FIELD, {})["session"] = {"id": native_id, "parent": parent}
    for following in records:
        yield record
        record = following
    record.setdefault(FIELD, {})["through"] = f"{last_key:x}"
    yield record


def apply_marks(record: Record, session: Session, out: Recorder, since: int) -> None:
    """Replace the turns that a parser has made of a record with those that its marks name.

    They are the changes in `out` from the index `since` on.
    """
    parsed = out.changes[since:]
    out.changes[since:] = [each for each in parsed if not isinstance(each, Turn | Effect)]
    marks = record[FIELD]
    about = marks.get("session")
    # With another id, the agent has copied the record to a fork of its own.
    if about and about["parent"] and about["id"] == session.native_id:
        session.parent_agent, session.parent = about["parent"].split(":", 1)
        session.relation = "fork"
    parsed_turns = [each for each in parsed if isinstance(each, Turn)]
    texts = {digest(turn.text): turn.text for turn in parsed_turns}
    for mark in marks.get("turns", ()):
        if "text" not in mark and _hash(mark["digest"]) not in texts:  # the parser has trimmed it
            texts |= {digest(text): text for text in _strings(record)}
        text = mark["text"] if "text" in mark else texts[_hash(mark["digest"])]
        out.changes += _changes(mark, text, out)
    if parsed_turns and parsed_turns[0].kind == "user" and (first := out.first_key_since(since)):
        out.restored_prompts[f"{parsed_turns[0].key:x}"] = first
    if "through" in marks:
        out.changes.append(RestoredThrough(_hash(marks["through"])))


def _changes(mark: Record, text: Any, out: Recorder) -> list[Change]:
    """Return a marked turn, and its effects if it is a call."""
    layout = mark.get("layout", "")
    if mark["kind"] not in KINDS or not (isinstance(text, str) and isinstance(layout, str)):
        raise TypeError("mark")
    key = _hash(mark["key"])
    call = cut_call(text, layout) if layout else None
    turn = Turn(
        key=key,
        kind=mark["kind"],
        text=text,
        at=from_epoch(mark["at"]),
        branch=out.branch,
        positional=bool(mark.get("positional")),
        failed=bool(mark.get("failed")),
        abandoned=out.abandoned,
        inherited=out.inherited or bool(mark.get("inherited")),
        call=mark.get("call", 0) & TURN_MASK,
        ref=mark.get("ref", key) & TURN_MASK,
        layout=layout if call else "",
        restored=True,
    )
    return [turn, *(effects_of(key, *call) if call else ())]


def _hash(hexadecimal: str) -> int:
    value = int(hexadecimal, 16)
    if not 0 <= value < 1 << 63:
        raise ValueError("hash")
    return value


def _strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)
