"""The rules of tasks, leases, plans and retries, in one store."""

from typing import get_type_hints

import pytest

from agent_memory.core.config import Config, PrivacyConfig
from agent_memory.store.privacy import REMOTE_CLIENT
from agent_memory.work import requests
from agent_memory.work.actions import ACTIONS
from agent_memory.work.service import Work
from tests.tasks_fixture import LEASE_SECONDS

PLAN = [
    {"id": "schema", "title": "Add a cents column"},
    {"id": "fill", "title": "Fill it", "after": ["schema"]},
    "Update the docs",
]


def trail(worker, id):
    """Return the action and the session of each of a task's events."""
    return [(event["action"], event["session"]) for event in worker("show_task", id)["events"]]


def test_a_task_is_worked_through_without_copying_any_number(person):
    id = person.begin(steps=PLAN)
    assert person.attempt("completed", step="schema")["next_steps"] == ["fill", "3"]
    done = person("complete_task", summary="All in cents")["task"]
    assert (done["id"], done["status"], done["version"], done["lease"]) == (
        id,
        "completed",
        5,
        None,
    )


def test_a_second_live_session_neither_shares_the_lease_nor_fences_out_the_first(claude, codex):
    id = claude.begin()
    for action in ("claim_task", "start_iteration", "complete_task", "release_task", "heartbeat"):
        error = codex.refused(action, id, epoch=1, version=2)
        assert error.code == "lease_conflict"
    assert error.details == {
        "task": id,
        "owner": "ana",
        "session": "claude-code:one",
        "epoch": 1,
        "version": 2,
        "expires_at": "2026-03-02T09:05:00.002Z",
    }
    assert claude("start_iteration")["iteration"]["number"] == 1


def test_claiming_again_renews_for_a_session_but_not_for_another_terminal(claude, person):
    assert claude("claim_task", claude.begin())["task"]["epoch"] == 1
    id = person.begin()
    assert person.refused("claim_task", id).code == "lease_conflict"
    assert person("claim_task", id, epoch=1)["task"]["epoch"] == 1


def test_a_takeover_is_audited_and_fences_out_the_former_holder(task_store, claude, codex):
    id = claude.begin()
    claude("start_iteration", summary="Trying Decimal")
    task_store.wait(LEASE_SECONDS)
    taken = codex("claim_task", id)
    assert (taken["task"]["epoch"], taken["iteration"]["outcome"]) == (2, "interrupted")
    assert claude.refused("checkpoint_iteration", summary="Late").code == "lease_conflict"
    event = codex("show_task", id)["events"][-1]
    assert (event["action"], event["details"]["from"]["session"]) == (
        "take_over",
        "claude-code:one",
    )
    codex("release_task")
    assert claude.refused("update_plan", id, goal="Stale").code == "lease_conflict"


def test_an_expired_lease_that_nobody_took_is_revived_unless_its_epoch_is_insisted_on(
    task_store, claude
):
    id = claude.begin()
    task_store.wait(LEASE_SECONDS)
    assert claude.refused("heartbeat", epoch=1).code == "lease_conflict"
    assert claude("start_iteration")["task"]["lease"]["live"]
    assert [action for action, _ in trail(claude, id)][-2:] == ["revive_lease", "start_iteration"]


def test_a_heartbeat_renews_the_lease_and_leaves_the_version(task_store, claude, codex):
    id = claude.begin()
    task_store.wait(LEASE_SECONDS - 1)
    assert claude("heartbeat")["task"]["version"] == 2
    task_store.wait(LEASE_SECONDS - 1)
    assert codex.refused("claim_task", id).code == "lease_conflict"


def test_a_number_that_is_given_is_enforced(claude):
    claude.begin()
    assert claude.refused("start_iteration", version=1).code == "version_conflict"
    assert claude.refused("start_iteration", version=0).code == "version_conflict"
    assert claude.refused("start_iteration", epoch=2).code == "lease_conflict"


def test_a_holder_must_see_a_change_that_the_person_forced(claude, person):
    id = claude.begin()
    assert claude.refused("update_plan", goal="x", force=True).code == "forbidden"
    assert person.refused("update_plan", id, goal="Keep floats").code == "lease_conflict"
    person("update_plan", id, goal="Keep floats", force=True)
    error = claude.refused("complete_task")
    assert (error.code, error.details["version"]) == ("version_conflict", 3)
    assert claude("complete_task", version=3)["task"]["status"] == "completed"


