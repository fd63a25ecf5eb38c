"""Selects the turns for one viewer page of a session, and pairs tool calls with results."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, groupby
from typing import NamedTuple

from agent_memory.core.times import local_time
from agent_memory.server.viewer.calls import Call, read_call
from pipeline.kinds import MESSAGE_KINDS
from sinks.calls import stored_call
from sinks.effects import MAX_TURNS_TO_RESULT
from sinks.history import History, ref_of
from sinks.rows import ABANDONED, FAILED, INHERITED, SessionRow, TurnRow
from sources.call_arguments import guess_call

PAGE_STEPS = 100
PAGE_CHARS = 50_000  # of the text that is sent with a page
MESSAGE_CHARS = 20_000  # shown of a message, unless it is the one asked for
FOLDED_CHARS = 1_000  # a fold with more is filled when it is opened
OPENED_CHARS = 200_000  # beyond this there is only the link to the plain text
STEPS_BEFORE_FOCUS = 12
LIVE_PAGES = 3  # what a followed page may grow to
PARALLEL_STEPS = 20  # how far before its start a sub-agent's call is looked for

_REACH = 2 * LIVE_PAGES * PAGE_STEPS + MAX_TURNS_TO_RESULT + 1  # a step has up to two turns


@dataclass(eq=False)
class Step:
    """A turn and, if it is a tool call, its result."""

    session: SessionRow
    turn: TurnRow
    result: TurnRow | None = None
    subagents: list[SessionRow] = field(default_factory=list)  # those that began after this step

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
        """Whether the step's text is sent with its page, rather than when it is opened."""
        return sum(turn.size for turn in self.turns) <= FOLDED_CHARS

    @property
    def failed(self) -> bool:
        return any(turn.flags & FAILED for turn in self.turns)

    @property
    def lineage(self) -> str:
        """The word for a turn that was rewound or copied from a parent session, else ""."""
        if self.turn.flags & ABANDONED:
            return "abandoned"
        return "inherited" if self.turn.flags & INHERITED else ""

    @cached_property
    def call(self) -> Call:
        call = stored_call(self.turn, self.turn.text) or guess_call(self.turn.text)
        return read_call(call, self.session.cwd)

    def holds(self, turn: TurnRow | None) -> bool:
        """Return whether the turn is this step's own turn or its result."""
        return turn is not None and any(turn.id == each.id for each in self.turns)


class Window(NamedTuple):
    """The steps on one page, and what lies on each side of it."""

    steps: list[Step]
    before: list[Step]  # only the nearest steps
    after: list[Step]
    earlier: int  # how many turns come before the page
    later: int

    def runs(self) -> list[tuple[str, list[Step]]]:
        """Group consecutive steps that have the same lineage."""
        return [(name, list(run)) for name, run in groupby(self.steps, lambda step: step.lineage)]

    def first_of_each_day(self) -> set[Step]:
        """Return each day's first message, among those that are not folded away."""
        messages = (step for step in self.steps if step.is_message and not step.lineage)
        return {
            next(day) for _, day in groupby(messages, lambda step: local_time(step.turn.at, "%F"))
        }

    def step_of(self, turn: TurnRow | None) -> Step | None:
        """Return the step on this page that holds a turn, if one does."""
        return next((step for step in self.steps if step.holds(turn)), None)


