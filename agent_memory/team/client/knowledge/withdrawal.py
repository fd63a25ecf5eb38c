"""Taking one's memories and anchors off the server, but only once every edit of them is here."""

from collections.abc import Callable
from typing import TypeVar

from agent_memory.core.errors import UserError
from agent_memory.memory import archive
from agent_memory.store.context import StoreContext
from agent_memory.team.client.http import WRITE_SECONDS, TeamClient, UnavailableError
from agent_memory.team.client.knowledge import state
from agent_memory.team.client.knowledge import versions as histories
from agent_memory.team.client.knowledge.pull import without_name
from agent_memory.team.client.knowledge.rounds import Rounds
from agent_memory.team.client.settings import Share
from agent_memory.team.protocol import STALE_CURSOR, Json
from pipeline.errors import BadRecordError
from pipeline.redaction import Redactor

TRIES = 10  # each time, an edit has landed between the fetch and the next call
_SECONDS = 3 * WRITE_SECONDS

Result = TypeVar("Result")


class Withdrawal:
    def __init__(self, store: StoreContext, team: TeamClient, share: Share) -> None:
        self._db = store.knowledge
        self._team = team
        self._share = share
        self._rounds = Rounds(store, team, share.scope)
        self._redactor = Redactor(store.config.privacy.patterns)

    def fetch(self) -> None:
        """Store here all that `remove` would take off the server."""
        self._until_current(self._fetch)

    def remove(self) -> Json:
        """Fetch, and then remove. Returns how many memories and anchors went."""
        gone = self._until_current(
            lambda: self._team.ask("withdraw_knowledge", self._fetch(), _SECONDS)
        )
        self._rounds.fetch()  # what went comes like any other change
        with self._db.writing() as sql:
            state.drop_never_arrived(sql, self._share.scope, self._share.project)
        return gone

    def _until_current(self, attempt: Callable[[], Result]) -> Result:
        for _ in range(TRIES):
            try:
                return attempt()
            except UserError as error:
                if error.code != STALE_CURSOR:
                    raise
        raise UnavailableError("The project keeps changing on the team server.")

    def _fetch(self) -> Json:
        """Returns a request that names the project and how far this fetch went."""
        self._rounds.fetch()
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

    def _keep(self, records: list[Json]) -> None:
        with self._db.writing() as sql:
            for record in records:
                own = without_name(record, self._team.settings.member)
                try:
                    memory, versions = archive.parse(own, self._redactor)
                except BadRecordError as error:
                    raise UserError(
                        f"{record['id']} cannot be stored here ({error}), so it is not removed"
                        " from the team server."
                    ) from None
                histories.keep(sql, memory, versions)
