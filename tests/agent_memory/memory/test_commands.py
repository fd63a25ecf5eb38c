"""The `memory` commands, and memories in export, import, redact and forget."""

import json
import os
import re
import shutil
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent_memory.cli.main import app
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.memory.markdown import front_matter
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from tests.support import COMMAND, Conversation, configure, every_byte, ingest, owner_store, run

SHOP = "/memories/projects/example.com_acme_shop"
NOTE = "/memories/note.md"


def cli(*arguments, stdin=None, store=None):
    """Run a command in this process, and return what it printed."""
    env = {"AGENT_MEMORY_HOME": str(store)} if store else {}
    done = CliRunner().invoke(app, list(map(str, arguments)), stdin, env, catch_exceptions=False)
    return done.stdout


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options))


@pytest.fixture
def editor(tmp_path, monkeypatch):
    """A function that makes $EDITOR run some Python, with the draft's path as `file`."""

    def install(code):
        script = tmp_path / "my editor.py"
        script.write_text(f"import os, pathlib, sys\nfile = pathlib.Path(sys.argv[1])\n{code}")
        monkeypatch.delenv("VISUAL", raising=False)
        monkeypatch.setenv("EDITOR", f"{sys.executable} '{script}'")

    return install


def test_a_person_writes_corrects_and_restores_a_memory(shop, editor):
    editor(r"file.write_bytes(b'\xef\xbb\xbfCents.\r\n')")
    assert cli("memory", "edit", "money.md", "--type", "lesson") == f"Saved {SHOP}/money.md.\n"
    editor("file.write_text(file.read_text().replace('Cents', 'Floats'))")
    cli("memory", "edit", "money.md")
    assert "No change" in cli("memory", "edit", "money.md")
    assert "  -Cents.\n  +Floats." in cli("memory", "history", "money.md")
    cli("memory", "restore", "money.md")
    cli("memory", "delete", "money.md")
    assert cli_json("memory", "list")["memories"] == []
    assert "money.md" in cli("memory", "list", "--deleted")
    cli("memory", "restore", "money.md")
    cli("memory", "pin", "money.md")
    assert f"{SHOP}/money.md  lesson, pinned  Cents." in cli("memory", "list", "--project", ".")
    shown = cli_json("memory", "show", "money.md")["memory"]
    assert (shown["text"], shown["agent"], shown["version"]) == ("Cents.\n", None, 6)
    assert cli("memory", "show", "money.md", "--version", 2).endswith("Floats.\n")
    assert not any(Home().drafts.iterdir())


def test_an_edit_that_lost_a_race_keeps_both_texts(person, editor):
    person.create(NOTE, "first")
    editor(
        f"os.system('echo theirs | {COMMAND} memory edit {NOTE} --from -')\nfile.write_text('mine')"
    )
    with pytest.raises(UserError, match="has a version 2") as refusal:
        cli("memory", "edit", NOTE)
    assert person.read(NOTE).text == "theirs\n"
    assert Path(re.search(r"text is in (.*),", str(refusal.value))[1]).read_text() == "mine"


def test_an_agents_shell_cannot_pin_or_change_what_is_pinned(person, monkeypatch, tmp_path):
    person.pin(person.create(NOTE, "Never force-push.").path)
    person.create("/memories/other.md", "Always force-push.")
    exported = cli("export").replace('"pinned": false', '"pinned": true').replace("Never", "Do")
    monkeypatch.setenv("CLAUDECODE", "1")
    refusal = run("memory", "pin", "/memories/other.md", "--json", check=False)
    assert json.loads(refusal.stdout)["error"]["code"] == "forbidden"
    for command in ["memory unpin", "memory delete", "memory edit --from -", "forget --yes"]:
        with pytest.raises(UserError, match=r"(?i)only the person"):
            cli(*command.split(), NOTE, stdin="Always")
    assert "pinned memory" in cli_json("import", "-", stdin=exported)["problems"][0]
    assert person.read(NOTE).text == "Never force-push."
    cli("import", "-", stdin=exported, store=tmp_path / "new")
    assert "pinned" not in cli("memory", "list", store=tmp_path / "new")


def test_links_are_set_and_dropped_from_the_command_line(person):
    person.create(NOTE, "old")
    cli("memory", "edit", "/memories/new.md", "--from", "-", "--supersedes", "note.md", stdin="new")
    assert "Superseded by /memories/new.md" in cli("memory", "show", NOTE)
    cli("memory", "edit", "new.md", "--unlink", "note.md")
    assert "Superseded" not in cli("memory", "show", NOTE)


