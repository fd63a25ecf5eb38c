"""Says where Copilot files questions, plans, final answers and the person's replies to them."""

import re
from typing import Any

from sources.dialogue import Tool, Wording, argument, captured, question_text


def _question(arguments: dict[str, Any]) -> list[str]:
    asked = arguments.get("question") or arguments.get("message")
    return [question_text(asked, arguments.get("choices"))]


# When nobody is there, Copilot answers itself.
_ANSWER = captured(r"User (?:responded|selected):(?!\s*The user is not available to respond)(.*)")
_PLAN_FEEDBACK = captured(
    r"Plan not approved\. User feedback:(.*?)(?:Please update the plan based on this feedback|\Z)"
)

WORDING = Wording(
    {
        "ask_user": Tool(
            ("question", "choices", "allow_freeform", "message", "requestedSchema"),
            _question,
            _ANSWER,
        ),
        "exit_plan_mode": Tool(
            ("summary", "actions", "recommendedAction"), argument("summary"), _PLAN_FEEDBACK
        ),
        "task_complete": Tool(("summary",), argument("summary")),
    },
    rejection=re.compile(r"The user rejected this tool call\. User feedback: (.*)", re.DOTALL),
)
