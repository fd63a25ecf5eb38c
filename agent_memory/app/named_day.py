"""Searches the one day that a query names, as in "the rebase on Jan 20"."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from agent_memory.core.days import parse_days
from agent_memory.core.errors import UserError
from agent_memory.core.query_dates import find_when
from agent_memory.core.stop_words import STOP_WORDS
from agent_memory.core.times import day_of
from agent_memory.recall.search import Hit, Results, ScoreParts
from agent_memory.recall.service import Filters
from agent_memory.recall.snippets import SnippetSource, term_pattern
from agent_memory.store.context import StoreContext
from pipeline.text import digest

_QUOTED = r'["“][^"“”]*["”]'
# "10/12" may be a score, so it is a date only with its year, after "on", or as the whole query.
_IN_DIGITS = (
    r"(?i)(?<![\w./-])\d\d?/\d\d?/20\d\d\b|(?:(?<=\bon )|\A(?=[\d/]+\Z))\d\d?/\d\d?(?![\w/])"
)
_ENDS_IN_A_BOUND = r"(?i)\b(?:after|before|between|by|since|till|until|to|and)(?: the)? *\Z"
_NO_SUBJECT = STOP_WORDS | {
    "anything", "ask", "asked", "change", "changed", "done", "everything", "happened", "recap",
    "session", "sessions", "show", "summarize", "summary", "up", "work", "worked", "working",
}  # fmt: skip


class _NamedDay(NamedTuple):
    """The day that a query names, and the query without it."""

    day: date
    rest: str


def search_named_day(
    store: StoreContext,
    search: Callable[[str, Filters], Results],
    text: str,
    filters: Filters,
    limit: int,
) -> Results:
    """Run `search` on the day that a query names, for the rest of its words.

    If that finds nothing good, or the query names no single day, it runs on the query as it is.
    A query with no subject but its day gets that day's requests.
    """
    if filters.since or filters.until or filters.role == "memory":
        return search(text, filters)
    try:
        named = _find_day(text, store.clock())
    except UserError as two_readings:
        return _with_notice(search(text, filters), str(two_readings))
    if not named:
        return search(text, filters)
    day, rest = named
    that_day = replace(filters, since=str(day), until=str(day))
    if _NO_SUBJECT.issuperset(re.findall(r"\w+", rest.lower())):
        results = _requests(store, that_day, limit)
        notice = f"These are the requests of {day:%A} {day}. `recap` also gives the outcomes."
    else:
        results = search(rest, that_day)
        notice = f"Searched only {day:%A} {day}. To look for a date as text, put it in quotes."
    if results.hits and not results.weak:
        return _with_notice(results, notice)
    any_day = search(text, filters)
    if results.hits and any_day.weak:
        return _with_notice(results, notice)
    notice = f"Nothing matches well on {day:%A} {day}, so every day was searched."
    return _with_notice(any_day, notice) if any_day.hits else any_day


def _find_day(text: str, now: int) -> _NamedDay | None:
    """Return the single day that a query names outside quotes. Raises UserError if unclear."""
    unquoted = re.sub(_QUOTED, lambda quoted: " " * len(quoted[0]), text)
    if when := find_when(unquoted, now):
        words = when.words
        day = day_of(when.latest[0]) if when.is_one_day else None
    elif "/" in text and (digits := re.search(_IN_DIGITS, unquoted)):
        words = digits[0]
        days = parse_days(words, day_of(now))
        day = days.first if days else None
    else:
        return None
    start = unquoted.index(words)
    before, after = text[:start], text[start + len(words) :]
    if not day or re.search(_ENDS_IN_A_BOUND, before) or find_when(after, now):
        return None
    return _NamedDay(day, " ".join([before, after.removeprefix("'s")]).strip())


def _requests(store: StoreContext, filters: Filters, limit: int) -> Results:
    """Return the requests that pass the filters as hits, with each session's first in front."""
    from agent_memory.app.recap import recap  # few searches need it

    sessions = [] if filters.role == "assistant" else recap(store, None, filters).sessions
    requests = sorted(
        (
            (number, quote.at, quote, each.session)
            for each in sessions
            if each.session.name != store.privacy.audience.session
            for number, quote in enumerate(each.asked)
        ),
        key=lambda request: request[:2],
    )
    nothing = term_pattern([])
    hits = [
        Hit(
            ref=quote.ref,
            session=session,
            kind="user",
            at=at,
            source=SnippetSource(quote.text, nothing),
            score=round(1 / (number + 1), 4),
            abandoned=False,
            inherited=False,
            copy_key=(digest(quote.ref), 0),
            parts=ScoreParts(),
        )
        for number, at, quote, session in requests[:limit]
    ]
    return Results(mode="keyword", hits=hits, highlight=nothing)


def _with_notice(results: Results, notice: str) -> Results:
    return replace(results, notice=" ".join(filter(None, [notice, results.notice])))
