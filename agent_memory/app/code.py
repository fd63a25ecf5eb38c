"""The use cases of `code`: anchor, recall, expand and affected."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from agent_memory.app.blame import BlameQueries
from agent_memory.app.team_sync import Notify, synced_with_notice
from agent_memory.blame.target import Target
from agent_memory.code import edit_patterns, impact, knowledge
from agent_memory.code.impact import Affected, Expansion
from agent_memory.code.knowledge import CodeReport, SessionChange
from agent_memory.code.model import LocatedAnchor, Symbol
from agent_memory.code.service import Anchors
from agent_memory.core.errors import UserError
from agent_memory.recall.blame import BlamedSession, blame
from agent_memory.recall.file_edits import Edit, FileQuery, edits_of, places_of
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team
from sinks.history import History

MAX_SESSIONS = 5
MAX_EDITS_READ = 200


class CodeActions:
    """What a caller can do with the code of their repository.

    Each action fetches the team's changes first and sends its own afterwards. If that fails,
    `notify` is given a sentence that says why.
    """

    def __init__(self, store: StoreContext, caller: Caller, notify: Notify) -> None:
        self._store = store
        self._caller = caller
        self._notify = notify

    def anchor(
        self,
        ref: str,
        attach: Sequence[str] = (),
        detach: Sequence[str] = (),
        same_as: str | None = None,
    ) -> CodeReport:
        """Create or change the anchor of some code, and describe it."""
        with self._open_anchors() as anchors:
            return knowledge.anchor(anchors, ref, attach=attach, detach=detach, same_as=same_as)

    def recall(self, ref: str) -> CodeReport:
        """Return the knowledge that is attached to some code, and the sessions that changed it."""
        with self._open_anchors() as anchors:
            return recall_with_sessions(anchors, ref)

    def expand(self, ref: str) -> Expansion:
        """Return a symbol's callers and callees."""
        with self._open_anchors() as anchors:
            return impact.expand(anchors, ref)

    def affected(self, ref: str | None) -> Affected:
        """Return what a change reaches. Without a ref, the change is all that is not committed."""
        with self._open_anchors() as anchors:
            return impact.affected(anchors, ref)

    @contextmanager
    def _open_anchors(self) -> Iterator[Anchors]:
        with (
            synced_with_notice(self._store, self._notify),
            Anchors(self._store, self._caller) as anchors,
        ):
            yield anchors


def recall_with_sessions(anchors: Anchors, ref: str) -> CodeReport:
    """Combine the knowledge on some code with the sessions that changed it."""
    symbol, own_anchors = anchors.lookup(ref)
    report = knowledge.recall(anchors, symbol, own_anchors)
    if symbol.kind == "repository":
        return report
    return report._replace(sessions=_find_sessions(anchors, symbol, own_anchors))


def _find_sessions(
    anchors: Anchors, symbol: Symbol, own_anchors: Sequence[LocatedAnchor]
) -> list[SessionChange]:
    """Return the writers of the symbol's lines, its other editors, and then its file's."""
    formerly = [former for located in own_anchors for former in located.formerly]
    with anchors.store.reading() as history:
        if not (any(history.sessions()) or joined_team(anchors.store)):
            return []
    writers = _writers_of_lines(anchors, symbol)[:MAX_SESSIONS]
    known = {each.session.name for each in writers}
    paths = edit_patterns.all_paths(anchors, symbol, formerly)
    with anchors.store.reading() as history:
        aliases = history.aliases()
        places = {
            place
            for path in paths
            for place in places_of(os.path.join(anchors.checkout.root, path), aliases)
        }
        all_edits = edits_of(history, FileQuery(places, ending=None, is_local=True))
        edits = [edit for edit in all_edits if edit.session.name not in known]
        if symbol.kind == "file":
            symbol_edits = edits
        else:
            pattern = edit_patterns.text_pattern(anchors.checkout, symbol, formerly)
            symbol_edits = _matching_edits(history, edits[-MAX_EDITS_READ:], pattern)
        session_ids = {edit.session.id for edit in symbol_edits}
        file_edits = [edit for edit in edits if edit.session.id not in session_ids]
        changed_symbol = writers + blame(history, symbol_edits, MAX_SESSIONS - len(writers))
        changed_file = blame(history, file_edits, MAX_SESSIONS - len(changed_symbol))
    return [
        *(_to_session_change(blamed, changed_symbol=True) for blamed in changed_symbol),
        *(_to_session_change(blamed, changed_symbol=False) for blamed in changed_file),
    ]


def _writers_of_lines(anchors: Anchors, symbol: Symbol) -> list[BlamedSession]:
    """Return the sessions that wrote a symbol's present lines, with the most lines first."""
    checkout = anchors.checkout
    if symbol.kind == "file" or symbol not in checkout.outline(symbol.path).symbols:
        return []
    target = Target(os.path.join(checkout.root, symbol.path), symbol.first_line, symbol.last_line)
    try:
        sessions = BlameQueries(anchors.store).lines(target).attribution.sessions
    except UserError:  # such as a file that is too large, for which its edits still answer
        return []
    return [BlamedSession(each.session, each.name, [*each.changes]) for each in sessions]


def _matching_edits(history: History, edits: list[Edit], pattern: re.Pattern[str]) -> list[Edit]:
    texts = history.texts(edit.call for edit in edits)
    # A call's arguments are stored as JSON, so newlines and quotes are escaped.
    unescaped = (text.replace("\\n", "\n").replace('\\"', '"') for _, text in texts)
    return [edit for edit, text in zip(edits, unescaped, strict=True) if pattern.search(text)]


def _to_session_change(blamed: BlamedSession, changed_symbol: bool) -> SessionChange:
    change = blamed.changes[0]
    return SessionChange(
        session=blamed.session.name,
        agent=blamed.session.agent,
        ref=change.ref,
        at=change.at,
        request="\n".join(change.reasons()) or None,
        changed_symbol=changed_symbol,
    )
