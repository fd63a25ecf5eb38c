"""Exporting, importing, redacting and forgetting tasks."""

import copy
import json

import pytest

from agent_memory.archive import subjects
from agent_memory.core.home import Home
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.caller import Caller
from agent_memory.work import archive
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor
from tests.tasks_fixture import LEASE_SECONDS, TaskStore


@pytest.fixture
def laptop(tmp_path):
    """A second store."""
    task_store = TaskStore(Home(tmp_path / "laptop"))
    with task_store.store:
        yield task_store


def exported(task_store):
    """Return the store's export records."""
    with task_store.store.knowledge.reading() as sql:
        return json.loads(json.dumps(list(subjects.records(sql, None))))


def imported(task_store, records):
    """Import records, and return whether each added anything."""
    return [subjects.merge(task_store.store.knowledge, r, Redactor([]), Caller()) for r in records]


def forget(task_store, request):
    """Forget what a request covers, and return what went."""
    with task_store.store.knowledge.writing() as sql:
        removed = archive.plan_delete(sql, request)
        archive.forget(sql, removed)
    return removed


def test_a_task_arrives_whole_with_its_lease_expired(task_store, laptop, claude):
    id = claude.begin(goal="G", steps=["A", {"title": "B", "after": [1]}])
    claude.create("Then", depends_on=[id])
    claude.attempt("completed", step="1", tests="T", next_action="N")
    claude("block_task", reason="R")
    assert imported(laptop, exported(task_store)) + imported(laptop, exported(task_store)) == [
        True,
        True,
        False,
        False,
    ]
    assert [r | {"lease": None} for r in exported(laptop)] == [
        r | {"lease": None} for r in exported(task_store)
    ]
    assert laptop.worker("codex:two")("claim_task", id)["task"]["epoch"] == 2


def test_where_both_machines_went_on_every_attempt_is_kept(task_store, laptop, claude):
    id = claude.begin()
    imported(laptop, exported(task_store))
    claude.attempt("failed", "At the desk")
    laptop.wait(10)
    there = laptop.worker("codex:two")
    there("claim_task", id)
    there.attempt("completed", "On the train")
    there("complete_task")
    with pytest.raises(BadRecordError, match="claimed here"):
        imported(task_store, exported(laptop))
    task_store.wait(LEASE_SECONDS)
    from_desktop = exported(task_store)
    from_laptop = exported(laptop)
    assert imported(task_store, from_laptop) + imported(laptop, from_desktop) == [True, True]
    assert exported(task_store) == exported(laptop)
    shown = claude("show_task", id)
    assert shown["task"]["status"] == "completed"
    assert [each["summary"] for each in shown["iterations"]] == ["At the desk", "On the train"]
    assert [e["details"].get("iteration") for e in shown["events"] if "start" in e["action"]] == [
        1,
        2,
    ]


def test_a_record_with_any_field_spoiled_is_refused(task_store, laptop, claude, codex):
    id = claude.begin(steps=["A"])
    claude.attempt("failed")
    claude("block_task", reason="R")
    task_store.wait(LEASE_SECONDS)
    codex("claim_task", id)
    [record] = exported(task_store)
    parts = [
        lambda r: r,
        lambda r: r["lease"],
        lambda r: r["iterations"][0],
        lambda r: r["events"][-1]["details"],
        lambda r: r["events"][-2]["details"],
    ]
    for part in parts:
        for key in part(record).keys() - {"type", "epoch"}:  # a lease only repeats its task's
            spoiled = copy.deepcopy(record)
            part(spoiled)[key] = [1]
            with pytest.raises(BadRecordError):
                imported(laptop, [spoiled])
    assert laptop.dump() == []


def test_a_new_pattern_is_applied_to_all_that_is_stored(task_store, claude):
    claude.begin("zq-1", goal="zq-2", steps=["zq-3"], idempotency_key="a")
    claude.attempt("failed", "zq-4", tests="zq-5", next_action="zq-6", idempotency_key="b")
    claude("block_task", reason="zq-7")
    with task_store.store.knowledge.writing() as sql:
        assert archive.redact(sql, Redactor([r"zq-\d"])) == 1
    assert "zq-" not in "".join(task_store.dump())
    assert claude("unblock_task")["task"]["lease"]["live"]


def test_forgetting_a_task_leaves_no_trace_and_frees_those_that_waited(task_store, claude):
    id = claude.begin("Zebra", idempotency_key="a")
    claude.attempt("failed", "Zebra")
    later = claude.create("Then", depends_on=[id])
    forget(task_store, DeleteRequest(id))
    assert not [line for line in task_store.dump() if "Zebra" in line or id in line]
    assert claude("claim_task", later)


def test_forgetting_a_session_takes_its_tasks_and_its_words_in_others(task_store, person, claude):
    claude.create("Zebra")
    id = person.create("Mine")
    claude("claim_task", id)
    claude.attempt("failed", "Zebra", idempotency_key="a")
    claude("block_task", reason="Zebra")
    request = DeleteRequest(sessions={"claude-code:one"})
    forget(task_store, request)
    assert "Zebra" not in "".join(task_store.dump())
    shown = person("show_task", id)
    assert (shown["task"]["title"], len(shown["events"])) == ("Mine", 5)
    assert forget(task_store, request) == {}
