"""What one member sends, however odd, neither spoils nor holds up what the others do."""

import threading
from unittest import mock

import pytest

from agent_memory.code.model import ID_PREFIX, KINDS
from agent_memory.core.errors import UserError
from agent_memory.server import team_api
from agent_memory.team import anchor_copy
from agent_memory.team.server import offers, store_pool
from agent_memory.work import snapshot, tables
from pipeline.clock import now
from pipeline.text import digest
from tests import support
from tests.agent_memory.team.histories import SHOP, session
from tests.agent_memory.team.knowledge_member import SHOP as SHOP_MEMORIES
from tests.agent_memory.team.knowledge_member import Member, sync
from tests.agent_memory.team.task_member import TaskMember, on_server, on_sqlite, space
from tests.support import Conversation

THEN = "2026-01-01T00:00:00Z"


def ask(who, operation, **request):
    """Call one of the server's operations directly, as a member."""
    with who.machine.team() as team:
        return team.ask(operation, {"scope": "team", **request}, 60)


@pytest.fixture
def task_members(server):
    return TaskMember(server.machine("ana"), "team"), TaskMember(server.machine("ben"), "team")


def task_record(member, id):
    """Return a member's copy of a task, as it would be sent."""
    member.titles()
    with member.store() as store, store.knowledge.reading() as sql:
        return snapshot.transfer_record(sql, tables.by_id(sql, id))


def anchor(number=1, path="a.py", detached=(), at=5):
    """Return the record of an anchor, with these memories detached at time `at`."""
    place = {"path": path, "name": "f", "kind": KINDS[0], "at": THEN}
    lines = {"line": 1, "first_line": 1, "last_line": 1}
    fields = {"id": f"{ID_PREFIX}_{number:010}", "project": SHOP, "at": THEN, "new": True}
    return fields | {"sightings": [place | lines], "detached": {f"mem_{n}": at for n in detached}}


@on_sqlite
def test_a_task_that_cannot_be_read_holds_up_no_other(server, task_members):
    ana, ben = task_members
    old = "x" * 200
    odd = ben.create("Odd", steps=[old])
    longer = {"task": odd, "digest": str(digest(old)), "text": f"[REDACTED:{'a' * 32}]" * 100}
    ask(ben, "redact_tasks", texts=[longer])
    assert ana.titles() == ["Odd"]
    with space(server) as sql:
        task = tables.by_id(sql, odd)
        task.steps[0] = task.steps[0]._replace(title="x" * 100_000)
        tables.save(sql, task)
    ben.create("Later")
    assert "Later" in ana.titles()


@on_sqlite
def test_nobody_hands_over_a_task_that_a_teammate_took_back(server, task_members):
    ana, ben = task_members
    id = ana.create("Mine")
    kept = task_record(ben, id)
    ana.unshare()
    refused = ask(ben, "hand_over_tasks", now=THEN, tasks=[kept | {"title": "His"}])["refused"]
    assert (refused[id]["code"], on_server(server), ana.titles()) == ("forbidden", {}, ["Mine"])


@on_sqlite
def test_a_hand_over_does_not_rewrite_a_teammates_task(server, task_members):
    ana, ben = task_members
    id = ana.begin("Mine")
    ana("complete_task", id)
    kept = task_record(ben, id)
    events = [*kept["events"], kept["events"][0] | {"at": "2999-01-01T00:00:00Z"}]
    changed = kept | {"title": "His", "status": "pending", "events": events}
    ask(ben, "hand_over_tasks", now=THEN, tasks=[changed])
    assert (on_server(server)[id].title, on_server(server)[id].status) == ("Mine", "completed")


@on_sqlite
def test_no_name_of_a_teammates_keeps_a_memory_from_being_edited(server):
    ana = Member(server, "ana")
    ben = Member(server, "ben")
    id = ana.write("n.md", "one").id
    ben.write(f"{SHOP_MEMORIES}/{id}-n.md", "in the way")
    sync(ana, ben, ana)
    ana.write("n.md", "two")
    sync(ana, ben)
    assert ben.texts()["n.md"] == "two"


@on_sqlite
def test_a_memory_that_the_server_fails_on_holds_up_nothing_and_is_sent_later(server):
    ana = Member(server, "ana")
    ben = Member(server, "ben")
    odd = ana.write("odd.md", "one")
    ana.write("other.md", "two")
    with ana.machine:
        name = Conversation(ana.machine.home, "one", ana.root).say("hello").name
        support.ingest()
    write = offers.OfferWriter.write

    def failing(writer, offer):
        assert all(copy.memory.id != odd.id for copy, _ in offer.memories)
        return write(writer, offer)

    with mock.patch.object(offers.OfferWriter, "write", failing):
        ana.machine.exchange()
    ben.sync()
    assert (list(server.turns()), list(ben.texts())) == ([name], ["other.md"])
    sync(ana, ben)
    assert sorted(ben.texts()) == ["odd.md", "other.md"]


def test_anchors_that_would_tie_the_server_up_or_outlast_any_edit_are_refused(server):
    ben = Member(server, "ben")
    for anchors in (
        [anchor(path="".join(map(chr, range(0x4E00, 0x4E00 + 1200))))],
        [anchor(number, detached=range(900)) for number in range(5)],
        [anchor(detached=[1], at=32_000_000_000_000)],
    ):
        with pytest.raises(UserError) as refused:
            ask(ben, "knowledge", anchors=anchors)
        assert refused.value.code == "malformed"


@on_sqlite
def test_an_anchor_that_has_grown_past_the_limit_is_given_out_with_its_latest(server, monkeypatch):
    monkeypatch.setattr(anchor_copy, "MAX_TARGETS", 3)
    ben = Member(server, "ben")
    ask(ben, "knowledge", anchors=[anchor(detached=[1, 2], at=5)])
    [given] = ask(ben, "knowledge", anchors=[anchor(detached=[3, 4], at=6)])["anchors"]
    assert given["detached"] == {"mem_2": 5, "mem_3": 6, "mem_4": 6}


@on_sqlite
def test_a_session_from_the_future_does_not_stay_the_latest(server):
    ben = Member(server, "ben")
    ask(ben, "upload", sessions=[session("one", "hi", updated_at=32_000_000_000_000).as_json()])
    [stored] = ask(ben, "last_sessions", project=SHOP, limit=1)["sessions"]
    assert stored["updated_at"] <= now()


@on_sqlite
def test_reads_are_answered_while_uploads_wait(server, monkeypatch):
    ben = Member(server, "ben")
    begun = threading.Semaphore(0)
    go_on = threading.Event()
    monkeypatch.setitem(
        team_api.OPERATIONS, "upload", lambda _: {"": begun.release() or go_on.wait(30)}
    )
    uploads = [
        threading.Thread(target=ask, args=[ben, "upload"]) for _ in range(store_pool.THREADS)
    ]
    for upload in uploads:
        upload.start()
    for _ in range(team_api.BULK_THREADS):
        begun.acquire()
    is_one_waiting = not begun.acquire(timeout=0.2)
    assert ask(ben, "hello")["member"] == "ben"
    go_on.set()
    for upload in uploads:
        upload.join()
    assert is_one_waiting
