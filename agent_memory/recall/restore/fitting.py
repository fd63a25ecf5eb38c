"""Makes a session's steps fit a model's context."""

from collections.abc import Callable
from dataclasses import dataclass

from agent_memory.core.budget import BYTES_PER_TOKEN, size
from agent_memory.recall.handoff import MIN_TOKENS
from sources.writing import Call, Message, Step, in_context, json_text, marks_of, role_of, start_of

LEFT_OUT = "[This tool output was left out to fit the context.]"

_OVERHEAD_BYTES = 40  # of a message, a call or a result, in a request
_MAX_BRIEF_TOKENS = 4000

Brief = Callable[[int], str]  # the session's handoff brief, given the tokens that it may take


@dataclass(frozen=True)
class Fitted:
    """The steps to write, and what the model will not be given."""

    steps: list[Step]
    outputs_left_out: int = 0
    turns_left_out: int = 0  # the brief stands in for them


def size_in_context(steps: list[Step]) -> int:
    """Return about how many tokens the model would be given."""
    return sum(map(_size, steps[in_context(steps) :])) // BYTES_PER_TOKEN


def shorten(steps: list[Step], tokens: int, brief: Brief) -> Fitted:
    """Leave out old tool output and then, if that is not enough, old turns."""
    if size_in_context(steps) <= tokens:
        return Fitted(steps)
    given = steps[in_context(steps) :]
    _leave_out_output(given, tokens * BYTES_PER_TOKEN)
    turns = 0
    if size_in_context(steps) > tokens:
        start, summary = _summarise(steps, tokens, brief)
        turns = sum(len(marks_of(step)) for step in steps[:start])
        summary.role = "note"  # nothing comes before it
        steps = given = [summary, *steps[start:]]
    outputs = sum(_output(part) == LEFT_OUT for step in given for part in _parts(step))
    return Fitted(steps, outputs, turns)


def compact(steps: list[Step], tokens: int, brief: Brief) -> Fitted:
    """Keep every step, but put the old ones behind a summary, as the agent's compaction would."""
    start, summary = _summarise(steps, tokens, brief)
    turns = sum(len(marks_of(step)) for step in steps[in_context(steps) : start])
    return Fitted([*steps[:start], summary, *steps[start:]], turns_left_out=turns)


def _leave_out_output(steps: list[Step], room: int) -> None:
    """Replace tool output, oldest first, until the steps fit.

    The newest outputs stay, up to a quarter of the room, since the work goes on from them.
    """
    excess = sum(map(_size, steps)) - room
    parts = [part for step in steps for part in _parts(step) if size(_output(part)) > len(LEFT_OUT)]
    spared = room // 4
    while parts and (spared := spared - size(_output(parts[-1]))) >= 0:
        parts.pop()
    for part in parts:
        if excess <= 0:
            return
        excess -= size(_output(part)) - len(LEFT_OUT)
        if isinstance(part, Call):
            part.output, part.result_marks = LEFT_OUT, []
        else:
            part.text, part.marks = LEFT_OUT, []


def _summarise(steps: list[Step], tokens: int, brief: Brief) -> tuple[int, Message]:
    """Return the index of the first step that fits, and a summary of those before it."""
    first = in_context(steps)
    text = brief(max(MIN_TOKENS, min(_MAX_BRIEF_TOKENS, tokens // 4)))
    room = tokens * BYTES_PER_TOKEN
    earlier = steps[first]
    if isinstance(earlier, Message) and earlier.role == "summary" and _size(earlier) < room // 4:
        text = f"{earlier.text}\n\n{text}"
    room -= size(text) + _OVERHEAD_BYTES
    start = len(steps)
    while start > first + 1 and (room := room - _size(steps[start - 1])) >= 0:
        start -= 1
    # Start at a prompt, unless that would give up most of what fits.
    early = range(start, (start + len(steps) + 1) // 2)
    start = next((n for n in early if role_of(steps[n]) == "user"), start)
    return start, Message("summary", text, start_of(steps[start - 1]))


def _parts(step: Step) -> list[Message] | list[Call]:
    return [step] if isinstance(step, Message) else step


def _output(part: Message | Call) -> str:
    """Return the tool output in a call or a message, unless the person speaks in it."""
    if isinstance(part, Call):
        return part.output if len(part.result_marks) <= 1 else ""
    is_quoted_output = [mark["kind"] for mark in part.marks] == ["tool_result"]
    return part.text if is_quoted_output or part.text == LEFT_OUT else ""


def _size(step: Step) -> int:
    if isinstance(step, Message):
        return size(step.text) + _OVERHEAD_BYTES
    return sum(size(json_text(c.arguments)) + size(c.output) + 2 * _OVERHEAD_BYTES for c in step)
