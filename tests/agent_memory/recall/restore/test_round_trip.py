"""A restored session is captured as the same session, for every agent that keeps files."""

import json
import random
import shutil

import pytest

from sources.writers import WRITERS, writer_for
from tests.agent_memory.recall.restore.support import FILE_TARGETS, live, restored
from tests.sources.homes import install
from tests.support import Conversation, contents, ingest

AWKWARD = [
    "plain",
    "  spaces around \n",
    "two\nlines: and a colon\ncommand: x",
    "é \u2028 \x1b[2J \x00 😀",
    '{"json": [1, 2]}',
    "<user_query>wrapped</user_query>",
    "<state_snapshot> not a summary",
    "Automation: nightly\nAutomation ID: 7",
    "yes",
]
SUMMARY = "This session is being continued from a previous conversation that ran out of context."


def delete_transcripts(runtime, environ):
    for root in writer_for(runtime, environ).source.roots():
        shutil.rmtree(root, ignore_errors=True)


def generate(talk, seed):
    """Write a session with parallel and unfinished calls, questions, rewinds and compactions."""
    chance = random.Random(seed)

    def text():
        return chance.choice(AWKWARD)

    def use(id):
        name, arguments = chance.choice(
            [
                ("Bash", {"command": text(), "timeout": 5}),
                ("Edit", {"file_path": "a.py", "old_string": text(), "new_string": text()}),
                ("Write", {"file_path": "b.py", "content": text()}),
                ("Read", {"file_path": "a.py"}),
                ("mcp__shop__find", {"a: b": [text()], "none": None}),
                ("odd name", text()),
                ("ExitPlanMode", {"plan": f"Plan {text()}"}),
            ]
        )
        return {"type": "tool_use", "id": id, "name": name, "input": arguments}

    for prompt in range(chance.randint(1, 5)):
        before = talk.last
        talk.record("user", text())
        for step in range(chance.randint(0, 4)):
            if chance.random() < 0.3:
                talk.think(text())
            if chance.random() < 0.5:
                talk.record("assistant", text())
            ids = [f"{prompt}-{step}-{number}" for number in range(chance.randint(0, 3))]
            for id in ids:
                talk.record("assistant", [use(id)])
            for id in chance.sample([*ids, "no-such-call"], chance.randint(0, len(ids) + 1)):
                result = {"type": "tool_result", "tool_use_id": id, "content": text()}
                talk.record("user", [result | {"is_error": chance.random() < 0.2}])
        ending = chance.random()
        if ending < 0.2 and before:
            talk.last = before
        elif ending < 0.4:
            talk.record("user", f"{SUMMARY} {text()}", isCompactSummary=True)
        elif ending < 0.6:
            talk.think(text())


@pytest.mark.parametrize("runtime", FILE_TARGETS)
def test_generated_sessions_come_back_the_same_and_add_nothing(home, tmp_path, runtime):
    for seed in range(12):
        generate(Conversation(home, f"s{seed}", home), f"{runtime}/{seed}")
    ingest()
    origins = contents()
    if runtime == "claude-code":
        names = {name: name for name in origins}
    else:
        names = {restored(name, to=runtime).name: name for name in origins}
        ingest()
    before = contents()
    for name, origin in names.items():
        assert live(before[name]) == live(origins[origin])

    delete_transcripts(runtime, {"HOME": str(home)})
    assert [restored(name).name for name in names] == list(names)
    assert ingest().turns == 0
    assert contents() == before
    ingest(tmp_path / "empty")
    again = contents(tmp_path / "empty")
    for name in names:
        assert live(again[name]) == live(before[name])
        assert again[name]["parent"] == before[name]["parent"]
        assert {turn["ref"] for turn in again[name]["turns"]} <= {
            turn["ref"] for turn in before[name]["turns"]
        }


@pytest.mark.parametrize("runtime", FILE_TARGETS)
def test_each_agents_own_sessions_come_back_the_same(home, tmp_path, monkeypatch, runtime):
    monkeypatch.setattr(WRITERS[runtime], "needs_directory", False)  # the fixtures' are not here
    install(runtime, home)
    ingest()
    before = contents()
    names = [name for name, session in before.items() if session["relation"] != "subagent"]
    delete_transcripts(runtime, {"HOME": str(home)})
    assert [restored(name).name for name in names] == names
    assert ingest().turns == 0
    ingest(tmp_path / "empty")
    after, again = contents(), contents(tmp_path / "empty")
    for name in names:
        assert after[name]["turns"] == before[name]["turns"]
        assert live(again[name]) == live(before[name])


@pytest.mark.parametrize("origin", ["cursor", "devin", "antigravity-cli", "opencode", "codex"])
def test_any_agents_sessions_can_be_the_source(home, origin):
    install(origin, home)
    ingest()
    before = contents()
    copies = {restored(name, to="claude-code", cwd=str(home)).name: name for name in before}
    ingest()
    after = contents()
    for copy, name in copies.items():
        assert (after[copy]["parent"], after[copy]["relation"]) == (name, "fork")
        assert live(after[copy], ("user", "assistant")) == live(before[name], ("user", "assistant"))


def test_later_turns_extend_the_session_even_when_its_file_is_read_again(home, monkeypatch):
    talk = Conversation(home, "a", home).say("One.", "Two.").call("Bash", {"command": "ls"}, "x")
    talk.think("A last thought, which does not return.")
    ingest()
    [before] = contents().values()
    talk.path.unlink()
    talk.path = restored("a").path
    talk.say("Three.", "Four.")
    ingest()
    [after] = contents().values()
    assert after["turns"][:-2] == before["turns"]
    assert live(after)[-2:] == [("user", "Three."), ("assistant", "Four.")]

    source = type(writer_for("claude-code", {}).source)
    monkeypatch.setattr(source, "version", source.version + 1)
    assert ingest().turns == 0
    assert contents() == {talk.name: after}


def test_a_rewind_in_the_agent_undoes_restored_turns(home):
    talk = Conversation(home, "a", home).say("One.", "Two.", "Three.", "Four.")
    ingest()
    talk.path.unlink()
    talk.path = restored("a").path
    ingest()
    talk.last = json.loads(talk.path.read_text().splitlines()[1])["uuid"]
    talk.say("Five.")
    ingest()
    assert [text for _, text in live(contents()[talk.name])] == ["One.", "Two.", "Five."]
