"""Tests that forgetting a plan or a question leaves no copy in the result of its call."""

import pytest

from tests.support import Conversation, ingest, run, turns

PLAN = "# Ring the herons\n\nStart at dawn."
QUESTION = "Which herons?"
REJECTED = "The user doesn't want to proceed. To go on, the user said:\nWait for spring."


def forget_message(home, tool, arguments, result, failed=False):
    """Store one call and its result, forget the message in the call, and return what is left."""
    talk = Conversation(home, "a")
    talk.record("user", "Think it over.")
    talk.record("assistant", [{"type": "tool_use", "id": "c", "name": tool, "input": arguments}])
    block = {"type": "tool_result", "tool_use_id": "c", "content": result, "is_error": failed}
    talk.record("user", [block])
    ingest()
    [message] = [turn for turn in turns("claude-code:a") if turn["kind"] == "assistant"]
    run("forget", message["ref"], "--yes")
    return [turn["text"] for turn in turns("claude-code:a")]


@pytest.mark.parametrize(
    ("tool", "arguments", "result"),
    [
        ("ExitPlanMode", {"plan": PLAN}, f"Approved.\n\n## Approved Plan:\n{PLAN}"),
        (
            "AskUserQuestion",
            {"questions": [{"question": QUESTION, "options": ["Grey"]}]},
            f'User has answered your questions: "{QUESTION}"="Grey"',
        ),
    ],
)
def test_a_result_that_quotes_the_message_goes_with_it(home, tool, arguments, result):
    assert forget_message(home, tool, arguments, result) == ["Think it over."]


def test_feedback_outlives_the_plan_that_it_rejected(home):
    left = forget_message(home, "ExitPlanMode", {"plan": PLAN}, REJECTED, failed=True)
    assert left == ["Think it over.", REJECTED, "Wait for spring."]
