"""Reads a local session as `SessionCopy` portions, to be stored in another database."""

from collections.abc import Iterator
from copy import copy as shallow_copy

from sinks.copies import EffectCopy, SessionCopy
from sinks.history import CUT, DAMAGED_TEXT, History
from sinks.rows import FORGOTTEN, PRUNED, SELECT_TURNS, SessionRow, TurnRow
from sinks.sqlite.history import connection_of

PORTION_CHARS = 2 << 20


def copies_of(
    history: History, session: SessionRow, since: int = 0, after: int = 0
) -> Iterator[SessionCopy]:
    """Yield copies with the turns that changed `since` a sequence number, `after` a position.

    There is always at least one copy. A turn that is longer than `PORTION_CHARS` is cut.
    """
    sql = f"""{SELECT_TURNS} WHERE session = ?1 AND position > ?3 AND (seq > ?2 OR EXISTS (
                  SELECT 1 FROM effects WHERE turn = turns.id AND effects.seq > ?2))
              ORDER BY position"""
    changed = [
        TurnRow(*row) for row in connection_of(history).execute(sql, (session.id, since, after))
    ]
    effects = [
        EffectCopy(
            ref=effect.call.ref,
            action=effect.action,
            target=effect.target,
            failed=effect.failed,
            project=effect.project,
        )
        for effect in history.effects.of([session.id])
    ]

    def copy(turns: list[TurnRow]) -> SessionCopy:
        refs = {turn.ref for turn in turns}
        return SessionCopy(session, turns, [effect for effect in effects if effect.ref in refs])

    portion: list[TurnRow] = []
    size = 0
    for turn, text in history.texts(changed):
        if text is DAMAGED_TEXT:
            continue  # `repair` marks it as changed, so it is sent then
        turn = shallow_copy(turn)  # or `changed` would come to hold every text
        if turn.flags & FORGOTTEN:
            turn.digest = 0  # a short text could be guessed from it
        elif not turn.flags & PRUNED:
            turn.text = text if len(text) <= PORTION_CHARS else text[:PORTION_CHARS] + CUT
        if portion and size + turn_size(turn) > PORTION_CHARS:
            yield copy(portion)
            portion = []
            size = 0
        portion.append(turn)
        size += turn_size(turn)
    yield copy(portion)


def turn_size(turn: TurnRow) -> int:
    """Return roughly how many characters a turn adds to a copy."""
    return len(turn.text) + 100
