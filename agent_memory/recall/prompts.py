"""Finds what a prompt rests on: the question that it answers, and the request that it agrees to."""

import re
from collections.abc import Iterator
from itertools import islice, takewhile
from typing import NamedTuple

from pipeline import lazy_regex
from pipeline.prompt_text import choices_in, is_go_ahead, without_boilerplate, words_of
from sinks.history import History, ref_of
from sinks.rows import INHERITED, SessionRow, TurnRow

PARENT_AGENT = "parent agent"

_MAX_PROMPTS = 20  # to look back through for a request
_MAX_ANSWERS = 4
_TURNS_BACK = 24  # from an answer to its question
_SHORT_ANSWER_CHARS = 60
_TERSE_WORDS = 3
_ENDING_CHARS = 500  # of a reply, in which a question is still open
_QUESTION_CHARS = 160
_OPTIONS_CHARS = 120  # shared by all the options that an answer picks
_YES_OR_NO = {"yes", "yeah", "yep", "yup", "sure", "ok", "okay", "no", "nope", "nah"}
_QUESTION_MARK = lazy_regex.pattern(r"[?？](?!\w)")
_SENTENCE_END = lazy_regex.pattern(r"[.!。] |\n")


class Prompt(NamedTuple):
    """A message from the user. A team server sends these fields as a list, in this order."""

    ref: str
    at: int
    text: str


class Answer(NamedTuple):
    """A prompt that needs its question. A team server sends these fields as a list, in order."""

    ref: str
    question: str
    text: str

    def __str__(self) -> str:
        return f"{self.question} → {self.text}"


class Question(NamedTuple):
    """What a prompt answers."""

    turn: TurnRow
    text: str  # the asking sentence, and any option that was picked by its number
    answer: str  # the prompt, less any quotation of the question
    is_only_answered: bool  # the prompt asks for nothing of its own
    through_tool: bool = False

    @property
    def with_answer(self) -> str:
        return f"{self.text} → {self.answer}"


class Reason(NamedTuple):
    """Why an agent did something."""

    request: Prompt | None
    answers: list[Answer]  # from the request on, oldest first
    from_parent: bool = False  # the request is a sub-agent's task


def prompts_from_parent(history: History, session: SessionRow) -> set[int]:
    """Return the refs of the prompts that a sub-agent had from the agent that started it.

    A prompt that it inherited is still the person's, and so is a reply to one of its tool calls.
    """
    if session.relation != "subagent":
        return set()
    from pipeline.model import part_keys  # a start hook never loads the pipeline's model

    found = set()
    result = None
    for turn in history.outline(session, ["user", "tool_result"]):
        if turn.kind == "tool_result":
            result = turn
        elif not (turn.flags & INHERITED or (result and turn.key in part_keys(result.key))):
            found.add(turn.ref)
    return found


def reason_for(history: History, session: SessionRow, turn: TurnRow) -> Reason:
    """Return the last prompt before a turn that asks for something, and the answers since.

    A sub-agent that has no prompt of its own takes its parent's.
    """
    turns = list(islice(history.messages_back(session, "user", turn), _MAX_PROMPTS))
    if not turns and session.relation == "subagent":
        session = history.parent_of(session) or session
        turns = [each for each in history.messages_back(session, "user") if each.at <= turn.at]
    answers: list[Answer] = []
    request = None
    for prompt, text in history.texts(turns[:_MAX_PROMPTS]):
        question = question_for(history, session, prompt.id, text)
        # A "yes" that other prompts have followed was about other work.
        if question and len(answers) < _MAX_ANSWERS and not (request and is_go_ahead(text)):
            answers.insert(0, Answer(ref_of(session, prompt), question.text, question.answer))
        if is_request(text, question):
            request = prompt, text
            break
        request = request or (prompt, text)
    if request is None:
        return Reason(None, [])
    prompt, text = request
    return Reason(
        request=Prompt(ref_of(session, prompt), prompt.at, without_boilerplate(text)),
        answers=answers,
        from_parent=prompt.ref in prompts_from_parent(history, session),
    )


