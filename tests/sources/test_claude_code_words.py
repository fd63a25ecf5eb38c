"""Whose words are whose in a Claude Code transcript, wherever they are filed."""

import os

import pytest

from sources.claude_code.source import ClaudeCode
from sources.values import call_text
from tests.sources.homes import ClaudeLog, replay, stored_sessions
from tests.support import configure, ingest

REJECTED = "The user doesn't want to proceed with this tool use. It was rejected. "
FEEDBACK = REJECTED + "To tell you how to proceed, the user said:\n"
ANSWERED = "User has answered your questions: {}. You can now continue with them in mind."
QUESTIONS = {"questions": [{"question": 'Keep "A"?', "options": [{"label": "Yes"}]}]}


@pytest.fixture
def log(home):
    return ClaudeLog(home)


def queue(log, operation, content=None, **more):
    record = {"type": "queue-operation", "operation": operation, "timestamp": log.now(), **more}
    return record | ({"content": content} if content else {})


def attachment(log, prompt):
    return log.record("attachment", "", attachment={"type": "queued_command", "prompt": prompt})


def use_tool(log, name, arguments, output, failed=False, **more):
    call = log.call(name, arguments)
    result = {"type": "tool_result", "content": output, "is_error": failed}
    result["tool_use_id"] = call["message"]["content"][0]["id"]
    log.append(call, log.user([result], **more))


def said(kind, native_id="s1"):
    assert not ingest().failures
    return [turn[1] for turn in stored_sessions()[native_id]["turns"] if turn[0] == kind]


@pytest.mark.parametrize("in_pieces", [False, True])
@pytest.mark.parametrize(
    ("steps", "expected"),
    [
        ("enqueue:a remove reply", "a"),
        ("enqueue:a enqueue:a remove remove reply", "a a"),
        ("enqueue:a enqueue:b remove:b reply", "b"),
        ("enqueue:a remove attach:a reply", "a"),
        ("enqueue:a attach:a remove:a reply", "a"),
        ("enqueue:a remove attach:expanded reply", "expanded"),
        ("enqueue:a dequeue user:a reply enqueue:b remove reply", "a b"),
        ("enqueue:a enqueue:b dequeue dequeue user:ab enqueue:c remove reply", "ab c"),
        ("enqueue:a popAll:a enqueue:b remove reply", "b"),
        ("enqueue:lost user:b reply enqueue:c remove reply", "b c"),
        ("enqueue:a remove user:b", "a b"),
        ("enqueue:<task-notification> enqueue:/exit enqueue:a remove remove remove reply", "a"),
    ],
)
def test_a_queued_prompt_is_stored_once(log, steps, expected, in_pieces):
    log.append(log.user("first"))
    for step in steps.split():
        action, _, words = step.partition(":")
        if action == "reply":
            log.append(log.assistant("ok"))
        elif action == "user":
            log.append(log.user(words))
        else:
            log.append(attachment(log, words) if action == "attach" else queue(log, action, words))
        if in_pieces:
            ingest()
    assert said("user") == ["first", *expected.split()]


def test_a_reply_that_is_written_late_does_not_double_a_queued_prompt(log):
    log.append(log.user("first"), queue(log, "enqueue", "a"))
    earlier = log.assistant("ok")
    log.append(queue(log, "remove"), earlier, attachment(log, "a"), log.assistant("done"))
    assert replay() == ["first", "ok", "a", "done"]


def test_the_saved_state_holds_no_queued_text(log):
    log.append(log.user("first"), queue(log, "enqueue", "marmalade"))
    source = ClaudeCode(os.environ)
    [batch] = source.read(next(source.discover()), None)
    assert b"marmalade" not in batch.state


@pytest.mark.parametrize(
    ("tool", "arguments", "output", "failed", "agents", "persons"),
    [
        ("Edit", {}, FEEDBACK + "Use pence.\nAlways.", True, [], ["Use pence.\nAlways."]),
        ("Edit", {}, FEEDBACK + "No.\n<system-reminder>x</system-reminder>", True, [], ["No."]),
        ("Edit", {}, REJECTED + "STOP what you are doing.", True, [], []),
        ("Read", {}, FEEDBACK + "A file's text.", False, [], []),
        ("Bash", {}, ANSWERED.format('"Q?"="A"'), False, [], []),
        (
            "ExitPlanMode",
            {"plan": "# Plan\nstep: one\n", "planFilePath": "/plan.md"},
            FEEDBACK + "Smaller.",
            True,
            ["# Plan\nstep: one"],
            ["Smaller."],
        ),
        (
            "AskUserQuestion",
            QUESTIONS,
            ANSWERED.format('"Keep "A"?"="Call it "B"", "When?"="Now" user notes: or sooner'),
            False,
            ['Keep "A"?\n- Yes'],
            ['> Keep "A"?\nCall it "B"', "> When?\nNow\nor sooner"],
        ),
        (
            "AskUserQuestion",
            QUESTIONS,
            FEEDBACK + "The user wants to clarify these questions.\nQuestions asked:\n"
            '- "Who?"\n  Answer: Ada\n- "When?"\n  (No answer provided)',
            True,
            ['Keep "A"?\n- Yes'],
            ["> Who?\nAda"],
        ),
    ],
)
def test_messages_in_a_call_and_its_result_are_parsed_and_recovered_alike(
    log, tool, arguments, output, failed, agents, persons
):
    log.append(log.user("first"))
    use_tool(log, tool, arguments, output, failed)
    assert (said("assistant"), said("user")) == (agents, ["first", *persons])
    assert ClaudeCode({}).recover(call_text(tool, arguments), output, failed) == (agents, persons)


