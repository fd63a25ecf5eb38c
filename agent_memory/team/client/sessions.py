"""Uploads shared projects' sessions to the team server, following history's change sequence.

Sessions are only pushed, since nobody edits one on the server. A forgotten turn is sent like any
other change, and a forgotten session is found by the upload record that it leaves behind.
"""

from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import NamedTuple

import orjson
import zstandard

from agent_memory.core.errors import UserError
from agent_memory.store.context import StoreContext
from agent_memory.team.client.counts import Counts
from agent_memory.team.client.http import TeamClient, may_be_fault_of_request
from agent_memory.team.client.locks import stop_if_shares_changing
from agent_memory.team.client.seals import active_shares
from agent_memory.team.client.settings import Settings, Share
from agent_memory.team.protocol import MAX_BATCH_SESSIONS, SCOPES, Scope
from pipeline.clock import HOUR
from sinks.copies import SessionCopy
from sinks.rows import SELECT_SESSIONS, SessionRow
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.session_copies import PORTION_CHARS, copies_of, turn_size
from sinks.sqlite.uploads import Upload, Uploads, size_of

BATCH_SECONDS = 120.0
RETRY_AFTER = HOUR  # for a session that the server refused
_ID_TAKEN = "A teammate has sent a session with this id."


class _Portion(NamedTuple):
    """As much of one session as fits in a batch, with the upload's progress before and after it."""

    copy: SessionCopy
    before: Upload
    after: Upload


def held(store: StoreContext, share: Share) -> Counts:
    """Count the sessions and turns on this machine that a share would send."""
    if not share.sessions:
        return Counts()
    with closing(connect(store.home.history)) as db:
        sessions, turns = size_of(db, share.project)
    return Counts(session=sessions, turn=turns)


def exchange(store: StoreContext, team: TeamClient) -> Counts:
    """Upload new and changed sessions, remove unshared ones, and count what was sent."""
    with closing(connect(store.home.history)) as db:
        uploader = _Uploader(store, team, SqliteHistory(db))
        uploader.remove_unshared()
        return sum(map(uploader.send, SCOPES), Counts())


def drop_progress(store: StoreContext, settings: Settings, share: Share) -> None:
    """Drop the record of what a share has sent, once the server has removed its sessions.

    Leaving a team does not call this, so that what is forgotten meanwhile is removed from the
    server if this machine joins again.
    """
    with _uploads(store, settings) as uploads:
        uploads.drop([upload.session for upload in uploads.of(share.scope, share.project)])


def start_over(store: StoreContext, settings: Settings, share: Share) -> None:
    """Mark all of a share's sessions as unsent, for a server that may have lost some."""
    with _uploads(store, settings) as uploads:
        uploads.save(
            Upload(session=each.session, scope=each.scope, project=each.project)
            for each in uploads.of(share.scope, share.project)
        )


def unsent(store: StoreContext, settings: Settings) -> list[Upload]:
    """Return the uploads that are waiting to be sent, including those that the server refused."""
    with _uploads(store, settings) as uploads:
        due = [
            each
            for scope in SCOPES
            for each in uploads.due(scope, _projects_with_sessions(scope, settings))
        ]
    sealed = _sealed_sessions(store, settings, due)
    return [each for each in due if each.session not in sealed]


def _sealed_sessions(store: StoreContext, settings: Settings, uploads: list[Upload]) -> set[str]:
    """Return the names of the sessions that may not be sent, although their project is shared."""
    if not (is_sealed := store.privacy.sealed):
        return set()
    chosen = {share.project for share in settings.shares if share.despite_seal}
    names = [each.session for each in uploads if each.project not in chosen]
    with closing(connect(store.home.history)) as db:
        history = SqliteHistory(db, is_sealed, silent=True)
        allowed = {each.name for each in history.sessions(f"name {history.sql.among}", names)}
    return set(names) - allowed


@contextmanager
def _uploads(store: StoreContext, settings: Settings) -> Iterator[Uploads]:
    with closing(connect(store.home.history)) as db:
        yield Uploads(db, _recipient(settings))


def _recipient(settings: Settings) -> str:
    """Return the name under which progress is recorded, which is one member at one server."""
    return f"{settings.member} at {settings.url}"


def _projects_with_sessions(scope: str, settings: Settings) -> set[str]:
    return {share.project for share in settings.shares if share.scope == scope and share.sessions}


