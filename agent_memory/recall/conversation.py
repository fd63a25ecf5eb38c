"""Sorts a session's messages for a brief: requests, corrections and decisions, and conclusions."""

import re
from dataclasses import dataclass, field
from itertools import takewhile, zip_longest

from agent_memory.recall.prompts import Question, is_request, question_for
from pipeline import lazy_regex, prompt_text
from pipeline.kinds import MESSAGE_KINDS
from sinks.history import History
from sinks.rows import ABANDONED, INHERITED, SessionRow, TurnRow

LONG_PROMPT_CHARS = 700  # a longer one is mostly pasted
_MAX_SENTENCE_CHARS = 300
_MAX_REMARK_CHARS = 200  # a shorter reply that work follows is no conclusion

_SENTENCE_END = lazy_regex.pattern(r"(?<=[.!?])\s+|\n")
_DIRECTIVE = lazy_regex.pattern(
    r"^\W*(?:no(?=[,.!]| (?:we|I|use|new|more|just)\b)|nope|wait|stop"
    r"|actually|always|only|keep|avoid|leave|remember|important)\b"
    r"|(?<!\bI )(?<!they )\b(?:don['’]?t|do not)\b"
    r"|\b(?:never|must|mustn['’]t|should not|shouldn['’]t|instead|rather than"
    r"|make sure|no need"
    r"|revert|undo|not what I|(?:that|this)(?:['’]s| is) (?:wrong|not)|I (?:said|meant|told you)"
    r"|I (?:don['’]?t|do not) (?:want|like|need)|(?:has|have|needs?) to (?:stay|remain|keep)"
    r"|without (?:chang|touch|break|add|us)ing|(?:we|you) (?:can['’]?t|cannot))\b",
    re.IGNORECASE,
)


@dataclass(frozen=True)
class Said:
    """A prompt, and what it is."""

    turn: TurnRow
    text: str
    question: Question | None = None
    interrupts: bool = False  # it came while the agent worked, as feedback on a rejected call does

    @property
    def is_request(self) -> bool:
        return is_request(self.text, self.question)

    @property
    def is_long(self) -> bool:
        return len(self.text) > LONG_PROMPT_CHARS

    @property
    def is_explicit(self) -> bool:
        """Whether it answers a question, or has the wording of a correction or a constraint."""
        return bool(self.question or _DIRECTIVE.search(self.text))

    @property
    def quotation(self) -> str:
        """The prompt after its question, or with the person's own words before what was pasted."""
        if self.question:
            return self.question.with_answer
        plain = prompt_text.without_boilerplate(self.text)
        typed = prompt_text.typed_part(self.text)
        if self.is_long and typed and len(typed) < len(plain) / 2:
            return f"{typed}\n[with pasted text:]\n{plain.replace(typed, '', 1).strip()}"
        return plain

    @property
    def direction(self) -> str:
        """The part of the prompt that corrects, constrains or decides, which may be nothing."""
        if prompt_text.is_go_ahead(self.text) or prompt_text.is_chore(self.text):
            return ""
        typed = prompt_text.typed_part(self.text)
        if not self.is_request:
            return self.quotation if self.question else ""
        if self.interrupts and not self.is_long and not typed.endswith("?"):
            return self.quotation
        if prompt_text.returned_plan(self.text):
            return typed
        sentences = [
            sentence.strip()
            for sentence in _SENTENCE_END.split(typed)
            if len(sentence) <= _MAX_SENTENCE_CHARS and _directs(sentence)
        ]
        if sentences and len(self.text) <= _MAX_SENTENCE_CHARS:
            return self.quotation
        return " … ".join(dict.fromkeys(sentences))


@dataclass
class Conversation:
    """A session's messages, oldest first, without what was rewound and any closing thanks."""

    prompts: list[Said] = field(default_factory=list)
    conclusions: list[TurnRow] = field(default_factory=list)  # at most one for each prompt
    last: TurnRow | None = None


def read_conversation(history: History, session: SessionRow) -> Conversation:
    """Read a session's prompts, and choose the reply that concludes each."""
    turns = _without_closing_thanks(history, session)
    conversation = Conversation()
    replies: list[tuple[TurnRow, bool]] = []  # to the latest prompt, and whether work followed
    is_working = False
    for turn, following in zip_longest(turns, turns[1:]):
        if turn.kind == "tool_call":
            is_working = True
            continue
        conversation.last = turn
        if turn.kind == "assistant":
            replies.append((turn, following is not None and following.kind == "tool_call"))
            is_working = False
            continue
        [(_, text)] = history.texts([turn])
        question = question_for(history, session, turn.id, text)
        conversation.prompts.append(Said(turn, text, question, interrupts=is_working))
        if question and question.through_tool:  # the work goes on, so nothing is concluded yet
            replies = []
        conversation.conclusions += _conclusion(history, replies)
        replies = []
    conversation.conclusions += _conclusion(history, replies)
    if not conversation.conclusions:
        conversation.conclusions = [turn for turn in turns if turn.kind == "assistant"][-1:]
    conversation.prompts = conversation.prompts or _subagent_task(history, session)
    return conversation


def _directs(sentence: str) -> bool:
    """Return whether a sentence corrects or constrains. A question does so only as a proposal."""
    if sentence.rstrip().endswith("?") and not re.search(
        r"(?i)\b(?:can|could) (?:we|you)", sentence
    ):
        return False
    return bool(_DIRECTIVE.search(sentence))


def _conclusion(history: History, replies: list[tuple[TurnRow, bool]]) -> list[TurnRow]:
    """Return the last of a prompt's replies that is not narration, if there is one."""
    for turn, work_followed in reversed(replies):
        [(_, text)] = history.texts([turn])
        is_remark = work_followed and (len(text) < _MAX_REMARK_CHARS or text.startswith("Let me"))
        if not (is_remark or prompt_text.is_narration(text)):
            return [turn]
    return []


def _without_closing_thanks(history: History, session: SessionRow) -> list[TurnRow]:
    """Return the messages and calls, less closing thanks that would pass for the last request."""
    outline = history.outline(session, {*MESSAGE_KINDS, "tool_call"})
    turns = [turn for turn in outline if not turn.flags & ABANDONED]
    # A "great" that led to more work was no goodbye.
    since_work = takewhile(lambda turn: turn.kind != "tool_call", reversed(turns[1:]))
    for prompt, text in history.texts(turn for turn in since_work if turn.kind == "user"):
        if not prompt_text.is_thanks(text):
            break
        del turns[turns.index(prompt) :]
    return turns


def _subagent_task(history: History, session: SessionRow) -> list[Said]:
    """Return a sub-agent's first context turn, in which some agents give it its task."""
    context = history.outline(session, ["context"]) if session.relation == "subagent" else []
    own = [turn for turn in context if not turn.flags & (ABANDONED | INHERITED)]
    return [Said(turn, text) for turn, text in history.texts(own[:1])]
