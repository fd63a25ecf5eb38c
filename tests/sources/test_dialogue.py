"""Questions, answers, plans and feedback that agents file in their tool calls and results."""

# ruff: noqa: E501

import json

import pytest

from sources.opencode.wording import WORDING as OPENCODE
from sources.registry import SOURCES
from tests.sources.homes import CodexLog, CopilotLog, CursorLog, GeminiLog, GrokLog, stored_effects
from tests.support import contents, ingest

QUESTIONS = {"questions": [{"question": "Which port?", "options": [{"label": "80"}]}]}
ASKED = "Which port?\n- 80"
QUOTED = (
    "User has answered your questions: {}. You can now continue with the user's answers in mind."
)
REJECTED = "The user rejected this tool call. User feedback: Keep it."


def stored(*kinds):
    """Ingest, and return the kind and text of every turn of these kinds."""
    assert not ingest().failures
    turns = [turn for session in contents().values() for turn in session["turns"]]
    return [(turn["kind"], turn["text"]) for turn in turns if turn["kind"] in kinds]


def messages():
    return stored("user", "assistant")


def codex(home, name, arguments, result, failed):
    log = CodexLog(home)
    log.append(*log.header(), log.user("Go."), log.call(name, json.dumps(arguments)))
    log.append(
        log.record("response_item", type="function_call_output", call_id="c1", output=result)
    )


def copilot(home, name, arguments, result, failed):
    log = CopilotLog(home)
    outcome = {"error": {"message": result}} if failed else {"result": {"content": result}}
    log.append(*log.header(), log.user("Go."), log.call(name, arguments))
    log.append(log.event("tool.execution_complete", toolCallId="c1", success=not failed, **outcome))


def gemini(home, name, arguments, result, failed):
    log = GeminiLog(home)
    response = {"functionResponse": {"response": {"output": result}}}
    log.append(log.user("Go."), log.call(name, arguments, status="success", result=[response]))


def grok(home, name, arguments, result, failed):
    log = GrokLog(home)
    log.append(log.user("Go."), log.call(name, arguments))
    log.append(
        log.update("tool_call_update", toolCallId="c1", status="completed", rawOutput=result)
    )


WRITERS = {"codex": codex, "copilot-cli": copilot, "gemini-cli": gemini, "grok": grok}
CODEX_ANSWER = '{"answers": {"port": {"answers": ["None of the above", "user_note: 8443"]}}}'
PLAN_REFUSED = "Plan not approved. User feedback:\n\nLess.\n\nPlease update the plan based on this feedback."  # fmt: skip
NOBODY = "User responded: The user is not available to respond and will review your work later."


@pytest.mark.parametrize(
    ("runtime", "name", "arguments", "result", "said", "heard"),
    [
        ("codex", "request_user_input", QUESTIONS, CODEX_ANSWER, [ASKED], ["8443"]),
        ("codex", "request_user_input", QUESTIONS, "aborted by user", [ASKED], []),
        ("codex", "exec_command", {"cmd": "cat answers.json"}, CODEX_ANSWER, [], []),
        ("copilot-cli", "ask_user", {"question": "Which port?", "choices": ["80"]}, "User selected: 80", [ASKED], ["80"]),
        ("copilot-cli", "ask_user", {"question": "Which port?"}, NOBODY, ["Which port?"], []),
        ("copilot-cli", "exit_plan_mode", {"summary": "One.\nsteps: 2", "actions": []}, PLAN_REFUSED, ["One.\nsteps: 2"], ["Less."]),
        ("copilot-cli", "task_complete", {"summary": "Done."}, "Done.", ["Done."], []),
        ("copilot-cli", "bash", {"command": "rm log"}, REJECTED, [], ["Keep it."]),
        ("copilot-cli", "view", {"path": "log"}, "User responded: yes", [], []),
        ("gemini-cli", "ask_user", QUESTIONS, '{"answers": {"0": "8443"}}', [ASKED], ["8443"]),
        ("gemini-cli", "exit_plan_mode", {}, "Plan rejected. User feedback: Less.", [], ["Less."]),
        ("grok", "ask_user_question", QUESTIONS, QUOTED.format('"Which port?"="8443"'), [ASKED], ["> Which port?\n8443"]),
    ],
)  # fmt: skip
def test_messages_in_a_call_are_stored_and_can_be_recovered(
    home, runtime, name, arguments, result, said, heard
):
    failed = result == REJECTED
    WRITERS[runtime](home, name, arguments, result, failed)
    assert messages()[1:] == [("assistant", text) for text in said] + [("user", t) for t in heard]
    [(_, call), (_, output)] = stored("tool_call", "tool_result")
    assert SOURCES[runtime]({"HOME": str(home)}).recover(call, output, failed) == (said, heard)


