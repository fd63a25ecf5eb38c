"""Parsing typed records, and the errors for invalid ones."""

from typing import Literal

import pytest
from msgspec import Struct

from pipeline.errors import BadRecordError
from pipeline.records import Timestamp, as_json, parse


class Step(Struct):
    status: Literal["done", "pending"]


class Task(Struct):
    at: Timestamp | None = None
    title: str = ""
    steps: list[Step] = []


def test_a_record_survives_a_round_trip_and_ignores_unknown_fields():
    data = {"at": "2026-03-02T09:00:00.001Z", "title": "x", "steps": [{"status": "done"}]}
    task = parse(data | {"later": 1}, Task)
    assert task.at == 1772442000001
    assert as_json(task) == data


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        ({"at": "hunter2"}, "`at`: expected an RFC 3339 time"),
        ({"title": ["hunter2"]}, "`title`: expected `str`, got `array`"),
        ({"steps": [{"status": "hunter2"}]}, "`steps[0].status`: expected one of done, pending"),
        ({"steps": [{}]}, "`steps[0]`: object missing required field `status`"),
    ],
)
def test_an_error_names_the_field_and_quotes_no_value(data, reason):
    with pytest.raises(BadRecordError) as refusal:
        parse(data, Task)
    assert str(refusal.value) == reason