def is_request(text: str, question: Question | None) -> bool:
    """Return whether a prompt asks for something, given the question that it answers, if any."""
    return not (is_go_ahead(text) or choices_in(text) or (question and question.is_only_answered))


def question_for(history: History, session: SessionRow, prompt: int, text: str) -> Question | None:
    """Return the question that the prompt with this id answers, if it cannot be read without it.

    That is so for any answer given through a tool, and for a short one to the reply before it.
    """
    earlier = history.turns_before(session, prompt, _TURNS_BACK)
    if question := _asked_through_tool(history, earlier, text):
        return question
    if len(text) > _SHORT_ANSWER_CHARS:
        return None
    spoken = (turn for turn in earlier if turn.kind not in ("context", "thinking"))
    for turn, reply in history.texts(
        each for each in islice(spoken, 1) if each.kind == "assistant"
    ):
        return _asked_in_reply(turn, reply, text)
    return None


def _asked_through_tool(history: History, earlier: list[TurnRow], answer: str) -> Question | None:
    """Find the question in a run of turns such as: call, questions, result, answers.

    Where a source knows which question an answer is to, the answer's first line quotes it.
    """
    answers_before = len(list(takewhile(lambda turn: turn.kind == "user", earlier)))
    earlier = earlier[answers_before:]
    if not earlier or earlier[0].kind != "tool_result":
        return None
    messages = list(history.texts(_messages_of_call(earlier)))
    quoted, _, rest = answer.partition("\n")
    if messages and quoted.startswith("> ") and rest.strip():
        question = _shorten(quoted[2:])
        return Question(messages[0][0], question, rest, is_only_answered=True, through_tool=True)
    asked = [
        (turn, text)
        for turn, text in messages
        if not text.startswith("#") and _QUESTION_MARK.search(text)  # a heading starts a plan
    ]
    for turn, text in asked[answers_before:] or asked[-1:]:
        lines = (line for line in text.splitlines() if _QUESTION_MARK.search(line))
        question = _shorten(" ".join(lines))
        return Question(turn, question, answer, is_only_answered=True, through_tool=True)
    return None


def _messages_of_call(earlier: list[TurnRow]) -> Iterator[TurnRow]:
    """Yield the messages straight after the call whose result is the first of `earlier`."""
    for place, turn in enumerate(earlier):
        if turn.kind == "tool_call" and turn.call == earlier[0].call:
            yield from takewhile(lambda each: each.kind == "assistant", reversed(earlier[:place]))
            return


def _asked_in_reply(turn: TurnRow, reply: str, answer: str) -> Question | None:
    ending = reply[-_ENDING_CHARS:]
    marks = list(_QUESTION_MARK.finditer(ending))
    sentence = _SENTENCE_END.split(ending[: marks[-1].end()])[-1] if marks else ""
    words = words_of(answer)
    if picked := choices_in(answer):
        picked = picked[:3]
        options = filter(None, (_option(reply, choice) for choice in picked))
        shown = (f"[{_shorten(option, _OPTIONS_CHARS // len(picked))}]" for option in options)
        text = " ".join([_shorten(sentence), *shown]).strip()
        return Question(turn, text, answer, is_only_answered=True) if text else None
    if not (sentence and words) or sentence.lower().endswith("anything else?"):
        return None
    is_terse = len(words) <= _TERSE_WORDS and not (answer.startswith("/") or "?" in answer)
    if is_terse or is_go_ahead(answer) or words[0] in _YES_OR_NO:
        is_echo = is_terse and set(words) <= set(words_of(ending))
        return Question(turn, _shorten(sentence), answer, is_only_answered=is_echo)
    return None


def _option(reply: str, choice: str) -> str:
    """Return the last line of a reply that is listed under a number or a letter, if one is."""
    label = rf"(?:option )?{choice}[.):]|option {choice}(?:\*| [-–—(])"
    lines: list[str] = re.findall(rf"(?im)^[ #*(-]{{0,8}}((?:{label}).*)", reply)
    return lines[-1] if lines else ""


def _shorten(text: str, length: int = _QUESTION_CHARS) -> str:
    line = " ".join(text.replace("**", "").split())
    return line if len(line) <= length else f"{line[:length]}…"
