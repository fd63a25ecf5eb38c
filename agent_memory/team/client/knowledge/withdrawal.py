"""Takes one's memories and anchors off the server, once every edit of them is stored here."""

from collections.abc import Callable
from typing import TypeVar

from agent_memory.core.errors import UserError
from agent_memory.memory import records
from agent_memory.store.context import StoreContext
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.knowledge import kept_versions, state
from agent_memory.team.client.knowledge.exchange import KnowledgeExchange
from agent_memory.team.client.knowledge.pull import without_name
from agent_memory.team.client.settings import Share
from agent_memory.team.protocol import STALE_CURSOR, Json
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor

TRIES = 10  # a try fails if an edit lands between the fetch and the next call
_SECONDS = 3 * WRITE_SECONDS

Result = TypeVar("Result")


class Withdrawal:
    """The removal of one's memories and anchors in one shared project."""

    def __init__(self, store: StoreContext, team: TeamClient, share: Share) -> None:
        self._db = store.knowledge
        self._team = team
        self._share = share
        self._exchange = KnowledgeExchange(store, team, share.scope)
        self._redactor = Redactor(store.config.privacy.patterns)

    def fetch(self) -> None:
        """Store here all that `remove` would take off the server."""
        self._retry_while_stale(self._fetch)

    def remove(self) -> Json:
        """Fetch and then remove, and return how many memories and anchors were removed."""
        gone = self._retry_while_stale(
            lambda: self._team.ask("withdraw_knowledge", self._fetch(), _SECONDS)
        )
        self._exchange.fetch()  # the removals arrive like any other change
        with self._db.writing() as sql:
            state.drop_never_arrived(sql, self._share.scope, self._share.project)
        return gone

    def _retry_while_stale(self, attempt: Callable[[], Result]) -> Result:
        for _ in range(TRIES):
            try:
                return attempt()
            except UserError as error:
                if error.code != STALE_CURSOR:
                    raise
        raise UnavailableError("The project keeps changing on the team server.")

    def _fetch(self) -> Json:
        """Store every version, and return a request that says how far this fetch went."""
        self._exchange.fetch()
        # Read once. Another process may move it on, and would fetch only the latest versions.
        with self._db.reading() as sql:
            cursor = state.cursor(sql, self._share.scope)
        request = {
            "scope": self._share.scope,
            "project": self._share.project,
            "after": cursor.seq,
            "mark": cursor.mark,
        }
        after_id = ""
        while True:
            page = self._team.ask(
                "versions_to_withdraw", request | {"after_id": after_id}, _SECONDS
            )
            if page["memories"]:
                self._keep(page["memories"])
            if not page["more"]:
                return request
            after_id = page["memories"][-1]["id"]

    def _keep(self, page: list[Json]) -> None:
        """Store a page of versions, or raise if one of them cannot be stored."""
        with self._db.writing() as sql:
            for record in page:
                own = without_name(record, self._team.settings.member)
                try:
                    memory, versions = records.parse_memory(own, self._redactor)
                except BadRecordError as error:
                    raise UserError(
                        f"{record['id']} cannot be stored here ({error}), so it is not removed"
                        " from the team server."
                    ) from None
                kept_versions.keep(sql, memory, versions)
