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
from tests.tasks_fixture import LEASE_SECONDS, Office


@pytest.fixture
def laptop(tmp_path):
    with (office := Office(Home(tmp_path / "laptop"))).shelf:
        yield office


def exported(office):
    with office.shelf.knowledge.reading() as sql:
        return json.loads(json.dumps(list(subjects.records(sql, None))))


def imported(office, records):
    return [subjects.merge(office.shelf.knowledge, r, Redactor([]), Caller()) for r in records]


def forget(office, request):
    with office.shelf.knowledge.writing() as sql:
        archive.forget(sql, doomed := archive.doomed(sql, request))
    return doomed


def test_a_task_arrives_whole_with_its_lease_expired(office, laptop, claude):
    id = claude.begin(goal="G", steps=["A", {"title": "B", "after": [1]}])
    claude.create("Then", depends_on=[id])
    claude.attempt("completed", step="1", tests="T", next_action="N")
    claude("block_task", reason="R")
    assert imported(laptop, exported(office)) + imported(laptop, exported(office)) == [
        True,
        True,
        False,
        False,
    ]
    assert [r | {"lease": None} for r in exported(laptop)] == [
        r | {"lease": None} for r in exported(office)
    ]
    assert laptop.worker("codex:two")("claim_task", id)["task"]["epoch"] == 2


def test_where_both_machines_went_on_every_attempt_is_kept(office, laptop, claude):
    id = claude.begin()
    imported(laptop, exported(office))
    claude.attempt("failed", "At the desk")
    laptop.wait(10)
    (there := laptop.worker("codex:two"))("claim_task", id)
    there.attempt("completed", "On the train")
    there("complete_task")
    with pytest.raises(BadRecordError, match="claimed here"):
        imported(office, exported(laptop))
    office.wait(LEASE_SECONDS)
    desk, train = exported(office), exported(laptop)
    assert imported(office, train) + imported(laptop, desk) == [True, True]
    assert exported(office) == exported(laptop)
    shown = claude("show_task", id)
    assert shown["task"]["status"] == "completed"
    assert [each["summary"] for each in shown["iterations"]] == ["At the desk", "On the train"]
    assert [e["details"].get("iteration") for e in shown["events"] if "start" in e["action"]] == [
        1,
        2,
    ]


def test_a_record_with_any_field_spoiled_is_refused(office, laptop, claude, codex):
    id = claude.begin(steps=["A"])
    claude.attempt("failed")
    claude("block_task", reason="R")
    office.wait(LEASE_SECONDS)
    codex("claim_task", id)
    [record] = exported(office)
    parts = [
        lambda r: r,
        lambda r: r["lease"],
        lambda r: r["iterations"][0],
        lambda r: r["events"][-1]["details"],
        lambda r: r["events"][-2]["details"],
    ]
    for part in parts:
        for key in part(record).keys() - {"type", "epoch"}:  # a lease only repeats its task's
            part(spoiled := copy.deepcopy(record))[key] = [1]
            with pytest.raises(BadRecordError):
                imported(laptop, [spoiled])
    assert laptop.dump() == []


def test_a_new_pattern_is_applied_to_all_that_is_stored(office, claude):
    claude.begin("zq-1", goal="zq-2", steps=["zq-3"], idempotency_key="a")
    claude.attempt("failed", "zq-4", tests="zq-5", next_action="zq-6", idempotency_key="b")
    claude("block_task", reason="zq-7")
    with office.shelf.knowledge.writing() as sql:
        assert archive.redact(sql, Redactor([r"zq-\d"])) == 1
    assert "zq-" not in "".join(office.dump())
    assert claude("unblock_task")["task"]["lease"]["live"]


def test_forgetting_a_task_leaves_no_trace_and_frees_those_that_waited(office, claude):
    id = claude.begin("Zebra", idempotency_key="a")
    claude.attempt("failed", "Zebra")
    later = claude.create("Then", depends_on=[id])
    forget(office, DeleteRequest(id))
    assert not [line for line in office.dump() if "Zebra" in line or id in line]
    assert claude("claim_task", later)


def test_forgetting_a_session_takes_its_tasks_and_its_words_in_others(office, person, claude):
    claude.create("Zebra")
    claude("claim_task", id := person.create("Mine"))
    claude.attempt("failed", "Zebra", idempotency_key="a")
    claude("block_task", reason="Zebra")
    request = DeleteRequest(sessions={"claude-code:one"})
    forget(office, request)
    assert "Zebra" not in "".join(office.dump())
    shown = person("show_task", id)
    assert (shown["task"]["title"], len(shown["events"])) == ("Mine", 5)
    assert forget(office, request) == {}
