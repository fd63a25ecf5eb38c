"""A member's request to the team server: who made it, its body, and the spaces it may reach."""

from collections.abc import Callable, Collection
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

from msgspec import Struct

from agent_memory.accounts.members import Member
from agent_memory.accounts.principal import Principal
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import Audience
from agent_memory.team.protocol import Json, Scope
from agent_memory.team.server import maintenance
from agent_memory.team.server.backend import TEAM_SPACE, Backend
from agent_memory.team.server.store_pool import StorePool
from pipeline.records import parse


class ServerState(Protocol):
    """What a running server keeps for all its requests."""

    backend: Backend
    store_pool: StorePool


class _ScopedRequest(Struct):
    scope: Scope


@dataclass(frozen=True)
class MemberRequest:
    """One request by a member. Operations reach stores only through it."""

    member: Member
    request: Json
    backend: Backend
    store_pool: StorePool
    key_id: str

    @classmethod
    def of(cls, principal: Principal, state: ServerState) -> "MemberRequest | None":
        """Return an empty request for a member's browser or MCP client, or None for the owner."""
        if not principal.member:
            return None
        return cls(
            member=principal.member,
            request={},
            backend=state.backend,
            store_pool=state.store_pool,
            key_id=principal.key_id,
        )

    @property
    def scope(self) -> Scope:
        """The scope that the request names. Raises BadRecordError if it names none."""
        return parse(self.request, _ScopedRequest).scope

    def space(self, scope: Scope) -> str:
        """Return the member's space for a scope.

        No request names a space itself, so none can name another member's.
        """
        return TEAM_SPACE if scope == "team" else self.member.id

    def store(
        self, scope: Scope, projects: Collection[str] | None = None
    ) -> AbstractContextManager[StoreContext]:
        """Open one of the member's spaces. Given `projects`, it shows no other project."""
        audience = Audience(is_owner=False, projects=projects)
        return self.store_pool.of(self.space(scope), audience, self.member)

    def changed(self, scope: Scope) -> None:
        """Schedule maintenance of a space, after a write that leaves text to embed or to scrub."""
        maintenance.mark(self.backend, self.space(scope))


# An operation of the API. It runs in a thread, and may raise UserError or BadRecordError.
Operation = Callable[[MemberRequest], Json]
