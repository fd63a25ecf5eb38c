"""Tells what a new version of a source has changed from what has changed in the transcript."""

from collections import defaultdict, deque
from collections.abc import Callable, Iterable, Sequence
from operator import attrgetter

from pipeline.model import Batch, Turn
from pipeline.text import digest
from sinks.rows import ABANDONED, FORGOTTEN, POSITIONAL, PRUNED, TurnRow

_SPARE_TURNS = 256  # loaded beyond those that a batch is expected to reach


class Reparse:
    """One reparsed batch, and the stored turns that it has not reached.

    `unmatched` must hold the last of those turns, and all of them up to `reach`. For a final batch
    it must hold every one.
    """

    def __init__(self, batch: Batch, unmatched: Iterable[TurnRow]) -> None:
        turns = batch.turns
        self.unmatched = deque(sorted(unmatched, key=attrgetter("position")))
        self.last_turn = turns[-1] if turns and batch.final else None
        self._latest = max((turn.at for turn in self.unmatched), default=0)
        self._arriving = {(digest(turn.text), turn.at) for turn in turns}
        self._by_text: dict[tuple[int, int | None], deque[TurnRow]] = defaultdict(deque)
        for turn in self.unmatched:
            self._by_text[turn.digest, turn.at].append(turn)

    def counterpart(
        self,
        turn: Turn,
        new: TurnRow,
        same_key: TurnRow | None,
        is_unmatched: Callable[[TurnRow], bool],
    ) -> TurnRow | None:
        """Return the unmatched turn that was made from the same record, if there is one."""
        if same_key and not is_unmatched(same_key):
            same_key = None
        if same_key and _is_certain(same_key, turn):
            return same_key
        # A key that counts turns moves on if an earlier turn is added or left out.
        same_text = self._by_text[new.digest, turn.at]
        while same_text and not is_unmatched(same_text[0]):
            same_text.popleft()
        if same_text and turn.origin is None and (same_text[0].flags | new.flags) & POSITIONAL:
            return same_text[0]
        return same_key if same_key and self._agrees(same_key, turn) else None

    def _agrees(self, stored: TurnRow, turn: Turn) -> bool:
        """Return whether a positional turn is the stored one with its key, in text or in time."""
        if turn.origin is not None and turn.at in (None, stored.at):
            return True
        if self._arrives(stored):  # under another key
            return False
        if stored.digest == digest(turn.text) and not stored.flags & ABANDONED:
            return True
        if turn.at is not None:
            return turn.at == stored.at
        if stored.flags & (FORGOTTEN | PRUNED):
            return True
        return bool(stored.text) and (turn.text in stored.text or stored.text in turn.text)

    def _arrives(self, stored: TurnRow) -> bool:
        return not self._arriving.isdisjoint([(stored.digest, stored.at), (stored.digest, None)])

    def was_overlooked(self, turn: Turn) -> bool:
        """Return whether a new turn's record was already there when the stored turns were read."""
        if turn.origin is not None or (turn.at and turn.at <= self._latest):
            return bool(self.unmatched)
        return bool(self.unmatched) and self._arrives(self.unmatched[0])

    def pass_to(self, position: int) -> None:
        """Drop the turns up to a position, which have been matched by other means."""
        while self.unmatched and self.unmatched[0].position <= position:
            self.unmatched.popleft()


def reach(turns: Sequence[Turn], unmatched: Sequence[TurnRow], start: int, room: int) -> int:
    """Return the position up to which a `Reparse` of these turns needs the unmatched ones.

    `unmatched` has those with the turns' keys, and the last. `start` is the position of the first,
    and `room` is the number of free positions before it.
    """
    last = max(unmatched, key=attrgetter("position"))
    by_key = {turn.key: turn for turn in unmatched}
    texts = {(digest(turn.text), turn.at) for turn in turns}
    by_text = (turn.position for turn in unmatched if (turn.digest, turn.at) in texts)
    furthest = max([start + len(turns), *by_text])
    for turn in turns:
        known = by_key.get(turn.key)
        if known:
            furthest = max(furthest, known.position)
        if not (known and _is_certain(known, turn)):
            may_be_later = turn.origin is None and not (turn.at and turn.at <= last.at)
            if may_be_later or room < len(turns):  # all of them may have to move
                return last.position
    return furthest + _SPARE_TURNS


def _is_certain(stored: TurnRow, turn: Turn) -> bool:
    """Return whether a turn is certainly the stored one that has its key."""
    if not (turn.positional or stored.flags & POSITIONAL):
        return True
    is_same_time = turn.at == stored.at or (turn.at is None and not stored.flags & ABANDONED)
    return is_same_time and stored.digest == digest(turn.text)
