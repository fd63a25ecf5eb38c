"""Sessions as a `Part`: the sink that follows history's change sequence to the team server."""

from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from typing import NamedTuple

import orjson
import zstandard

from agent_memory.core.errors import UserError
from agent_memory.store.archivable import DeleteRequest
from agent_memory.store.context import StoreContext
from agent_memory.team.client.http import TeamClient, may_be_fault_of_request
from agent_memory.team.client.locks import yield_to_reshare
from agent_memory.team.client.replicator import Counts
from agent_memory.team.client.seals import active_shares
from agent_memory.team.client.settings import Settings, Share
from agent_memory.team.protocol import MAX_BATCH_SESSIONS, SCOPES, Scope
from pipeline.clock import HOUR
from sinks.copies import SessionCopy
from sinks.rows import SELECT_SESSIONS, SessionRow
from sinks.sqlite.database import connect, transaction
from sinks.sqlite.history import SqliteHistory
from sinks.sqlite.session_copies import PORTION_CHARS, copies_of, weight_of
from sinks.sqlite.uploads import Upload, Uploads, size_of

BATCH_SECONDS = 120.0
SET_ASIDE_FOR = HOUR  # a session that the server would not take
_TAKEN = "A teammate has sent a session with this id."


class _Portion(NamedTuple):
    copy: SessionCopy
    before: Upload
    after: Upload


def held(store: StoreContext, share: Share) -> Counts:
    if not share.sessions:
        return Counts()
    with closing(connect(store.home.history)) as db:
        sessions, turns = size_of(db, share.project)
    return Counts(session=sessions, turn=turns)


def exchange(store: StoreContext, team: TeamClient) -> Counts:
    with closing(connect(store.home.history)) as db:
        uploader = _Uploader(store, team, SqliteHistory(db))
        uploader.remove_strays()
        return sum(map(uploader.send, SCOPES), Counts())


def fetch(store: StoreContext, team: TeamClient, share: Share) -> None:
    """Fetch nothing: a session is never edited on the server."""


def withdraw(store: StoreContext, team: TeamClient, share: Share) -> Counts:
    """The server removes the sessions as the share ends, whichever machine sent them."""
    with _uploads(store, team.settings) as uploads:
        uploads.drop([upload.session for upload in uploads.of(share.scope, share.project)])
    return Counts()


def forget(store: StoreContext, request: DeleteRequest) -> None:
    """A forgotten turn is a change like any other, and a forgotten session leaves its cursor."""


def leave(store: StoreContext) -> None:
    """The cursors stay: what is forgotten meanwhile is removed if this machine joins again."""


def start_over(store: StoreContext, settings: Settings, share: Share) -> None:
    """Have all of a share sent again, to a server that may have lost some."""
    with _uploads(store, settings) as uploads:
        uploads.save(Upload(*upload[:3]) for upload in uploads.of(share.scope, share.project))


def unsent(store: StoreContext, settings: Settings) -> list[Upload]:
    with _uploads(store, settings) as uploads:
        due = [each for scope in SCOPES for each in uploads.due(scope, _sent_to(scope, settings))]
    sealed = _sealed(store, settings, due)
    return [each for each in due if each.session not in sealed]


def _sealed(store: StoreContext, settings: Settings, uploads: list[Upload]) -> set[str]:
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
    return f"{settings.member} at {settings.url}"


def _sent_to(scope: str, settings: Settings) -> set[str]:
    return {share.project for share in settings.shares if share.scope == scope and share.sessions}


