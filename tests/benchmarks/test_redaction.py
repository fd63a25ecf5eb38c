"""How the redaction benchmark counts changed lines."""

from benchmarks.redaction import changed_lines


def test_every_line_that_one_marker_replaces_counts():
    assert changed_lines("a\nb\nc\nd\ne\n", "a\n[REDACTED:private-key]\ne\n") == 3
    assert changed_lines("a\nb\n", "a\nb\n") == 0
