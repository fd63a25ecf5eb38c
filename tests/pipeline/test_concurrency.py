"""How a task group reports the failures of its tasks."""

import pytest

from pipeline.concurrency import task_group

pytestmark = pytest.mark.anyio


async def run_failing_tasks(*errors):
    """Run a task for each error, which raises it at once."""

    async def fail(error):
        raise error

    async with task_group() as tasks:
        for error in errors:
            tasks.start_soon(fail, error)


async def test_the_first_failure_is_raised_and_the_others_are_logged(caplog):
    first, *others = OSError("disk full"), ValueError("bad row"), KeyError("id")
    with pytest.raises(OSError, match="disk full"):
        await run_failing_tasks(first, *others)
    assert [record.exc_info[1] for record in caplog.records] == others


async def test_a_single_failure_is_raised_and_not_logged(caplog):
    with pytest.raises(OSError, match="disk full"):
        await run_failing_tasks(OSError("disk full"))
    assert caplog.records == []
