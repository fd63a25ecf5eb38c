"""Replicates memories and anchors around one read or write, without waiting for the watcher."""

import time

from agent_memory.core.errors import UserError
from agent_memory.core.text import one_line
from agent_memory.memory.model import Memory
from agent_memory.store import change_log
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team
from sinks.errors import DamagedError

_BEHIND = "Not all of the team's memories are in step yet. `agent-memory ingest` finishes that."


def refresh(store: StoreContext) -> str | None:
    """Push and pull for as long as a read may wait. Return a notice if that did not finish."""
    try:
        return _refresh(store)
    except UserError as error:
        meanwhile = "This machine's memories are used, and its changes will be sent later."
        return one_line(f"{error} {meanwhile}")
    except DamagedError:  # whatever needs memories says so, and sessions can be read without them
        return None


class KnowledgeRefresh:
    """Fetches when it is made, and sends on request. Use it through `synced_with_team`."""

    def __init__(self, store: StoreContext, fetch: bool = True) -> None:
        self._store = store
        self.notice = refresh(store) if fetch else None
        self._is_offline = bool(self.notice) and self.notice != _BEHIND
        self._seq = self._last_change()

    def send(self) -> None:
        """Send any new changes, unless the fetch has already found the server out of reach."""
        if self._is_offline:
            return
        seq = self._last_change()
        if seq != self._seq:
            self.notice = refresh(self._store)
            self._seq = seq

    def _last_change(self) -> int:
        with self._store.knowledge.reading() as sql:
            return change_log.last_seq(sql)


def stays_local(store: StoreContext, memory: Memory) -> bool:
    """Return whether the server has a memory, but this machine's changes to it are not sent."""
    with store.knowledge.reading() as sql:
        scopes = sql.rows("SELECT scope FROM team_copies WHERE id = ?", memory.id)
    team = joined_team(store) if scopes else None
    if not team:
        return False
    from agent_memory.team.client.seals import is_paused

    share = team.settings.share_of(memory.project)
    return not share or (share.scope,) not in scopes or is_paused(store, share)


def _refresh(store: StoreContext) -> str | None:
    team = joined_team(store)
    if not team:
        return None
    # These are slow to import, and a machine in no team does not need them.
    from agent_memory.team.client.http import READ_SECONDS
    from agent_memory.team.client.knowledge.exchange import KnowledgeExchange
    from agent_memory.team.protocol import SCOPES

    deadline = time.monotonic() + READ_SECONDS
    refusals = []
    for scope in SCOPES:
        exchange = KnowledgeExchange(store, team, scope)
        if not exchange.run(deadline):
            return _BEHIND
        refusals += exchange.refusals
    return one_line(" ".join(refusals)) or None
