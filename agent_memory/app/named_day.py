"""Searches the one day that a query names, as in "the rebase on Jan 20"."""

import re
from collections.abc import Callable
from dataclasses import replace
from datetime import date
from typing import NamedTuple

from agent_memory.core.days import Days, parse_days
from agent_memory.core.errors import UserError
from agent_memory.core.query import MAX_QUERY_CHARS, MAX_TERMS
from agent_memory.core.query_dates import find_when
from agent_memory.core.stop_words import STOP_WORDS
from agent_memory.core.times import day_of
from agent_memory.recall.memory_hits import MemoryHit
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
_MAX_DAYS_LISTED = 31

_Search = Callable[[str, Filters], Results]


class _NamedDays(NamedTuple):
    """The days that a query names, the words that name them, and the query without those."""

    first: date
    last: date
    words: str
    rest: str

    @property
    def has_subject(self) -> bool:
        return not _NO_SUBJECT.issuperset(re.findall(r"\w+", self.rest.lower()))

    def __str__(self) -> str:
        is_one = self.first == self.last
        return f"{self.first:%A} {self.first}" if is_one else f"{self.first} to {self.last}"


def search_named_day(
    store: StoreContext, search: _Search, text: str, filters: Filters, limit: int
) -> Results:
    """Run `search` on the day that a query names, for the rest of its words.

    The date may be part of the subject, so what mentions it on other days is found too. If nothing
    good is found, or the query names no single day, it runs on the query as it is. A query with no
    subject but a day, a week or a month gets the requests of that time.
    """
    is_pasted = len(text.split()) > MAX_TERMS  # so its dates are not the searcher's
    if is_pasted or filters.since or filters.until or filters.role == "memory":
        return search(text, filters)
    try:
        named = _find_days(text, store.clock())
    except UserError as two_readings:
        return _with_notice(search(text, filters), str(two_readings))
    if not named or (named.last - named.first).days >= _MAX_DAYS_LISTED:
        return search(text, filters)
    then = replace(filters, since=str(named.first), until=str(named.last))
    if not named.has_subject:
        results = _requests(store, then, limit)
        notice = f"These are the requests of {named}. `recap` also gives the outcomes."
        if not results.hits:
            notice = f"No request of {named} is stored."
        if not named.rest or not results.hits:
            results, notice = _with_mentions(results, notice, search, named, filters, limit)
        return _with_notice(results, notice)
    if named.first != named.last:
        return search(text, filters)
    results = search(named.rest, then)
    if results.weak or not results.hits:
        any_day = search(text, filters)
        if not (results.hits and any_day.weak):
            notice = f"Nothing matches well on {named}, so every day was searched."
            return _with_notice(any_day, notice) if any_day.hits else any_day
    notice = f"Searched only {named}. To look for a date as text, put it in quotes."
    return _with_notice(*_with_mentions(results, notice, search, named, filters, limit))


def _find_days(text: str, now: int) -> _NamedDays | None:
    """Return the days that a query names outside quotes. Raises UserError if that is unclear."""
    unquoted = re.sub(_QUOTED, lambda quoted: " " * len(quoted[0]), text)
    days: Days | None
    if when := find_when(unquoted, now):
        words = when.words
        days = Days(day_of(when.latest[0]), day_of(when.latest[1] - 1))
    elif "/" in text and (digits := re.search(_IN_DIGITS, unquoted)):
        words = digits[0]
        days = parse_days(words, day_of(now))
    else:
        return None
    start = unquoted.index(words)
    before, after = text[:start], text[start + len(words) :]
    if not days or re.search(_ENDS_IN_A_BOUND, before) or find_when(after, now):
        return None
    return _NamedDays(*days, words, " ".join([before, after.removeprefix("'s")]).strip())


def _with_mentions(
    results: Results, notice: str, search: _Search, named: _NamedDays, filters: Filters, limit: int
) -> tuple[Results, str]:
    """Add what was written at other times with the date's own words, and some of the subject.

    Those take turns with the hits that there are, which lead. Returns the results and the notice.
    """
    date_words = term_pattern([" ".join(re.findall(r"\w+", named.words))])

    def is_mention(hit: Hit | MemoryHit) -> bool:
        at = hit.at if isinstance(hit, Hit) else hit.memory.at
        return bool(
            not named.first <= day_of(at) <= named.last
            and date_words.search(hit.source.text)
            and (not named.has_subject or results.highlight.search(hit.source.text))
        )

    query = f'{named.rest if named.has_subject else ""} "{named.words}"'
    if named.first != named.last or len(query) > MAX_QUERY_CHARS:
        return results, notice
    mentions = list(filter(is_mention, search(query, filters).ranked))
    if not mentions:
        return results, notice
    scores = [hit.score for hit in results.ranked] or [mentions[0].score]
    merged: list[Hit | MemoryHit] = [*results.hits, *results.memories]
    for number, hit in enumerate(mentions):
        merged.append(replace(hit, score=round(0.99 * scores[min(number, len(scores) - 1)], 4)))
    results = replace(
        results,
        hits=[hit for hit in merged if isinstance(hit, Hit)],
        memories=[hit for hit in merged if isinstance(hit, MemoryHit)],
        weak=False,
    )
    return results.top(limit), f"Searched {named}, and other days for “{named.words}” as text."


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
