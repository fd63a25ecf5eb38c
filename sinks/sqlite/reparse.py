"""Realigns a session's stored turns with what a new version of its source reads.

A new version may find more turns in the same records, or fewer, or give one another kind or text.
In such a *reparsed* batch a new turn is inserted where the reading stands, unless it was said after
the stored ones. To keep that linear, the unmatched turns are moved far ahead once, and each is
moved back as it is reached. The session is in order after every batch.
"""

from collections import defaultdict, deque
from collections.abc import Sequence
from operator import attrgetter

from pipeline.model import Batch, Turn
from pipeline.text import digest
from sinks.rows import ABANDONED, FORGOTTEN, INHERITED, POSITIONAL, PRUNED, TurnRow
from sinks.sqlite.session_turns import SessionTurns

GAP = 1 << 20  # the positions that are freed at a time, to insert turns in
_SPARE_TURNS = 256  # loaded beyond those that a batch is expected to reach


class Reparse:
    """One reparsed batch, and the stored turns that it has not reached.

    `stored` must hold the last of those turns, and all of them up to `reach`. For a final batch it
    must hold every one.
    """

    def __init__(self, batch: Batch, stored: SessionTurns) -> None:
        turns = batch.turns
        unmatched = filter(stored.is_unmatched, stored.by_position.values())
        self._turns = stored
        self._unmatched = deque(sorted(unmatched, key=attrgetter("position")))
        self._last_turn = turns[-1] if turns and batch.final else None
        self._latest = max((turn.at for turn in self._unmatched), default=0)
        self._arriving = {(digest(turn.text), turn.at) for turn in turns}
        self._by_text: dict[tuple[int, int | None], deque[TurnRow]] = defaultdict(deque)
        for turn in self._unmatched:
            self._by_text[turn.digest, turn.at].append(turn)

    def realign(self, turn: Turn, new: TurnRow, same_key: TurnRow | None) -> bool:
        """Match or insert a reparsed turn. Return False if the transcript itself has changed."""
        known = self._counterpart(turn, new, same_key)
        if known is None and (self._turns.has_diverged or not self._was_overlooked(turn)):
            self.close_gap()
            return False
        if same_key and same_key is not known:
            self._turns.retire_key(same_key)
        if known is None:
            self._insert(new)
            return True
        if known is not same_key:
            self._turns.rekey(known, new.key)
        if self._turns.has_diverged:
            self._turns.move_to_end(known)
        else:
            self._reach(known)
        kept_flags = known.flags & (FORGOTTEN | PRUNED | INHERITED)
        self._turns.set_flags(known, kept_flags | new.flags & ~FORGOTTEN)
        if turn is self._last_turn and self._unmatched and new.kind == "assistant":
            self._turns.update(known, new)  # the file was cut short, perhaps within this reply
        else:
            self._turns.replace(known, new)
            if known in self._turns.replaced:
                self._turns.reworded.add(known)
        return True

    def _reach(self, known: TurnRow) -> None:
        """Advance the reading to a turn. Any that the source no longer gives keep their place."""
        session = self._turns.session
        reached = None
        while reached is not known:
            reached = self._unmatched.popleft()
            session.aligned_to += 1
            self._turns.move(reached, session.aligned_to)
        if not self._unmatched:
            session.last_position = session.aligning_until = session.aligned_to

    def _insert(self, new: TurnRow) -> None:
        """Add a turn where the reading stands, before the unmatched ones."""
        session = self._turns.session
        if session.aligned_to + 1 in self._turns.by_position:
            for turn in self._unmatched:
                self._turns.move(turn, turn.position + GAP)
            session.last_position = session.aligning_until = session.aligning_until + GAP
        session.aligned_to += 1
        self._turns.add(new, session.aligned_to)

    def close_gap(self) -> None:
        """Move the unmatched turns back to just after the matched ones."""
        session = self._turns.session
        end = session.aligned_to + len(self._unmatched)
        if self._turns.has_diverged or session.last_position == end:  # it is closed already
            return
        for position, turn in enumerate(self._unmatched, session.aligned_to + 1):
            self._turns.move(turn, position)
        session.last_position = session.aligning_until = end

    def _counterpart(self, turn: Turn, new: TurnRow, same_key: TurnRow | None) -> TurnRow | None:
        """Return the unmatched turn that was made from the same record, if there is one."""
        is_unmatched = self._turns.is_unmatched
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

    def _was_overlooked(self, turn: Turn) -> bool:
        """Return whether a new turn's record was already there when the stored turns were read."""
        if turn.origin is not None or (turn.at and turn.at <= self._latest):
            return bool(self._unmatched)
        return bool(self._unmatched) and self._arrives(self._unmatched[0])

    def pass_to(self, position: int) -> None:
        """Drop the turns up to a position, which have been matched by other means."""
        while self._unmatched and self._unmatched[0].position <= position:
            self._unmatched.popleft()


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
