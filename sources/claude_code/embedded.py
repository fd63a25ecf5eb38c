"""Takes questions and plans from Claude Code's tool calls, and replies to them from results."""

import re
from typing import Any

from sources.claude_code.wording import unwrap
from sources.dialogue import answer_text, answers_in_list, listed_questions, stored_arguments
from sources.values import mapping, sequence, text_or_none

QUESTION_TOOL = "AskUserQuestion"
PLAN_TOOLS = ("ExitPlanMode", "exit_plan_mode")
MESSAGE_TOOL = "SendUserMessage"
SPEAKING_TOOLS = {  # each with the arguments that it takes
    QUESTION_TOOL: ("questions", "answers", "annotations", "metadata"),
    MESSAGE_TOOL: ("message", "attachments", "status"),
    **dict.fromkeys(PLAN_TOOLS, ("plan", "allowedPrompts", "planFilePath")),
}

_FEEDBACK = re.compile(
    r"(?:The user doesn't want to|Permission for this tool use was denied)"
    r"[^\n]{0,300}?[Tt]he user said:\s*"
)
_AFTER_FEEDBACK = "\n\nNote: The user's next message may contain"
# Claude Code words these itself, when the person leaves its questions unfinished.
_UNFINISHED = ("The user wants to clarify these questions", "The user has indicated they have")
_PARTIAL_ANSWER = re.compile(r'^\s?- "(.*)"\n +Answer: (.*(?:\n(?!- ").*)*)', re.MULTILINE)
_ANSWERS_START = re.compile(r'[^"\n]{0,40}answered[^"\n]{0,40}: (?=")')
_ANSWERS_END = re.compile(r"\. (?:You can now continue|Read the answers carefully)[^\n\"]*\Z")
_APPROVED_PLAN = re.compile(r"^## Approved Plan[^\n]*:\n", re.MULTILINE)


def messages_in_call(tool: str, arguments: Any) -> list[str]:
    """Return what the agent says to the person through a call: questions, a plan or a message."""
    arguments = mapping(arguments)
    if tool == QUESTION_TOOL:
        texts = ["\n\n".join(filter(None, listed_questions(arguments)))]
    else:
        text = arguments.get("message" if tool == MESSAGE_TOOL else "plan")
        texts = [(text_or_none(text) or "").strip()]
    return [text for text in texts if text]


def feedback(result: str) -> list[str]:
    """Return what the person said on rejecting a call, given its failed result."""
    if not (stock := _FEEDBACK.match(result)):
        return []
    said = unwrap(result[stock.end() :]).partition(_AFTER_FEEDBACK)[0].strip()
    if said.startswith(_UNFINISHED):
        return [answer_text(asked, given.strip()) for asked, given in _PARTIAL_ANSWER.findall(said)]
    return [said] if said else []


def answers(result: str, details: Any = None) -> list[str]:
    """Return each answer with its question, from a result's `toolUseResult` or else its text."""
    details = mapping(details)
    found = []
    for question, answer in mapping(details.get("answers")).items():
        chosen = ", ".join(filter(None, map(text_or_none, sequence(answer) or [answer])))
        notes = mapping(mapping(details.get("annotations")).get(question)).get("notes")
        if said := "\n".join(filter(None, [chosen, text_or_none(notes)])):
            found.append(answer_text(question, said.strip()))
    return found or _listed_answers(unwrap(result))


def _listed_answers(result: str) -> list[str]:
    """Return the answers that a result's text lists, whatever it says around them."""
    start = _ANSWERS_START.match(result)
    listed = _ANSWERS_END.sub("", result[start.end() :]) if start else ""
    return [answer.strip() for answer in answers_in_list(listed)]


def approved_plan(result: str) -> str:
    """Return the plan that an approval quotes, or "" if it quotes none."""
    heading = _APPROVED_PLAN.search(result)
    return unwrap(result[heading.end() :]).strip() if heading else ""


def recover(call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
    """Return the agent's messages in a stored call, and the person's in its stored result."""
    tool, _, lines = call.partition("\n")
    names = SPEAKING_TOOLS.get(tool)
    asked = messages_in_call(tool, stored_arguments(lines, names)) if names else []
    if failed:
        return asked, feedback(result)
    return asked, answers(result) if tool == QUESTION_TOOL else []
