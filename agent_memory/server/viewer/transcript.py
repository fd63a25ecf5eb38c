"""One page of a session: which turns, paired and grouped as they are shown."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from agent_memory.core.times import local_time
from agent_memory.server.viewer.calls import Call, read_call
from pipeline.kinds import MESSAGE_KINDS
from sinks.effects import MAX_TURNS_TO_RESULT
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, FAILED, INHERITED, SessionRow, TurnRow

PAGE_STEPS = 100
PAGE_CHARS = 50_000  # of the text that is sent with a page
MESSAGE_CHARS = 20_000  # shown of a message, unless it is the one asked for
FOLDED_CHARS = 1_000  # a fold with more is filled when it is opened
OPENED_CHARS = 200_000  # beyond this there is only the link to the plain text
STEPS_BEFORE_FOCUS = 12
LIVE_PAGES = 3  # what a followed page may grow to, before it starts again from the latest turns

_REACH = 2 * LIVE_PAGES * PAGE_STEPS + MAX_TURNS_TO_RESULT + 1  # a step has up to two turns


@dataclass(eq=False)
class Step:
    """A turn and, if it is a tool call, its result."""

    session: SessionRow
    turn: TurnRow
    result: TurnRow | None = None
    subagents: list[SessionRow] = field(default_factory=list)  # those that began next

    @property
    def turns(self) -> list[TurnRow]:
        return [self.turn, self.result] if self.result else [self.turn]

    @property
    def ref(self) -> str:
        return ref_of(self.session, self.turn)

    @property
    def is_message(self) -> bool:
        return self.turn.kind in MESSAGE_KINDS

    @property
    def is_small(self) -> bool:
        return sum(turn.size for turn in self.turns) <= FOLDED_CHARS

    @property
    def failed(self) -> bool:
        return any(turn.flags & FAILED for turn in self.turns)

    @property
    def lineage(self) -> str:
        flags = self.turn.flags
        return "abandoned" if flags & ABANDONED else "inherited" if flags & INHERITED else ""

    @cached_property
    def call(self) -> Call:
        return read_call(self.turn.text, self.session.cwd)

    def holds(self, turn: TurnRow | None) -> bool:
        return turn is not None and any(turn.id == each.id for each in self.turns)


class Window(NamedTuple):
    steps: list[Step]
    before: list[Step]  # the nearest
    after: list[Step]
    earlier: int  # how many turns in all
    later: int

    def runs(self) -> list[tuple[str, list[Step]]]:
        """Consecutive steps of the same lineage."""
        return [(name, list(run)) for name, run in groupby(self.steps, lambda step: step.lineage)]

    def first_of_each_day(self) -> set[Step]:
        """Of the messages that are not folded away."""
        messages = (step for step in self.steps if step.is_message and not step.lineage)
        return {
            next(day) for _, day in groupby(messages, lambda step: local_time(step.turn.at, "%F"))
        }

    def step_of(self, turn: TurnRow | None) -> Step | None:
        return next((step for step in self.steps if step.holds(turn)), None)


class Transcript:
    """The steps near a turn's position, or near either end: at 0, or beyond the last.

    So a page costs the same however long its session is.
    """

    def __init__(self, history: History, session: SessionRow, position: int) -> None:
        self.history, self.session = history, session
        self.steps = _paired(session, history.stretch(session, position, _REACH))
        places = {t.position: place for place, step in enumerate(self.steps) for t in step.turns}
        self._place = places.get(position, len(self.steps) if position else 0)

    def onward(self, pages: int = 1) -> Window:
        return self._window(0, self._fitting(self.steps[self._place :], pages))

    def backward(self) -> Window:
        if not self._place:
            return self.onward()
        return self._window(self._fitting(self.steps[: self._place][::-1]), 0)

    def around(self) -> Window:
        before = self._fitting(self.steps[: self._place][::-1][:STEPS_BEFORE_FOCUS])
        return self._window(before, self._fitting(self.steps[self._place :]))

    def _window(self, before: int, after: int) -> Window:
        start, end = self._place - before, self._place + after
        self._place_subagents()
        session, count = self.session, self.history.turn_count
        earlier = count(session, 0, self.steps[start].turn.position - 1)
        rest = self.steps[end:]
        later = count(session, rest[0].turn.position, session.last_position) if rest else 0
        return Window(self.steps[start:end], self.steps[:start], rest, earlier, later)

    def _place_subagents(self) -> None:
        """Each goes after the last step that came before its start."""
        times = list(accumulate((step.turn.at for step in self.steps), max))
        for child in self.history.children_of(self.session):
            if child.relation == "subagent":
                place = max(0, bisect_right(times, child.started_at or 0) - 1)
                self.steps[place].subagents.append(child)

    def _fitting(self, steps: list[Step], pages: int = 1) -> int:
        """How many of these make the pages. Their text is loaded, but for large tool output."""
        room, steps = pages * PAGE_CHARS, steps[: pages * PAGE_STEPS]
        texts = self.history.texts(turn for step in steps for turn in _sent(step))
        for count, step in enumerate(steps, 1):
            for _ in _sent(step):
                _keep(*next(texts))
            if step.is_message or step.is_small:
                room -= min(MESSAGE_CHARS, sum(turn.size for turn in step.turns))
            if room <= 0:
                return count
        return len(steps)


def single_step(history: History, session: SessionRow, turn: TurnRow) -> Step:
    steps = _paired(session, history.stretch(session, turn.position, MAX_TURNS_TO_RESULT + 1))
    return in_full(history, next(step for step in steps if step.holds(turn)))


def in_full(history: History, step: Step) -> Step:
    """With large output loaded too."""
    for turn, text in history.texts(step.turns):
        _keep(turn, text)
    return step


def _keep(turn: TurnRow, text: str) -> None:
    turn.text, turn.size = text[:OPENED_CHARS], len(text)


def _sent(step: Step) -> Iterator[TurnRow]:
    yield step.turn
    if step.result and step.result.size <= FOLDED_CHARS:
        yield step.result


def _paired(session: SessionRow, turns: list[TurnRow]) -> list[Step]:
    """Where an agent gives its calls no ids, a result answers the call just before it."""
    steps: list[Step] = []
    waiting: dict[tuple[int, int], Step] = {}
    for turn in turns:
        key = turn.call, turn.flags & (ABANDONED | INHERITED)
        asking = waiting.pop(key, None) if turn.kind == "tool_result" else None
        is_near = asking and turn.position - asking.turn.position <= MAX_TURNS_TO_RESULT
        if asking and is_near and (turn.call or asking is steps[-1]):
            asking.result = turn
            continue
        steps.append(Step(session, turn))
        if turn.kind == "tool_call":
            waiting[key] = steps[-1]
    return steps