class _Uploader:
    """Sends sessions in batches, and records its progress after each."""

    def __init__(self, store: StoreContext, team: TeamClient, history: SqliteHistory) -> None:
        self._store = store
        self._team = team
        self._history = history
        self._uploads = Uploads(history.db, _recipient(team.settings))

    def remove_unshared(self) -> None:
        """Remove the server's copies of sessions that are forgotten or in an unshared project."""
        names: defaultdict[tuple[str, bool], list[str]] = defaultdict(list)
        for upload, project, is_gone in self._uploads.moved_or_removed():
            if project not in _projects_with_sessions(upload.scope, self._team.settings):
                names[upload.scope, is_gone].append(upload.session)
        for (scope, is_gone), group in sorted(names.items()):
            self._remove(scope, sorted(group), for_good=is_gone)

    def _remove(self, scope: str, names: list[str], for_good: bool) -> None:
        for start in range(0, len(names), MAX_BATCH_SESSIONS):
            batch = names[start : start + MAX_BATCH_SESSIONS]
            request = {"scope": scope, "sessions": batch, "for_good": for_good}
            self._team.ask("remove_sessions", request, BATCH_SECONDS)
            self._uploads.drop(batch)

    def _due(self, scope: Scope) -> list[Upload]:
        """Return what is to be sent. A sealed session that has changed leaves the server instead.

        Its copy there could otherwise keep a turn that has been forgotten or redacted here.
        """
        settings = self._team.settings
        due = self._uploads.due(scope, _projects_with_sessions(scope, settings))
        sealed = _sealed_sessions(self._store, settings, due)
        projects = {each.project for each in due if each.session in sealed}
        sent = {each.session for project in projects for each in self._uploads.of(scope, project)}
        self._remove(scope, sorted(sealed & sent), for_good=False)
        return [each for each in due if each.session not in sealed]

    def send(self, scope: Scope) -> Counts:
        """Send everything that is due in one scope, and return the counts of sessions and turns."""
        active = {share.project for share in active_shares(self._store, self._team.settings)}
        projects = _projects_with_sessions(scope, self._team.settings) & active
        due = deque(each for each in self._due(scope) if each.retry_at <= self._store.clock())
        sent = Counts(session=0, turn=0)
        while due:
            stop_if_shares_changing(self._store.home)
            for portion in self._send_batch(scope, self._next_batch(due, projects)):
                sent["turn"] += len(portion.copy.turns)
                if portion.after.sending:
                    due.appendleft(portion.after)
                else:
                    sent["session"] += 1
        return +sent

    def _next_batch(self, due: deque[Upload], projects: set[str]) -> list[_Portion]:
        """Read a batch into memory. A read left open would hold up `forget`, and grow the WAL."""
        batch: list[_Portion] = []
        size = 0
        with transaction(self._history.db, "DEFERRED"):
            while due and size < PORTION_CHARS // 2 and len(batch) < MAX_BATCH_SESSIONS:
                if portion := self._next_portion(due.popleft(), projects):
                    batch.append(portion)
                    size += sum(map(turn_size, portion.copy.turns))
        return batch

    def _next_portion(self, upload: Upload, projects: set[str]) -> _Portion | None:
        """Read the next portion of a session. Return None if it has left the project."""
        select = f"{SELECT_SESSIONS} WHERE name = ? AND project = ?"
        row = self._history.db.execute(select, (upload.session, upload.project)).fetchone()
        if not row:
            return None
        session = SessionRow(*row)
        portions = copies_of(self._history, session, upload.sent, upload.position)
        copy = next(portions)
        is_last = next(portions, None) is None
        # An edit outside the session's checkout must not name a project that is not shared.
        copy = copy._replace(effects=[e for e in copy.effects if e.project in (None, *projects)])
        after = Upload(
            session=upload.session, scope=upload.scope, project=upload.project, sent=upload.sent
        )
        up_to = upload.sending or session.seq
        if is_last:
            after = after._replace(sent=up_to)
        else:
            after = after._replace(sending=up_to, position=copy.turns[-1].position)
        return _Portion(copy=copy, before=upload, after=after)

    def _send_batch(self, scope: Scope, batch: list[_Portion]) -> list[_Portion]:
        """Send a batch, and return the portions that the server stored.

        A refused batch is halved until the session at fault is found, and that one is postponed.
        """
        if not batch:
            return []
        # Saved first: if the reply is lost, `forget` must still know that the server may have them.
        self._uploads.save(portion.before for portion in batch)
        body = orjson.dumps({"scope": scope, "sessions": [each.copy.as_json() for each in batch]})
        try:
            refused = self._team.ask("upload", zstandard.compress(body), BATCH_SECONDS)["refused"]
        except UserError as error:
            if not may_be_fault_of_request(error):
                raise
            if half := len(batch) // 2:
                return self._send_batch(scope, batch[:half]) + self._send_batch(scope, batch[half:])
            self._uploads.save([self._postpone(batch[0], str(error))])
            return []
        self._uploads.save(
            self._postpone(each, _ID_TAKEN)
            if refused.get(each.before.session) == "taken"
            else each.after
            for each in batch
        )
        return [portion for portion in batch if portion.before.session not in refused]

    def _postpone(self, portion: _Portion, problem: str) -> Upload:
        """Return a refused portion's upload, marked with the problem and a time to retry."""
        return portion.before._replace(problem=problem, retry_at=self._store.clock() + RETRY_AFTER)
