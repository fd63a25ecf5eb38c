"""Finds the time that a query names, such as "last week" or "in March".

Such a time raises a hit's rank, because people remember dates poorly. If it is a single day,
`app/named_day.py` has that day searched first.
"""

import math
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, timedelta

from agent_memory.core.days import MONTHS, NUMBER_WORDS, WEEKDAYS
from agent_memory.core.times import day_of, month_span, start_of
from pipeline import lazy_regex
from pipeline.clock import DAY

_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_YEARS_BACK = 6  # how far to look for a month or day named without its year

_MONTH = f"(?P<month>{'|'.join(MONTHS)}|jan|feb|mar|apr|jun|jul|aug|sept?|oct|nov|dec)\\.?"
_DAY = r"(?P<day>\d\d?)(?:st|nd|rd|th)?"
_YEAR = r"(?P<year>20\d\d)"
_CALENDAR = [
    lazy_regex.pattern(rf"(?<![\w./-]){pattern}(?![\w/-])", re.IGNORECASE)
    for pattern in (
        rf"{_YEAR}-(?P<month>\d\d)(?:-(?P<day>\d\d))?",
        rf"{_DAY} (?:of )?{_MONTH}(?:,? ?{_YEAR})?",
        rf"{_MONTH} {_DAY}(?:,? ?{_YEAR})?",
        rf"{_MONTH},? (?:of )?{_YEAR}",
        rf"(?:in|of|during|from|around|last|early|mid|late)[ -]{_MONTH}",  # "may" alone is a verb
        rf"(?:in|during) {_YEAR}",
    )
]
_RELATIVE = lazy_regex.pattern(
    rf"\b(?:(?P<named>today|this morning|(?:day before )?yesterday|last night)"
    rf"|(?:last )?(?P<weekday>{'|'.join(WEEKDAYS)})"
    rf"|(?P<which>last|this|past) (?P<period>week|month|year)"
    rf"|(?P<count>\d\d?|{'|'.join(NUMBER_WORDS)}) (?P<unit>day|week|month|year)s? ago)\b",
    re.IGNORECASE,
)
# Each of those patterns needs one of these, and compiling them would slow every other search.
_SIGNS = ("20", "morning", "night", *_DAYS_IN, *(month[:3] for month in MONTHS))

Span = tuple[int, int]  # a start and an end, in Unix milliseconds


@dataclass(frozen=True)
class When:
    """The time that a query names."""

    spans: tuple[Span, ...]  # several, the latest first, if the year is left open
    words: str = ""  # with which the query names it

    @property
    def latest(self) -> Span:
        return self.spans[0]

    @property
    def is_one_day(self) -> bool:
        start, end = self.latest
        return day_of(start) == day_of(end - 1)

    def closeness(self, at: int) -> float:
        """Return 1 for a time within a span, falling towards 0 outside it.

        It falls more slowly after the span, because things are often talked about later.
        """
        return max(_closeness(at, *span) for span in self.spans)


def _closeness(at: int, start: int, end: int) -> float:
    if at < start:
        return math.exp2((at - start) / DAY)
    return math.exp2(min(0, end - at) / (4 * DAY))


def find_when(text: str, now: int) -> When | None:
    """Return the past time that the text names, or None. A date wins over a relative time."""
    lowered = text.lower()
    if not any(sign in lowered for sign in _SIGNS):
        return None
    today = day_of(now)
    parsers: list[tuple[re.Pattern[str], Callable[[dict[str, str], date], list[Span]]]]
    parsers = [*((pattern, _calendar_spans) for pattern in _CALENDAR), (_RELATIVE, _relative_spans)]
    for pattern, parse in parsers:
        if match := pattern.search(text):
            parts = {name: part.lower() for name, part in match.groupdict().items() if part}
            if spans := [(start, end) for start, end in parse(parts, today) if start <= now]:
                return When(tuple(spans), match[0])
    return None


def _calendar_spans(parts: dict[str, str], today: date) -> list[Span]:
    """Return the spans for a year, a month or a day. With no year given, one for each year."""
    years = (
        [int(parts["year"])] if "year" in parts else [today.year - n for n in range(_YEARS_BACK)]
    )
    if "month" not in parts:
        return [(month_span(year, 1)[0], month_span(year, 12)[1]) for year in years]
    name = parts["month"]
    abbreviations = [each[:3] for each in MONTHS]
    month = int(name) if name.isdecimal() else abbreviations.index(name[:3]) + 1
    if not 1 <= month <= 12:
        return []
    if "day" not in parts:
        return [month_span(year, month) for year in years]
    spans = []
    for year in years:
        with suppress(ValueError):  # that year has no such day
            spans.append(_span_of_days(date(year, month, int(parts["day"])), 1))
    return spans


def _relative_spans(parts: dict[str, str], today: date) -> list[Span]:
    """Return the span for a time such as "yesterday" or "two weeks ago"."""
    if named := parts.get("named"):
        back = {"day before yesterday": 2, "yesterday": 1, "last night": 1}.get(named, 0)
        return [_span_of_days(today - timedelta(days=back), 1)]
    if weekday := parts.get("weekday"):
        back = (today.weekday() - WEEKDAYS.index(weekday) - 1) % 7 + 1
        return [_span_of_days(today - timedelta(days=back), 1)]
    if period := parts.get("period"):
        # "Last week" is the one before this to some, and the last seven days to others.
        into = {"week": today.weekday(), "month": today.day - 1, "year": today.timetuple().tm_yday}
        back = into[period]
        if parts["which"] != "this":
            back += _DAYS_IN[period]
        length = _DAYS_IN[period] if parts["which"] == "last" else back + 1
        return [_span_of_days(today - timedelta(days=back), length)]
    unit = _DAYS_IN[parts["unit"]]
    count = NUMBER_WORDS.get(parts["count"]) or int(parts["count"])
    return [_span_of_days(today - timedelta(days=count * unit + unit // 2), unit)]


def _span_of_days(first: date, count: int) -> Span:
    return start_of(first), start_of(first + timedelta(days=count))