class _Uploader:
    def __init__(self, store: StoreContext, team: TeamClient, history: SqliteHistory) -> None:
        self._clock, self._team, self._history = store.clock, team, history
        self._store = store
        self._home, self._uploads = store.home, Uploads(history.db, _recipient(team.settings))

    def remove_strays(self) -> None:
        """Those that were forgotten here, and those that turn out to be of an unshared project."""
        strays = sorted(
            (upload.scope, is_gone, upload.session)
            for upload, project, is_gone in self._uploads.strayed()
            if project not in _sent_to(upload.scope, self._team.settings)
        )
        for (scope, is_gone), group in groupby(strays, lambda stray: stray[:2]):
            self._remove(scope, [name for *_, name in group], for_good=is_gone)

    def _remove(self, scope: str, names: list[str], for_good: bool) -> None:
        for start in range(0, len(names), MAX_BATCH_SESSIONS):
            some = names[start : start + MAX_BATCH_SESSIONS]
            request = {"scope": scope, "sessions": some, "for_good": for_good}
            self._team.ask("remove_sessions", request, BATCH_SECONDS)
            self._uploads.drop(some)

    def _due(self, scope: Scope) -> list[Upload]:
        """Return what is to be sent. A sealed session that has changed leaves the server instead.

        Its copy there could otherwise keep a turn that has been forgotten or redacted here.
        """
        settings = self._team.settings
        due = self._uploads.due(scope, _sent_to(scope, settings))
        sealed = _sealed(self._store, settings, due)
        projects = {each.project for each in due if each.session in sealed}
        sent = {each.session for project in projects for each in self._uploads.of(scope, project)}
        self._remove(scope, sorted(sealed & sent), for_good=False)
        return [each for each in due if each.session not in sealed]

    def send(self, scope: Scope) -> Counts:
        active = {share.project for share in active_shares(self._store, self._team.settings)}
        projects = _sent_to(scope, self._team.settings) & active
        due = deque(each for each in self._due(scope) if each.retry_at <= self._clock())
        sent = Counts(session=0, turn=0)
        while due:
            yield_to_reshare(self._home)
            for portion in self._offer(scope, self._next_batch(due, projects)):
                sent["turn"] += len(portion.copy.turns)
                if portion.after.sending:
                    due.appendleft(portion.after)
                else:
                    sent["session"] += 1
        return +sent

    def _next_batch(self, due: deque[Upload], projects: set[str]) -> list[_Portion]:
        """Read before it is sent: a reading left open would hold up `forget`, and grow the WAL."""
        batch: list[_Portion] = []
        size = 0
        with transaction(self._history.db, "DEFERRED"):
            while due and size < PORTION_CHARS // 2 and len(batch) < MAX_BATCH_SESSIONS:
                if portion := self._next_portion(due.popleft(), projects):
                    batch.append(portion)
                    size += sum(map(weight_of, portion.copy.turns))
        return batch

    def _next_portion(self, upload: Upload, projects: set[str]) -> _Portion | None:
        select = f"{SELECT_SESSIONS} WHERE name = ? AND project = ?"
        row = self._history.db.execute(select, (upload.session, upload.project)).fetchone()
        if not row:
            return None
        session = SessionRow(*row)
        portions = copies_of(self._history, session, upload.sent, upload.position)
        copy, is_last = next(portions), next(portions, None) is None
        # An edit outside the session's checkout must not name a project that is not shared.
        copy = copy._replace(effects=[e for e in copy.effects if e.project in (None, *projects)])
        fresh, up_to = Upload(*upload[:4]), upload.sending or session.seq
        if is_last:
            return _Portion(copy, upload, fresh._replace(sent=up_to))
        return _Portion(
            copy, upload, fresh._replace(sending=up_to, position=copy.turns[-1].position)
        )

    def _offer(self, scope: Scope, batch: list[_Portion]) -> list[_Portion]:
        """Returns those that were stored. A batch that is refused is halved, down to its fault."""
        if not batch:
            return []
        # Before they go: if the answer is lost, `forget` must still know that they may be there.
        self._uploads.save(portion.before for portion in batch)
        body = orjson.dumps({"scope": scope, "sessions": [each.copy.as_json() for each in batch]})
        try:
            refused = self._team.ask("upload", zstandard.compress(body), BATCH_SECONDS)["refused"]
        except UserError as error:
            if not may_be_fault_of_request(error):
                raise
            if half := len(batch) // 2:
                return self._offer(scope, batch[:half]) + self._offer(scope, batch[half:])
            self._uploads.save([self._set_aside(batch[0], str(error))])
            return []
        self._uploads.save(
            self._set_aside(each, _TAKEN)
            if refused.get(each.before.session) == "taken"
            else each.after
            for each in batch
        )
        return [portion for portion in batch if portion.before.session not in refused]

    def _set_aside(self, portion: _Portion, problem: str) -> Upload:
        return portion.before._replace(problem=problem, retry_at=self._clock() + SET_ASIDE_FOR)
