"""Collects a session's changes while a source parses it."""

import re
from collections import Counter
from dataclasses import asdict, replace
from typing import Any

from pipeline.calls import layout_of
from pipeline.kinds import COMPACTED, MESSAGE_KINDS, Kind
from pipeline.model import (
    Batch,
    Change,
    FormatStats,
    Rewind,
    Session,
    Turn,
    compaction_key,
    embedded_key,
)
from pipeline.quotations import placeholder, without_output, without_pastes
from pipeline.refs import QUOTATION_NOTICE
from pipeline.text import digest
from sources.effects import effects_of
from sources.lines import MALFORMED, TOO_DEEP, Record
from sources.own_calls import is_own_call, is_own_command
from sources.values import IMAGE, call_text, sequence

# What a record of an unexpected shape raises when it is read as the expected one.
SHAPE_ERRORS = (AttributeError, LookupError, RecursionError, TypeError, ValueError)

_MAX_OPEN_CALLS = 256
# These two are stored without redaction, so neither has room for a secret.
_KIND = re.compile(r"[A-Za-z$][A-Za-z_./$-]{0,47}\d{0,2}")
_VERSION = re.compile(r"v?\d{1,4}\.[\w.+-]{1,24}", re.ASCII)
_MAX_UNKNOWN_KINDS = 8


