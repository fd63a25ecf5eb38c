"""The replies of a team server's search operations, and their conversion to and from JSON.

A session travels as `sinks.copies.session_to_json` writes it. Most replies add fields to that.
"""

import re

from msgspec import Struct, field

from agent_memory.recall.blame import BlamedRequest, BlamedSession
from agent_memory.recall.last_sessions import SessionSummary
from agent_memory.recall.replay import Page, TextLoader
from agent_memory.recall.search import CosineRange, Hit, Mode, Results, ScoreParts, Suggestion
from agent_memory.recall.service import ListedSession
from agent_memory.recall.snippets import SnippetSource
from agent_memory.recall.tools.facts import ToolFacts
from agent_memory.team.protocol import Json
from pipeline.kinds import Kind
from pipeline.records import as_json, parse
from sinks.copies import SessionCopy, session_from_json, session_to_json
from sinks.history import History


class HitRecord(Struct):
    """A `Hit`, with its snippet already cut and its session given by name."""

    ref: str
    kind: Kind
    at: int
    score: float
    abandoned: bool
    inherited: bool
    snippet: str
    session: str
    copy_key: tuple[int, int] = field(name="said")
    parts: ScoreParts = field(name="evidence")
    question: str | None = None
    from_parent: bool = False
    use: ToolFacts | None = None


class ResultsRecord(Struct):
    """The `Results` of one space."""

    mode: Mode
    model: str | None
    cosines: CosineRange
    terms_held: list[list[int]]
    sessions: dict[str, Json]  # by name
    hits: list[HitRecord]
    perfect_score: float = field(name="perfect")
    weak: bool = False
    corrections: dict[str, str] = {}
    unembedded: float = 0
    suggestion: Suggestion | None = None


class ListingRecord(Struct):
    """What a `ListedSession` adds to its session."""

    messages: int
    title: str = field(name="shown_as")


class BlameRecord(Struct):
    """What a `BlamedSession` adds to its session."""

    changes: list[BlamedRequest]


class PagingRecord(Struct):
    """Where a page lies in its session."""

    title: str
    messages: int
    earlier: int
    later: int
    cursor: str | None
    from_parent: list[int] = []


class PageRecord(Struct):
    """What a `Page` adds to a copy of its session and turns."""

    page: PagingRecord
    focus: int | None  # the turn's part of the ref that was asked for


def results_to_json(results: Results, history: History) -> Json:
    """Return results as a reply, with the title that each session is shown by."""
    sessions = {hit.session.name: hit.session for hit in results.hits}
    hits = [
        HitRecord(
            ref=hit.ref,
            kind=hit.kind,
            at=hit.at,
            score=hit.score,
            abandoned=hit.abandoned,
            inherited=hit.inherited,
            from_parent=hit.from_parent,
            snippet=hit.snippet,
            session=hit.session.name,
            copy_key=hit.copy_key,
            parts=hit.parts,
            question=hit.question,
            use=hit.use,
        )
        for hit in results.hits
    ]
    record = ResultsRecord(
        mode=results.mode,
        model=results.model,
        cosines=results.cosines,
        terms_held=[list(terms) for terms in results.terms_held],
        sessions={
            name: session_to_json(session) | {"title": history.title(session)}
            for name, session in sessions.items()
        },
        hits=hits,
        perfect_score=results.perfect_score,
        weak=results.weak,
        corrections=dict(results.corrections),
        unembedded=results.unembedded,
        suggestion=results.suggestion,
    )
    return _to_object(record)


def results_from_json(data: Json, highlight: re.Pattern[str]) -> Results:
    record = parse(data, ResultsRecord)
    sessions = {name: session_from_json(each) for name, each in record.sessions.items()}
    hits = [
        Hit(
            ref=hit.ref,
            session=sessions[hit.session],
            kind=hit.kind,
            at=hit.at,
            source=SnippetSource(hit.snippet, pattern=None),
            score=hit.score,
            abandoned=hit.abandoned,
            inherited=hit.inherited,
            from_parent=hit.from_parent,
            copy_key=hit.copy_key,
            parts=hit.parts,
            question=hit.question,
            use=hit.use,
        )
        for hit in record.hits
    ]
    return Results(
        mode=record.mode,
        hits=hits,
        highlight=highlight,
        perfect_score=record.perfect_score,
        model=record.model,
        cosines=record.cosines,
        terms_held=record.terms_held,
        weak=record.weak,
        corrections=record.corrections,
        unembedded=record.unembedded,
        suggestion=record.suggestion,
    )


def listing_to_json(listed: ListedSession) -> Json:
    record = ListingRecord(title=listed.title, messages=listed.messages)
    return session_to_json(listed.session) | _to_object(record)


def listing_from_json(data: Json) -> ListedSession:
    """Read a listed session. It keeps its whole id, as a shorter one may be unique only there."""
    record = parse(data, ListingRecord)
    session = session_from_json(data)
    return ListedSession(session, name=session.name, title=record.title, messages=record.messages)


def blame_to_json(blamed: BlamedSession) -> Json:
    return session_to_json(blamed.session) | _to_object(BlameRecord(blamed.changes))


def blame_from_json(data: Json) -> BlamedSession:
    session = session_from_json(data)
    return BlamedSession(session, name=session.name, changes=parse(data, BlameRecord).changes)


def summary_to_json(summary: SessionSummary) -> Json:
    """Write a summary. `client/last_sessions.py` reads it, without importing this module."""
    return session_to_json(summary.session) | {
        "said": as_json(summary.highlights),
        "slight": not summary.has_substance,
    }


def page_to_json(page: Page) -> Json:
    """Write a page without its turns' texts, which may be too long for one reply."""
    paging = PagingRecord(
        title=page.title,
        messages=page.messages,
        earlier=page.earlier,
        later=page.later,
        cursor=page.cursor,
        from_parent=sorted(page.from_parent),
    )
    record = PageRecord(page=paging, focus=page.focus.ref if page.focus else None)
    return SessionCopy(page.session, page.turns).as_json() | _to_object(record)


def page_from_json(data: Json, texts: TextLoader) -> Page:
    record = parse(data, PageRecord)
    copy = SessionCopy.from_json(data)
    return Page(
        session=copy.session,
        turns=list(copy.turns),
        focus=next((turn for turn in copy.turns if turn.ref == record.focus), None),
        texts=texts,
        title=record.page.title,
        messages=record.page.messages,
        earlier=record.page.earlier,
        later=record.page.later,
        cursor=record.page.cursor,
        from_parent=set(record.page.from_parent),
    )


def _to_object(record: Struct) -> Json:
    data: Json = as_json(record)
    return data
