"""Tasks as a project is shared and unshared, as they are forgotten, and as a member leaves."""

import json

import pytest

from agent_memory.app.forget import prepare_removal
from agent_memory.archive import subjects
from agent_memory.core.errors import UserError
from agent_memory.core.times import rfc3339
from agent_memory.store.caller import Caller
from agent_memory.team.client import membership
from agent_memory.team.client.http import UnavailableError
from agent_memory.team.client.tasks import replicator
from agent_memory.team.joined import joined_team
from agent_memory.work import snapshot, tables
from agent_memory.work.identity import login
from pipeline.clock import HOUR, now
from pipeline.redaction import Redactor
from pipeline.text import digest
from tests import support
from tests.agent_memory.team.task_member import (
    TaskMember,
    intercept_requests,
    offline,
    on_server,
    on_sqlite,
    space,
)


@pytest.fixture
def ana(server):
    return TaskMember(server.machine("ana"))


@pytest.fixture
def ben(server):
    server.machine("ben", "bens-desktop").share()  # so that he may write, from any machine
    return TaskMember(server.machine("ben"))


def share(member, scope="team"):
    """Share the shop, and return how many tasks were handed over."""
    member.share = member.machine.share(scope=scope)
    return member.machine.exchange()["task"]


def forget(member, id=None, **filters):
    with member.store() as store:
        return prepare_removal(store, id, **filters).execute()


def exported(member):
    """Return the machine's export records of tasks."""
    with member.store() as store, store.knowledge.reading() as sql:
        return [each for each in subjects.records(sql, None) if each["type"] == "task"]


def test_sharing_hands_over_the_plan_the_history_and_the_live_lease(server, ana, ben):
    first = ana.begin(steps=["Add", "Fill"], idempotency_key="k")
    second = ana.create("Drop floats", depends_on=[first])
    ana("start_iteration", step="1")
    before = ana("show_task", first)
    assert (share(ana), ana.machine.exchange()["task"]) == (2, 0)

    after = ben("show_task", first)
    assert after["task"]["steps"] == before["task"]["steps"]
    assert after["events"] == [each | {"identity": "ana"} for each in before["events"]]
    assert ben("show_task", second)["task"]["waiting_for"] == [first]
    assert ben.refused("claim_task", first).details["owner"] == "ana"
    assert ana("checkpoint_iteration", summary="Added")["iteration"]["number"] == 1
    assert ana.create(steps=["Add", "Fill"], idempotency_key="k") == first
    assert on_server(server)[first].version == before["task"]["version"] + 1


@pytest.mark.parametrize("arrives", [False, True])
def test_an_interrupted_hand_over_leaves_no_lease_in_two_places(server, ana, ben, arrives):
    id = ana.create()
    with (
        intercept_requests(lambda name: name == "hand_over_tasks", arrives),
        pytest.raises(UnavailableError),
    ):
        share(ana)
    with offline():
        assert ana.refused("claim_task", id).code == "team_unreachable"
    if arrives:
        ben("claim_task", id)
        assert ana.refused("claim_task", id).code == "lease_conflict"
    else:
        ana("claim_task", id)
    assert [each["action"] for each in ben("show_task", id)["events"]] == [
        "create_task",
        "claim_task",
    ]


@on_sqlite
def test_a_task_that_never_arrived_is_the_machines_again_once_unshared(server, ana):
    id = ana.begin()
    with (
        intercept_requests(lambda name: name == "hand_over_tasks"),
        pytest.raises(UnavailableError),
    ):
        share(ana)
    ana.unshare()
    with offline():
        assert ana("complete_task")["task"]["id"] == id
    assert on_server(server) == {}


def test_a_task_that_went_on_on_two_machines_keeps_both_histories(server, ana):
    id = ana.create()
    desktop = TaskMember(server.machine("ana", "desktop"))
    with desktop.store() as store:
        subjects.merge(store.knowledge, exported(ana)[0], Redactor([]), Caller())
    desktop("block_task", id, reason="No key")
    ana("claim_task", id)
    share(ana)
    share(desktop)
    shown = ana("show_task", id)
    assert [each["action"] for each in shown["events"]] == [
        "create_task",
        "block_task",
        "claim_task",
    ]
    assert shown["task"]["lease"]["yours"]
    assert desktop.refused("unblock_task", id).code == "lease_conflict"


