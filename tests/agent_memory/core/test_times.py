"""Parsing the times that people type."""

import time

import pytest

from agent_memory.core.times import parse_range, rfc3339
from pipeline.clock import DAY

NOW = 1_773_576_000_000  # 2026-03-15T12:00:00Z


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


def test_an_age_counts_back_from_now():
    assert parse_range("2w", None, NOW) == (NOW - 14 * DAY, None)
