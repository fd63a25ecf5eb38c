"""Parses and formats times. A stored time is a number of milliseconds since the Unix epoch."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from agent_memory.core.errors import UserError
from pipeline.clock import DAY, HOUR, MINUTE

_UNITS = {
    **dict.fromkeys(["min", "minute"], MINUTE),
    **dict.fromkeys(["h", "hr", "hour"], HOUR),
    **dict.fromkeys(["d", "day"], DAY),
    **dict.fromkeys(["w", "week"], 7 * DAY),
    **dict.fromkeys(["mo", "month"], 30 * DAY),
    **dict.fromkeys(["y", "year"], 365 * DAY),
}
# The first hour of each and the hour that ends it, counted from its day's midnight.
_PARTS_OF_A_DAY = {
    "morning": (0, 12),
    "afternoon": (12, 18),
    "evening": (17, 24),
    "night": (17, 30),
}
_YEAR_3000 = 32_503_680_000_000


def rfc3339(at: int | None) -> str | None:
    """Format a time in UTC, such as `2026-03-01T09:30:00.000Z`. None stays None."""
    if at is None:
        return None
    moment = datetime.fromtimestamp(0, UTC) + timedelta(milliseconds=at)
    return moment.isoformat(timespec="milliseconds").replace("+00:00", "Z")


def local_time(at: int | None, pattern: str = "%Y-%m-%d %H:%M", zone: tzinfo | None = None) -> str:
    """Format a time with a `strftime` pattern, in the local time zone unless one is given."""
    return datetime.fromtimestamp((at or 0) / 1000).astimezone(zone).strftime(pattern)


def duration(milliseconds: int) -> str:
    """Format a duration in its largest whole unit, such as `3 h`."""
    for unit, name in ((DAY, "d"), (HOUR, "h"), (MINUTE, "min")):
        if milliseconds >= unit:
            return f"{milliseconds // unit} {name}"
    return f"{max(0, milliseconds) // 1000} s"


def start_of(day: date) -> int:
    """Return the time at which a day starts in the local time zone."""
    return round(datetime.combine(day, time()).timestamp() * 1000)


def month_span(year: int, month: int) -> tuple[int, int]:
    """Return the start of a month and the start of the next, in the local time zone."""
    return start_of(date(year, month, 1)), start_of(date(year + month // 12, month % 12 + 1, 1))


def day_of(at: int) -> date:
    """Return the day on which a time falls in the local time zone."""
    return datetime.fromtimestamp(at / 1000).astimezone().date()


def parse_range(since: str | None, until: str | None, now: int) -> tuple[int | None, int | None]:
    """Return the start of `since` and the exclusive end of `until`. Either may be None."""
    start = parse_span(since, now)[0] if since else None
    end = parse_span(until, now)[1] if until else None
    if until and start is not None and end is not None and start >= end:
        # On a Wednesday, "from Monday until Friday" ends on the Friday that is still to come.
        end = parse_span(until, now, may_be_ahead=True)[1]
        if start >= end:
            raise UserError(f"No time lies from {since} to {until}: the earlier one comes first.")
    return start, end


def parse_span(text: str, now: int, may_be_ahead: bool = False) -> tuple[int, int]:
    """Return the start and exclusive end of the days, hours or instant that a text names.

    `parse_days` explains `may_be_ahead`.
    """
    try:
        span = _parse_unclamped_span(" ".join(text.lower().split()), now, may_be_ahead)
    except (ValueError, OverflowError):
        raise UserError(
            f"{text.strip()!r} is not a time. Write yesterday, tuesday, last week, 3 days ago,"
            " Dec 5, 2026-03-01, 2026-03-01T09:30:00Z, or an age such as 12h, 7d or 2w."
        ) from None
    start, end = (min(max(1, at), _YEAR_3000) for at in span)
    return start, end


def _parse_unclamped_span(text: str, now: int, may_be_ahead: bool) -> tuple[int, int]:
    from agent_memory.core.days import parse_days  # hooks format times, and never parse one

    today = day_of(now)
    if days := parse_days(text, today, may_be_ahead):
        return start_of(days.first), start_of(min(days.last, date(3000, 1, 1)) + timedelta(days=1))
    if span := _parse_part_of_a_day(text, now, may_be_ahead):
        return span
    day_text, clock = _split_clock(text)
    if (age := _parse_age(text)) is not None:
        at = now - age
    elif clock is not None and (days := parse_days(day_text or "today", today, may_be_ahead)):
        at = round(datetime.combine(days.first, clock).timestamp() * 1000)
    else:
        at = round(datetime.fromisoformat(text.upper()).timestamp() * 1000)
    return at, at + 1


def _parse_part_of_a_day(text: str, now: int, may_be_ahead: bool) -> tuple[int, int] | None:
    """Return the span of `this morning`, `last night` or `tuesday evening`, or else None."""
    from agent_memory.core.days import parse_days

    day_text, _, part = ("this night" if text == "tonight" else text).rpartition(" ")
    if part not in _PARTS_OF_A_DAY:
        return None

    def span_on(day: date) -> tuple[int, int]:
        midnight = datetime.combine(day, time())
        start, end = (midnight + timedelta(hours=hour) for hour in _PARTS_OF_A_DAY[part])
        return round(start.timestamp() * 1000), round(end.timestamp() * 1000)

    today = day_of(now)
    yesterdays = span_on(today - timedelta(days=1))
    if day_text in ("", "this"):  # after midnight, tonight began yesterday
        return yesterdays if now < yesterdays[1] else span_on(today)
    if day_text == "last":
        return yesterdays
    days = parse_days(day_text, today, may_be_ahead)
    return span_on(days.first) if days and days.first == days.last else None


def _parse_age(text: str) -> int | None:
    """Return the milliseconds in an age such as `7d`, `30 days` or `an hour ago`, or else None."""
    from agent_memory.core.days import NUMBER_WORDS

    if text == "now":
        return 0
    match = re.fullmatch(r"(?:(?:last|past) )?(\d{1,5} ?|[a-z]+ )([a-z]+?)s?(?: ago)?", text)
    if not match:
        return None
    count, unit = match[1].strip(), match[2]
    if unit == "m" and count.isdecimal():
        raise UserError(
            f"{text!r} could be {count} minutes ({count}min) or {count} months ({count}mo)."
            " Write the one that you mean."
        )
    number = int(count) if count.isdecimal() else NUMBER_WORDS.get(count)
    if count in ("last", "past"):
        number = 1
    return None if number is None or unit not in _UNITS else number * _UNITS[unit]


def _split_clock(text: str) -> tuple[str, time | None]:
    """Split a time of day, such as `14:30` or `at 3pm`, from the end of a text."""
    match = re.fullmatch(r"(?:(.*?) )??(?:at )?(\d\d?)(?::(\d\d))? ?([ap]m)?", text)
    if not match or not (match[3] or match[4]):
        return text, None
    hour = int(match[2])
    if match[4] and 1 <= hour <= 12:
        hour = hour % 12 + (12 if match[4] == "pm" else 0)
    return match[1] or "", time(hour, int(match[3] or 0))
