"""Chooses the sessions for a start note: those with substance, on this branch or worktree first."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from pipeline.projects import checkout_of
from sinks.history import History
from sinks.rows import SessionRow

_ON_BRANCH = 2
_IN_CHECKOUT = 1
_OF_SESSION = "FROM turns WHERE session = sessions.id"
# A session has substance unless it is one prompt that was soon and briefly answered, with no edit.
_HAS_SUBSTANCE = f"""(
    EXISTS (SELECT 1 {_OF_SESSION} AND kind = 'tool_call' LIMIT 1 OFFSET 2)
    OR EXISTS (SELECT 1 {_OF_SESSION} AND kind = 'user' LIMIT 1 OFFSET 1)
    OR EXISTS (SELECT 1 {_OF_SESSION} AND EXISTS (
        SELECT 1 FROM effects WHERE turn = turns.id AND action = 'edit'))
    OR EXISTS (SELECT 1 {_OF_SESSION} AND kind = 'assistant' AND EXISTS (
        SELECT 1 FROM messages WHERE turn = turns.id AND length(text) >= 500)))"""


class Workplace(NamedTuple):
    """Where a new session starts. A team server is told only the branch."""

    branch: str | None = None
    checkout: str | None = None  # the top folder of its clone or worktree

    def holds(self, session: SessionRow) -> bool:
        """Return whether a session ran in this checkout, and not in a worktree inside it."""
        if session.author or not (self.checkout and session.cwd):
            return False
        return session.cwd.startswith(self.checkout) and checkout_of(session.cwd) == self.checkout

    def nearness(self, session: SessionRow) -> int:
        """Return 2 for a session on this branch, 1 for another in this checkout, and else 0."""
        if self.branch and session.branch == self.branch:
            return _ON_BRANCH
        if not self.holds(session):
            return 0
        return _IN_CHECKOUT if session.branch and self.branch else _ON_BRANCH


class Candidate(NamedTuple):
    """A session that the note could be about."""

    session: SessionRow
    has_substance: bool


def candidates(
    history: History, projects: Sequence[str], own_session: str | None, place: Workplace, count: int
) -> list[Candidate]:
    """Return a project's latest sessions of each sort that `choose` tells apart.

    `projects` is the project's name, followed by its earlier name if it had one. The caller's own
    session and sub-agents are left out.
    """

    def latest(where: str, *parameters: object) -> Iterator[SessionRow]:
        others = "project IN (?, ?) AND name != ? AND coalesce(relation, '') != 'subagent'"
        names = (projects[0], projects[-1], own_session or "")
        return history.sessions(f"{others} AND {where}", *names, *parameters)

    found: dict[str, Candidate] = {}
    for has_substance, test in ((True, _HAS_SUBSTANCE), (False, f"NOT {_HAS_SUBSTANCE}")):
        sorts = [] if found else [latest(test)]
        if place.branch:
            sorts.append(latest(f"branch = ? AND {test}", place.branch))
        if place.checkout:
            inside = latest(
                f"substr(cwd, 1, ?) = ? AND {test}", len(place.checkout), place.checkout
            )
            sorts.append(filter(place.holds, inside))
        for sessions in sorts:
            found |= {each.name: Candidate(each, has_substance) for each in islice(sessions, count)}
        if any(place.nearness(each.session) == _ON_BRANCH for each in found.values()):
            break
    return list(found.values())


def choose(found: Sequence[Candidate], place: Workplace, count: int) -> list[Candidate]:
    """Return the `count` sessions that matter most to a session in this place, the best first.

    Those with substance come in order of nearness and then of time. The others are shown only if
    there is nothing better, or if one is all that this branch has.
    """
    newest = sorted(found, key=lambda each: (-(each.session.updated_at or 0), each.session.name))
    ranked = sorted(newest, key=lambda each: -place.nearness(each.session))
    on_branch = [each for each in ranked if place.nearness(each.session) == _ON_BRANCH]
    chosen = [each for each in ranked if each.has_substance][:count]
    if not chosen:
        return (on_branch or ranked)[:count]
    if on_branch and not any(each.has_substance for each in on_branch):
        extra = on_branch[:1]
    else:  # a long-lived branch's old sessions must not hide what was last done in this checkout
        extra = [each for each in newest if each.has_substance and place.holds(each.session)][:1]
    if count > 1 and extra and extra[0] not in chosen:
        return chosen[: count - 1] + extra
    return chosen
