"""Groups credited lines by session and by request, with the conversation behind each."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from agent_memory.blame.records import Records
from agent_memory.blame.repository import Commit
from agent_memory.blame.writers import Credit, Evidence
from agent_memory.recall.blame import BlamedRequest
from agent_memory.recall.explanation import Explained, Explanation
from agent_memory.recall.prompts import Prompt
from sinks.rows import SessionRow


class CreditedLine(NamedTuple):
    """A line, counted from 0, and the call that wrote it, if that is known."""

    path: str
    line: int
    credit: Credit | None


@dataclass
class CreditedRequest(BlamedRequest):
    """What one request led to, among the lines or the commits that were asked about."""

    lines: list[CreditedLine] = field(default_factory=list)
    commits: list[Commit] = field(default_factory=list)
    evidence: list[Evidence] = field(default_factory=list)
    moved_in: list[Commit | None] = field(default_factory=list)  # None is the working tree
    made_by: str | None = None  # the ref of its `git commit`
    preceded_by: list[Prompt] = field(default_factory=list)  # what it corrects, oldest first
    said: list[Prompt] = field(default_factory=list)  # by the agent, before and after


class CreditedSession(NamedTuple):
    """A session behind some lines or commits."""

    session: SessionRow
    name: str  # its id, perhaps cut short
    lines: int
    changes: list[CreditedRequest]  # the one with the most lines first


class Attribution(NamedTuple):
    """The sessions behind some lines or commits, the likeliest first."""

    sessions: list[CreditedSession]
    lines: int  # that were asked about
    commits: list[Commit]  # that were asked about, or that last changed the lines
    notice: str | None = None

    def share(self, session: CreditedSession) -> float:
        """Return the part of the lines that a session wrote, from 0 to 1."""
        return session.lines / self.lines if self.lines else 0.0


class _Credited(NamedTuple):
    """A credit for a line, or else for a commit."""

    credit: Credit
    line: CreditedLine | None = None
    number: int | None = None  # the line's place among all that were asked about
    is_move: bool = False


def credited_sessions(
    records: Records, lines: Iterable[CreditedLine], commits: Iterable[Credit] = ()
) -> list[CreditedSession]:
    """Return the sessions that wrote some lines or made some commits, with the most lines first.

    A session that moved lines is listed too, but they do not put it before their writer.
    """
    credited: list[_Credited] = []
    for number, line in enumerate(lines):
        for credit in (line.credit, *line.credit.movers) if line.credit else ():
            is_move = credit is not line.credit
            credited.append(_Credited(credit, line._replace(credit=credit), number, is_move))
    credited += [_Credited(credit) for credit in commits]
    refs = {ref for each in credited for ref in (each.credit.ref, *each.credit.drafts)}
    explained = records.explain(refs)
    by_session: dict[str, list[_Credited]] = defaultdict(list)
    for each in credited:
        if found := explained.get(each.credit.ref):
            by_session[found.session.name].append(each)
    sessions = [_session(each, explained) for each in by_session.values()]
    written = {
        name: sum(bool(each.line) and not each.is_move for each in credits)
        for name, credits in by_session.items()
    }
    return sorted(sessions, key=lambda each: (-written[each.session.name], -each.changes[0].at))


def _session(credited: list[_Credited], explained: dict[str, Explained]) -> CreditedSession:
    by_request = defaultdict(list)
    for each in credited:
        by_request[explained[each.credit.ref].explanation.request].append(each)
    changes = [_request(each, explained) for each in by_request.values()]
    changes.sort(key=lambda change: (-len(change.lines), -change.at))
    session, name, _ = explained[credited[0].credit.ref]
    return CreditedSession(session, name, len({each.number for each in credited} - {None}), changes)


def _request(credited: list[_Credited], explained: dict[str, Explained]) -> CreditedRequest:
    """Combine the credits of one request. It is cited by the call that wrote the most lines."""
    credits = [each.credit for each in credited]
    lines = [each.line for each in credited if each.line]
    calls = Counter(each.credit.ref for each in credited if each.line or not lines)
    [(ref, _)] = calls.most_common(1)
    why = explained[ref].explanation
    drafts = {draft for credit in credits for draft in credit.drafts}.intersection(explained)
    session = explained[ref].session.name
    own_drafts = [
        explained[each].explanation for each in drafts if explained[each].session.name == session
    ]
    commits = {each.commit.id: each.commit for each in credits if each.commit}
    return CreditedRequest(
        request=why.request,
        ref=ref,
        at=why.at,
        abandoned=why.abandoned,
        edits=len({line.credit.ref for line in lines if line.credit}),
        paths=list(dict.fromkeys(line.path for line in lines)),
        answers=why.answers,
        from_parent=why.from_parent,
        lines=lines,
        commits=sorted(commits.values(), key=lambda commit: commit.authored_at),
        evidence=[each for each, _ in Counter(credit.evidence for credit in credits).most_common()],
        moved_in=list(dict.fromkeys(commit for credit in credits for commit in credit.moved_in)),
        made_by=next((each.ref for each in credits if each.evidence in ("hash", "message")), None),
        preceded_by=_earlier_requests(why, own_drafts),
        said=why.said,
    )


def _earlier_requests(last: Explanation, drafts: list[Explanation]) -> list[Prompt]:
    """Return the requests that led to earlier forms of the same lines, or that were corrected."""
    prompts = {each for why in (last, *drafts) for each in (*why.preceded_by, why.request) if each}
    return sorted(prompts - {last.request}, key=lambda prompt: prompt.at)
