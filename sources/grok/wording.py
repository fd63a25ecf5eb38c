"""Says where Grok files questions, answers and feedback on a plan."""

from sources.dialogue import Tool, Wording, captured, listed_questions, quoted_answers

_PLAN_FEEDBACK = captured(r"The user wants to revise the plan\. The user said:\n(.*)")

WORDING = Wording(
    {
        "ask_user_question": Tool(("questions",), listed_questions, quoted_answers),
        "exit_plan_mode": Tool((), lambda _: [], _PLAN_FEEDBACK),  # the plan is a file
    }
)
