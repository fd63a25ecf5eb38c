"""Holds one session's turns in memory, and records each edit that has to be written."""

from collections.abc import Iterator, Sequence

from pipeline.kinds import Kind
from pipeline.model import Effect
from pipeline.refs import TURN_MASK
from pipeline.text import digest
from sinks.rows import FORGOTTEN, POSITIONAL, PRUNED, ForgetRules, SessionRow, TurnRow


class SessionTurns:
    """The loaded turns of one session, and the edits that can be made to them."""

    def __init__(
        self, session: SessionRow, stored: Sequence[TurnRow], forgotten: ForgetRules
    ) -> None:
        self.session = session
        self.added: list[TurnRow] = []
        self.changed: set[TurnRow] = set()  # of the stored ones
        self.replaced: dict[TurnRow, str] = {}  # each with the text that it had
        self.old_kinds: dict[TurnRow, Kind] = {}  # of the replaced ones
        self.reworded: set[TurnRow] = set()  # the replaced ones that a new version reads otherwise
        self.flagged: list[tuple[int, int, int]] = []  # flag, first and last position
        self.effects: list[tuple[TurnRow, Effect]] = []
        self.by_key = {turn.key: turn for turn in stored}
        self.by_ref = {turn.ref: turn for turn in stored}
        self.by_position = {turn.position: turn for turn in stored}
        self._forgotten = forgotten or None  # which is quicker to test for each turn

    @property
    def has_diverged(self) -> bool:
        """Whether turns have been appended since this reading began."""
        return self.session.last_position > self.session.aligning_until

    def is_unmatched(self, turn: TurnRow) -> bool:
        """Return whether a turn was stored before this reading, which has not come to it."""
        return self.session.aligned_to < turn.position <= self.session.aligning_until

    def between(self, first: int, last: int) -> Iterator[TurnRow]:
        """Yield the loaded turns from one position to another, by whichever scan is shorter."""
        loaded = self.by_position
        if last - first < len(loaded):
            return (loaded[place] for place in range(first, last + 1) if place in loaded)
        return (turn for place, turn in loaded.items() if first <= place <= last)

    def append(self, new: TurnRow) -> None:
        """Add a turn after all the others."""
        session = self.session
        session.last_position += 1
        self.add(new, session.last_position)
        session.branch = new.branch or session.branch
        session.ended = 0

    def add(self, new: TurnRow, position: int) -> None:
        """Add a turn at a free position, blanked if a rule forgets it."""
        session = self.session
        if self._forgotten and self._forgotten.cover(session, new):
            blank(new)
        new.position = position
        while new.ref in self.by_ref:
            new.ref = digest(f"{new.ref}/{new.digest}/{new.position}") & TURN_MASK
        if not session.started_at or new.at < session.started_at:
            session.started_at = new.at
        if not session.updated_at or new.at > session.updated_at:
            session.updated_at = new.at
        self.by_key[new.key] = self.by_ref[new.ref] = self.by_position[new.position] = new
        self.added.append(new)

    def update(self, known: TurnRow, new: TurnRow) -> None:
        """Give a known turn the text that has arrived, unless that is only a shorter part of it."""
        # A truncated file takes nothing from a reply.
        is_cut = known.digest != new.digest and known.text.startswith(new.text)
        if known.kind == new.kind and not is_cut:
            self.replace(known, new)

    def replace(self, known: TurnRow, new: TurnRow) -> None:
        """Give a known turn the kind and the text that have arrived."""
        if known.flags & (FORGOTTEN | PRUNED) or new.flags & FORGOTTEN:
            return
        if known.digest == new.digest:
            known.text = new.text
            if known.kind == new.kind:
                if new.layout and new.layout != known.layout:
                    known.layout = new.layout
                    self._mark_changed(known)
                return
        if known.id:
            self.replaced.setdefault(known, known.text)
            self.old_kinds.setdefault(known, known.kind)
        known.kind = new.kind
        known.text = new.text
        known.digest = new.digest
        known.layout = new.layout
        known.branch = new.branch
        self._mark_changed(known)

    def move_to_end(self, turn: TurnRow) -> None:
        """Move a turn to after all the others."""
        self.session.last_position += 1
        self.move(turn, self.session.last_position)

    def move(self, turn: TurnRow, position: int) -> None:
        """Give a turn another position."""
        if turn.position != position:
            if self.by_position.get(turn.position) is turn:
                del self.by_position[turn.position]
            turn.position = position
            self.by_position[position] = turn
            self._mark_changed(turn)

    def retire_key(self, turn: TurnRow) -> None:
        """Give a turn a new key, because its old one now belongs to another turn."""
        self.rekey(turn, digest(f"{turn.key}/{turn.position}"))

    def rekey(self, turn: TurnRow, key: int) -> None:
        if self.by_key.get(turn.key) is turn:
            del self.by_key[turn.key]
        turn.key = key
        self.by_key[key] = turn
        self._mark_changed(turn)

    def set_flags(self, turn: TurnRow, flags: int) -> None:
        if turn.flags != flags:
            turn.flags = flags
            self._mark_changed(turn)

    def flag(self, flag: int, first: int, last: int) -> None:
        """Flag a range of positions: loaded turns now, and the others when the commit is made."""
        self.flagged.append((flag, first, last))
        for turn in self.between(first, last):
            self.set_flags(turn, turn.flags | flag)

    def _mark_changed(self, turn: TurnRow) -> None:
        if turn.id:
            self.changed.add(turn)


def blank(turn: TurnRow) -> None:
    """Make a turn's row a tombstone. The digest is kept only if the key may be reused."""
    turn.flags |= FORGOTTEN
    turn.text = ""
    turn.layout = ""
    turn.block = 0
    turn.start = 0
    turn.size = 0
    turn.digest = turn.digest if turn.flags & POSITIONAL else 0


def blank_all(turns: list[TurnRow]) -> None:
    """Make each turn's row a tombstone."""
    for turn in turns:
        blank(turn)
