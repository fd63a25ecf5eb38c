"""Says where Gemini files questions, answers and feedback on a plan."""

from sources.dialogue import Tool, Wording, captured, listed_questions
from sources.values import block_texts, decode_arguments, mapping


def _answers(result: str) -> list[str]:
    """Return the answers to `ask_user`, which are keyed by the place of their question."""
    answers = mapping(mapping(decode_arguments(result)).get("answers"))
    return block_texts(list(answers.values()))


_PLAN_FEEDBACK = captured(r"Plan rejected\. User feedback: (.*?)(?:\n\nThe plan is stored at: |\Z)")

WORDING = Wording(
    {
        "ask_user": Tool(("questions",), listed_questions, _answers),
        "exit_plan_mode": Tool((), lambda _: [], _PLAN_FEEDBACK),  # the plan is a file
    }
)
