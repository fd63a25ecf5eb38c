"""Parsing the times that people type."""

import time

import pytest

from agent_memory.core.errors import UserError
from agent_memory.core.times import local_time, parse_range, rfc3339
from pipeline.clock import DAY, HOUR, MINUTE

NOW = 1_773_576_000_000  # 2026-03-15T12:00:00Z, a Sunday


@pytest.fixture(autouse=True)
def two_hours_east(monkeypatch):
    """Set the local time zone to UTC+2."""
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EET-2")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("text", "since", "until"),
    [
        ("2026-03-01", "2026-02-28T22:00:00.000Z", "2026-03-01T22:00:00.000Z"),
        ("2025-12", "2025-11-30T22:00:00.000Z", "2025-12-31T22:00:00.000Z"),
        ("Yesterday", "2026-03-13T22:00:00.000Z", "2026-03-14T22:00:00.000Z"),
        ("2026-03-01T09:30:00Z", "2026-03-01T09:30:00.000Z", "2026-03-01T09:30:00.001Z"),
        ("2026-03-01 09:30", "2026-03-01T07:30:00.000Z", "2026-03-01T07:30:00.001Z"),
    ],
)
def test_a_range_includes_both_its_ends_in_local_time(text, since, until):
    assert tuple(map(rfc3339, parse_range(text, text, NOW))) == (since, until)


def days(since, until, now=NOW):
    """Return the first and the last day of a range, which must be of whole days."""
    start, end = parse_range(since, until, now)
    assert local_time(start, "%H:%M") == local_time(end, "%H:%M") == "00:00"
    return local_time(start, "%Y-%m-%d"), local_time(end - 1, "%Y-%m-%d")


@pytest.mark.parametrize(
    ("texts", "first", "last"),
    [
        ("tuesday|Tue|tues|on Tuesday|last tuesday|5 days ago|five days ago", "2026-03-10", None),
        ("sunday|today|Mar 15", "2026-03-15", None),
        ("last sunday|a week ago", "2026-03-08", None),
        ("the day before yesterday", "2026-03-13", None),
        ("Dec 5|5 Dec|dec5|December 5th, 2025|the 5th of December|Fri Dec 5", "2025-12-05", None),
        ("25/12|12/25|25.12.|25.12.2025|12/25/25|2025/12/25|20251225", "2025-12-25", None),
        ("03/03|2026-3-3", "2026-03-03", None),
        ("Feb 29", "2024-02-29", None),
        ("2 months ago", "2026-01-15", None),
        ("last week", "2026-03-02", "2026-03-08"),
        ("this week", "2026-03-09", "2026-03-15"),
        ("past week|last 7 days", "2026-03-08", "2026-03-15"),
        ("last month|february|in Feb|Feb 2026", "2026-02-01", "2026-02-28"),
        ("last march", "2025-03-01", "2025-03-31"),
        ("last year|2025", "2025-01-01", "2025-12-31"),
    ],
)
def test_days_are_read_as_people_type_them(texts, first, last):
    for text in texts.split("|"):
        assert days(text, text) == (first, last or first), text


@pytest.mark.parametrize(
    ("texts", "age"),
    [
        ("2w|2 weeks|14d ago", 14 * DAY),
        ("an hour ago|1h|last hour|past 60 minutes|13:00|today at 1pm", HOUR),
        ("90 min ago|12:30pm", 90 * MINUTE),
        ("yesterday 14:00|saturday 2 pm|Mar 14 14:00", DAY),
    ],
)
def test_an_age_or_a_time_of_day_is_an_instant(texts, age):
    for text in texts.split("|"):
        assert parse_range(text, None, NOW) == (NOW - age, None), text


@pytest.mark.parametrize(
    ("texts", "now", "span"),
    [
        ("this morning|Morning|sunday morning", NOW, ["15 00:00", "15 12:00"]),
        ("this afternoon", NOW, ["15 12:00", "15 18:00"]),
        ("last night|saturday night|Mar 14 night", NOW, ["14 17:00", "15 06:00"]),
        ("yesterday evening|last evening", NOW, ["14 17:00", "15 00:00"]),
        ("last tuesday afternoon", NOW, ["10 12:00", "10 18:00"]),
        ("tonight", NOW + 8 * HOUR, ["15 17:00", "16 06:00"]),
        ("tonight|last night", NOW + 11 * HOUR, ["15 17:00", "16 06:00"]),  # at one o'clock
    ],
)
def test_a_part_of_a_day_is_some_hours(texts, now, span):
    for text in texts.split("|"):
        assert [local_time(at, "%d %H:%M") for at in parse_range(text, text, now)] == span, text


def test_a_part_of_several_days_is_refused():
    with pytest.raises(UserError, match="is not a time"):
        parse_range("last week morning", None, NOW)


def test_a_range_may_end_later_this_week_or_this_year():
    assert days("monday", "friday", NOW - 4 * DAY) == ("2026-03-09", "2026-03-13")
    assert days("Mar 10", "Mar 20") == ("2026-03-10", "2026-03-20")
    with pytest.raises(UserError, match="the earlier one comes first"):
        days("Mar 10", "Mar 5")


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("03/04", r"3 April \(2025-04-03\) or 4 March \(2026-03-04\)"),
        ("3.4.2025", "4 March .* or 3 April"),
        ("03/04 14:00", "3 April .* or 4 March"),
        ("3m", "3 minutes .* or 3 months"),
    ],
)
def test_a_time_with_two_readings_is_refused_with_both(text, readings):
    with pytest.raises(UserError, match=readings):
        parse_range(text, None, NOW)


@pytest.mark.parametrize(
    "text", ["soon", "Feb 30", "13/13", "5 Dec 6", "99999 years ago x", "25:00", "3650", "ma", " "]
)
def test_what_is_no_time_is_refused(text):
    with pytest.raises(UserError, match="is not a time"):
        parse_range(text, None, NOW)