def test_one_tasks_fence_is_never_sent_with_anothers_id(claude, codex):
    theirs = codex.begin("Theirs")
    claude.begin("Mine")  # the same version and epoch
    assert claude.refused("complete_task", theirs).code == "lease_conflict"
    claude.attempt("partial")
    assert claude("update_plan", claude.create("Free"), goal="Later")["task"]["version"] == 2


def test_a_write_meant_for_a_lost_task_does_not_land_on_another(claude, person):
    kept = claude.begin("Kept")
    lost = claude.begin("Lost")
    assert claude.refused("complete_task").details["allowed"] == [lost, kept]
    person("release_task", lost, force=True)
    assert claude.refused("complete_task").code == "missing_field"


def test_a_retry_returns_the_first_result_and_other_content_is_refused(task_store, claude, codex):
    id = claude.create(idempotency_key="a")
    assert codex.create(idempotency_key="a") == id
    first = claude("claim_task", id, idempotency_key="b")
    claude("start_iteration")
    before = task_store.dump()
    assert claude("claim_task", id, idempotency_key="b") == first
    assert task_store.dump() == before
    assert (
        claude.refused("create_task", title="Other", idempotency_key="a").code
        == "idempotency_conflict"
    )
    assert codex.refused("claim_task", id, idempotency_key="b").code == "idempotency_conflict"


def test_a_key_that_names_no_task_never_answers_for_another_task(claude, codex):
    codex.begin()
    claude.begin("Older")
    claude("block_task", reason="No key")
    claude.begin()
    first = claude("complete_task", idempotency_key="done")
    assert claude("complete_task", idempotency_key="done") == first
    assert codex.refused("complete_task", idempotency_key="done").code == "idempotency_conflict"
    claude.begin("Next")
    assert claude.refused("complete_task", idempotency_key="done").code == "idempotency_conflict"


@pytest.mark.parametrize("title", ["\ufeff", "\0", " \ufeff\r\n"])
def test_a_title_with_nothing_to_store_is_missing(claude, title):
    assert claude.refused("create_task", title=title).code == "missing_field"


def test_a_task_waits_for_those_that_it_depends_on(claude):
    first = claude.create("First")
    second = claude.create("Second", depends_on=[first], priority="urgent")
    later = claude.create("Later", priority="low")
    assert f"waits for {first}" in str(claude.refused("claim_task", second))
    claude("claim_task", first)
    assert [task["id"] for task in claude("list_tasks", status="pending")["tasks"]] == [
        later,
        second,
    ]
    claude("complete_task")
    assert claude("resume_work")["task"]["id"] == second
    assert claude("claim_task", second)["task"]["waiting_for"] == []


def test_a_cycle_of_tasks_is_named(claude):
    first = claude.create()
    second = claude.create(depends_on=[first])
    third = claude.create(depends_on=[second])
    error = claude.refused("update_plan", first, title="Changed", depends_on=[third])
    assert (error.code, error.details["cycle"]) == (
        "dependency_cycle",
        [first, third, second, first],
    )
    assert claude.refused("update_plan", first, depends_on=[first]).code == "dependency_cycle"


def test_a_new_plan_keeps_what_was_done(claude):
    claude.begin(steps=["Measure", "Fix"])
    claude.attempt("completed", step="1")
    steps = claude("update_plan", steps=["Reproduce", "Measure", "Fix"])["task"]["steps"]
    assert [step["status"] for step in steps] == ["pending", "done", "pending"]


def test_a_blocked_task_goes_on_only_once_it_is_unblocked(claude):
    claude.begin()
    assert claude("block_task", reason="Needs a key")["task"]["status"] == "blocked"
    assert "unblock_task" in claude.refused("complete_task").details["allowed"]
    assert claude("unblock_task")["task"]["status"] == "in_progress"


def test_the_person_unblocks_a_task_once_its_session_is_over(task_store, claude, person):
    id = claude.begin()
    claude("block_task", reason="Needs a key")
    task_store.wait(LEASE_SECONDS)
    assert person.refused("complete_task", id).code == "lease_conflict"
    person("unblock_task", id)
    assert claude("resume_work")["task"]["blockers"] == []


