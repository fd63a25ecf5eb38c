"""The MCP tools of a remote client that a team's member approved."""

from collections.abc import Collection
from contextlib import ExitStack
from dataclasses import replace
from functools import partial

from agent_memory.accounts.oauth_clients import Client, Clients
from agent_memory.app.remote_projects import record_shared_project
from agent_memory.app.save_conversation import write_to_private_space
from agent_memory.core.errors import UserError
from agent_memory.mcp.tool import Arguments
from agent_memory.server.remote.authorization import Toolbox
from agent_memory.server.remote.save_conversation import SAVE_CONVERSATION, save
from agent_memory.server.remote.search_tools import SearchTools
from agent_memory.server.remote.spaces import scopes_for_call
from agent_memory.store.context import StoreContext
from agent_memory.team.protocol import SCOPES
from agent_memory.team.server.calls import MemberRequest
from agent_memory.team.server.space_finder import SpaceFinder
from agent_memory.team.server.store_pool import StorePool

_HEADINGS = {"team": "The team's:", "private": "Private to you:"}


class MemberToolbox(Toolbox):
    """Runs tools as a member, in the team's space and their private one, for one request."""

    def __init__(
        self,
        client: Client,
        oauth_scopes: Collection[str],
        url: str,
        clients: Clients,
        call: MemberRequest,
    ) -> None:
        self._call = call
        self._searched: list[StoreContext] = []  # both spaces, filled in for each call
        save_tool = replace(
            SAVE_CONVERSATION, run=partial(save, partial(write_to_private_space, call))
        )
        search_tools = SearchTools(oauth_scopes, url, self._searched)
        super().__init__(client, oauth_scopes, search_tools, clients, save_tool)
        self._caller = self._caller._replace(member=call.member.name)
        self._finder = SpaceFinder(call, self._caller)

    def call(self, name: str, given: Arguments, store_pool: StorePool) -> str:
        """Run a tool in each space that the call is about, and join the replies under headings."""
        tool, arguments = self._authorize(name, given)
        with ExitStack() as stack:
            stores = {scope: stack.enter_context(self._call.store(scope)) for scope in SCOPES}
            self._searched[:] = stores.values()
            try:
                scopes = scopes_for_call(self._finder, name, arguments)
            except UserError as error:
                raise self._sanitize_error(error) from None
            replies = {scope: self._run(tool, arguments, stores[scope]) for scope in scopes}
        if len(replies) == 1:
            return replies[scopes[0]]
        return "\n\n".join(f"{_HEADINGS[scope]}\n{reply}" for scope, reply in replies.items())

    def _find_project(self, name: object, store: StoreContext, to_write: bool) -> str | None:
        project = self._finder.find_project(name)
        if project and to_write:
            record_shared_project(store, project)
        return project