def test_a_hand_over_speaks_for_nobody_else_and_a_bad_task_holds_up_no_other(server, ana, ben):
    id = ben.create()
    ben("claim_task", id, label="ana", lease_seconds=600)
    with ben.store() as store, store.knowledge.reading() as sql:
        good = snapshot.transfer_record(sql, tables.by_id(sql, id))
    faults = [
        {"status": "odd"},
        {"version": 2**30 - 1},
        {"title": "x" * 20_000},
        {"ledger": [{}]},
        {"project": "git.example.com/acme/other"},
        {"depends_on": ["task_0000000005"]},
        {"events": [good["events"][0] | {"details": {"a": json.loads("[" * 300 + "]" * 300)}}]},
    ]
    bad = [good | {"id": f"task_{number:010}"} | fault for number, fault in enumerate(faults)]
    ben.machine.share()
    with ben.machine.team() as team:
        request = {"scope": "team", "tasks": [*bad, good], "now": rfc3339(now() - HOUR)}
        assert list(team.ask("hand_over_tasks", request, 30)["refused"]) == [t["id"] for t in bad]
    [task] = on_server(server).values()
    assert task.owner == "ben/ana"
    assert task.expires_at <= now() + 600_000
    assert {e["identity"].partition("/")[0] for e in ana("show_task", id)["events"]} == {"ben"}


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_unsharing_brings_tasks_back_as_they_are_now(server, ana, ben, is_interrupted):
    share(ana)
    held = ana.begin("Held")
    helped = ana.create("Helped")
    ben("claim_task", helped)
    ben("complete_task", summary="Did it")
    if is_interrupted:
        with (
            intercept_requests(lambda name: name == "withdraw_tasks", arrives=True),
            pytest.raises(UserError),
        ):
            ana.unshare()
        ana.machine.exchange()
    else:
        assert ana.unshare()["task"] == 2
    assert (on_server(server), ben.titles(status="all")) == ({}, [])
    assert b"Helped" not in support.every_byte(server.home.folder)
    with offline():
        assert ana("heartbeat", held)["task"]["lease"]["owner"] == login()
        assert ana("show_task", helped)["events"][-1]["details"]["summary"] == "Did it"


def test_unsharing_leaves_what_a_teammate_holds_or_waits_for(server, ana, ben):
    share(ana)
    share(ben)
    base = ana.create("Base")
    needed = ana.create("Needed", depends_on=[base])
    claimed = ana.create("Claimed")
    theirs = ben.create("Theirs", depends_on=[needed])
    ana.create("Free")
    ben("claim_task", claimed)
    result = ana.machine.run_json("team", "unshare", ana.shop)
    assert (result["removed"]["task"], result["tasks_left"]) == (1, [base, needed, claimed])
    assert set(on_server(server)) == {base, needed, claimed, theirs}
    assert ben("complete_task")["task"]["id"] == claimed


@on_sqlite
def test_a_change_of_scope_moves_the_tasks(server, ana, ben):
    id = ana.begin()
    share(ana, "private")
    assert ben.titles() == []
    with ana.store() as store:
        membership.share(store, joined_team(store), ana.share._replace(scope="team"))
    assert ana("heartbeat")["task"]["lease"]["owner"] == "ana"
    assert list(on_server(server)) == [id]


@on_sqlite
def test_a_task_that_was_once_private_is_not_lost_to_its_members_other_machines(server, ana):
    ana.create()
    share(ana, "private")
    with ana.store() as store:
        wider = ana.share._replace(scope="team")
        assert membership.count_shareable(store, wider)["task"] == 1
        membership.share(store, joined_team(store), wider)
    ana.machine.exchange()
    laptop = TaskMember(server.machine("ana", "laptop"))
    assert laptop.titles() == ["Store cents"]
    laptop.share = wider
    laptop.unshare()
    assert (laptop.titles(), on_server(server)) == (["Store cents"], {})


def test_forgetting_reaches_the_server_and_teammates_even_from_offline(server, ana, ben):
    share(ana)
    id = ana.create("Zanzibar")
    ben("claim_task", id)
    with offline():
        assert forget(ana, id).still_shared
    assert ana.titles() == ben.titles() == []
    assert b"Zanzibar" not in support.every_byte(server.home.folder)


@on_sqlite
def test_a_task_that_is_forgotten_on_its_way_never_arrives(server, ana):
    ana.create()
    ana.machine.share()
    with offline():
        assert ana.titles() == ["Store cents"]
        forget(ana, project="shop")
    assert (ana.titles(), on_server(server)) == ([], {})


