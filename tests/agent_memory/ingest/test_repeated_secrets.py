"""A value that is redacted once goes from its session, and from that session's relatives."""

import sqlite3
from contextlib import closing
from itertools import permutations

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_memory.app.record import Recording
from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.core.home import Home
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.store.privacy import OWNER
from agent_memory.work.service import Work
from pipeline.model import Batch, Session, Turn
from pipeline.protocols import Cursor
from pipeline.redaction import Redactor
from pipeline.redaction.repeats import Repeats, fingerprint
from sinks.sqlite.connection import open_connection
from sinks.sqlite.redaction import repeats
from sinks.sqlite.redaction.fingerprints import KEY_FILE
from sinks.sqlite.writer import SqliteSink
from tests.support import Conversation, app_line, contents, every_byte, ingest, run, search, turns

SECRET = "Vb73nRt5Kq0wYe"
SETTING = f"DB_PASSWORD={SECRET}"


def texts(id):
    return [turn["text"] for turn in turns(id)]


def assert_is_nowhere(secret):
    assert secret.lower().encode() not in every_byte().lower()
    assert search(secret) == []


def test_repeat_in_a_later_pass_is_removed(home):
    talk = Conversation(home, "one").say(SETTING)
    ingest()
    talk.say(f"Now try `{SECRET}`.").call("Bash", {"command": f"connect -x{SECRET}"}, "ok")
    talk.write({"type": "custom-title", "customTitle": f"About {SECRET}"})
    ingest()
    assert texts("one")[1] == "Now try `[REDACTED:secret]`."
    assert_is_nowhere(SECRET)


def test_value_stored_before_it_was_known_to_be_secret_is_removed(home):
    talk = Conversation(home, "one").say(f"Does {SECRET} work?")
    talk.call("Bash", {"command": f"connect {SECRET}"}, f"{SECRET} was refused")
    talk.write({"type": "custom-title", "customTitle": f"About {SECRET}"})
    ingest()
    refs = [turn["ref"] for turn in turns("one")]
    talk.say(SETTING)
    ingest()
    assert [turn["ref"] for turn in turns("one")][:-1] == refs
    assert texts("one")[0] == "Does [REDACTED:secret] work?"
    assert_is_nowhere(SECRET)


def test_session_is_stored_the_same_whole_or_a_line_at_a_time(home, tmp_path):
    talk = Conversation(home, "one")
    said = [f"a {SECRET}", "b otter-1234", SETTING, "<private>otter-1234</private>", f"{SECRET}!"]
    for text in said:
        talk.say(text)
        ingest()
    ingest(tmp_path / "whole")
    assert contents() == contents(tmp_path / "whole")
    assert_is_nowhere("otter-1234")


def test_recorded_turns_lose_their_repeats():
    Home().create()
    for number, text in enumerate([f"before {SECRET}", SETTING, f"after {SECRET}"]):
        Recording(Home()).add([app_line(number, text)])
    assert_is_nowhere(SECRET)


def test_reply_that_repeats_a_private_span_loses_it(home):
    Conversation(home, "one").say(
        "<private>I owe 48210 crowns. My landlord is unwell.</private>",
        "My landlord is unwell, you say, and the debt is 48210.",
    )
    ingest()
    assert texts("one")[1] == "[REDACTED:secret], you say, and the debt is [REDACTED:secret]."


@pytest.mark.parametrize("word", ["postgres", "test", "development", "access_token", "123456"])
def test_common_word_stays_elsewhere_though_it_is_a_password(home, word):
    Conversation(home, "one").say(f"DB_PASSWORD={word}", f"Start {word} first.")
    ingest()
    assert texts("one") == ["DB_PASSWORD=[REDACTED:secret]", f"Start {word} first."]


def test_other_sessions_are_left_alone(home):
    Conversation(home, "one").say(SETTING)
    Conversation(home, "two").say(SECRET)
    ingest()
    assert texts("two") == [SECRET]


def subagent_of(parent, id):
    """Return the transcript of a sub-agent of `parent`."""
    child = Conversation(parent.path.parents[3], parent.id, start=parent.at)
    child.path = parent.path.with_suffix("") / "subagents" / f"agent-{id}.jsonl"
    return child


@pytest.mark.parametrize("is_one_pass", [True, False])
@pytest.mark.parametrize("order", list(permutations(range(3))))
@pytest.mark.parametrize("namer", [0, 1])
def test_value_named_by_one_of_a_family_goes_from_all(home, namer, order, is_one_pass):
    parent = Conversation(home, "one")
    family = [parent, subagent_of(parent, "a1"), subagent_of(parent, "b2")]
    for member in order:
        text = SETTING if member == namer else f"Member {member} uses {SECRET}"
        family[member].record("user", text, isSidechain=member > 0)
        if not is_one_pass:
            ingest()
    ingest()
    assert str(contents()).count("uses [REDACTED:secret]") >= 2
    assert_is_nowhere(SECRET)