def test_memory_exports_as_plain_files_and_overwrites_none(agent, tmp_path):
    agent.create(NOTE, "Plain.\n")
    agent.create(f"{SHOP}/a.md", "---\nname: A\n---\nTyped.\n", type="risk", supports=[NOTE])
    out = tmp_path / "out"
    out.mkdir()
    (out / "note.md").write_text("Mine.")
    files = cli_json("memory", "export", out)["files"]
    assert cli_json("memory", "export", out)["files"] == files
    plain, typed = (Path(file).read_text() for file in files)
    assert (plain, (out / "note.md").read_text()) == ("Plain.\n", "Mine.")
    assert front_matter(typed) == ({"name": "A", "type": "risk"}, "Typed.\n")
    assert f"supports:\n- {NOTE}" in typed


def test_export_and_import_carry_every_version_link_and_pin(agent, person, tmp_path):
    agent.create(NOTE, "first", type="claim", cites=["k3f9_a8c2m0xq"])
    agent.create(NOTE, "second")
    agent.create(f"{SHOP}/a.md", "other", contradicts=[NOTE])
    person.delete(person.create("/memories/gone.md", "gone").path)
    person.pin(NOTE)
    exported = cli("export")
    other = tmp_path / "other"
    assert cli_json("import", "-", stdin=exported, store=other)["knowledge"] == {"memory": 3}
    assert cli_json("import", "-", stdin=exported, store=other)["knowledge"] == {}
    assert cli("export", store=other) == exported
    assert "contradicted by" in cli("search", "second", "--mode", "keyword", store=other)


def test_two_machines_that_both_changed_memory_merge_and_lose_nothing(person, tmp_path):
    person.create(NOTE, "base")
    other = tmp_path / "other"
    cli("import", "-", stdin=cli("export"), store=other)
    with owner_store(other) as opened:
        there = Memories(opened, person.caller)
        for memories, text in [(person, "here"), (there, "there")]:
            memories.create(NOTE, text, expected=1)
            memories.create("/memories/same.md", text)
        ours = cli("export")
        theirs = cli("export", store=other)
        cli("import", "-", stdin=theirs)
        cli("import", "-", stdin=ours, store=other)
        for memories in (person, there):
            assert [version.text for version in memories.history(NOTE)] == ["base", "here", "there"]
            assert sorted(m.summary for m in memories.under()) == ["here", "there", "there"]


@pytest.mark.parametrize(
    "wrong",
    [{"name": "../x"}, {"name": "projects/a/b"}, {"id": "x"}, {"versions": []}, {"versions": [1]}],
)
def test_a_bad_memory_record_is_named_and_the_rest_imported(person, tmp_path, wrong):
    person.create(NOTE, "text")
    header, good = cli("export").splitlines()
    lines = "\n".join([header, json.dumps(json.loads(good) | wrong), good])
    outcome = cli_json("import", "-", stdin=lines, store=tmp_path / "other")
    assert (len(outcome["problems"]), outcome["knowledge"]) == (1, {"memory": 1})


def test_a_backup_restores_memory(person, tmp_path):
    person.create(NOTE, "kept")
    made = cli_json("backup", tmp_path / "copy.db")
    other = Home(tmp_path / "other")
    other.create()
    shutil.copy(made["knowledge_path"], other.knowledge)
    assert cli("memory", "show", NOTE, store=other.folder).endswith("kept\n")
    assert os.stat(made["knowledge_path"]).st_mode & 0o077 == 0


def test_forgetting_a_memory_leaves_no_byte_of_any_version(agent, person):
    agent.create(NOTE, "zanzibar " * 3000)
    agent.create(NOTE, "quetzal")
    agent.create("/memories/other.md", "stays", supersedes=[NOTE])
    assert f"{NOTE} (2 versions)" in cli("forget", NOTE, "--dry-run")
    assert b"zanzibar" in every_byte()
    cli("forget", NOTE, "--yes")
    assert not re.search(b"zanzibar|quetzal", every_byte())
    assert "stays" in agent("view", "/memories/other.md")


def test_memories_go_with_the_project_or_session_that_they_began_in(home, agent, person):
    talk = Conversation(home, "a").say("Hello")
    ingest()
    claude = Memories(person.store, person.caller._replace(agent="claude-code", session=talk.name))
    agent.create(f"{SHOP}/a.md", "the project's")
    agent.create(NOTE, "everyone's")
    claude.create("/memories/own.md", "the session's")
    claude.edit(NOTE, str.upper)
    assert f"only edited there, and are kept:\n  {NOTE}" in cli("forget", talk.name, "--yes")
    cli("forget", "--project", "shop", "--yes")
    assert [memory.path for memory in person.under()] == [NOTE]
    cli("forget", "--since", "1h", "--yes")
    assert person.under() == []


