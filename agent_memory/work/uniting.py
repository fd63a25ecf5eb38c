"""One task that has gone on in two stores, made one again."""

from collections.abc import Iterator

from agent_memory.work.model import Event, Iteration
from agent_memory.work.records import Whole


def is_within(part: Whole, whole: Whole) -> bool:
    return set(map(_event_key, part.events)) <= set(map(_event_key, whole.events))


def united(ours: Whole, theirs: Whole) -> Whole:
    """Every attempt and event of both, and the state of the one that was changed last."""
    is_ahead = is_within(ours, theirs)
    later = theirs if is_ahead or theirs.task.updated_at > ours.task.updated_at else ours
    # Of two copies of an attempt, the one that its holder reported on says more.
    copies = sorted(
        [*theirs.iterations, *ours.iterations],
        key=lambda each: (each.outcome != "running", each.outcome != "interrupted"),
    )
    attempts = dict(sorted({_attempt_key(each): each for each in copies}.items()))
    numbers = {key: number for number, key in enumerate(attempts, 1)}
    iterations = [each._replace(number=numbers[key]) for key, each in attempts.items()]
    for place, each in enumerate(iterations):
        if each.outcome == "running" and not (later.task.owner and each is iterations[-1]):
            iterations[place] = each._replace(outcome="interrupted", ended_at=later.task.updated_at)
    events = {_event_key(e): e for side in (theirs, ours) for e in _renumbered(side, numbers)}
    task = later.task
    task.version = max(ours.task.version, theirs.task.version) + (not is_ahead)
    task.epoch = max(ours.task.epoch, theirs.task.epoch)
    trail = list(events.values()) if is_ahead else [events[key] for key in sorted(events)]
    return Whole(task, later.depends_on, iterations, trail)


def _renumbered(side: Whole, numbers: dict[tuple[int, str], int]) -> Iterator[Event]:
    new = {each.number: numbers[_attempt_key(each)] for each in side.iterations}
    for event in side.events:
        number = new.get(event.details.get("iteration", 0))
        yield event._replace(details=event.details | {"iteration": number}) if number else event


def _event_key(event: Event) -> tuple[int, int, str, str]:
    return event.at, event.version, event.action, event.session or event.identity


def _attempt_key(iteration: Iteration) -> tuple[int, str]:
    return iteration.started_at, iteration.session or iteration.owner