def test_answers_are_read_from_their_data_whatever_the_wording(log):
    details = {"answers": {"Who?": "Ada"}, "annotations": {"Who?": {"notes": "She knows."}}}
    use_tool(log, "AskUserQuestion", QUESTIONS, "New wording.", toolUseResult=details)
    assert said("user") == ["> Who?\nAda\nShe knows."]


@pytest.mark.parametrize("arguments", [{}, {"plan": "# Plan\n"}])
def test_an_approved_plan_is_stored_once(log, arguments):
    use_tool(log, "ExitPlanMode", arguments, "Approved.\n\n## Approved Plan:\n# Plan\n")
    assert said("assistant") == ["# Plan"]


@pytest.mark.parametrize(
    "notice",
    [
        "Tool loaded.",
        "Operation stopped by hook: locked",
        "Another Claude session sent a message:\n<teammate-message>Hi</teammate-message>",
        "<agent-notification>Done</agent-notification>",
    ],
)
def test_machine_text_is_context(log, notice):
    log.append(log.user("Tool loaded. Now what?"), log.user(notice))
    assert (said("user"), said("context")) == (["Tool loaded. Now what?"], [notice])
    assert ClaudeCode({}).reclassify(notice)
    assert not ClaudeCode({}).reclassify("Tool loaded. Now what?")


def test_only_a_command_with_a_request_is_the_persons(log):
    for name, arguments in [("goal", "tests pass"), ("goal", "clear"), ("model", "big")]:
        tags = f"<command-name>/{name}</command-name><command-args>{arguments}</command-args>"
        log.append(log.user(tags))
    assert (said("user"), said("context")) == (["/goal tests pass"], ["/goal clear", "/model big"])


def test_a_shell_command_that_hangs_on_an_old_caveat_is_no_rewind(log):
    caveat = log.user("<local-command-caveat>Ignore these.", isMeta=True)
    log.append(caveat, log.user("one"), log.assistant("1"))
    log.append(log.user("<bash-input>ls</bash-input>", parentUuid=caveat["uuid"]))
    assert replay() == ["one", "1", "!ls"]


def test_unknown_shapes_are_drift(log):
    log.append(log.user([{"type": "speech", "text": "Spoken."}]), log.call(None))
    log.append(queue(log, "shuffle"))
    assert replay() == ["Spoken."]
    source = ClaudeCode(os.environ)
    [batch] = source.read(next(source.discover()), None)
    expected = {"block/speech", "tool_use/unnamed", "queue-operation/shuffle"}
    assert set(batch.census.unknown) == expected


def subagent(home, parent, agent_id):
    log = ClaudeLog(home, parent)
    log.path = home / f".claude/projects/-shop/{parent}/subagents/agent-{agent_id}.jsonl"
    log.path.parent.mkdir(parents=True)
    return log


def namesake(home, parent, day):
    log = subagent(home, parent, "a123456")
    log.append(log.user(f"Task of {parent}", timestamp=f"2026-03-0{day}T00:00:00Z"))
    return log


def texts_by_session():
    assert not ingest().failures
    return {id: [turn[1] for turn in each["turns"]] for id, each in stored_sessions().items()}


APART = {"a123456": ["Task of p1"], "a123456@p2": ["Task of p2"]}


def test_sub_agents_with_one_id_keep_their_names_when_a_file_goes(home):
    first, second = namesake(home, "p1", 1), namesake(home, "p2", 2)
    assert texts_by_session() == APART
    first.path.unlink()
    second.append(second.assistant("Done."))
    assert texts_by_session() == APART | {"a123456@p2": ["Task of p2", "Done."]}


@pytest.mark.parametrize("is_deleted", [False, True])
def test_a_stored_sub_agent_keeps_its_id_when_a_namesake_appears(home, is_deleted):
    first = namesake(home, "p1", 2)
    ingest()
    if is_deleted:
        first.path.unlink()
    namesake(home, "p2", 1)
    assert texts_by_session() == APART


def test_a_warm_up_without_its_prompt_is_no_session(home):
    log = subagent(home, "p1", "a123456")
    log.append(log.assistant("Ready."))
    assert texts_by_session() == {}


def test_a_side_question_inherits_its_copies_and_has_no_effects(home):
    log = subagent(home, "p1", "aside_question-12ab")
    log.append(log.user("Edit it."), log.call("Write", {"file_path": "/shop/a.py"}))
    log.append(log.user("<system-reminder>This is a side question.</system-reminder>\nWhy?"))
    ingest()
    turns = stored_sessions()["aside_question-12ab"]["turns"]
    assert [turn[2:] for turn in turns] == [["inherited"], ["inherited"], []]
    source = ClaudeCode(os.environ)
    assert [batch.effects for batch in source.read(next(source.discover()), None)] == [[]]


@pytest.mark.parametrize("excluded", ["shop", "diary"])
def test_a_namesake_carries_no_text_of_an_excluded_project(home, excluded):
    configure(f"capture.exclude_projects = ['{excluded}']")
    for project in ("shop", "diary"):
        (home / project).mkdir()
        log = subagent(home, project, "a123456")
        log.append(log.user(f"About the {project}", cwd=str(home / project)))
    [[text]] = texts_by_session().values()
    assert excluded not in text
