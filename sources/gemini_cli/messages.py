"""Parses one of Gemini's messages into turns."""

import re
from typing import Any

from pipeline.text import digest
from sources.dialogue import Dialogue
from sources.gemini_cli.wording import WORDING
from sources.lines import Record
from sources.recorder import Recorder
from sources.values import IMAGE, as_text, block_texts, count_image_files, mapping, sequence

SESSION_CONTEXT = "<session_context>"

_INJECTED_CONTEXT = (
    SESSION_CONTEXT,
    "<loaded_context>",
    "Here is the user's editor context",
    "Here is a summary of changes in the user's editor context",
)
_HOOK_TEXT = re.compile(r"\A(?:\s*<hook_context>.*?(?:</hook_context>|\Z))+\s*", re.DOTALL)
_REFERENCED_FILES = "--- Content from referenced files ---"
_NUDGE = re.compile(
    r"\[System: |System: (?:Please continue|Potential loop)"
    r"|You have (?:stopped calling tools without finishing|exceeded .*one final chance)"
)
_LOCAL_COMMAND = re.compile(
    r"I ran the following shell command:\n```sh\n(.*?)\n```\s+"
    r"This produced the following result:\n```\n(.*?)\n?```\s*",
    re.DOTALL,
)
_ATTACHMENTS = frozenset({"functionResponse", "inlineData", "fileData"})
_INTERRUPTED = "[The previous response was interrupted"
_UNTRUSTED = re.compile(r"\A<untrusted_context>\n(.*)\n</untrusted_context>", re.DOTALL)
_EXIT_CODE = re.compile(r"\nExit Code: -?[1-9]\d*(?:\Z|\n(?:Signal|Background|Process Group|\n))")


def text_of(content: Any) -> str:
    """Return the text of a string or a list of parts, without the reasoning."""
    parts = content if isinstance(content, list) else [content]
    return "".join(block_texts([part for part in parts if not mapping(part).get("thought")]))


def typed_text(message: Record) -> str:
    """Return a user message without the injected context, hook text and attached files."""
    if _is_nudge(message):
        return ""
    kept = []
    for part in block_texts(message.get("displayContent") or message["content"]):
        text, attaches, _ = _HOOK_TEXT.sub("", part).partition(_REFERENCED_FILES)
        if text.strip() and not text.lstrip().startswith(_INJECTED_CONTEXT):
            kept.append(text)
        if attaches:
            break
    return "".join(kept).strip()


def is_prompt(message: Record) -> bool:
    """Return whether the person typed something other than a shell command."""
    text = typed_text(message)
    return bool(text) and not _LOCAL_COMMAND.fullmatch(text)


def is_answer(message: Record) -> bool:
    """Return whether a reply is the model's final one for its prompt."""
    text = text_of(message.get("content")).strip()
    return bool(text) and not text.startswith(_INTERRUPTED) and not message.get("toolCalls")


def add_input(key: int, message: Record, out: Recorder) -> None:
    """Add the turns of a user message: a prompt or a shell command, and any images."""
    text = typed_text(message)
    if local := _LOCAL_COMMAND.fullmatch(text):
        out.note_command(key, local[1])
        out.add(key, "context", "!" + local[1])
        out.add(digest(f"{key}/output"), "context", out.output(key, local[2]))
    else:
        out.add(key, "user", text)
    parts = [mapping(part) for part in sequence(message["content"])]
    if not block_texts(message["content"]) and not any(map(_ATTACHMENTS.intersection, parts)):
        out.skip()
    if not any("functionResponse" in part for part in parts):
        out.add_images(key, _count_images(parts))


def add_reply(key: int, message: Record, out: Recorder) -> None:
    """Add a reply's turns. Each copy of a growing reply gives the same keys."""
    content = message.get("content")
    thoughts = [_thought(each) for each in sequence(message.get("thoughts"))]
    thoughts = thoughts or block_texts([p for p in sequence(content) if mapping(p).get("thought")])
    out.add(digest(f"{key}/thinking"), "thinking", "\n\n".join(thoughts))
    text = text_of(content)
    out.add(key, "context" if text.startswith(_INTERRUPTED) else "assistant", text)
    calls = out.objects(message.get("toolCalls"))
    dialogue = Dialogue(WORDING, out, {})
    for number, call in calls:
        dialogue.add_call(
            digest(f"{key}/{number}"), call.get("id"), call.get("name"), call.get("args")
        )
    for number, call in calls:
        if call.get("status") in ("success", "error", "cancelled"):
            _add_result(digest(f"{key}/{number}/result"), call, dialogue)


def task_result(message: Record) -> str | None:
    """Return what a sub-agent hands back, if this reply does so and says nothing else."""
    for call in map(mapping, sequence(message.get("toolCalls"))):
        if (call.get("name"), call.get("status")) == ("complete_task", "success"):
            result = call.get("args")
            while isinstance(result, dict) and len(result) == 1:
                [result] = result.values()
            return as_text(result) if result and not text_of(message.get("content")) else None
    return None


def _is_nudge(message: Record) -> bool:
    """Return whether Gemini itself wrote a user message.

    Such a message may carry the last prompt as what to display.
    """
    text = text_of(message["content"])
    return bool(_NUDGE.match(text) or (text == "Please continue." and "displayContent" in message))


def _thought(thought: Any) -> str:
    fields = mapping(thought)
    return "\n".join(filter(None, block_texts([fields.get("subject"), fields.get("description")])))


def _add_result(key: int, call: Record, out: Dialogue) -> None:
    texts = []
    for part in map(mapping, sequence(call.get("result"))):
        answer = mapping(part.get("functionResponse"))
        # A result that was rewritten holds those of the calls beside it too.
        if answer.get("id") in (None, call.get("id")):
            response = mapping(answer.get("response"))
            texts += block_texts([response.get("output"), response.get("error"), part])
            texts += [IMAGE] * _count_images([part, *sequence(answer.get("parts"))])
    text = _UNTRUSTED.sub(r"\1", "\n".join(texts))
    exited_badly = call.get("name") == "run_shell_command" and _EXIT_CODE.search(text)
    out.add_result(key, call.get("id"), text, call["status"] != "success" or bool(exited_badly))


def _count_images(parts: list[Any]) -> int:
    return count_image_files([mapping(part).get("inlineData") for part in parts], "mimeType")