def test_opencode_answers_keep_their_quotes_and_commas():
    result = QUOTED.format('"Name?"="Use "a", "b" or c", "Size?"="Unanswered", "When?"="Now"')
    expected = ['> Name?\nUse "a", "b" or c', "> When?\nNow"]
    assert OPENCODE.heard("question", result, failed=False) == expected


def test_opencode_feedback_is_only_read_from_a_failure():
    result = "The user rejected permission to use this specific tool call with the following"
    result += " feedback: Keep it."
    assert OPENCODE.heard("bash", result, failed=True) == ["Keep it."]
    assert OPENCODE.heard("bash", result, failed=False) == []


@pytest.mark.parametrize(
    ("prompt", "typed"),
    [
        ("# Files mentioned by the user:\n\n## a.png: /a.png\n\n## My request:\nCrop.\n", "Crop."),
        ("<in-app-browser-context>x</in-app-browser-context>\n## My request:\nCrop.", "Crop."),
        ("# Diff comments:\nToo long.\n## My request for Codex:\nFix.", "# Diff comments:\nToo long.\n\nFix."),
        ("<heartbeat>\n<instructions>Look.</instructions>\n</heartbeat>\n", None),
        ("<heartbeat> is a tag that we send. Why?", "<heartbeat> is a tag that we send. Why?"),
    ],
)  # fmt: skip
def test_only_what_was_typed_is_a_codex_prompt(home, prompt, typed):
    log = CodexLog(home)
    log.append(*log.header(), log.user(prompt), log.assistant("Done."))
    assert stored("user") == ([("user", typed)] if typed else [])


def test_a_goal_that_the_agent_sets_is_not_the_persons(home):
    log = CodexLog(home)
    log.append(*log.header(), log.user("Go."), log.call("create_goal"))
    log.append(log.event("thread_goal_updated", goal={"objective": "Finish."}))
    assert messages() == [("user", "Go.")]


def test_a_review_and_an_import_are_context_until_the_person_goes_on(home):
    review, copy = CodexLog(home, "review"), CodexLog(home, "copy")
    review.append(*review.header(source={"subagent": {"other": "guardian"}}))
    review.append(review.user("May it?"), review.assistant("Allow."))
    copy.append(*copy.header(), copy.event("task_started", turn_id="external-import-turn-1"))
    copy.append(copy.user("Old."), copy.assistant("Older."))
    copy.append(copy.event("task_started", turn_id="019cad00-0000-7000"), copy.user("New."))
    assert messages() == [("user", "New.")]


def test_a_legacy_script_has_its_commands_edits_and_error(home):
    log = CodexLog(home)
    script = """const cmd = 'make "all"'; await tools.exec_command({cmd});
        await tools.exec_command({workdir: "/shop", "cmd": "echo \\"a\\""})"""
    call = log.record("response_item", type="custom_tool_call", name="exec", input=script)
    log.append(*log.header(), log.user("Go."), call)
    log.append(log.event("patch_apply_end", success=True, changes={"/shop/a.py": {}}))
    log.append(log.event("error", message="Out of credit."))
    assert stored("context") == [("context", "Out of credit.")]
    assert stored_effects() == [["edit", "a.py"], ["run", 'echo "a"'], ["run", 'make "all"']]


def test_an_older_copilot_subagent_speaks_in_its_own_session(home):
    log = CopilotLog(home)
    log.append(*log.header(), log.user("Go."))
    log.append(log.event("assistant.message", content="Scanning.", parentToolCallId="c1"))
    assert messages().count(("assistant", "Scanning.")) == 1
    assert contents()["copilot-cli:c1"]["parent"] == "copilot-cli:s1"


def test_subagents_with_one_short_id_are_separate_sessions(home):
    for parent in ("p1", "p2"):
        log = CopilotLog(home, parent)
        log.append(*log.header(), log.user("Go."), log.assistant(parent, agent="a1"))
        log = CursorLog(home, path=f"{parent}/subagents/a1.jsonl")
        log.append(log.user(parent))
        log = GeminiLog(home, "a1", name=f"{parent}/agent")
        log.append(log.user(parent))
    ingest()
    for runtime in ("copilot-cli", "cursor", "gemini-cli"):
        found = [each for id, each in contents().items() if id.startswith(f"{runtime}:a1")]
        assert {each["parent"]: [t["text"] for t in each["turns"]] for each in found} == {
            f"{runtime}:{parent}": [parent] for parent in ("p1", "p2")
        }
