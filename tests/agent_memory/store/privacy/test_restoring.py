"""Redaction, seals, exclusions and `forget` follow a session that is restored."""

import json
import os
import shutil
from pathlib import Path

import pytest

from tests.agent_memory.recall.restore.support import live, restored
from tests.support import (
    Conversation,
    configure,
    contents,
    every_byte,
    ingest,
    run,
    run_json,
    search,
)

SEAL = '[privacy]\nsealed_projects = ["core"]\n'


@pytest.fixture
def talk(home, clone):
    """A stored session in the project `core`."""
    talk = Conversation(home, "a", clone("core")).say("The narwhal plan.", "Agreed on walrus.")
    talk.call("Bash", {"command": "cat notes"}, "narwhal notes")
    ingest()
    return talk


def as_agent(*arguments, cwd):
    return run(*arguments, cwd=cwd, env=os.environ | {"CLAUDECODE": "1"}, check=False)


def go_on(copy, text):
    """Add a prompt to a copy in Codex."""
    event = {"type": "event_msg", "payload": {"type": "user_message", "message": text}}
    with copy.path.open("a") as file:
        print(json.dumps(event), file=file)


def test_search_shows_one_copy_and_an_export_keeps_the_link(talk, tmp_path):
    copy = restored("a", to="codex")
    ingest()
    assert [hit.session.name for hit in search("narwhal")] == [talk.name]
    other = os.environ | {"AGENT_MEMORY_HOME": str(tmp_path / "other")}
    run("import", "-", stdin=run("export").stdout, env=other)
    assert contents(tmp_path / "other")[copy.name]["parent"] == talk.name


def test_what_was_redacted_or_forgotten_is_not_written(talk):
    talk.say("Keep <private>quokka</private> quiet.")
    ingest()
    run("forget", contents()[talk.name]["turns"][1]["ref"], "--yes")
    written = restored("a", to="codex").path.read_text()
    assert "narwhal" in written
    assert "quokka" not in written
    assert "walrus" not in written


def test_a_turn_that_is_forgotten_later_does_not_return_from_a_restored_file(talk):
    restored("a", to="grok")
    ingest()
    restored("a", to="codex")  # which is captured only afterwards
    talk.path.unlink()
    restored("a")
    run("forget", contents()[talk.name]["turns"][1]["ref"], "--yes")
    ingest()
    assert b"walrus" not in every_byte()


def test_forgetting_a_session_takes_its_turns_from_copies_of_copies(talk):
    copy = restored("a", to="codex")
    go_on(copy, "Said only in Codex.")
    ingest()
    restored(copy.name, to="claude-code")
    ingest()
    restored("a", to="grok")  # which is captured only afterwards
    assert run_json("forget", talk.name, "--yes")["kept_in"] == {}
    ingest()
    assert b"narwhal" not in every_byte()
    assert live(contents()[copy.name]) == [("user", "Said only in Codex.")]


def test_forgetting_a_copy_leaves_its_origin(talk):
    before = contents()
    copy = restored("a", to="codex")
    ingest()
    run("forget", copy.name, "--yes")
    assert contents() == before


@pytest.mark.parametrize("to", [None, "codex"])
def test_a_seal_follows_a_session_to_another_directory(talk, clone, to):
    configure(SEAL)
    shop = clone("shop")
    talk.path.unlink()
    copy = restored("a", to=to, cwd=str(shop))
    ingest()
    assert contents()[copy.name]["parent"] == talk.name
    found = as_agent("search", "narwhal", "--mode", "keyword", "--json", cwd=shop)
    assert json.loads(found.stdout)["hits"] == []
    assert as_agent("replay", copy.name, cwd=shop).returncode == 1


@pytest.mark.parametrize("is_gone", [False, True])
def test_a_later_seal_or_forget_covers_a_session_that_went_on_elsewhere(talk, clone, is_gone):
    shop = clone("shop")
    talk.path.unlink()
    if is_gone:
        shutil.rmtree(talk.cwd)
    restored("a", cwd=str(shop))
    ingest()
    configure(SEAL)
    found = as_agent("search", "narwhal", "--mode", "keyword", "--json", cwd=shop)
    assert json.loads(found.stdout)["hits"] == []
    run("forget", "--project", "core", "--yes")
    assert b"narwhal" not in every_byte()


def test_a_forgotten_project_does_not_return_from_a_copy_that_is_captured_later(talk, clone):
    restored("a", to="codex", cwd=str(clone("shop")))
    run("forget", "--project", "core", "--yes")
    ingest()
    assert b"narwhal" not in every_byte()


def test_a_session_keeps_its_id_in_a_checkout_that_replaces_its_own(home, clone):
    old, new = (clone(name, "https://git.example.com/acme/core") for name in ("old", "new"))
    talk = Conversation(home, "a", old).say("Hello.")
    ingest()
    talk.path.unlink()
    assert restored("a", cwd=str(new), dry_run=True).name != talk.name
    shutil.rmtree(old)
    assert restored("a", cwd=str(new)).name == talk.name


def test_an_exclusion_follows_a_session_to_another_agent(talk, clone):
    copy = restored("a", to="codex", cwd=str(clone("shop")))
    configure('[capture]\nexclude_projects = ["core"]\n')
    ingest()
    assert copy.name not in contents()


def test_an_agent_restores_neither_out_of_a_seal_nor_into_one(home, talk, clone):
    configure(SEAL)
    core, shop = Path(talk.cwd), clone("shop")
    Conversation(home, "b", shop).say("Hello.")
    ingest()
    for id, inside, into in (("a", core, shop), ("b", core, shop), ("b", shop, core)):
        done = as_agent("restore", id, "--to", "codex", "--cwd", into, cwd=inside)
        assert done.returncode == 1
        assert "sealed" in done.stderr
    assert not (home / ".codex").exists()
    assert as_agent("restore", "a", "--to", "codex", cwd=core).returncode == 0
