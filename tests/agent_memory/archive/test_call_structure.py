"""A tool call's name and arguments through capture, redaction, `forget`, export and import."""

import json
import os
import sqlite3
from contextlib import closing

from agent_memory.core.home import Home
from tests.support import Conversation, app_line, configure, every_byte, ingest, run, run_json

ARGUMENTS = {"command": "cat <<EOF\ntimeout: 1\nquokka\nEOF", "timeout": 5, "env": {"a": ["1"]}}


def calls(id, **options):
    turns = run_json("replay", id, **options)["turns"]
    return [turn for turn in turns if turn["kind"] == "tool_call"]


def captured(home, arguments=ARGUMENTS):
    talk = Conversation(home, "one").say("go").call("Bash", arguments, "done")
    ingest()
    return talk


def execute(sql):
    with closing(sqlite3.connect(Home().folder / "history.db")) as db, db:
        return db.execute(sql).fetchall()


def imported(path, lines):
    """Import lines into a new store at `path`, and return its one call."""
    file = path.with_suffix(".jsonl")
    file.write_text("".join(f"{line}\n" for line in lines))
    env = os.environ | {"AGENT_MEMORY_HOME": str(path)}
    run("import", file, env=env)
    [call] = calls("claude-code:one", env=env)
    return call


def test_a_custom_agents_call_keeps_its_arguments():
    call = app_line("2", kind="tool_call", tool="find", arguments=[42, "a\nb"])
    run("record", stdin=f"{json.dumps(app_line('1', 'go'))}\n{json.dumps(call)}\n")
    [stored] = calls("support-bot:123")
    assert (stored["tool"], stored["arguments"]) == ("find", [42, "a\nb"])


def test_a_call_gains_its_structure_when_its_file_is_read_again(home):
    talk = captured(home)
    [whole] = calls(talk.name)
    assert (whole["tool"], whole["arguments"]) == ("Bash", ARGUMENTS)
    execute("UPDATE turns SET layout = ''")
    assert calls(talk.name) == [whole | {"tool": None, "arguments": None}]
    execute("UPDATE cursors SET version = 0, signature = ''")
    ingest()
    assert calls(talk.name) == [whole]


def test_arguments_are_redacted_at_capture_and_by_a_rescan(home):
    talk = captured(home, {"a": "<private>my\ndiary</private>", "b": "x\nplum\npie", "c": 1})
    assert calls(talk.name)[0]["arguments"]["a"] == "[REDACTED:private]"
    configure("[privacy]\npatterns = ['plum\\npie']\n")
    run("redact", "--rescan")
    arguments = calls(talk.name)[0]["arguments"]
    assert (arguments["b"][:12], arguments["c"]) == ("x\n[REDACTED:", 1)
    assert b"plum" not in every_byte()


def test_a_forgotten_call_leaves_no_layout(home):
    [call] = calls(captured(home).name)
    run("forget", call["ref"], "--yes")
    assert execute("SELECT layout FROM turns WHERE layout != ''") == []


def test_an_import_keeps_arguments_that_agree_with_the_text(home, tmp_path):
    [call] = calls(captured(home).name)
    lines = run("export").stdout.splitlines()
    assert imported(tmp_path / "same", lines) == call
    edited = [line.replace('"tool": "Bash"', '"tool": "Other"') for line in lines]
    assert imported(tmp_path / "edited", edited) == call | {"tool": None, "arguments": None}
