"""The sessions that changed a file, and what was asked of each."""

from collections import defaultdict
from dataclasses import dataclass, field

from agent_memory.recall.file_edits import Edit
from agent_memory.recall.prompts import Prompt, request_before
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, SessionRow


@dataclass
class BlamedRequest:
    """The edits that one request led to."""

    request: Prompt | None
    ref: str  # of the last of them
    at: int
    abandoned: bool  # the conversation was rewound, which may or may not have restored the file
    edits: int = 0
    paths: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class BlamedSession:
    session: SessionRow
    name: str  # its id, perhaps cut short
    changes: list[BlamedRequest]  # newest first


def blame(history: History, edits: list[Edit], limit: int) -> list[BlamedSession]:
    """Newest first, given edits that are oldest first."""
    by_session = defaultdict(list)
    for edit in reversed(edits):
        by_session[edit.session.id].append(edit)
    return [
        BlamedSession(its[0].session, history.short_name(its[0].session), _changes(history, its))
        for its in [*by_session.values()][:limit]
    ]


def _changes(history: History, newest_first: list[Edit]) -> list[BlamedRequest]:
    changes: dict[Prompt | None, BlamedRequest] = {}
    for session, call, _, path in newest_first:
        request = request_before(history, session, call)
        abandoned = bool(call.flags & ABANDONED)
        latest = BlamedRequest(request, ref_of(session, call), call.at, abandoned)
        change = changes.setdefault(request, latest)
        change.edits += 1
        change.paths += [path] * (path not in change.paths)
    return list(changes.values())
