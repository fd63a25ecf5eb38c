"""Applies a source's changes to the stored turns of one session, without touching the database.

Most changes append a turn. But a transcript is read again from its start if it was moved or
rewritten, or is kept in a database, and its turns are then aligned with the stored ones.

A turn that is stored already keeps its row and its ref. It is matched by its key or, if that key
only counts records, by its kind and text.

A stored turn that this reading has not come to is *unmatched*. It stays as it is until a new
message takes its place, and is then abandoned.

A new version of a source may find more turns in the same records, or fewer, or give one another
kind or text. In such a *reparsed* batch a new turn is inserted where the reading stands, unless it
was said after the stored ones. To keep that linear, the unmatched turns are moved far ahead once,
and each is moved back as it is reached. The session is in order after every batch.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from pipeline.kinds import MESSAGE_KINDS, Kind
from pipeline.model import Batch, Effect, Inherit, Turn
from pipeline.quotations import PLACEHOLDER_START, without_pastes
from pipeline.refs import TURN_MASK
from pipeline.text import digest
from sinks.rows import (
    ABANDONED,
    FAILED,
    FORGOTTEN,
    INHERITED,
    POSITIONAL,
    PRUNED,
    PRUNED_TEXT,
    ForgetRules,
    SessionRow,
    TurnRow,
)
from sinks.sqlite.reparse import Reparse

MAX_TITLE = 200
GAP = 1 << 20  # the positions that are freed at a time, to insert turns in


class Timeline:
    """One session's turns in memory, with a record of what has to be written.

    `stored` must hold the turns that the changes name. It must hold the unmatched turns too, unless
    every arriving turn is found by its key and more are to come. A turn whose text may be replaced
    must have its text loaded. `Reparse` says what a reparsed batch needs, and a message that is
    imported with its origin needs every turn.
    """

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
        self._stored = stored
        self._forgotten = forgotten
        self._by_key = {turn.key: turn for turn in stored}
        self._by_ref = {turn.ref: turn for turn in stored}
        self._by_position = {turn.position: turn for turn in stored}
        self._by_text: dict[tuple[str, int], list[TurnRow]] | None = None
        self._reparse: Reparse | None = None
        self._last_part: dict[TurnRow, TurnRow] = {}  # an origin's last stored message so far
        self._belongs_after: dict[TurnRow, TurnRow] = {}

    def apply(self, batch: Batch, now: int) -> None:
        """Apply a batch's changes. `now` is the time of last resort for a turn that has none."""
        session = self.session
        self._update_session(batch)
        if batch.restart:
            session.aligned_to = 0
            session.aligning_until = session.last_position
            self._by_text = None
        self._reparse = None
        if batch.reparsed and session.aligned_to < session.aligning_until:
            self._reparse = Reparse(batch, filter(self._is_unmatched, self._by_position.values()))
        inherited_to = 0
        for change in batch.changes:
            if isinstance(change, Turn):
                self._apply_turn(change, now)
            elif isinstance(change, Effect):
                call = self._by_key.get(change.key)
                if call and not call.flags & FORGOTTEN:
                    self.effects.append((call, change))
            elif isinstance(change, Inherit):
                inherited_to = self._read_to
            elif first := self._by_key.get(change.key):  # a rewind
                self._flag(ABANDONED, first.position, self._read_to)
        if inherited_to:
            self._flag(INHERITED, 1, inherited_to)
        if self._belongs_after:
            self._place_imported()
        if batch.final and self._reparse:
            self._close_gap(self._reparse)
        # With no changes, the unmatched turns were not loaded and we cannot tell.
        is_tail_loaded = batch.changes or batch.restart or batch.reparsed
        if batch.final and is_tail_loaded and not self._has_live_tail():
            session.aligned_to = session.aligning_until = 0

    def _update_session(self, batch: Batch) -> None:
        session = self.session
        described = batch.session
        session.cwd = described.cwd or session.cwd
        session.project = described.project or session.project
        session.relation = described.relation or session.relation
        if described.parent and described.parent != session.native_id:
            session.parent = f"{session.agent}:{described.parent}"
        if described.title and session.title != "":
            session.title = " ".join(described.title.split())[:MAX_TITLE] or None

    @property
    def _has_diverged(self) -> bool:
        """Whether turns have been appended since this reading began."""
        return self.session.last_position > self.session.aligning_until

    @property
    def _read_to(self) -> int:
        """The position of the last turn that this reading has reached."""
        session = self.session
        return session.last_position if self._has_diverged else session.aligned_to

    def _is_unmatched(self, turn: TurnRow) -> bool:
        return self.session.aligned_to < turn.position <= self.session.aligning_until

    def _has_live_tail(self) -> bool:
        """Return whether any unmatched turn has not been abandoned."""
        return any(self._is_unmatched(turn) and not turn.flags & ABANDONED for turn in self._stored)

    def _apply_turn(self, turn: Turn, now: int) -> None:
        """Import, update, align or append an arriving turn."""
        session = self.session
        flags = (
            (POSITIONAL if turn.positional else 0)
            | (FAILED if turn.failed else 0)
            | (ABANDONED if turn.abandoned else 0)
            | (INHERITED if turn.inherited else 0)
        )
        at = turn.at or session.updated_at or now
        ref = turn.key & TURN_MASK if turn.ref is None else turn.ref
        # The arguments are positional because this runs for every captured turn, and keywords
        # would make the call over twice as slow. The zeros are filled in when it is stored.
        new = TurnRow(
            0,  # id
            session.id,
            0,  # position
            turn.key,
            ref,
            turn.kind,
            at,
            flags,
            digest(turn.text),
        )
        new.call = turn.call
        new.layout = turn.layout
        new.text = turn.text
        new.branch = turn.branch or ""
        known = self._by_key.get(new.key)
        origin = None if turn.origin is None else self._by_key.get(turn.origin)
        if origin and origin.flags & FORGOTTEN:  # it held the same words
            blank(new)
        if turn.ref is not None:
            self._import(new, known, origin)
            if origin and origin.id:
                self._note_place(new, origin)
        elif known and not self._is_unmatched(known) and not _is_reused(known, new):
            self._update(known, new)
        elif session.aligned_to < session.aligning_until:
            if not (self._reparse and self._realign(self._reparse, turn, new, known)):
                self._align(new, known)
                if self._reparse and not self._has_diverged:
                    self._reparse.pass_to(session.aligned_to)
        else:
            if known:
                self._retire_key(known)
            self._append(new)

    def _import(self, new: TurnRow, same_key: TurnRow | None, origin: TurnRow | None) -> None:
        """Merge a turn from another store, which may add to a stored turn but never shortens it."""
        known = self._by_ref.get(new.ref)
        if known is None and same_key and same_key.digest == new.digest:
            known = same_key
        if known is None and origin and origin.id:  # the session has not gone on
            self.session.last_position += 1
            self._add(new, self.session.last_position)
            return
        if known is None:
            self._append(new)
            return
        self._set_flags(known, known.flags | new.flags & (ABANDONED | INHERITED))
        if (known.kind, new.kind) == ("user", "context"):  # since found to be machine text
            self._replace(known, new)
        elif known.digest == new.digest or new.text.startswith(
            known.text.removeprefix(PRUNED_TEXT)
        ):
            self._update(known, new)

    def _note_place(self, new: TurnRow, origin: TurnRow) -> None:
        """Note that an imported message belongs after its stored origin and earlier parts."""
        if new.position:
            self._belongs_after[new] = self._last_part.get(origin, origin)
        else:
            self._last_part[origin] = self._by_ref.get(new.ref, origin)

    def _place_imported(self) -> None:
        """Move imported messages to their origins, and number the session's turns again."""
        session = self.session
        places = {
            turn: self._belongs_after.get(turn, turn).position
            for turn in self._by_position.values()
        }
        session.aligned_to = sum(place <= session.aligned_to for place in places.values())
        session.aligning_until = sum(place <= session.aligning_until for place in places.values())
        in_order = sorted(places, key=lambda turn: (places[turn], turn.position))
        for position, turn in enumerate(in_order, 1):
            self._move(turn, position)
        session.last_position = len(in_order)
        self._belongs_after.clear()

    def _realign(
        self, reparse: Reparse, turn: Turn, new: TurnRow, same_key: TurnRow | None
    ) -> bool:
        """Match or insert a reparsed turn. Return False if the transcript itself has changed."""
        known = reparse.counterpart(turn, new, same_key, self._is_unmatched)
        if known is None and (self._has_diverged or not reparse.was_overlooked(turn)):
            self._close_gap(reparse)
            return False
        if same_key and same_key is not known:
            self._retire_key(same_key)
        if known is None:
            self._insert(reparse, new)
            return True
        if known is not same_key:
            self._rekey(known, new.key)
        if self._has_diverged:
            self._move_to_end(known)
        else:
            self._reach(reparse, known)
        kept_flags = known.flags & (FORGOTTEN | PRUNED | INHERITED)
        self._set_flags(known, kept_flags | new.flags & ~FORGOTTEN)
        if turn is reparse.last_turn and reparse.unmatched and new.kind == "assistant":
            self._update(known, new)  # the file was cut short, perhaps within this reply
        else:
            self._replace(known, new)
            if known in self.replaced:
                self.reworded.add(known)
        return True

    def _reach(self, reparse: Reparse, known: TurnRow) -> None:
        """Advance the reading to a turn. Any that the source no longer gives keep their place."""
        session = self.session
        reached = None
        while reached is not known:
            reached = reparse.unmatched.popleft()
            session.aligned_to += 1
            self._move(reached, session.aligned_to)
        if not reparse.unmatched:
            session.last_position = session.aligning_until = session.aligned_to

    def _insert(self, reparse: Reparse, new: TurnRow) -> None:
        """Add a turn where the reading stands, before the unmatched ones."""
        session = self.session
        if session.aligned_to + 1 in self._by_position:
            for turn in reparse.unmatched:
                self._move(turn, turn.position + GAP)
            session.last_position = session.aligning_until = session.aligning_until + GAP
        session.aligned_to += 1
        self._add(new, session.aligned_to)

    def _close_gap(self, reparse: Reparse) -> None:
        """Move the unmatched turns back to just after the matched ones."""
        session = self.session
        end = session.aligned_to + len(reparse.unmatched)
        if self._has_diverged or session.last_position == end:  # it is closed already
            return
        for position, turn in enumerate(reparse.unmatched, session.aligned_to + 1):
            self._move(turn, position)
        session.last_position = session.aligning_until = end

    def _align(self, new: TurnRow, same_key: TurnRow | None) -> None:
        """Match a turn that is read again with a stored one, or append it if there is none."""
        session = self.session
        known = self._counterpart(new, same_key)
        if same_key and same_key is not known:
            self._retire_key(same_key)
        if known is None:
            if new.kind in MESSAGE_KINDS:
                self._abandon_unmatched()
            self._append(new)
            return
        if known is not same_key:
            if known.kind in MESSAGE_KINDS and self._skips_messages(known):
                self._abandon_unmatched()
                self._move_to_end(known)
            self._rekey(known, new.key)
        if self._is_unmatched(known):
            if self._has_diverged:
                self._move_to_end(known)
            else:
                session.aligned_to = known.position
        self._set_flags(known, known.flags & (FORGOTTEN | PRUNED | INHERITED) | new.flags)
        self._update(known, new)

    def _counterpart(self, new: TurnRow, same_key: TurnRow | None) -> TurnRow | None:
        """Return the unmatched stored turn that is the same as this one, if there is one."""
        is_same = same_key and self._is_unmatched(same_key) and _is_same_turn(same_key, new)
        found = same_key if is_same else self._same_text(new)
        if found is None:
            return None
        # Where the order has broken, a "yes" at another time is another "yes".
        is_out_of_order = (self._has_diverged and found.flags & ABANDONED) or (
            found is not same_key and self._skips_messages(found)
        )
        is_positional = (found.flags | new.flags) & POSITIONAL
        return None if is_out_of_order and is_positional and found.at != new.at else found

    def _skips_messages(self, found: TurnRow) -> bool:
        """Return whether live messages lie between the last matched turn and this one.

        If a file has only lost its beginning, none are skipped, because nothing took their place.
        """
        matched_to = self.session.aligned_to
        if not matched_to or found.position == matched_to + 1:
            return False
        return any(map(_is_live_message, self._between(matched_to + 1, found.position - 1)))

    def _between(self, first: int, last: int) -> Iterator[TurnRow]:
        """Yield the loaded turns from one position to another, by whichever scan is shorter."""
        loaded = self._by_position
        if last - first < len(loaded):
            return (loaded[place] for place in range(first, last + 1) if place in loaded)
        return (turn for place, turn in loaded.items() if first <= place <= last)

    def _same_text(self, new: TurnRow) -> TurnRow | None:
        """Return the first unmatched turn with the same kind and text, if a key is positional."""
        if self._by_text is None:
            self._by_text = defaultdict(list)
            for turn in sorted([*self._stored, *self.added], key=lambda turn: -turn.position):
                self._by_text[turn.kind, turn.digest].append(turn)
        candidates = self._by_text.get((new.kind, new.digest), [])
        while candidates and not self._is_unmatched(candidates[-1]):
            candidates.pop()
        # Two ids of the agent's own that differ are two turns, whatever they say.
        if candidates and (candidates[-1].flags | new.flags) & POSITIONAL:
            return candidates[-1]
        return None

    def _abandon_unmatched(self) -> None:
        unmatched = (ABANDONED, self.session.aligned_to + 1, self.session.aligning_until)
        if self.flagged[-1:] != [unmatched]:
            self._flag(*unmatched)

    def _append(self, new: TurnRow) -> None:
        session = self.session
        session.last_position += 1
        self._add(new, session.last_position)
        session.branch = new.branch or session.branch
        session.ended = 0

    def _add(self, new: TurnRow, position: int) -> None:
        session = self.session
        if self._forgotten and self._forgotten.cover(session, new):
            blank(new)
        new.position = position
        while new.ref in self._by_ref:
            new.ref = digest(f"{new.ref}/{new.digest}/{new.position}") & TURN_MASK
        session.started_at = min(new.at, session.started_at or new.at)
        session.updated_at = max(new.at, session.updated_at or new.at)
        self._by_key[new.key] = self._by_ref[new.ref] = self._by_position[new.position] = new
        self.added.append(new)

    def _update(self, known: TurnRow, new: TurnRow) -> None:
        """Give a known turn the text that has arrived, unless that is only a shorter part of it."""
        # A truncated file takes nothing from a reply.
        is_cut = known.digest != new.digest and known.text.startswith(new.text)
        if known.kind == new.kind and not is_cut:
            self._replace(known, new)

    def _replace(self, known: TurnRow, new: TurnRow) -> None:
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

    def _move_to_end(self, turn: TurnRow) -> None:
        self.session.last_position += 1
        self._move(turn, self.session.last_position)

    def _move(self, turn: TurnRow, position: int) -> None:
        if turn.position != position:
            if self._by_position.get(turn.position) is turn:
                del self._by_position[turn.position]
            turn.position = position
            self._by_position[position] = turn
            self._mark_changed(turn)

    def _retire_key(self, turn: TurnRow) -> None:
        """Give a turn a new key, because its old one now belongs to another turn."""
        self._rekey(turn, digest(f"{turn.key}/{turn.position}"))

    def _rekey(self, turn: TurnRow, key: int) -> None:
        if self._by_key.get(turn.key) is turn:
            del self._by_key[turn.key]
        turn.key = key
        self._by_key[key] = turn
        self._mark_changed(turn)

    def _set_flags(self, turn: TurnRow, flags: int) -> None:
        if turn.flags != flags:
            turn.flags = flags
            self._mark_changed(turn)

    def _flag(self, flag: int, first: int, last: int) -> None:
        """Flag a range of positions: loaded turns now, and the others when the commit is made."""
        self.flagged.append((flag, first, last))
        for turn in self._between(first, last):
            self._set_flags(turn, turn.flags | flag)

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


