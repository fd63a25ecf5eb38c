"""An upgrade's redaction rules are applied once to what is already stored."""

from contextlib import contextmanager

import pytest

from agent_memory.app import rescan
from agent_memory.core.home import Home
from pipeline.redaction import Redactor
from sinks.sqlite.database import automatic_backups
from sinks.sqlite.redaction.rescan import HistoryRescan
from tests.older_stores import downgrade_history
from tests.support import (
    Conversation,
    call_tool,
    configure,
    contents,
    every_byte,
    ingest,
    turns,
    watching,
)

SECRET = "Hs82kWm4Tz6pLd"
SENTENCE = f"the password for staging is {SECRET}"
CODE = "fn open(secret_key: &[u8; 64]) {\n    let token = read()?;\n}"


@pytest.fixture
def earlier_version(monkeypatch):
    """Give a context in which only `DB_PASSWORD=…` is redacted. It leaves a store of format 2."""

    def apply_rules(self, passages):
        for passage in passages:
            passage.text = passage.text.replace(f"={SECRET}", "=[REDACTED:secret]")

    @contextmanager
    def running():
        with monkeypatch.context() as patch:
            patch.setattr(Redactor, "apply_rules", apply_rules)
            yield
        downgrade_history(Home().history, 2)

    return running


def test_first_pass_clears_history_knowledge_and_backups(home, earlier_version):
    with earlier_version():
        talk = Conversation(home, "one").say(f"try {SECRET}", SENTENCE, CODE)
        talk.call("Bash", {"command": f"connect {SECRET}"}, SECRET)
        ingest()
        call_tool("memory", command="create", path="/memories/db.md", file_text=SENTENCE)
    talk.path.unlink()
    assert SECRET.encode() in Home().knowledge.read_bytes()
    ingest()
    assert SECRET.lower().encode() not in every_byte().lower()
    assert automatic_backups(Home().history) == []
    assert turns("one")[2]["text"] == CODE


def test_watcher_applies_them_too(home, earlier_version):
    with earlier_version():
        Conversation(home, "one").say(SENTENCE)
        ingest()
    with watching("--no-embed"):
        assert SECRET not in str(contents())


def test_repeat_of_what_was_redacted_before_is_learned_from_the_transcript(home, earlier_version):
    with earlier_version():
        Conversation(home, "one").say(f"DB_PASSWORD={SECRET}", f"I will use {SECRET}.")
        ingest()
    ingest()
    assert turns("one")[1]["text"] == "I will use [REDACTED:secret]."


def test_users_patterns_do_not_reach_back_unasked(home, earlier_version):
    with earlier_version():
        Conversation(home, "one").say("ticket ACME-7")
        ingest()
    configure("[privacy]\npatterns = ['ACME-\\d']")
    ingest()
    assert turns("one")[0]["text"] == "ticket ACME-7"


def test_interrupted_rescan_resumes_and_a_finished_one_is_not_repeated(
    home, earlier_version, monkeypatch
):
    with earlier_version():
        for id in ("one", "two", "three"):
            Conversation(home, id).say(SENTENCE)
        ingest()
    begun = []
    rescan_family = HistoryRescan._rescan_family

    def fail_once(self, family):
        begun.extend(family)
        if len(begun) == 2:
            raise OSError("no space")
        return rescan_family(self, family)

    monkeypatch.setattr(HistoryRescan, "_rescan_family", fail_once)
    Conversation(home, "four").say("new")
    assert ingest().turns == 1  # the failure does not stop capture
    ingest()
    ingest()
    assert [begun.index(name) for name in begun] == [0, 1, 1, 3, 4]  # only the failed one twice
    assert SECRET.encode() not in every_byte()


def test_new_store_is_never_rescanned(home, monkeypatch):
    rescans = []
    monkeypatch.setattr(rescan, "rescan", lambda *arguments, resume: rescans.append(resume))
    Conversation(home, "one").say("hello")
    ingest()
    ingest()
    assert rescans == []
