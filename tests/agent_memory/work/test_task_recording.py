"""Recording work takes few calls and loses nothing, and a start holds no task hostage."""

import pytest

from agent_memory.work import render
from tests.tasks_fixture import LEASE_SECONDS

STEPS = ["Add a column", "Fill it", "Drop the old one"]


def plan(result):
    return [(step["title"], step["status"]) for step in result["task"]["steps"]]


@pytest.mark.parametrize(
    "tick",
    [
        {"id": "1", "status": "done"},
        {"id": "1", "status": "completed"},
        {"id": 1, "title": "", "status": "done"},
        {"id": "1", "title": STEPS[0], "status": "done"},
        {"title": STEPS[0], "status": "done"},
    ],
)
def test_ticking_a_step_keeps_the_others(claude, tick):
    claude.begin(steps=STEPS)
    result = claude("update_plan", steps=[tick])
    assert plan(result) == list(zip(STEPS, ["done", "pending", "pending"], strict=True))
    assert result["removed_steps"] == []


def test_a_step_is_renamed_or_added_without_repeating_the_plan(claude):
    claude.begin(steps=["Add", {"title": "Fill", "after": [1]}])
    claude("update_plan", steps=[{"id": "2", "title": "Fill in batches"}])
    result = claude("update_plan", steps=[{"id": "1", "status": "skipped"}, "Announce"])
    assert [tuple(step.values()) for step in result["task"]["steps"]] == [
        ("1", "Add", "skipped", []),
        ("2", "Fill in batches", "pending", ["1"]),
        ("3", "Announce", "pending", []),
    ]


@pytest.mark.parametrize("kept", [STEPS[1], {"id": "2", "title": STEPS[1]}])
def test_a_new_plan_names_the_steps_that_it_removes_and_the_trail_keeps_them(claude, kept):
    id = claude.begin(steps=STEPS)
    result = claude("update_plan", steps=[kept])
    assert plan(result) == [(STEPS[1], "pending")]
    reply = render.confirmation("update_plan", result)
    assert [title in reply for title in STEPS] == [True, False, True]
    assert STEPS[2] in render.history(claude("show_task", id))[-1]


def test_completing_a_task_names_its_pending_steps(claude):
    claude.begin(steps=STEPS)
    claude("checkpoint_iteration", summary="Added", step="1", outcome="completed")
    reply = render.confirmation("complete_task", claude("complete_task"))
    assert [title in reply for title in STEPS] == [False, True, True]


def test_two_calls_record_a_piece_of_work(task_store, claude):
    created = claude("create_task", title="Store cents")["task"]
    task_store.wait(60)
    first = claude("checkpoint_iteration", summary="Half", next_action="The rest")
    assert first["task"]["lease"]["yours"]
    assert first["iteration"]["started_at"] == created["created_at"]
    task_store.wait(60)
    second = claude("checkpoint_iteration", summary="More")["iteration"]
    assert second["number"] == 2
    assert first["iteration"]["ended_at"] < second["started_at"] < second["ended_at"]


def test_two_calls_record_a_finished_one(person):
    assert person("complete_task", person.create(), summary="Done")["task"]["status"] == "completed"


def test_a_client_that_names_no_session_means_the_task_that_it_just_created(task_store):
    one, other = (task_store.worker() for _ in range(2))
    one.caller = one.caller._replace(agent="cursor", connection="cursor:mcp_one")
    other.caller = other.caller._replace(agent="cursor", connection="cursor:mcp_other")
    for title in ("First", "Second"):
        id = one.create(title, steps=STEPS)
        assert other.refused("complete_task").code == "missing_field"
        one("update_plan", steps=[{"id": "1", "status": "done"}])
        assert one("complete_task", summary="Done")["task"]["id"] == id


def test_a_report_that_names_no_task_never_lands_on_a_guess(claude):
    held = claude.begin()
    later = claude.create("For later")
    assert claude.refused("checkpoint_iteration", summary="S").details["allowed"] == [held, later]
    assert claude("complete_task")["task"]["id"] == held
    assert claude.refused("complete_task").code == "missing_field"
    claude.create("One")
    claude.create("Two")
    assert claude.refused("complete_task").code == "missing_field"


def test_a_report_takes_no_task_from_another_person(task_store, claude):
    id = claude.begin()
    task_store.wait(LEASE_SECONDS)
    ben = task_store.worker("codex:bens", "ben")
    assert ben.refused("checkpoint_iteration", id, summary="Mine").code == "lease_conflict"


@pytest.fixture
def taken(task_store, claude, codex):
    """The id of a task that `claude` left, and that `codex` took over as it started."""
    id = claude.begin()
    task_store.wait(LEASE_SECONDS)
    assert codex("take_over_task", id)["task"]["lease"]["provisional"]
    return id


@pytest.mark.parametrize("session", [None, "claude-code:one", "claude-code:three"])
def test_a_takeover_at_the_start_yields_to_the_same_person(task_store, taken, session):
    other = task_store.worker(session)
    brief = other("resume_work")
    assert (brief["reason"], brief["allowed"][0]) == ("interrupted", "claim_task")
    lease = other("claim_task", taken)["task"]["lease"]
    assert (lease["yours"], lease["provisional"]) == (True, False)


def test_it_keeps_other_people_out_but_is_not_renewed(task_store, taken, codex):
    ben = task_store.worker("codex:bens", "ben")
    task_store.wait(LEASE_SECONDS - 1)
    codex("renew_session")
    assert ben.refused("claim_task", taken).code == "lease_conflict"
    task_store.wait(1)
    codex("renew_session")
    assert ben("claim_task", taken)["task"]["lease"]["yours"]


@pytest.mark.parametrize(
    ("action", "arguments"),
    [("heartbeat", {}), ("start_iteration", {}), ("update_plan", {"goal": "G"})],
)
def test_acting_on_the_task_makes_the_lease_an_ordinary_one(
    task_store, taken, codex, person, action, arguments
):
    codex(action, **arguments)
    task_store.wait(LEASE_SECONDS - 1)
    codex("renew_session")
    task_store.wait(LEASE_SECONDS - 1)
    assert person.refused("claim_task", taken).code == "lease_conflict"


def test_a_later_start_does_not_cost_the_working_session_its_checkpoint(task_store, taken, codex):
    task_store.worker("claude-code:unrelated")("take_over_task", taken)
    assert codex("checkpoint_iteration", summary="Half")["task"]["lease"]["yours"]


def test_an_unrelated_sessions_own_work_does_not_land_on_the_task(taken, codex, person):
    id = codex.create("Something else")
    assert codex("checkpoint_iteration", summary="Half")["task"]["id"] == id
    assert person("claim_task", taken)["task"]["lease"]["yours"]


def test_a_holder_is_pointed_to_an_iteration_but_may_checkpoint_without_one(claude):
    task = claude("create_task", title="Store cents")["task"]["id"]
    allowed = claude("claim_task", task=task)["allowed"]
    assert "start_iteration" in allowed
    assert "checkpoint_iteration" not in allowed
    assert claude("checkpoint_iteration", summary="Added it")["iteration"]["summary"] == "Added it"
    assert "checkpoint_iteration" in claude("start_iteration")["allowed"]
