"""Tests how the copies of a published session are put together."""

import json
from itertools import permutations

from benchmarks.real.published import join_copies


def copy_of(*numbers):
    records = ({"uuid": f"u{n}", "timestamp": f"2026-03-02T09:00:0{n}Z"} for n in numbers)
    return b"".join(json.dumps(record).encode() + b"\n" for record in records)


def test_copies_that_overlap_or_follow_each_other_give_every_record_once_in_order():
    for copies in permutations([copy_of(1), copy_of(1, 2), copy_of(3, 4, 5), copy_of(5, 6)]):
        assert join_copies(copies) == copy_of(1, 2, 3, 4, 5, 6)


def test_a_damaged_line_keeps_its_place():
    copy = copy_of(1) + b'{"uuid": "u2", "timest\n' + copy_of(3)
    assert join_copies([copy, copy_of(1)]) == copy