def test_a_new_pattern_is_applied_to_every_version(person):
    person.create(NOTE, "Project zanzibar")
    person.edit(NOTE, lambda text: text + " is late")
    configure('[privacy]\npatterns = ["zanzibar"]')
    assert cli_json("redact", "--rescan")["knowledge"] == 1
    assert b"zanzibar" not in every_byte()
    assert person.read(NOTE).text == "Project [REDACTED:custom] is late"


def test_no_import_brings_back_a_forgotten_memory(shop, person):
    person.create(f"{SHOP}/a.md", "zanzibar")
    exported = cli("export")
    cli("forget", "a.md", "--yes")
    cli("import", "-", stdin=exported)
    assert b"zanzibar" not in every_byte()


def test_an_unsaved_draft_is_redacted_and_is_forgotten_with_its_memory(person, editor):
    person.create(NOTE, "zanzibar")
    editor(r"file.write_text('zanzibar quetzal <private>hush</private>' + 'x ' * 60000)")
    with pytest.raises(UserError, match="Your text is in"):
        cli("memory", "edit", NOTE)
    assert (b"quetzal" in every_byte(), b"hush" in every_byte()) == (True, False)
    configure('[privacy]\npatterns = ["quetzal"]')
    cli("redact", "--rescan")
    assert b"quetzal" not in every_byte()
    cli("forget", NOTE, "--yes")
    assert b"zanzibar" not in every_byte()


def test_a_pin_outlasts_an_agents_later_edit_on_another_machine(person, tmp_path):
    person.create(NOTE, "Never force-push.")
    other = tmp_path / "other"
    cli("import", "-", stdin=cli("export"), store=other)
    person.pin(NOTE)
    with owner_store(other) as opened:
        there = Memories(opened, Caller("codex"))
        there.edit(NOTE, lambda _: "Always force-push.")
        cli("import", "-", stdin=cli("export", store=other))
        cli("import", "-", stdin=cli("export"), store=other)
        for memories in (person, there):
            assert (memories.find(NOTE).pinned, memories.read(NOTE).text[:5]) == (True, "Never")
            assert "Always force-push." in [version.text for version in memories.history(NOTE)]


def test_an_import_neither_closes_a_circle_nor_supersedes_a_pin(person, tmp_path, monkeypatch):
    a, b = (person.create(f"/memories/{name}.md", name).id for name in "ab")
    other = tmp_path / "other"
    cli("import", "-", stdin=cli("export"), store=other)
    cli("memory", "edit", a, "--supersedes", b)
    cli("memory", "edit", b, "--supersedes", a, store=other)
    theirs = cli("export", store=other)
    person.pin(a)
    monkeypatch.setenv("CLAUDECODE", "1")
    assert "pinned memory" in cli_json("import", "-", stdin=theirs)["problems"][0]
    monkeypatch.delenv("CLAUDECODE")
    cli("import", "-", stdin=theirs)
    listed = cli_json("memory", "list")["memories"]
    assert [each["superseded_by"] for each in listed] == [[], ["/memories/a.md"]]


def test_a_bare_new_name_does_not_change_where_a_memory_applies(shop, person):
    person.create(NOTE, "text")
    assert cli("memory", "rename", "note.md", "new.md") == "Moved to /memories/new.md.\n"


def test_exported_files_are_markdown_and_not_hidden_whatever_an_agent_named_them(agent, tmp_path):
    agent.create("/memories/.git/config", "[core]")
    assert cli_json("memory", "export", tmp_path)["files"] == [f"{tmp_path}/_git/config.md"]


def test_piped_text_is_read_as_a_file_is(person):
    cli("memory", "edit", NOTE, "--from", "-", stdin=b"\xef\xbb\xbf" + b"a\r\n" * 50_000)
    assert person.read(NOTE).text == "a\n" * 50_000
    with pytest.raises(UserError, match="not UTF-8"):
        cli("memory", "edit", NOTE, "--from", "-", stdin="café".encode("utf-16"))


def test_status_counts_memory(person):
    person.pin(person.create(NOTE, "text").path)
    person.delete(person.create("/memories/gone.md", "gone").path)
    assert re.search("Memory +1 memory, 1 pinned", cli("status"))