def test_value_named_in_a_fork_goes_from_its_parent(home):
    parent = Conversation(home, "one").say(f"Does {SECRET} work?")
    ingest()
    parent.fork("two").say(SETTING)
    ingest()
    assert texts("one") == ["Does [REDACTED:secret] work?"]
    assert_is_nowhere(SECRET)


def test_rescan_removes_a_value_from_the_whole_family(home):
    parent = Conversation(home, "one").say(f"Does {SECRET} work?")
    subagent_of(parent, "a1").record("user", f"customer {SECRET}", isSidechain=True)
    ingest()
    Home().config.write_text("[privacy]\npatterns = ['customer (?P<secret>\\w+)']\n")
    run("redact", "--rescan")
    assert texts("one") == ["Does [REDACTED:secret] work?"]


def test_memory_and_task_lose_a_value_that_their_session_had_redacted(home):
    talk = Conversation(home, "one").say(SETTING)
    ingest()
    caller = Caller("claude-code", talk.name, talk.cwd, talk.cwd)
    with open_store(Home(), Config(), OWNER) as store:
        memories = Memories(store, caller)
        memories.create("/memories/db.md", f"Connect with {SECRET}")
        created = Work(store, caller).do("create_task", {"title": f"Rotate {SECRET}"})
        assert memories.read("/memories/db.md").text == "Connect with [REDACTED:secret]"
    assert "Rotate [REDACTED:secret]" in str(created)
    assert_is_nowhere(SECRET)


def test_values_are_learned_again_when_the_key_is_lost(home):
    talk = Conversation(home, "one").say(SETTING)
    ingest()
    (Home().folder / KEY_FILE).unlink()
    talk.say(f"Again {SECRET}")
    ingest()
    assert texts("one")[1] == "Again [REDACTED:secret]"


def test_store_has_only_hashes_that_depend_on_a_key_outside_it(home, tmp_path):
    Conversation(home, "one").say(SETTING)
    rows = []
    for store in (Home(), Home(tmp_path / "other")):
        ingest(store.folder)
        with closing(sqlite3.connect(store.history)) as db:
            rows += db.execute("SELECT hash FROM secrets")
        assert (store.folder / KEY_FILE).stat().st_mode & 0o777 == 0o600
        assert (store.folder / KEY_FILE).read_bytes() not in store.history.read_bytes()
    assert len(set(rows)) == 2


def test_forgetting_a_session_removes_its_fingerprints(home):
    Conversation(home, "one").say(SETTING)
    ingest()
    run("forget", "one", "--yes")
    with closing(sqlite3.connect(Home().history)) as db:
        assert db.execute("SELECT * FROM secrets").fetchall() == []


@pytest.mark.anyio
async def test_long_transcript_is_gone_through_once_however_many_secrets_it_reveals(monkeypatch):
    scans = []
    stored_texts = repeats.stored_texts
    monkeypatch.setattr(repeats, "stored_texts", lambda *a: scans.append(a) or stored_texts(*a))
    for number in range(6):  # each with a new connection, as after a restart
        turn = Turn(number + 1, "user", f"next is {SECRET}-{number + 1}")
        batch = Batch(Session("agent", "one"), [turn], secrets={f"{SECRET}-{number}"})
        async with open_connection(Home().history) as db:
            await SqliteSink(db).commit([batch], [Cursor("agent:one", "", 1)])
    assert scans == []
    async with open_connection(Home().history) as db:
        await SqliteSink(db).commit([], [Cursor("agent:one", "", 1, signature="read")])
    assert len(scans) == 1
    assert texts("one") == [*["next is [REDACTED:secret]"] * 5, f"next is {SECRET}-6"]


@pytest.mark.anyio
async def test_first_secret_goes_from_a_partly_read_transcript_at_once():
    session, partway = Session("agent", "one"), [Cursor("agent:one", "", 1)]
    async with open_connection(Home().history) as db:
        await SqliteSink(db).commit([Batch(session, [Turn(1, "user", SECRET)])], partway)
        await SqliteSink(db).commit([Batch(session, secrets={SECRET})], partway)
    assert texts("one") == ["[REDACTED:secret]"]


@settings(max_examples=50)
@given(st.text(min_size=10), st.text(), st.text())
def test_any_value_is_found_again_by_its_fingerprint(value, before, after):
    redacted = Repeats([fingerprint(value, b"key")], b"key").redact(before + value + after)
    assert value not in redacted


def test_short_value_is_not_cut_out_of_a_longer_word():
    redacted = Redactor().redact("password: otter42\nsea_otter42 but not otter421")
    assert redacted == "password: [REDACTED:secret]\nsea_[REDACTED:secret] but not otter421"
