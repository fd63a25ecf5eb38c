"""Opens the store that a viewer page reads: the owner's, or one of a member's two spaces."""

from collections.abc import Awaitable, Callable
from functools import partial, wraps

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.removal_stamps import removal_stamp
from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import OWNER
from agent_memory.team.protocol import Scope
from agent_memory.team.server.calls import MemberRequest
from agent_memory.team.server.store_pool import StorePool

Handler = Callable[[Request, StoreContext], Response]


def with_store(handler: Handler) -> Callable[[Request], Awaitable[Response]]:
    """Make an endpoint of a function that takes a request and a store.

    A posted form is in `request.state.form`.
    """

    def stamped(request: Request, store: StoreContext) -> Response:
        if request.method == "GET":  # first, so that a removal during the handler is noticed
            request.state.removal_stamp = removal_stamp(store)
        return handler(request, store)

    @wraps(handler)
    async def endpoint(request: Request) -> Response:
        store_pool: StorePool = request.app.state.store_pool
        if call := member_request(request):
            return await store_pool.run_in_thread(partial(_in_a_space, stamped, request, call))
        return await store_pool.run_with_store(partial(stamped, request), OWNER)

    return endpoint


def member_request(request: Request) -> MemberRequest | None:
    """Return the signed-in member's request, or None for the server's owner."""
    return MemberRequest.of(request.state.principal, request.app.state)


def caller(request: Request) -> Caller:
    """Return the signed-in person as the caller of a use case."""
    return Caller(member=request.state.principal.name)


def _in_a_space(handler: Handler, request: Request, call: MemberRequest) -> Response:
    """Run the handler in the space that the `scope` parameter asks for.

    If the id in the path is not found there, the other space is tried, so that links work.
    """

    def answer(scope: Scope) -> Response:
        request.state.space = scope
        with call.store(scope) as store:
            return handler(request, store)

    is_private = request.query_params.get("scope") == "private"
    try:
        return answer("private" if is_private else "team")
    except (HTTPException, UserError) as error:
        is_absent = (
            error.code == "not_found" if isinstance(error, UserError) else error.status_code == 404
        )
        if not (is_absent and request.path_params):
            raise
    try:
        return answer("team" if is_private else "private")
    except Exception:
        request.state.space = "private" if is_private else "team"
        raise
