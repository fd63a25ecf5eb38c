"""Finds the sessions that changed a file, and what was asked of each."""

from collections import defaultdict
from dataclasses import dataclass, field

from agent_memory.recall.file_edits import Edit
from agent_memory.recall.prompts import Answer, Prompt, reason_for
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, SessionRow


@dataclass
class BlamedRequest:
    """The edits that one request led to."""

    request: Prompt | None
    ref: str  # of the last edit
    at: int
    abandoned: bool  # the conversation was rewound, which may or may not have restored the file
    edits: int = 0
    paths: list[str] = field(default_factory=list)
    answers: list[Answer] = field(default_factory=list)  # from the request to the last edit
    from_parent: bool = False  # the request is the task that a sub-agent was given

    def reasons(self) -> list[str]:
        """Return the request and then each answer with its question, as texts to show."""
        if self.request is None:
            return []
        answers = [str(answer) for answer in self.answers]
        if self.answers and self.answers[0].ref == self.request.ref:
            return answers
        label = "Task from its parent agent: " if self.from_parent else ""
        return [label + self.request.text, *answers]


@dataclass(frozen=True)
class BlamedSession:
    """A session that changed the file, with its edits grouped by request."""

    session: SessionRow
    name: str  # its id, perhaps cut short
    changes: list[BlamedRequest]  # newest first


def blame(history: History, edits: list[Edit], limit: int) -> list[BlamedSession]:
    """Group edits, which are given oldest first, by session and request. The newest come first."""
    by_session = defaultdict(list)
    for edit in reversed(edits):
        by_session[edit.session.id].append(edit)
    blamed = []
    for session_edits in list(by_session.values())[:limit]:
        session = session_edits[0].session
        changes = _group_by_request(history, session_edits)
        blamed.append(BlamedSession(session, name=history.short_name(session), changes=changes))
    return blamed


def _group_by_request(history: History, newest_first: list[Edit]) -> list[BlamedRequest]:
    changes: dict[Prompt | None, BlamedRequest] = {}
    for edit in newest_first:
        request, answers, from_parent = reason_for(history, edit.session, edit.call)
        if request not in changes:
            changes[request] = BlamedRequest(
                request=request,
                ref=ref_of(edit.session, edit.call),
                at=edit.call.at,
                abandoned=bool(edit.call.flags & ABANDONED),
                answers=answers,
                from_parent=from_parent,
            )
        change = changes[request]
        change.edits += 1
        if edit.path not in change.paths:
            change.paths.append(edit.path)
    return list(changes.values())