class Transcript:
    """The steps near one position in a session: a turn's, 0, or one beyond the last turn.

    Only those are read, so a page costs the same however long its session is.
    """

    def __init__(self, history: History, session: SessionRow, position: int) -> None:
        self.history = history
        self.session = session
        self.steps = _pair_results(session, history.turns_around(session, position, _REACH))
        places = {
            turn.position: place for place, step in enumerate(self.steps) for turn in step.turns
        }
        self._place = places.get(position, len(self.steps) if position else 0)

    def forward(self, pages: int = 1, until: int | None = None) -> Window:
        """Return the window that starts at the position, and ends before position `until`."""
        steps = self.steps[self._place :]
        if until is not None:
            steps = [step for step in steps if step.turn.position < until] or steps
        return self._window(0, self._load_page(steps, pages))

    def backward(self) -> Window:
        """Return the window that ends just before the position."""
        if not self._place:
            return self.forward()
        return self._window(self._load_page(self.steps[: self._place][::-1]), 0)

    def around(self) -> Window:
        """Return the window that starts a few steps before the position."""
        before = self._load_page(self.steps[: self._place][::-1][:STEPS_BEFORE_FOCUS])
        return self._window(before, self._load_page(self.steps[self._place :]))

    def _window(self, before: int, after: int) -> Window:
        start, end = self._place - before, self._place + after
        self._place_subagents(range(start, end + PARALLEL_STEPS))
        session = self.session
        count = self.history.turn_count
        earlier = count(session, 0, self.steps[start].turn.position - 1)
        rest = self.steps[end:]
        later = count(session, rest[0].turn.position, session.last_position) if rest else 0
        return Window(
            steps=self.steps[start:end],
            before=self.steps[:start],
            after=rest,
            earlier=earlier,
            later=later,
        )

    def _place_subagents(self, near: range) -> None:
        """Attach the sub-agents that started near the page to their calls.

        If no call holds a sub-agent's prompt, it goes to the last step before it started.
        """
        times = list(accumulate((step.turn.at for step in self.steps), max))
        for child in self.history.children_of(self.session):
            place = max(0, bisect_right(times, child.started_at or 0) - 1)
            if child.relation == "subagent" and place in near:
                before = self.steps[max(0, place - PARALLEL_STEPS) : place + 1]
                (self._call_that_started(child, before) or before[-1]).subagents.append(child)

    def _call_that_started(self, child: SessionRow, steps: list[Step]) -> Step | None:
        """Return the shortest call that holds a sub-agent's first prompt, and has no sub-agent."""
        prompts = self.history.messages_back(child, "user")
        own = [turn for turn in prompts if not turn.flags & INHERITED]
        prompt = "".join(text for _, text in self.history.texts(own[-1:])).strip()
        calls = [step for step in steps if step.turn.kind == "tool_call" and not step.subagents]
        texts = self.history.texts(step.turn for step in calls)
        holding = [step for step, (_, text) in zip(calls, texts, strict=True) if prompt in text]
        return min(holding, key=lambda step: step.turn.size) if prompt and holding else None

    def _load_page(self, steps: list[Step], pages: int = 1) -> int:
        """Load the text of the steps that fit, except large output, and return how many fit."""
        room = pages * PAGE_CHARS
        steps = steps[: pages * PAGE_STEPS]
        texts = self.history.texts(turn for step in steps for turn in _turns_sent(step))
        for count, step in enumerate(steps, 1):
            for _ in _turns_sent(step):
                turn, text = next(texts)
                _set_text(turn, text)
            if step.is_message or step.is_small:
                room -= min(MESSAGE_CHARS, sum(turn.size for turn in step.turns))
            if room <= 0:
                return count
        return len(steps)


def single_step(history: History, session: SessionRow, turn: TurnRow) -> Step:
    """Return the step that holds a turn, with all its text loaded."""
    steps = _pair_results(
        session, history.turns_around(session, turn.position, MAX_TURNS_TO_RESULT + 1)
    )
    return load_in_full(history, next(step for step in steps if step.holds(turn)))


def load_in_full(history: History, step: Step) -> Step:
    """Load all of a step's text, including large output, and return the step."""
    for turn, text in history.texts(step.turns):
        _set_text(turn, text)
    return step


def _set_text(turn: TurnRow, text: str) -> None:
    turn.text = text[:OPENED_CHARS]
    turn.size = len(text)


def _turns_sent(step: Step) -> Iterator[TurnRow]:
    """Yield the turns of a step whose text is sent with the page."""
    yield step.turn
    if step.result and step.result.size <= FOLDED_CHARS:
        yield step.result


def _pair_results(session: SessionRow, turns: list[TurnRow]) -> list[Step]:
    """Make steps of turns, joining each tool result to its call.

    Where an agent gives its calls no ids, a result answers the call just before it.
    """
    steps: list[Step] = []
    waiting: dict[tuple[int, int], Step] = {}
    for turn in turns:
        key = turn.call, turn.flags & (ABANDONED | INHERITED)
        call_step = waiting.pop(key, None) if turn.kind == "tool_result" else None
        is_near = call_step and turn.position - call_step.turn.position <= MAX_TURNS_TO_RESULT
        if call_step and is_near and (turn.call or call_step is steps[-1]):
            call_step.result = turn
            continue
        steps.append(Step(session, turn))
        if turn.kind == "tool_call":
            waiting[key] = steps[-1]
    return steps
