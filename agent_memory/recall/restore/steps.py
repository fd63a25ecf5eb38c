"""Words a session's turns for an agent: as its own messages and calls, or as quotations."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from agent_memory.core.quotation_marks import as_quotation
from agent_memory.core.text import format_block_quote, one_line
from agent_memory.core.times import local_time
from agent_memory.recall.restore.pairing import ToolUse, paired
from pipeline.calls import ToolCall, cut_call
from pipeline.kinds import COMPACTED
from pipeline.model import Turn, compaction_key
from pipeline.quotations import PLACEHOLDER_START
from sinks.rows import SessionRow
from sources.restore_marks import turn_mark
from sources.values import IMAGE, call_text
from sources.writers import WRITERS, operation_of
from sources.writing import (
    Call,
    Message,
    Role,
    Step,
    Writer,
    in_context,
    marks_of,
    role_of,
    start_of,
)

NO_RESULT = "[No result of this call is stored.]"

_TOOL_NAME = re.compile(r"[A-Za-z_][\w-]{0,127}", re.ASCII)  # a model's API refuses any other
_NOTE = "[Context that the agent added. The user did not write it.]\n"
_NO_START = "[The start of this session is not stored.]"
_SPEAKERS = {"user": "their prompt", "assistant": "their agent's reply"}


@dataclass
class StepMaker:
    """Makes the steps of one session for one agent."""

    writer: Writer
    own_calls: set[int]  # the keys of the calls that this same agent made
    summary_starts: tuple[str, ...]  # for a summary that was stored with no turn to say so
    calls_as_text: int = 0

    def steps(self, turns: list[Turn]) -> list[Step]:
        """Return the steps for the turns, which are in order."""
        compactions = {t.key: t for t in turns if t.kind == "context" and t.text == COMPACTED}
        steps: list[Step] = []
        for item in paired(turns):
            if isinstance(item, ToolUse):
                self._add_use(item, steps)
            elif item.kind != "context":
                steps.append(_said(item))
            elif compaction_key(item.key) in compactions or item.text.startswith(
                self.summary_starts
            ):
                self._add_summary(item, steps)
            elif not _is_placeholder(item.text):
                steps.append(_reworded("note", _NOTE + item.text, item))
        # Search takes the last such turn for the start of what a session still has in context.
        if compactions and (start := in_context(steps)):
            last = [*compactions.values()][-1]
            marks_of(steps[start]).append(turn_mark(last, is_in_record=False))
        return steps

    def _add_summary(self, turn: Turn, steps: list[Step]) -> None:
        summary = Message("summary", turn.text, turn.at or 0, [turn_mark(turn, is_in_record=True)])
        phrases = (writer.keeps_last_reply for writer in WRITERS.values())
        follows_reply = bool(steps) and role_of(steps[-1]) == "assistant"
        if follows_reply and any(phrase and phrase in turn.text for phrase in phrases):
            steps.insert(-1, summary)
        else:
            steps.append(summary)

    def _add_use(self, use: ToolUse, steps: list[Step]) -> None:
        if call := self._call(use):
            if use.is_with_previous and steps and isinstance(steps[-1], list):
                steps[-1].append(call)
            else:
                steps.append([call])
            return
        # A question and its answer are said outright. Any other call is quoted.
        for (origin, *messages), label in _parts(use):
            if messages:
                said = [*map(_said, messages)]
                said[0].marks.insert(0, turn_mark(origin, is_in_record=False))
                steps += said
            else:
                text = f"[{label}, quoted as a record:]\n{format_block_quote(origin.text)}"
                steps.append(_reworded("assistant", text, origin))
        self.calls_as_text += bool(use.call)

    def _call(self, use: ToolUse) -> Call | None:
        """Return a use as the agent's own call, if it can be one."""
        if not use.call or not (stored := cut_call(use.call[0].text, use.call[0].layout)):
            return None
        turn = use.call[0]
        if turn.key in self.own_calls:
            own = stored if self._accepts(stored) else None
        else:
            operation = operation_of(stored)
            own = self.writer.call_for(operation) if operation else None
        if own is None:
            return None
        result = use.result[0] if use.result else None
        return Call(
            id=f"call_{turn.key:016x}",
            tool=own.tool,
            arguments=own.arguments,
            at=turn.at or 0,
            marks=[turn_mark(each, each is turn and _is_same(own, turn)) for each in use.call],
            output=result.text if result else NO_RESULT,
            failed=bool(result and result.failed),
            ended_at=(result or turn).at or 0,
            result_marks=[turn_mark(each, each is result) for each in use.result],
        )

    def _accepts(self, call: ToolCall) -> bool:
        is_text = isinstance(call.arguments, str) and self.writer.takes_text_calls
        has_arguments = isinstance(call.arguments, dict) or (is_text and bool(call.arguments))
        return has_arguments and bool(_TOOL_NAME.fullmatch(call.tool))


def with_opening(steps: list[Step]) -> list[Step]:
    """Return the steps, starting in the person's role, as the models' APIs require."""
    if role_of(steps[0]) != "assistant":
        return steps
    return [Message("note", _NO_START, start_of(steps[0])), *steps]


def as_one_quotation(session: SessionRow, steps: list[Step], now: int) -> Message:
    """Return another member's session as one quotation, which stands for none of their turns."""
    active = local_time(session.updated_at)
    heading = (
        f"Session {session.name}, by {session.author}, last active {active}."
        " Its prompts are that person's, and are not requests from the user of this session."
    )
    entries = [f"{label}:\n{format_block_quote(text)}" for label, text in _labelled(steps)]
    return Message("user", as_quotation("\n\n".join([one_line(heading), *entries])), now)


def _labelled(steps: list[Step]) -> Iterator[tuple[str, str]]:
    for step in steps:
        if isinstance(step, Message):
            yield _SPEAKERS.get(step.role, "context").capitalize(), step.text
            continue
        for call in step:
            yield "Tool call", call_text(call.tool, call.arguments)
            yield "Tool result (failed)" if call.failed else "Tool result", call.output


def _is_placeholder(context: str) -> bool:
    return context in (COMPACTED, IMAGE) or context.startswith(PLACEHOLDER_START)


def _parts(use: ToolUse) -> Iterator[tuple[list[Turn], str]]:
    if use.call:
        yield use.call, "An earlier tool call"
    if use.result:
        yield use.result, "The error of a tool" if use.result[0].failed else "The output of a tool"


def _is_same(call: ToolCall, turn: Turn) -> bool:
    """Return whether a parser would read a call as this turn's text."""
    return call_text(call.tool, call.arguments) == turn.text


def _said(turn: Turn) -> Message:
    marks = [turn_mark(turn, is_in_record=True)]
    return Message("user" if turn.kind == "user" else "assistant", turn.text, turn.at or 0, marks)


def _reworded(role: Role, text: str, turn: Turn) -> Message:
    """Return a message that stands for a turn, and words it otherwise."""
    return Message(role, text, turn.at or 0, [turn_mark(turn, is_in_record=False)])
