"""Parses and formats times. A stored time is a number of milliseconds since the Unix epoch."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from agent_memory.core.errors import UserError
from pipeline.clock import DAY, HOUR, MINUTE

_UNITS = {"h": HOUR, "d": DAY, "w": 7 * DAY, "y": 365 * DAY}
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


def parse_range(since: str | None, until: str | None, now: int) -> tuple[int | None, int | None]:
    """Return the start of `since` and the exclusive end of `until`. Either may be None."""
    start = parse_span(since, now)[0] if since else None
    end = parse_span(until, now)[1] if until else None
    if start is not None and end is not None and start >= end:
        raise UserError(f"No time lies from {since} to {until}: the earlier one comes first.")
    return start, end


def parse_span(text: str, now: int) -> tuple[int, int]:
    """Return the start and exclusive end of the local day or month, or the instant, in a text."""
    start, end = (min(max(1, at), _YEAR_3000) for at in _parse_unclamped_span(text, now))
    return start, end


def _parse_unclamped_span(text: str, now: int) -> tuple[int, int]:
    text = text.strip()
    today = datetime.fromtimestamp(now / 1000).astimezone().date()
    try:
        if ago := re.fullmatch(r"(\d{1,5}) ?([hdwy])", text):
            at = now - int(ago[1]) * _UNITS[ago[2]]
        elif month := re.fullmatch(r"(\d{4})-(\d\d)", text):
            return month_span(int(month[1]), int(month[2]))
        elif len(text) <= len("2026-03-01"):
            named = {"today": today, "yesterday": today - timedelta(days=1)}
            day = named.get(text.lower()) or date.fromisoformat(text)
            return start_of(day), start_of(min(day, date(3000, 1, 1)) + timedelta(days=1))
        else:
            at = round(datetime.fromisoformat(text).timestamp() * 1000)
    except (ValueError, OverflowError):
        raise UserError(
            f"{text!r} is not a time. Write 2026-03-01, 2026-03, 2026-03-01T09:30:00Z, today,"
            " yesterday, or an age such as 12h, 7d or 2w."
        ) from None
    return at, at + 1
