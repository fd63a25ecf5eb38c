"""Reports on a piece of code: its anchor, and the memories and tasks that are attached to it."""

from collections.abc import Sequence
from typing import NamedTuple

from agent_memory.code import tables
from agent_memory.code.model import LocatedAnchor, Match, State, Symbol, is_id
from agent_memory.code.service import Anchors
from agent_memory.code.targets import Target, visible_targets
from agent_memory.core.errors import UserError

_TYPE_ORDER = ("risk", "lesson", "decision", "task", "claim", "note")


class AttachedKnowledge(NamedTuple):
    """A memory or a task, and the code that it is attached to."""

    target: Target
    located: LocatedAnchor
    state: State  # of the code, compared with when the target was attached
    attached_at: int


class SessionChange(NamedTuple):
    """A session's change to some code, or to the file that holds it."""

    session: str
    agent: str
    ref: str  # of the turn that made the change
    at: int | None
    request: str | None  # what the person had asked for
    changed_symbol: bool  # False if it is only known to have changed the file


class CodeReport(NamedTuple):
    """The answer of `code anchor` and `code recall`."""

    symbol: Symbol
    anchor: LocatedAnchor | None
    state: State
    notices: list[str]
    knowledge: list[AttachedKnowledge]
    sessions: Sequence[SessionChange] = ()  # filled in by `app/code.py`


def anchor(
    anchors: Anchors,
    ref: str,
    attach: Sequence[str] = (),
    detach: Sequence[str] = (),
    same_as: str | None = None,
) -> CodeReport:
    """Create or change the anchor of some code, and report on it."""
    if detach and (attach or same_as):
        raise UserError("Detach in a call of its own. Nothing was changed.")
    if detach:
        ref = anchors.detach(ref, detach).anchor.id
    elif attach or same_as or not is_id(ref):
        ref = anchors.anchor(ref, attach, same_as).anchor.id
    symbol, own_anchors = anchors.lookup(ref)
    return _report(anchors, symbol, own_anchors)


def recall(anchors: Anchors, symbol: Symbol, own_anchors: Sequence[LocatedAnchor]) -> CodeReport:
    """Report the knowledge on a symbol, on what is inside it, and on its class and file."""
    related: Sequence[LocatedAnchor]
    if symbol.kind == "repository":
        related = anchors.in_files(None)
    elif symbol.kind == "file":  # including the code that has gone from it
        related = anchors.in_files([symbol.path])
    elif own_anchors and not own_anchors[0].match.symbol:
        related = own_anchors
    else:
        related = overlapping_anchors(anchors, [symbol])
    report = _report(anchors, symbol, own_anchors)
    return report._replace(knowledge=knowledge_on(anchors, related))


def overlapping_anchors(anchors: Anchors, symbols: Sequence[Symbol]) -> list[LocatedAnchor]:
    """Return the anchors that are, or may be, at, inside or around any of these symbols."""

    def overlaps(match: Match) -> bool:
        places = [match.symbol] if match.symbol else match.candidates
        return any(
            place.overlaps(symbol) or (place.kind == "file" and place.path == symbol.path)
            for place in places
            for symbol in symbols
        )

    in_same_files = anchors.in_files([symbol.path for symbol in symbols])
    return [located for located in in_same_files if overlaps(located.match)]


def knowledge_on(anchors: Anchors, located: Sequence[LocatedAnchor]) -> list[AttachedKnowledge]:
    """Return what is attached to these anchors: risks first, and last what is outdated."""
    by_id = {each.anchor.id: each for each in located}
    with anchors.store.knowledge.reading() as sql:
        attachments = tables.attachments(sql, by_id)
        target_ids = {attachment.target for attachment in attachments}
        targets = visible_targets(anchors.store, anchors.caller, target_ids)
    found: dict[tuple[str, Symbol], AttachedKnowledge] = {}
    for attachment in attachments:
        if attachment.target not in targets:
            continue
        code = by_id[attachment.anchor]
        knowledge = AttachedKnowledge(
            target=targets[attachment.target],
            located=code,
            state=code.match.state(attachment.digest),
            attached_at=attachment.at,
        )
        found.setdefault((attachment.target, code.symbol), knowledge)
    return sorted(
        found.values(),
        key=lambda each: (each.target.is_outdated, _TYPE_ORDER.index(each.target.type)),
    )


def _report(anchors: Anchors, symbol: Symbol, own_anchors: Sequence[LocatedAnchor]) -> CodeReport:
    """Report on a symbol, with only the knowledge that is attached to its own anchors."""
    knowledge = knowledge_on(anchors, own_anchors)
    located = own_anchors[0] if own_anchors else None
    state = located.match.state(located.anchor.digest) if located else "current"
    if knowledge and state in ("current", "changed"):
        state = "changed" if any(each.state == "changed" for each in knowledge) else "current"
    return CodeReport(
        symbol=symbol,
        anchor=located,
        state=state,
        notices=_notices(anchors, symbol, located),
        knowledge=knowledge,
    )


def _notices(anchors: Anchors, symbol: Symbol, located: LocatedAnchor | None) -> list[str]:
    """Name whatever could not be read and might have changed the answer."""
    checkout = anchors.checkout
    if located and located.match.unreadable_path:
        path = located.match.unreadable_path
        return [f"It may be in {path}, which is skipped: {checkout.outline(path).problem}."]
    notices = []
    if problem := checkout.outline(symbol.path).problem:
        notices.append(f"{symbol.path} cannot be read in full: {problem}.")
    if located and not located.match.symbol:
        commit = located.anchor.last_seen.commit
        if commit and not checkout.git.has_commit(commit):
            notices.append(
                f"It was last seen at commit {commit[:12]}, which this clone lacks."
                " `git fetch`, with `--unshallow` in a shallow clone, may let it be followed."
            )
    return notices
