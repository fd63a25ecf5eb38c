"""Reads the days that people type, such as `tuesday`, `last week`, `3 days ago` and `Dec 5`.

The whole text must be a date. `query_dates.py` finds one within a question.
"""

import re
from contextlib import suppress
from datetime import date, timedelta
from typing import NamedTuple

from agent_memory.core.errors import UserError

MONTHS = (
    "january", "february", "march", "april", "may", "june",
    "july", "august", "september", "october", "november", "december",
)  # fmt: skip
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
NUMBER_WORDS = {
    "a": 1, "an": 1, "one": 1, "two": 2, "three": 3, "four": 4, "five": 5,
    "six": 6, "seven": 7, "eight": 8, "nine": 9, "ten": 10,
}  # fmt: skip

_DAYS_BACK = {"today": 0, "yesterday": 1, "day before yesterday": 2}
_YEARS_BETWEEN_LEAP_DAYS = 8  # at most
_COUNT = rf"(\d{{1,5}}|{'|'.join(NUMBER_WORDS)})"
_PERIOD = "(day|week|month|year)"


class Days(NamedTuple):
    """A run of days. Both ends are included."""

    first: date
    last: date


def parse_days(text: str, today: date, may_be_ahead: bool = False) -> Days | None:
    """Return the days that a text names, or None if it is not a date.

    A weekday, or a date without its year, is the latest one up to today. With `may_be_ahead` it is
    the one in this week or this year. Raises UserError if the text has two readings.
    """
    text = " ".join(text.lower().replace(",", " ").split())
    text = re.sub(r"^(?:on |in )?(?:the )?", "", text)
    with suppress(ValueError, OverflowError):  # the calendar has no such day
        return (
            _counted_from_today(text, today)
            or _weekday(text, today, may_be_ahead)
            or _with_month_name(text, today, may_be_ahead)
            or _in_digits(text, today, may_be_ahead)
        )
    return None


def _counted_from_today(text: str, today: date) -> Days | None:
    """Read `yesterday`, `3 days ago`, `last week` or `past 10 days`."""
    if text in _DAYS_BACK:
        return _one_day(today - timedelta(days=_DAYS_BACK[text]))
    if match := re.fullmatch(rf"{_COUNT} ?{_PERIOD}s? ago", text):
        return _one_day(_earlier(today, _number(match[1]), match[2]))
    if match := re.fullmatch(rf"(this|last) {_PERIOD}", text):
        within = today if match[1] == "this" else _earlier(today, 1, match[2])
        return _period_of(within, match[2])
    if match := re.fullmatch(rf"(?:last|past) (?:{_COUNT} )?{_PERIOD}s?", text):
        return Days(_earlier(today, _number(match[1] or "1"), match[2]), today)
    return None


def _weekday(text: str, today: date, may_be_ahead: bool) -> Days | None:
    """Read `tuesday`, `this tue` or `last tuesday`, which is never today."""
    match = re.fullmatch(r"(?:(this|last) )?([a-z]+)\.?", text)
    number = _position(match[2], WEEKDAYS) if match else None
    if match is None or number is None:
        return None
    back = today.weekday() - (number - 1)
    if match[1] == "last":
        back = back % 7 or 7
    elif not may_be_ahead:
        back %= 7
    return _one_day(today - timedelta(days=back))


def _with_month_name(text: str, today: date, may_be_ahead: bool) -> Days | None:
    """Read `Dec 5`, `5th of December 2025`, `Tue Dec 5`, `December` or `last December`."""
    first_word, _, rest = text.partition(" ")
    if first_word == "last":
        text, today = rest, today.replace(day=1) - timedelta(days=1)
    elif _position(first_word, WEEKDAYS):
        text = rest
    day_pattern = r"(\d\d?)(?:st|nd|rd|th)?"
    match = re.fullmatch(
        rf"(?:{day_pattern}(?: of |[ -]?))?([a-z]+)\.?(?:[ -]?{day_pattern})??(?:[ -](\d{{4}}))?",
        text,
    )
    month = _position(match[2], MONTHS) if match else None
    if match is None or month is None or (match[1] and match[3]):
        return None
    day = match[1] or match[3]
    year = int(match[4]) if match[4] else today.year if may_be_ahead else None
    first = _date(year, month, int(day or 1), today)
    return _one_day(first) if day else _period_of(first, "month")


def _in_digits(text: str, today: date, may_be_ahead: bool) -> Days | None:
    """Read `2026-03-01`, `2026-03`, `2026`, or a day and a month in either order."""
    if re.fullmatch(r"20\d\d", text) and int(text) <= today.year:  # else it may be meant as an age
        return _period_of(date(int(text), 1, 1), "year")
    if match := re.fullmatch(r"(\d{4})[-/.](\d\d?)(?:[-/.](\d\d?))?", text):
        first = date(int(match[1]), int(match[2]), int(match[3] or 1))
        return _period_of(first, "day" if match[3] else "month")
    match = re.fullmatch(r"(\d\d?)([-/.])(\d\d?)(?:\2(\d{4}|\d\d)|\.)?", text)
    if not match:
        return _one_day(date.fromisoformat(text.upper()))  # such as 20260301
    year = today.year if may_be_ahead else None
    if match[4]:
        year = int(match[4]) if len(match[4]) == 4 else 2000 + int(match[4])
    readings = set()
    for month, day in ((match[1], match[3]), (match[3], match[1])):
        with suppress(ValueError):
            readings.add(_date(year, int(month), int(day), today))
    if len(readings) > 1:
        named = " or ".join(
            f"{each.day} {MONTHS[each.month - 1].title()} ({each})" for each in sorted(readings)
        )
        raise UserError(f"{text!r} could be {named}. Write the one that you mean.")
    return _one_day(readings.pop()) if readings else None


def _date(year: int | None, month: int, day: int, today: date) -> date:
    """Return a date. With no year, it is the latest such date up to today."""
    if year is not None:
        return date(year, month, day)
    for year in range(today.year, today.year - _YEARS_BETWEEN_LEAP_DAYS - 1, -1):
        with suppress(ValueError):
            if (found := date(year, month, day)) <= today:
                return found
    raise ValueError(f"month {month} has no day {day}")


def _earlier(day: date, count: int, period: str) -> date:
    """Return the day that is `count` days, weeks, months or years before another."""
    if period in ("day", "week"):
        return day - timedelta(days=count * (7 if period == "week" else 1))
    months = count * (12 if period == "year" else 1)
    year, month = divmod(day.year * 12 + day.month - 1 - months, 12)
    return date(year, month + 1, min(day.day, _month_length(year, month + 1)))


def _period_of(day: date, period: str) -> Days:
    """Return the day, week, month or year that holds a day. A week starts on Monday."""
    if period == "week":
        monday = day - timedelta(days=day.weekday())
        return Days(monday, monday + timedelta(days=6))
    if period == "month":
        return Days(day.replace(day=1), day.replace(day=_month_length(day.year, day.month)))
    if period == "year":
        return Days(date(day.year, 1, 1), date(day.year, 12, 31))
    return _one_day(day)


def _month_length(year: int, month: int) -> int:
    from calendar import monthrange  # every search loads this module, and few need the calendar

    return monthrange(year, month)[1]


def _one_day(day: date) -> Days:
    return Days(day, day)


def _number(word: str) -> int:
    return NUMBER_WORDS.get(word) or int(word)


def _position(word: str, names: tuple[str, ...]) -> int | None:
    """Return the position, from 1, of the name that starts with a word of three letters or more."""
    starting = (number for number, name in enumerate(names, 1) if name.startswith(word))
    return next(starting, None) if len(word) >= 3 else None
