"""Serves the team API at `/api/<version>/<operation>`: keys, limits, compression and errors.

The operations themselves are in `team/server/`.
"""

import gzip
from functools import partial

import orjson
import zstandard
from anyio import CapacityLimiter, to_thread
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from agent_memory import __version__
from agent_memory.accounts.members import Key, Members
from agent_memory.core.errors import UserError
from agent_memory.server.errors import explain
from agent_memory.server.rate_limit import RateLimit
from agent_memory.team.protocol import API_ROOT, API_VERSION, MAX_UNPACKED_BYTES, Json
from agent_memory.team.server import (
    blame,
    identity,
    knowledge,
    search,
    shares,
    tasks,
    uploads,
    withdrawals,
)
from agent_memory.team.server.calls import MemberRequest, Operation
from agent_memory.team.server.store_pool import StorePool
from pipeline.clock import Clock
from pipeline.errors import BadRecordError

CALLS_A_MINUTE = 3000  # for each key, at each server
BULK_THREADS = 3  # for uploads and removals, so that no read waits behind them
_LARGE_BODY_BYTES = 4096
_BULK_OPERATIONS = {
    *uploads.OPERATIONS,
    *withdrawals.OPERATIONS,
    "share",
    "unshare",
    "withdraw_tasks",
}

OPERATIONS = {
    name: operation
    for module in (shares, uploads, search, blame, knowledge, withdrawals, tasks, identity)
    for name, operation in module.OPERATIONS.items()
}
_CODES = {401: "unauthorized", 404: "not_found", 413: "too_large", 429: "rate_limited"}


class TeamApi:
    """The route of the team API, with its rate limit and its threads for bulk operations."""

    def __init__(self, clock: Clock) -> None:
        self._rate = RateLimit(CALLS_A_MINUTE, clock)
        self._bulk = CapacityLimiter(BULK_THREADS)
        self.route = Route(API_ROOT + "/{version}/{operation}", self._answer, methods=["POST"])

    async def _answer(self, request: Request) -> Response:
        state = request.app.state
        try:
            _check_version(request.path_params["version"])
            key = await to_thread.run_sync(_authenticate, request)
            self._rate.count(key.id)
            name = request.path_params["operation"]
            operation = OPERATIONS.get(name)
            if not operation:
                raise HTTPException(404, "This server has no such operation. It may be older.")
            body = await request.body()
            store_pool: StorePool = state.store_pool
            run = partial(_run, operation, key, request, body)
            if name in _BULK_OPERATIONS or len(body) > _LARGE_BODY_BYTES:
                return await to_thread.run_sync(run, limiter=self._bulk)
            return await store_pool.run_in_thread(run)
        except ClientDisconnect:
            raise
        except Exception as error:
            return _error_response(request, error)


def _error_response(request: Request, error: Exception) -> Response:
    """Return an error in the API's form, from which `TeamClient` raises it again."""
    if isinstance(error, BadRecordError):
        error = UserError(f"The request is refused: {error}.", "malformed")
    status, message = explain(error, request.app.state.home)
    if status == 503:  # a member's own `doctor` has nothing to say of it
        message = "its database cannot be used; its log says why"
    known = {"code": error.code, **error.details} if isinstance(error, UserError) else {}
    fields = {"code": _CODES.get(status, "failed"), **known, "message": message}
    headers = error.headers if isinstance(error, HTTPException) else None
    return Response(orjson.dumps({"error": fields}), status, headers, "application/json")


def _check_version(version: str) -> None:
    if version != f"v{API_VERSION}":
        raise UserError(
            f"This server is agent-memory {__version__}, which speaks version {API_VERSION} of the"
            f" team API, and the client asked for {version[:10]!r}."
            " Upgrade whichever is older.",
            "version_mismatch",
            supported=[API_VERSION],
        )


def _authenticate(request: Request) -> Key:
    """Return the key that a request bears. Raises a 401 if it is wrong or revoked."""
    scheme, _, secret = request.headers.get("authorization", "").partition(" ")
    members = Members(request.app.state.backend.accounts)
    key = members.find_key(secret.strip()) if scheme.lower() == "bearer" else None
    if key:
        return key
    advice = "The key is wrong or revoked. Ask for a new one, and run `agent-memory team join`."
    raise HTTPException(401, advice, {"WWW-Authenticate": "Bearer"})


def _run(operation: Operation, key: Key, request: Request, body: bytes) -> Response:
    """Decode a request, run its operation, and encode the reply. This runs in a worker thread."""
    headers = request.headers
    if headers.get("content-encoding") == "zstd":
        body = _decompress(body)
    call = MemberRequest(
        member=key.member,
        request=_parse_body(body),
        backend=request.app.state.backend,
        store_pool=request.app.state.store_pool,
        key_id=key.id,
    )
    reply = orjson.dumps(operation(call))
    if len(reply) < _LARGE_BODY_BYTES or "gzip" not in headers.get("accept-encoding", ""):
        return Response(reply, media_type="application/json")
    return Response(gzip.compress(reply, 1), 200, {"Content-Encoding": "gzip"}, "application/json")


def _decompress(body: bytes) -> bytes:
    decompressor = zstandard.ZstdDecompressor(max_window_size=MAX_UNPACKED_BYTES)
    try:
        data = decompressor.stream_reader(body).read(MAX_UNPACKED_BYTES + 1)
    except zstandard.ZstdError:
        raise BadRecordError("it is not zstd that this server can unpack") from None
    if len(data) > MAX_UNPACKED_BYTES:
        raise HTTPException(413, f"A request unpacks to at most {MAX_UNPACKED_BYTES >> 20} MiB.")
    return data


def _parse_body(body: bytes) -> Json:
    try:
        data = orjson.loads(body or b"{}")
    except orjson.JSONDecodeError:
        data = None
    if not isinstance(data, dict):
        raise BadRecordError("it is not a JSON object")
    return data
