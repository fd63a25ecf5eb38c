"""Takes the messages out of tool calls and results: questions, plans, answers and feedback.

Each agent has a `Wording`, which says where they are. A result is only read as an answer if its
call asked a question, so that no file or command can speak in the person's name.
"""

import re
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

from pipeline.text import digest
from sources.recorder import Recorder
from sources.values import block_texts, decode_arguments, mapping, sequence, text_or_none

_MAX_OPEN_CALLS = 64
_QUOTED_ANSWERS = re.compile(
    r"User has answered your questions: (\".*?)\. You can now continue with the user's answers",
    re.DOTALL,
)
_NEXT_QUESTION = re.compile(r', (?="(?:(?!", ").)*?"=")', re.DOTALL)
_QUOTED_ANSWER = re.compile(
    r'"(.*?)"="(.*?)"(?: selected (?:preview|markdown):.*?)?(?: (?:user )?notes: (.*))?', re.DOTALL
)


@dataclass(frozen=True)
class Tool:
    """A tool through which the agent speaks to the person."""

    arguments: tuple[str, ...]  # all that it takes, by which a stored call is split
    said: Callable[[dict[str, Any]], list[str]]  # the agent's messages, given the arguments
    heard: Callable[[str], list[str]] = field(default=lambda _: [])  # the person's, in the result


@dataclass(frozen=True)
class Wording:
    """Where one agent files messages among its tool calls."""

    tools: Mapping[str, Tool]
    rejection: re.Pattern[str] | None = None  # matches a failed result; its group is the feedback

    def heard(self, name: str, result: str, failed: bool) -> list[str]:
        """Return the person's messages in the result of a call of this tool."""
        if failed and self.rejection and (feedback := self.rejection.match(result)):
            return _not_blank([feedback[1]])
        return _not_blank(self.tools[name].heard(result)) if name in self.tools else []

    def recover(self, call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
        """Return the agent's messages in a stored call, and the person's in its stored result."""
        name, _, lines = call.partition("\n")
        tool = self.tools.get(name)
        said = _not_blank(tool.said(stored_arguments(lines, tool.arguments))) if tool else []
        return said, self.heard(name, result, failed)


class Dialogue:
    """Adds tool calls and results to a recorder, each followed by the messages that it holds."""

    def __init__(self, wording: Wording, out: Recorder, open_calls: dict[str, str]) -> None:
        """`open_calls` is kept up to date, for a parser to save: digests of call ids and names."""
        self._wording = wording
        self._out = out
        self._open_calls = open_calls

    def add_call(self, key: int, call_id: Any, name: Any, arguments: Any) -> None:
        """Add a tool call, and what the agent says in it."""
        self._out.add_call(key, call_id, name, arguments)
        if isinstance(name, str) and (tool := self._wording.tools.get(name)):
            self._open_calls[_tag(call_id)] = _tag(name)
            if len(self._open_calls) > _MAX_OPEN_CALLS:
                del self._open_calls[next(iter(self._open_calls))]
            for part, text in enumerate(_not_blank(tool.said(mapping(arguments)))):
                self._out.add_embedded(key, "assistant", text, part)
        elif self._open_calls:  # an id that is used again means the later call
            self._open_calls.pop(_tag(call_id), None)

    def add_result(self, key: int, call_id: Any, text: str, failed: bool) -> None:
        """Add a tool's result, and what the person says in it."""
        self._out.add_result(key, call_id, text, failed)
        tool = self._open_calls.pop(_tag(call_id), None) if self._open_calls else None
        if tool or failed:
            name = next((each for each in self._wording.tools if _tag(each) == tool), "")
            for part, message in enumerate(self._wording.heard(name, text, failed)):
                self._out.add_embedded(key, "user", message, part)


def argument(name: str) -> Callable[[dict[str, Any]], list[str]]:
    """Return a reader of the message that is one argument of a call."""
    return lambda arguments: block_texts(text_or_none(arguments.get(name)))


def captured(pattern: str) -> Callable[[str], list[str]]:
    """Return a reader of the message that is the group of a pattern, at the start of a result."""
    compiled = re.compile(pattern, re.DOTALL)
    return lambda result: [found[1]] if (found := compiled.match(result)) else []


def question_text(question: Any, options: Any) -> str:
    """Return a question, with a line for each choice that it offers."""
    if not text_or_none(question):
        return ""
    lines = [question]
    for option in sequence(decode_arguments(options)):
        fields = mapping(option)
        words = block_texts([fields.get("label"), fields.get("description")] if fields else option)
        if choice := ": ".join(filter(None, words)):
            lines.append(f"- {choice}")
    return "\n".join(lines)


def listed_questions(arguments: dict[str, Any]) -> list[str]:
    """Return each question of a call that takes a list of `questions` with `options`."""
    questions = map(mapping, sequence(decode_arguments(arguments.get("questions"))))
    return [
        question_text(each.get("question") or each.get("title"), each.get("options"))
        for each in questions
    ]


def answer_text(question: Any, answer: str) -> str:
    """Return an answer below the question that it is to, if there is an answer."""
    if not answer.strip() or not text_or_none(question):
        return answer
    return f"> {' '.join(question.split())}\n{answer}"


def quoted_answers(result: str) -> list[str]:
    """Return the answers in a result that lists them after "User has answered your questions"."""
    listed = _QUOTED_ANSWERS.match(result)
    return answers_in_list(listed[1], no_answer="Unanswered") if listed else []


def answers_in_list(listed: str, no_answer: str = "") -> list[str]:
    """Return the answers in a list of `"question"="answer"`, with no escapes in it."""
    answers = []
    for pair in filter(None, map(_QUOTED_ANSWER.fullmatch, _NEXT_QUESTION.split(listed))):
        question, chosen, notes = pair.groups()
        if words := [each for each in (chosen, notes) if each and each != no_answer]:
            answers.append(answer_text(question, "\n".join(words)))
    return answers


def stored_arguments(text: str, names: Collection[str]) -> dict[str, str]:
    """Split the `argument: value` lines of a stored call. Values that are JSON stay encoded.

    The first value is the long one. A line of it that looks like an argument is passed over if
    that argument comes again.
    """
    lines = text.split("\n")
    starts: dict[str, int] = {}
    for number, line in enumerate(lines):
        name, separator, _ = line.partition(": ")
        if separator and name in names and name != next(iter(starts), None):
            starts[name] = number
    bounds = [*sorted(starts.values()), len(lines)]
    return dict("\n".join(lines[start:end]).split(": ", 1) for start, end in pairwise(bounds))


def _not_blank(texts: Iterable[str]) -> list[str]:
    return [text.strip() for text in texts if text.strip()]


def _tag(value: Any) -> str:
    return f"{digest(str(value)):x}"