@pytest.mark.parametrize(
    ("action", "arguments", "code", "named"),
    [
        ("finish", {}, "unknown_action", "complete_task"),
        ("create_task", {"title": " "}, "missing_field", "title"),
        ("create_task", {"title": "T", "colour": "red"}, "unknown_field", "priority"),
        ("create_task", {"title": "T" * 201}, "invalid_field", "200"),
        ("create_task", {"title": "T", "priority": 1}, "invalid_field", "urgent"),
        ("create_task", {"title": "T", "depends_on": ["task_none"]}, "not_found", "list_tasks"),
        ("update_plan", {}, "missing_field", "steps"),
        ("update_plan", {"steps": [{"title": "A", "after": [1]}]}, "dependency_cycle", "1 after 1"),
        ("update_plan", {"steps": [{"title": "A", "after": ["z"]}]}, "invalid_field", "steps: 1"),
        ("update_plan", {"steps": [{"id": 2, "title": "A"}, "B"]}, "invalid_field", "different"),
        ("update_plan", {"steps": [["A"]]}, "invalid_field", "titles"),
        ("heartbeat", {"lease_seconds": 10**30}, "invalid_field", "604,800"),
        ("start_iteration", {"step": "fill"}, "illegal_transition", "schema, 3"),
        ("start_iteration", {"step": "zzz"}, "invalid_field", "schema, fill, 3"),
        ("update_plan", {"steps": [{"id": "z", "status": "done"}]}, "invalid_field", "fill, 3"),
        ("update_plan", {"steps": [{"id": 3, "status": "ok"}]}, "invalid_field", "skipped"),
        ("abandon_iteration", {}, "illegal_transition", "start_iteration"),
        ("unblock_task", {}, "illegal_transition", "block_task"),
    ],
)
def test_bad_input_gets_a_typed_error_that_names_what_is_allowed(
    claude, action, arguments, code, named
):
    claude.begin(steps=PLAN)
    error = claude.refused(action, **arguments)
    assert (error.code, named in str(error)) == (code, True)


def test_a_task_that_waits_cannot_be_completed_and_a_finished_one_stays_so(claude):
    id = claude.create(depends_on=[claude.create()])
    assert claude.refused("complete_task", id).code == "illegal_transition"
    claude("cancel_task", id)
    assert claude.refused("claim_task", id).code == "illegal_transition"


def test_secrets_are_removed_before_anything_is_stored(task_store, claude):
    secret = "ghp_" + "a1B2c3D4e5" * 3 + "a1B2c3"
    claude.begin(secret, goal=secret, steps=[secret, {"title": secret}], idempotency_key=secret)
    claude.attempt("failed", secret, tests=secret, next_action=secret, idempotency_key="k")
    claude("block_task", reason=secret)
    claude.refused("update_plan", steps=[{"id": secret, "title": "Rotate it"}])
    assert secret not in "".join(task_store.dump())


def test_a_sealed_project_has_no_tasks_for_outsiders(task_store, claude):
    id = task_store.worker(project="example.com/acme/vault").create()
    assert len(claude("list_tasks", project="*")["tasks"]) == 1
    task_store.store.serve(Config(privacy=PrivacyConfig(["vault"])), REMOTE_CLIENT)
    assert claude("list_tasks", project="*")["tasks"] == []
    assert claude.refused("resume_work", id).code == "not_found"


def test_the_board_pages_through_every_task_once(claude):
    ids = [claude.create(priority=priority) for priority in ("low", "normal", "urgent", "normal")]
    claude("claim_task", ids[0])
    pages = [claude("list_tasks", limit=3, offset=offset) for offset in (0, 3)]
    assert [t["id"] for page in pages for t in page["tasks"]] == [ids[n] for n in (0, 2, 1, 3)]
    assert [page["more"] for page in pages] == [1, 0]


@pytest.mark.parametrize("name", ACTIONS)
def test_the_request_type_of_each_action_has_the_arguments_in_its_table(name):
    request_type = get_type_hints(getattr(Work, name), localns={"requests": requests})["request"]
    assert set(get_type_hints(request_type)) == set(ACTIONS[name].arguments)
    assert request_type.__required_keys__ == set(ACTIONS[name].required) - {"task"}
