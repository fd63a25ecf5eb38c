"""Takes questions and plans from Claude Code's tool calls, and replies to them from results."""

import re
from typing import Any

from sources.claude_code.wording import unwrap
from sources.values import decode_arguments, mapping, sequence, text_or_none

QUESTION_TOOL = "AskUserQuestion"
PLAN_TOOLS = ("ExitPlanMode", "exit_plan_mode")
MESSAGE_TOOL = "SendUserMessage"
SPEAKING_TOOLS = (QUESTION_TOOL, MESSAGE_TOOL, *PLAN_TOOLS)

_FEEDBACK = re.compile(
    r"(?:The user doesn't want to|Permission for this tool use was denied)"
    r"[^\n]{0,300}?[Tt]he user said:\s*"
)
_AFTER_FEEDBACK = "\n\nNote: The user's next message may contain"
# Claude Code words these itself, when the person leaves its questions unfinished.
_UNFINISHED = ("The user wants to clarify these questions", "The user has indicated they have")
_PARTIAL_ANSWER = re.compile(r'^\s?- "(.*)"\n +Answer: (.*(?:\n(?!- ").*)*)', re.MULTILINE)
_ANSWERS_START = re.compile(r'[^"\n]{0,40}answered[^"\n]{0,40}: "')
_ANSWERS_END = re.compile(r"\. (?:You can now continue|Read the answers carefully)[^\n\"]*\Z")
_NEXT_ANSWER = re.compile(r', "(?=[^\n]{1,1000}?"=")')
_PREVIEW = re.compile(r'" selected (?:preview|markdown):\n')
_NOTES = re.compile(r" (?:user )?notes: ")
_APPROVED_PLAN = re.compile(r"^## Approved Plan[^\n]*:\n", re.MULTILINE)
_NEXT_ARGUMENT = re.compile(
    r"\n(?:allowedPrompts|planFilePath|answers|annotations|metadata|attachments|status): .*\Z"
)


def messages_in_call(tool: str, arguments: Any) -> list[str]:
    """Return what the agent says to the person through a call: questions, a plan or a message."""
    arguments = mapping(arguments)
    if tool == QUESTION_TOOL:
        questions = sequence(decode_arguments(arguments.get("questions")))
        texts = ["\n\n".join(filter(None, map(_question_text, questions)))]
    else:
        text = arguments.get("message" if tool == MESSAGE_TOOL else "plan")
        texts = [(text_or_none(text) or "").strip()]
    return [text for text in texts if text]


def _question_text(question: Any) -> str:
    """Return a question, and then a line for each of its options."""
    if not (asked := text_or_none(mapping(question).get("question"))):
        return ""
    lines = [asked]
    for option in sequence(question.get("options")):
        parts = [option, mapping(option).get("label"), mapping(option).get("description")]
        if text := ": ".join(filter(None, map(text_or_none, parts))):
            lines.append(f"- {text}")
    return "\n".join(lines)


def feedback(result: str) -> list[str]:
    """Return what the person said on rejecting a call, given its failed result."""
    if not (stock := _FEEDBACK.match(result)):
        return []
    said = unwrap(result[stock.end() :]).partition(_AFTER_FEEDBACK)[0].strip()
    if said.startswith(_UNFINISHED):
        return [_with_question(*pair) for pair in _PARTIAL_ANSWER.findall(said)]
    return [said] if said else []


def answers(result: str, details: Any = None) -> list[str]:
    """Return each answer with its question, from a result's `toolUseResult` or else its text."""
    details = mapping(details)
    found = []
    for question, answer in mapping(details.get("answers")).items():
        chosen = ", ".join(filter(None, map(text_or_none, sequence(answer) or [answer])))
        notes = mapping(mapping(details.get("annotations")).get(question)).get("notes")
        if said := "\n".join(filter(None, [chosen, text_or_none(notes)])):
            found.append(_with_question(question, said))
    return found or _answers_in_text(unwrap(result))


def _answers_in_text(result: str) -> list[str]:
    """Read a list of `"question"="answer"`, in which quotation marks are not escaped."""
    if not (start := _ANSWERS_START.match(result)):
        return []
    found = []
    for pair in _NEXT_ANSWER.split(_ANSWERS_END.sub("", result[start.end() :])):
        question, _, rest = pair.partition('"="')
        chosen, notes = rest, ""
        if (mark := _NOTES.search(rest)) and '"' in rest[: mark.start()]:
            chosen, notes = rest[: mark.start()], rest[mark.end() :]
        chosen = _PREVIEW.split(chosen)[0] if _PREVIEW.search(chosen) else chosen.removesuffix('"')
        if said := "\n".join(filter(None, [chosen, notes])):
            found.append(_with_question(question, said))
    return found


def _with_question(question: str, answer: str) -> str:
    return f"> {' '.join(question.split())}\n{answer.strip()}"


def approved_plan(result: str) -> str:
    """Return the plan that an approval quotes, or "" if it quotes none."""
    heading = _APPROVED_PLAN.search(result)
    return unwrap(result[heading.end() :]).strip() if heading else ""


def recover(call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
    """Return the agent's messages in a stored call, and the person's in its stored result."""
    tool, _, lines = call.partition("\n")
    asked = []
    if tool in SPEAKING_TOOLS:
        arguments = {}
        if start := re.search(r"^(questions|plan|message): ", lines, re.MULTILINE):
            value = lines[start.end() :]
            while other := _NEXT_ARGUMENT.search(value):
                value = value[: other.start()]
            arguments[start[1]] = value
        asked = messages_in_call(tool, arguments)
    if failed:
        return asked, feedback(result)
    return asked, answers(result) if tool == QUESTION_TOOL else []