def test_a_member_forgets_their_own_words_and_nothing_of_a_teammates(server, ana, ben):
    share(ana)
    id = ana.create()
    ana("block_task", id, reason="Said by Ana")
    ben("block_task", id, reason="Said by Ben")
    with pytest.raises(UserError, match="a teammate's"):
        forget(ben, id)
    with ben.machine.team() as team:
        team.ask("forget_tasks", {"scope": "team", "ids": [id, f"{id}/2"]}, 30)
    forget(ben, project="shop")
    for member in (ana, ben):
        blockers = member("show_task", id)["task"]["blockers"]
        assert [each["reason"] for each in blockers] == ["Said by Ana", "[forgotten]"]


def test_a_rescan_takes_a_secret_out_of_ones_own_words_on_the_server(server, ana, ben):
    share(ana)
    ana.begin("Rotate ACME-1234", steps=["Revoke ACME-1234"])
    ana("start_iteration")
    id = ana("checkpoint_iteration", summary="ACME-1234 is ACME-1234!")["task"]["id"]
    ana("release_task", reason="Not ACME-1234")
    ben("block_task", id, reason="See ACME-5678")
    ana.machine.exchange()
    ana.machine.store.config.write_text('[privacy]\npatterns = ["ACME-[0-9]+"]\n')
    ana.machine.run("redact", "--rescan")
    shown = ben("show_task", id)
    assert shown["task"]["title"].startswith("Rotate [REDACTED:")
    assert "ACME-1234" not in str(shown)
    assert b"ACME-1234" not in support.every_byte(server.home.folder)
    assert shown["task"]["blockers"][0]["reason"] == "See ACME-5678"


@on_sqlite
def test_a_redaction_cannot_add_words(server, ana):
    share(ana)
    id = ana.create("Do not ship it")
    for text in ["Ship it", "Do [REDACTED:x] now", "[REDACTED:x] go [REDACTED:x]"]:
        texts = [{"task": id, "digest": str(digest("Do not ship it")), "text": text}]
        with ana.machine.team() as team:
            team.ask("redact_tasks", {"scope": "team", "texts": texts}, 30)
        assert on_server(server)[id].title == "Do not ship it"


@on_sqlite
def test_leaving_keeps_ones_own_tasks_and_no_lease(server, ana, ben):
    share(ana)
    share(ben)
    own = ana.begin("Own")
    ben.create("Theirs")
    assert ana.titles() == ["Own", "Theirs"]
    assert [each["id"] for each in exported(ana)] == [own]
    with ana.store() as store:
        membership.leave(store, joined_team(store))
    [task] = ana("list_tasks")["tasks"]
    assert (task["id"], task["lease"]["owner"], task["lease"]["live"]) == (own, login(), False)
    assert ben.titles() == ["Own", "Theirs"]


@on_sqlite
def test_without_its_settings_a_machine_still_changes_no_copy(ana):
    share(ana)
    id = ana.create()
    ana.machine.store.team.unlink()
    assert "team join" in str(ana.refused("claim_task", id))


def test_a_server_restored_from_a_backup_is_sent_what_it_lacks(server, ana, ben):
    share(ana)
    ana.create("Before")
    after = ana.create("After")
    assert len(ben.titles()) == 2
    with space(server) as sql:
        tables.remove(sql, after)
        sql.run("DELETE FROM task_changes WHERE task = ?", after)
    assert ben.titles() == ["Before"]
    with ana.store() as store:
        assert replicator.exchange(store, joined_team(store))["task"] == 1
    assert ben.titles() == ["Before", "After"]


def test_starting_over_finds_what_a_restore_lost_behind_later_changes(server, ana, ben):
    share(ana)
    lost = ana.create("Lost")
    with space(server) as sql:
        tables.remove(sql, lost)
        sql.run("DELETE FROM task_changes WHERE task = ?", lost)
    TaskMember(server.machine("cy"), "team").create("Later")
    with ana.store() as store:
        assert not replicator.exchange(store, joined_team(store))
        membership.start_over(store, joined_team(store))
        replicator.exchange(store, joined_team(store))
    assert ben.titles() == ["Lost", "Later"]


@on_sqlite
def test_tasks_come_back_from_a_server_that_has_lost_their_share(server, ana):
    share(ana)
    lost = ana.create("Lost")
    with space(server) as sql:
        tables.remove(sql, lost)
        sql.run("DELETE FROM task_changes WHERE task = ?", lost)
    with server.backend.accounts.writing() as sql:
        sql.run("DELETE FROM shares")
    TaskMember(server.machine("cy"), "team").create("Later")
    ana.machine.exchange()
    assert ana("claim_task", lost)["task"]["lease"]["yours"]
