"""Merges turns that bring their own refs, as those of an export do, into a stored session."""

from sinks.rows import ABANDONED, INHERITED, PRUNED_TEXT, TurnRow
from sinks.sqlite.session_turns import SessionTurns


class ImportedTurns:
    """The turns that are being imported into one session. Call `place` after each batch."""

    def __init__(self, turns: SessionTurns) -> None:
        self._turns = turns
        self._last_part: dict[TurnRow, TurnRow] = {}  # an origin's last stored message so far
        self._belongs_after: dict[TurnRow, TurnRow] = {}

    def add(self, new: TurnRow, same_key: TurnRow | None, origin: TurnRow | None) -> None:
        """Merge a turn from another store, which may add to a stored turn but never shortens it."""
        self._merge(new, same_key, origin)
        if origin and origin.id:
            self._note_place(new, origin)

    def _merge(self, new: TurnRow, same_key: TurnRow | None, origin: TurnRow | None) -> None:
        known = self._turns.by_ref.get(new.ref)
        if known is None and same_key and same_key.digest == new.digest:
            known = same_key
        if known is None and origin and origin.id:  # the session has not gone on
            self._turns.session.last_position += 1
            self._turns.add(new, self._turns.session.last_position)
            return
        if known is None:
            self._turns.append(new)
            return
        self._turns.set_flags(known, known.flags | new.flags & (ABANDONED | INHERITED))
        if (known.kind, new.kind) == ("user", "context"):  # since found to be machine text
            self._turns.replace(known, new)
        elif known.digest == new.digest or new.text.startswith(
            known.text.removeprefix(PRUNED_TEXT)
        ):
            self._turns.update(known, new)

    def _note_place(self, new: TurnRow, origin: TurnRow) -> None:
        """Note that an imported message belongs after its stored origin and earlier parts."""
        if new.position:
            self._belongs_after[new] = self._last_part.get(origin, origin)
        else:
            self._last_part[origin] = self._turns.by_ref.get(new.ref, origin)

    def place(self) -> None:
        """Move imported messages to their origins, and number the session's turns again."""
        if not self._belongs_after:
            return
        session = self._turns.session
        places = {
            turn: self._belongs_after.get(turn, turn).position
            for turn in self._turns.by_position.values()
        }
        session.aligned_to = sum(place <= session.aligned_to for place in places.values())
        session.aligning_until = sum(place <= session.aligning_until for place in places.values())
        in_order = sorted(places, key=lambda turn: (places[turn], turn.position))
        for position, turn in enumerate(in_order, 1):
            self._turns.move(turn, position)
        session.last_position = len(in_order)
        self._belongs_after.clear()
