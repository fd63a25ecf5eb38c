"""One call of the API: who made it, what it says, and the spaces that it may reach."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass

from starlette.datastructures import State

from agent_memory.accounts.members import Member
from agent_memory.accounts.principal import Principal
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import Audience
from agent_memory.team.protocol import SCOPES, Json, Scope
from agent_memory.team.server import maintenance
from agent_memory.team.server.backend import TEAM_SPACE, Backend
from agent_memory.team.server.store_pool import StorePool
from sources.fields import choice_field


@dataclass(frozen=True)
class MemberRequest:
    member: Member
    request: Json
    backend: Backend
    store_pool: StorePool
    key: str  # its id

    @classmethod
    def of(cls, visitor: Principal, state: State) -> "MemberRequest | None":
        """For a member's browser or MCP client. None for the server's owner."""
        member = visitor.member
        return cls(member, {}, state.backend, state.store_pool, visitor.key) if member else None

    @property
    def scope(self) -> Scope:
        """The one that the request names."""
        scope: Scope = choice_field(self.request, "scope", SCOPES)
        return scope

    def space(self, scope: Scope) -> str:
        """No request names a space, so none can name another member's."""
        return TEAM_SPACE if scope == "team" else self.member.id

    def store(
        self, scope: Scope, projects: Collection[str] | None = None
    ) -> AbstractContextManager[StoreContext]:
        """Open one of the member's spaces. Given `projects`, it holds no others."""
        audience = Audience(is_owner=False, projects=projects)
        return self.store_pool.of(self.space(scope), audience, self.member)

    def changed(self, scope: Scope) -> None:
        """After a write that leaves text to embed or to scrub."""
        maintenance.mark(self.backend, self.space(scope))


Operation = Callable[
    [MemberRequest], Json
]  # it runs in a thread, and may raise UserError or BadRecordError
