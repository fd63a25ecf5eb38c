"""A watcher gives memory back after work, and not while it works or once it is idle."""

from itertools import accumulate
from types import SimpleNamespace

import pytest

from agent_memory.core.home import Home
from agent_memory.ingest import heap
from sinks.sqlite.connection import open_connection


@pytest.mark.anyio
async def test_memory_is_returned_once_after_each_spell_of_work(monkeypatch):
    cpu_by_check = [4, 4, 0, 0, 0.3, 0, 0, 0.15, 0.15, 0]
    totals = [0, *accumulate(cpu_by_check)]
    checks = []
    returned = []

    async def sleep(_):
        checks.append(totals[len(checks) + 1])

    monkeypatch.setattr(heap, "return_memory", lambda: returned.append(len(checks)))
    monkeypatch.setattr(heap, "anyio", SimpleNamespace(sleep=sleep))
    async with open_connection(Home().history) as db:
        with pytest.raises(IndexError):  # after the last check
            await heap.keep_returning_memory(db, lambda: totals[len(checks)])
    assert returned == [3, 6, 9]
