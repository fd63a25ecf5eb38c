"""Keeping memories and anchors fresh around a read or a write, without waiting for the watcher."""

import time
from collections.abc import Callable

from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.memory.model import Memory
from agent_memory.store import change_log
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team
from sinks.errors import DamagedError

_BEHIND = "Not all of the team's memories are in step yet. `agent-memory ingest` finishes that."


def refresh(store: StoreContext) -> str | None:
    """Send and fetch for as long as a read may wait. If that was not all, a sentence says so."""
    try:
        return _refresh(store)
    except UserError as error:
        meanwhile = "This machine's memories are used, and its changes will be sent later."
        return one_line(f"{error} {meanwhile}")
    except DamagedError:  # whatever needs memories says so, and sessions can be read without them
        return None


class KnowledgeRefresh:
    """For one command or call, which fetches before it starts and sends what it has changed."""

    def __init__(self, store: StoreContext, fetch: bool = True) -> None:
        self._store = store
        self.notice = refresh(store) if fetch else None
        self._is_offline = bool(self.notice) and self.notice != _BEHIND
        self._seq = self._last_change()

    def send(self) -> None:
        if not self._is_offline and self._seq != (seq := self._last_change()):
            self.notice, self._seq = refresh(self._store), seq

    def answer(self, run: Callable[[], str]) -> str:
        """A tool's reply or refusal, with the notice."""
        try:
            reply = run()
        except UserError as error:
            raise UserError(self._noted(str(error)), error.code, **error.details) from None
        self.send()
        return self._noted(reply)

    def _noted(self, reply: str) -> str:
        return f"{reply}\n{self.notice}" if self.notice else reply

    def _last_change(self) -> int:
        with self._store.knowledge.reading() as sql:
            return change_log.last(sql)


def is_kept_back(store: StoreContext, memory: Memory) -> bool:
    """Whether it is on the server, but this machine's changes to it are not sent there."""
    with store.knowledge.reading() as sql:
        scopes = sql.rows("SELECT scope FROM team_copies WHERE id = ?", memory.id)
    if not (scopes and (team := joined_team(store))):
        return False
    share = team.settings.share_of(memory.project)
    from agent_memory.team.client.seals import is_paused

    return not share or (share.scope,) not in scopes or is_paused(store, share)


def _refresh(store: StoreContext) -> str | None:
    if not (team := joined_team(store)):
        return None
    # Who has not joined does not wait for these to load.
    from agent_memory.team.client.http import READ_SECONDS
    from agent_memory.team.client.knowledge.rounds import Rounds
    from agent_memory.team.protocol import SCOPES

    deadline, refusals = time.monotonic() + READ_SECONDS, []
    for scope in SCOPES:
        if not (rounds := Rounds(store, team, scope)).run(deadline):
            return _BEHIND
        refusals += rounds.refusals
    return one_line(" ".join(refusals)) or None
