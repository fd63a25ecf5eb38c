"""Links a message to the tool call or result that it was taken from, which holds the same words.

The link is not stored. Such a message follows its origin, and its key is made from the origin's.
"""

from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter

from pipeline.kinds import MESSAGE_KINDS
from pipeline.model import Batch, Turn, part_keys
from sinks.history import History
from sinks.rows import TurnRow

_TOOL_KINDS = ("tool_call", "tool_result")


def linked(turns: Iterable[TurnRow], is_covered: Callable[[TurnRow], bool]) -> Iterator[TurnRow]:
    """Yield a session's turns that are not covered, but share their words with one that is."""
    for origin, *messages in _runs(turns):
        if len({is_covered(turn) for turn in (origin, *messages)}) > 1:
            group = _group(origin, messages)
            if any(map(is_covered, group)):
                yield from (turn for turn in group if not is_covered(turn))


def quoting(
    history: History, turns: Iterable[TurnRow], is_covered: Callable[[TurnRow], bool]
) -> Iterator[TurnRow]:
    """Yield each result, with its messages, that quotes a covered message from its own call.

    An approval repeats the plan, and an answer repeats the question.
    """
    openings: dict[int, list[str]] = {}  # by call, the first lines of its covered messages
    for origin, *messages in _runs(turns):
        if origin.kind == "tool_call":
            if messages and any(map(is_covered, (origin, *messages))):
                group = _group(origin, messages)
                if any(map(is_covered, group)):
                    texts = (text for _, text in history.texts(group[1:]))
                    openings[origin.call] = [text.strip().partition("\n")[0] for text in texts]
        elif lines := openings.pop(origin.call, None):
            group = _group(origin, messages)
            if any(line in text for _, text in history.texts(group) for line in lines if line):
                yield from (turn for turn in group if not is_covered(turn))


def _group(origin: TurnRow, messages: list[TurnRow]) -> list[TurnRow]:
    """Return a call or result, and then those of the messages that were taken from it."""
    keys = part_keys(origin.key)
    return [origin, *(message for message in messages if message.key in keys)]


def _runs(turns: Iterable[TurnRow]) -> list[list[TurnRow]]:
    """Return each call or result, with the messages between it and the next."""
    runs = []
    for turn in sorted(turns, key=attrgetter("position")):
        if turn.kind in _TOOL_KINDS:
            runs.append([turn])
        elif runs and turn.kind in MESSAGE_KINDS:
            runs[-1].append(turn)
    return runs


def restore_origins(batch: Batch) -> None:
    """Set the origin of imported messages, which an export does not give."""
    origin = None
    keys: set[int] = set()
    for turn in batch.changes:
        if not isinstance(turn, Turn):
            continue
        if turn.ref is None or turn.restored:  # a source's batch
            return
        if turn.kind in _TOOL_KINDS:
            origin = turn.key
            keys = set()
        elif origin is not None and turn.kind in MESSAGE_KINDS:
            keys = keys or part_keys(origin)
            if turn.key in keys:
                turn.origin = origin
