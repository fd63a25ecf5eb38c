"""Tests which time a query is taken to name."""

from datetime import date, datetime, timedelta

import pytest

from agent_memory.core.query_dates import find_when
from agent_memory.core.times import start_of
from pipeline.clock import DAY, HOUR

NOW = start_of(date(2026, 5, 13)) + 12 * HOUR  # a Wednesday


@pytest.mark.parametrize(
    ("question", "first", "days"),
    [
        ("what broke on 2026-03-04?", "2026-03-04", 1),
        ("the deploy of 4 March 2025", "2025-03-04", 1),
        ("the deploy on March 4th", "2026-03-04", 1),
        ("what did we change in March", "2026-03-01", 31),
        ("what did we change in November", "2025-11-01", 30),
        ("the outage in Feb. 2024", "2024-02-01", 29),
        ("decisions during 2025", "2025-01-01", 365),
        ("the bug from yesterday", "2026-05-12", 1),
        ("what I asked on Wednesday", "2026-05-06", 1),
        ("last week's flaky test", "2026-05-04", 7),
        ("this month", "2026-05-01", 13),
        ("two weeks ago", "2026-04-26", 7),
    ],
)
def test_a_question_names_a_time(question, first, days):
    day = datetime.fromisoformat(first).date()
    assert find_when(question, NOW).latest == (start_of(day), start_of(day + timedelta(days)))


@pytest.mark.parametrize(
    "question",
    [
        "what may fail",
        "logs/2026-03-04.txt",
        "error 2048-99",
        "February 30",
        "in 2099",
        "decode 12",
    ],
)
def test_other_words_and_numbers_name_none(question):
    assert find_when(question, NOW) is None


def test_closeness_falls_away_slower_after_the_time_than_before():
    when = find_when("on 2026-03-04", NOW)
    start, end = when.latest
    assert when.closeness(start) == 1
    assert 0 < when.closeness(start - 2 * DAY) < when.closeness(end + 2 * DAY) < 1