class Recorder:
    """Collects changes. A parser sets `at`, `branch` and the flags, then adds a record's turns."""

    def __init__(self, saved: dict[str, Any] | None = None) -> None:
        saved = saved or {}
        self.changes: list[Change] = []
        self.own_calls: list[int] = saved.get("own_calls", [])
        # For a parser's key of a restored prompt, in hexadecimal, the key that is stored.
        self.restored_prompts: dict[str, int] = saved.get("restored_prompts", {})
        self.skipped: Counter[str] = Counter(saved.get("skipped"))
        self.census = FormatStats(**saved.get("census", {}))
        self.at: int | None = None
        self.branch: str | None = None
        self.positional = False
        self.abandoned = False
        self.inherited = False

    def saved(self) -> dict[str, Any]:
        """Return what another recorder needs to carry on from the last batch."""
        saved = {
            "own_calls": self.own_calls,
            "skipped": self.skipped,
            "census": asdict(self.census),
        }
        return (
            saved | {"restored_prompts": self.restored_prompts} if self.restored_prompts else saved
        )

    def batch(self, session: Session, restart: bool = False, final: bool = False) -> Batch:
        """Return the changes since the last batch, as a new batch."""
        changes, self.changes = self.changes, []
        if self.restored_prompts:
            changes = [self._rewind(each) if isinstance(each, Rewind) else each for each in changes]
        kinds = Counter([change.kind for change in changes if isinstance(change, Turn)])
        self.census.messages += sum(kinds[kind] for kind in MESSAGE_KINDS)
        self.census.replies += kinds["assistant"]
        self.census.context += kinds["context"]
        return Batch(
            replace(session, subagents=session.subagents[:]),
            changes,
            restart=restart,
            final=final,
            skipped=dict(+self.skipped),
            census=replace(self.census, unknown=self.census.unknown.copy()),
        )

    def _rewind(self, rewind: Rewind) -> Rewind:
        """Return a rewind that names the stored turn, if the parser's own names a restored one."""
        return Rewind(self.restored_prompts.get(f"{rewind.key:x}", rewind.key))

    def unknown(self, kind: Any) -> None:
        """Count a record of a kind that the source has never heard of."""
        counts = self.census.unknown
        has_room = len(counts) < _MAX_UNKNOWN_KINDS or str(kind) in counts
        name = kind if has_room and isinstance(kind, str) and _KIND.fullmatch(kind) else "other"
        counts[name] = counts.get(name, 0) + 1

    def written_by(self, version: Any) -> None:
        """Record the agent's version, if the value looks like one."""
        is_new = version != self.census.version and isinstance(version, str)
        if is_new and _VERSION.fullmatch(version):
            self.census.version = version

    def first_key_since(self, count: int) -> int | None:
        """Return the key of the first turn added since there were `count` changes."""
        return next((each.key for each in self.changes[count:] if isinstance(each, Turn)), None)

    def skip(self, error: Exception | None = None) -> None:
        """Count a record or a block that could not be read."""
        self.skipped[TOO_DEEP if isinstance(error, RecursionError) else MALFORMED] += 1

    def objects(self, values: Any) -> list[tuple[int, Record]]:
        """Return an optional list's objects with their indexes. The rest count as skipped."""
        listed = sequence(values)
        found = [(place, each) for place, each in enumerate(listed) if isinstance(each, dict)]
        self.skipped[MALFORMED] += len(listed) - len(found)
        return found

    def turn(self, key: int, kind: Kind, text: str, failed: bool = False, call: int = 0) -> Turn:
        """Return a turn with the current time, branch and flags, without adding it."""
        # By position, because this runs for every turn and keywords are slower.
        return Turn(
            key,
            kind,
            text,
            self.at,
            self.branch,
            self.positional,
            failed,
            self.abandoned,
            self.inherited,
            call,
        )

    def add(self, key: int, kind: Kind, text: Any) -> None:
        """Add a turn, unless it is blank."""
        if not isinstance(text, str):
            if text is not None:
                self.skip()
        elif text and not text.isspace():
            text = without_output(text) if kind == "context" else without_pastes(text)
            self.changes.append(self.turn(key, kind, text))

    def add_compaction(self, key: int, summary: Any) -> None:
        """Add the summary that has replaced the conversation so far, and the turn that says so."""
        self.add(key, "context", summary)
        self.add(compaction_key(key), "context", COMPACTED)

    def add_embedded(self, origin: int, kind: Kind, text: str, part: int = 0) -> None:
        """Add a message that the agent filed inside the tool call or result with the key `origin`.

        Call it just after adding that turn. `part` tells apart several messages from one turn.
        """
        if text and not text.isspace():
            turn = self.turn(embedded_key(origin, part), kind, without_pastes(text))
            turn.origin = origin
            self.changes.append(turn)

    def add_images(self, key: int, count: int) -> None:
        """Add a placeholder for each image that came with the turn `key`."""
        for number in range(count):
            self.add(digest(f"{key}/image/{number}"), "context", IMAGE)

    def add_call(self, key: int, call_id: Any, name: Any, arguments: Any) -> None:
        """Add a tool call, and its effects."""
        if not name or not isinstance(name, str):
            self.skip()
            return
        text = call_text(name, arguments)
        turn = self.turn(key, "tool_call", text, call=_call_tag(call_id))
        turn.layout = layout_of(name, arguments)
        if QUOTATION_NOTICE in text:  # as in a handoff that is passed on to a sub-agent
            turn.rewrite(without_pastes(text))
        self.note_call(call_id, is_own_call(name, arguments))
        self.changes.append(turn)
        self.changes += effects_of(key, name, arguments)

    def add_result(self, key: int, call_id: Any, text: str, failed: bool) -> None:
        """Add the result of the tool call with this id."""
        text = self.output(call_id, text)
        self.changes.append(self.turn(key, "tool_result", text, failed, _call_tag(call_id)))

    def note_command(self, call_id: Any, command: str) -> None:
        """Remember whether a shell command that the person typed is one of ours."""
        self.note_call(call_id, is_own_command(command))

    def note_call(self, call_id: Any, is_own: bool) -> None:
        """Remember whether a call is ours. An id that is used again means the later call."""
        if is_own or self.own_calls:
            call = digest(str(call_id))
            if call in self.own_calls:
                self.own_calls.remove(call)
            if is_own:
                self.own_calls.append(call)
                del self.own_calls[:-_MAX_OPEN_CALLS]

    def output(self, call_id: Any, text: str) -> str:
        """Return a result as it is stored. Ours quote other sessions, so only their refs are."""
        is_own = self.own_calls and digest(str(call_id)) in self.own_calls
        return placeholder(text) if is_own else without_output(text)


def _call_tag(call_id: Any) -> int:
    """Return the number that pairs a call with its result.

    It is short, since it only has to tell apart the calls that are open at one time.
    """
    return 0 if call_id is None else digest(str(call_id)) >> 40 | 1
