"""The tools of a client that a member approved. It acts as them, in their two spaces."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from agent_memory.accounts.oauth_clients import Client, Clients
from agent_memory.core.errors import UserError
from agent_memory.mcp.tool import Arguments
from agent_memory.server.remote.authorization import Toolbox
from agent_memory.server.remote.save_conversation import SAVE_CONVERSATION, keep_private, save
from agent_memory.server.remote.search_tools import SearchTools
from agent_memory.server.remote.spaces import Spaces
from agent_memory.store.context import StoreContext
from agent_memory.store.projects import record_project
from agent_memory.team.protocol import SCOPES
from agent_memory.team.server.calls import MemberRequest
from agent_memory.team.server.store_pool import StorePool

_HEADINGS = {"team": "The team's:", "private": "Private to you:"}


class MemberToolbox(Toolbox):
    """For one request."""

    def __init__(
        self,
        client: Client,
        scopes: Collection[str],
        url: str,
        clients: Clients,
        call: MemberRequest,
    ) -> None:
        self._call = call
        self._searched: list[StoreContext] = []
        saving = replace(SAVE_CONVERSATION, run=partial(save, partial(keep_private, call)))
        super().__init__(client, scopes, SearchTools(scopes, url, self._searched), clients, saving)
        self._caller = self._caller._replace(member=call.member.name)
        self._spaces = Spaces(call, self._caller)

    def call(self, name: str, given: Arguments, store_pool: StorePool) -> str:
        tool, arguments = self._allowed(name, given)
        with ExitStack() as held:
            opened = {s: held.enter_context(self._call.store(s)) for s in SCOPES}
            self._searched[:] = opened.values()
            try:
                scopes = self._spaces.of(name, arguments)
            except UserError as error:
                raise self._fit_to_show(error) from None
            replies = {scope: self._run(tool, arguments, opened[scope]) for scope in scopes}
        if len(replies) == 1:
            return replies[scopes[0]]
        return "\n\n".join(f"{_HEADINGS[scope]}\n{reply}" for scope, reply in replies.items())

    def _project_named(self, name: object, store: StoreContext, to_write: bool) -> str | None:
        if not (known := self._spaces.project_named(name)):
            return None
        if to_write:
            with store.knowledge.writing() as sql:
                record_project(sql, known[0])
        return known[0]