def _is_same_turn(stored: TurnRow, new: TurnRow) -> bool:
    """Return whether two turns with the same key are the same turn."""
    if stored.kind != new.kind:
        return False
    if stored.digest == new.digest or not (stored.flags | new.flags) & POSITIONAL:
        return True
    if stored.flags & (FORGOTTEN | PRUNED):  # it may have grown, or be redacted differently now
        return stored.at == new.at
    if _differs_in_quotation(stored, new):
        return True
    start, was_redacted, _ = stored.text.partition("[REDACTED:")
    if was_redacted and stored.at == new.at and new.text.startswith(start):
        return True  # under rules that took more than today's do
    grew_or_shrank = new.text.startswith(stored.text) or stored.text.startswith(new.text)
    return bool(stored.text) and grew_or_shrank


def _differs_in_quotation(stored: TurnRow, new: TurnRow) -> bool:
    """Return whether two texts differ only in how much was taken for Agent Memory's own output.

    An earlier version of a source may have left out more of it, or less.
    """
    old_start, was_replaced, _ = stored.text.partition(PLACEHOLDER_START)
    new_start, is_replaced, _ = new.text.partition(PLACEHOLDER_START)
    if not (was_replaced or is_replaced) or stored.call != new.call:
        return False
    if was_replaced and stored.kind not in MESSAGE_KINDS:
        return new_start.startswith(old_start)
    starts_alike = new_start.startswith(old_start) or old_start.startswith(new_start)
    return (starts_alike and stored.at == new.at) or without_pastes(stored.text) == new.text


def _is_reused(stored: TurnRow, new: TurnRow) -> bool:
    """Return whether a key that only counts records now belongs to another turn."""
    if not stored.flags & POSITIONAL:
        return False
    if stored.flags & ABANDONED:
        return (stored.digest, stored.at) != (new.digest, new.at)
    # A reply that grows keeps its time, but redaction may change how it begins.
    return stored.at != new.at and not _is_same_turn(stored, new)


def _is_live_message(turn: TurnRow) -> bool:
    return turn.kind in MESSAGE_KINDS and not turn.flags & ABANDONED
