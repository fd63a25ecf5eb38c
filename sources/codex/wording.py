"""Tells the person's words from the text that Codex and its app put around them."""

import re

from sources.dialogue import Tool, Wording, answer_text, listed_questions
from sources.values import block_texts, decode_arguments, mapping, sequence

_PREAMBLE = re.compile(
    r"\s*(?:# [^\n]{1,60}:[ \t]*\n|<[a-z_-]+context[ >]).*?^## My request(?: for Codex)?:\s*",
    re.DOTALL | re.MULTILINE,
)
# What the person wrote on a diff, a page or a reply comes in the preamble too.
_COMMENTS = re.compile(
    r"^# [\w ]*(?:comments|annotations):.*?(?=^# |^<[a-z_-]+context[ >]|^## My request)",
    re.DOTALL | re.MULTILINE | re.IGNORECASE,
)
_BROWSER_STATE = re.compile(r"\s*<in-app-browser-context[ >].*?</in-app-browser-context>\s*", re.S)
_LATE_ANSWERS = re.compile(r"\s*<(send_user_message_question_reply)>(.*)</\1>\s*", re.DOTALL)
_MACHINE_PROMPT = re.compile(
    r"\s*(?:<(?:heartbeat|codex_internal_context|goal_context|subagent_notification|turn_aborted"
    r"|codex_delegation)[ >].*</\w+>\s*\Z"
    r"|The following is the Codex agent history"
    r"|A previous agent produced the plan below"
    r"|Automation: [^\n]*\nAutomation ID: )",
    re.DOTALL,
)
_IMPORTED_REPLY = ("[external_agent_tool_", "<EXTERNAL SESSION IMPORTED>")
_PLAN_PREFIX = "PLEASE IMPLEMENT THIS PLAN:"


def typed_text(prompt: str) -> str:
    """Return a prompt without the wrappers that the app or an editor added."""
    if preamble := _PREAMBLE.match(prompt):
        parts = [*_COMMENTS.findall(preamble[0]), prompt[preamble.end() :]]
        prompt = "\n\n".join(part.strip() for part in parts if part.strip())
    elif state := _BROWSER_STATE.match(prompt):
        prompt = prompt[state.end() :]
    if late := _LATE_ANSWERS.fullmatch(prompt):
        replies = map(mapping, sequence(decode_arguments(late[2])))
        answers = [
            answer_text(each.get("question"), "\n".join(block_texts(each.get("answer"))))
            for each in replies
        ]
        return "\n\n".join(filter(None, answers)) or prompt
    return prompt


def is_machine_prompt(prompt: str) -> bool:
    """Return whether Codex wrote a prompt itself, as it does for a heartbeat or a review."""
    return bool(_MACHINE_PROMPT.match(prompt))


def is_imported_reply(reply: str) -> bool:
    """Return whether a reply is another agent's tool call or result, or the end of an import."""
    return reply.startswith(_IMPORTED_REPLY)


def repeated_text(prompt: str) -> str:
    """Return the plan or the goal that a prompt would be a copy of."""
    return prompt.strip().removeprefix(_PLAN_PREFIX).removeprefix("/goal ").strip()


def _answers(result: str) -> list[str]:
    """Return the answers to `request_user_input`.

    They come in any order, so each of several is shown with the id of its question.
    """
    answers = mapping(mapping(decode_arguments(result)).get("answers"))
    texts = []
    for question, answer in answers.items():
        chosen = block_texts(mapping(answer).get("answers"))
        words = [each.removeprefix("user_note: ") for each in chosen]
        if len(words) > 1 and words[0] == "None of the above":
            del words[0]
        texts.append(answer_text(question if len(answers) > 1 else None, "\n".join(words)))
    return texts


WORDING = Wording(
    {
        "request_user_input": Tool(("questions", "autoResolutionMs"), listed_questions, _answers),
        "request_user_input_async": Tool(("questions",), listed_questions),
    }
)
