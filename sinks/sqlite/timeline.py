"""Applies a source's changes to the stored turns of one session, without touching the database.

Most changes append a turn. But a transcript is read again from its start if it was moved or
rewritten, or is kept in a database, and its turns are then aligned with the stored ones.

A turn that is stored already keeps its row and its ref. It is matched by its key or, if that key
only counts records, by its kind and text.

A stored turn that this reading has not come to is *unmatched*. It stays as it is until a new
message takes its place, and is then abandoned.

`reparse.py` aligns what a new version of a source reads, and `imported_turns.py` what is imported.
"""

import weakref
from collections import defaultdict
from collections.abc import Sequence

from pipeline.kinds import MESSAGE_KINDS
from pipeline.model import Batch, Effect, Inherit, RestoredThrough, Rewind, Turn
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
    ForgetRules,
    SessionRow,
    TurnRow,
)
from sinks.sqlite.imported_turns import ImportedTurns
from sinks.sqlite.reparse import Reparse
from sinks.sqlite.session_turns import SessionTurns, blank

MAX_TITLE = 200


class Timeline(SessionTurns):
    """One session's turns, to which batches are applied.

    `stored` must hold the turns that the changes name. It must hold the unmatched turns too, unless
    every arriving turn is found by its key and more are to come. A turn whose text may be replaced
    must have its text loaded. `Reparse` says what a reparsed batch needs, and a message that is
    imported with its origin needs every turn.
    """

    def __init__(
        self, session: SessionRow, stored: Sequence[TurnRow], forgotten: ForgetRules
    ) -> None:
        super().__init__(session, stored, forgotten)
        self._stored = stored
        self._by_text: dict[tuple[str, int], list[TurnRow]] | None = None
        self._reparse: Reparse | None = None
        self._restored: set[TurnRow] = set()  # the stored turns that a restored file repeats
        # A cycle of references would keep each commit's texts in memory until it was collected.
        self._imported = ImportedTurns(weakref.proxy(self))

    def apply(self, batch: Batch, now: int) -> None:
        """Apply a batch's changes. `now` is the time of last resort for a turn that has none."""
        session = self.session
        self._update_session(batch)
        if batch.restart:
            session.aligned_to = 0
            session.aligning_until = session.last_position
            self._by_text = None
        if batch.reparsed and session.aligned_to < session.aligning_until:
            self._reparse = Reparse(batch, self)
        inherited_to = 0
        for change in batch.changes:
            if isinstance(change, Turn):
                self._apply_turn(change, now)
            elif isinstance(change, Effect):
                call = self.by_key.get(change.key)
                if call and not call.flags & FORGOTTEN and call not in self._restored:
                    self.effects.append((call, change))
            elif isinstance(change, Inherit):
                inherited_to = self._read_to
            elif isinstance(change, RestoredThrough):
                if last := self.by_key.get(change.key):
                    self._pass_to(last)
            elif isinstance(change, Rewind) and (first := self.by_key.get(change.key)):
                self.flag(ABANDONED, first.position, self._read_to)
        if inherited_to:
            self.flag(INHERITED, 1, inherited_to)
        self._imported.place()
        if batch.final and self._reparse:
            self._reparse.close_gap()
        self._reparse = None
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
        if described.parent_id not in (None, described.id):
            session.parent = described.parent_id
        if described.title and session.title != "":
            session.title = " ".join(described.title.split())[:MAX_TITLE] or None

    @property
    def _read_to(self) -> int:
        """The position of the last turn that this reading has reached."""
        session = self.session
        return session.last_position if self.has_diverged else session.aligned_to

    def _has_live_tail(self) -> bool:
        """Return whether any unmatched turn has not been abandoned."""
        return any(self.is_unmatched(turn) and not turn.flags & ABANDONED for turn in self._stored)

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
        known = self.by_key.get(new.key)
        origin = None if turn.origin is None else self.by_key.get(turn.origin)
        if origin and origin.flags & FORGOTTEN:  # it held the same words
            blank(new)
        if turn.restored:
            self._restore(new, self.by_ref.get(new.ref, known))
        elif turn.ref is not None:
            self._imported.add(new, known, origin)
        elif known and not self.is_unmatched(known) and not _is_reused(known, new):
            self.update(known, new)
        elif session.aligned_to < session.aligning_until:
            if not (self._reparse and self._reparse.realign(turn, new, known)):
                self._align(new, known)
                if self._reparse and not self.has_diverged:
                    self._reparse.pass_to(session.aligned_to)
        else:
            if known:
                self.retire_key(known)
            self.append(new)

    def _restore(self, new: TurnRow, known: TurnRow | None) -> None:
        """Apply a turn that `restore` wrote. It came from a store, so no stored text changes."""
        if known:
            self._restored.add(known)
            self.set_flags(known, known.flags & ~ABANDONED | new.flags & ABANDONED)
            self._pass_to(known)
        else:
            self.append(new)

    def _pass_to(self, turn: TurnRow) -> None:
        """Take the stored turns up to this one as matched, though the transcript may lack some."""
        if self.is_unmatched(turn):
            self.session.aligned_to = turn.position
            if self._reparse:
                self._reparse.pass_to(turn.position)

    def _align(self, new: TurnRow, same_key: TurnRow | None) -> None:
        """Match a turn that is read again with a stored one, or append it if there is none."""
        session = self.session
        known = self._counterpart(new, same_key)
        if same_key and same_key is not known:
            self.retire_key(same_key)
        if known is None:
            if new.kind in MESSAGE_KINDS:
                self._abandon_unmatched()
            self.append(new)
            return
        if known is not same_key:
            if known.kind in MESSAGE_KINDS and self._skips_messages(known):
                self._abandon_unmatched()
                self.move_to_end(known)
            self.rekey(known, new.key)
        if self.is_unmatched(known):
            if self.has_diverged:
                self.move_to_end(known)
            else:
                session.aligned_to = known.position
        self.set_flags(known, known.flags & (FORGOTTEN | PRUNED | INHERITED) | new.flags)
        self.update(known, new)

    def _counterpart(self, new: TurnRow, same_key: TurnRow | None) -> TurnRow | None:
        """Return the unmatched stored turn that is the same as this one, if there is one."""
        is_same = same_key and self.is_unmatched(same_key) and _is_same_turn(same_key, new)
        found = same_key if is_same else self._same_text(new)
        if found is None:
            return None
        # Where the order has broken, a "yes" at another time is another "yes".
        is_out_of_order = (self.has_diverged and found.flags & ABANDONED) or (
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
        return any(map(_is_live_message, self.between(matched_to + 1, found.position - 1)))

    def _same_text(self, new: TurnRow) -> TurnRow | None:
        """Return the first unmatched turn with the same kind and text, if a key is positional."""
        if self._by_text is None:
            self._by_text = defaultdict(list)
            for turn in sorted([*self._stored, *self.added], key=lambda turn: -turn.position):
                self._by_text[turn.kind, turn.digest].append(turn)
        candidates = self._by_text.get((new.kind, new.digest), [])
        while candidates and not self.is_unmatched(candidates[-1]):
            candidates.pop()
        # Two ids of the agent's own that differ are two turns, whatever they say.
        if candidates and (candidates[-1].flags | new.flags) & POSITIONAL:
            return candidates[-1]
        return None

    def _abandon_unmatched(self) -> None:
        unmatched = (ABANDONED, self.session.aligned_to + 1, self.session.aligning_until)
        if self.flagged[-1:] != [unmatched]:
            self.flag(*unmatched)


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
