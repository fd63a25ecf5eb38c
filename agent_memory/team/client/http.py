"""Calls to the team server. Hooks make them too, so this loads no HTTP library but Python's own.

It follows no redirect and uses no proxy: the key goes to the server's address and nowhere else.
"""

import json
import threading
import time
import zlib
from collections.abc import Callable
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection
from queue import Empty, SimpleQueue
from select import select

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.team.client import settings
from agent_memory.team.client.settings import Settings
from agent_memory.team.protocol import API_ROOT, API_VERSION, Json

READ_SECONDS = 2.0  # after which a read makes do with what is on this machine
WRITE_SECONDS = 10.0
_LEFT_ALONE_SECONDS = 10.0  # a server that missed a deadline, so that the next read need not wait
_IDLE_SECONDS = 3.0  # a server closes a connection after five


class UnavailableError(UserError):
    """The server did not answer, or will not answer this key now. Nothing is wrong with the call.

    `code` is team_unreachable, unauthorized, rate_limited or version_mismatch. Only after
    team_unreachable may the call have taken effect.
    """

    status = 0  # of the reply, if a team server gave one that says it has failed

    def __init__(self, message: str, code: str = "team_unreachable", wait: float = 0) -> None:
        super().__init__(message, code)
        self.wait = wait  # in seconds, if the server named a time to come back


def may_be_fault_of_request(error: UserError) -> bool:
    if isinstance(error, UnavailableError):
        return error.status == HTTPStatus.INTERNAL_SERVER_ERROR
    return error.code in ("malformed", "too_large")


class TeamClient:
    """Safe to share between threads."""

    def __init__(self, joined: Settings) -> None:
        self.settings = joined
        self.answer_by = float("inf")  # for all calls together, on the monotonic clock
        self._idle: list[tuple[float, HTTPConnection]] = []
        self._pause: tuple[float, UnavailableError] | None = None

    @classmethod
    def of(cls, home: Home, earlier: "TeamClient | None" = None) -> "TeamClient | None":
        """`earlier` is kept, with its connection, if the server and the key are still the same."""
        joined = settings.load(home)
        if earlier and joined and earlier.settings[:2] == joined[:2]:
            earlier.settings = joined
            return earlier
        if earlier:
            earlier.close()
        return joined and cls(joined)

    def ask(
        self, operation: str, request: Json | bytes = b"", seconds: float = READ_SECONDS
    ) -> Json:
        """Bytes are JSON packed with zstd. A refusal is raised as the UserError that it was."""
        return self.begin(operation, request, seconds)()

    def begin(
        self, operation: str, request: Json | bytes = b"", seconds: float = READ_SECONDS
    ) -> Callable[[], Json]:
        """As `ask`, so that other work can go on meanwhile. Call the result for the answer."""
        outcome: SimpleQueue[Json | Exception] = SimpleQueue()
        seconds = min(seconds, self.answer_by - time.monotonic())
        deadline = time.monotonic() + seconds

        def attempt() -> None:
            try:
                outcome.put(self._exchange(operation, request, deadline))
            except Exception as error:
                outcome.put(error)

        def answer() -> Json:
            try:
                result = outcome.get(timeout=max(0, deadline - time.monotonic()))
            except Empty:
                result = self._unreachable(f"no answer in {round(seconds, 1):g} s")
                self._pause = time.monotonic() + _LEFT_ALONE_SECONDS, result
            if isinstance(result, Exception):
                raise result
            return result

        if seconds <= 0:
            outcome.put(self._unreachable("it is too slow"))
        else:
            # A socket's timeout covers neither the lookup of a name nor a reply that trickles in.
            threading.Thread(target=attempt, daemon=True).start()
        return answer

    def close(self) -> None:
        while self._idle:
            self._idle.pop()[1].close()

    def _exchange(self, operation: str, request: Json | bytes, deadline: float) -> Json:
        while True:
            self._sit_out(deadline)
            try:
                reply, body = self._post(operation, request, deadline)
            except (OSError, HTTPException, zlib.error) as error:
                said = getattr(error, "verify_message", None) or getattr(error, "strerror", None)
                cause = said or type(error).__name__
                raise self._unreachable(cause) from None
            try:
                return self._understood(reply, body)
            except UnavailableError as error:
                if error.code != "rate_limited":
                    raise
                self._pause = time.monotonic() + error.wait, error

    def _sit_out(self, deadline: float) -> None:
        """A rate limit is waited out if there is time. A slow server gets only patient calls."""
        until, why = self._pause or (0, None)
        if why is None or (left := until - time.monotonic()) <= 0:
            return
        if why.code == "rate_limited" and until < deadline:
            time.sleep(left)
        elif why.code == "rate_limited" or deadline - time.monotonic() <= READ_SECONDS:
            raise why

    def _post(
        self, operation: str, request: Json | bytes, deadline: float
    ) -> tuple[HTTPResponse, bytes]:
        headers = {
            "Authorization": f"Bearer {self.settings.key}",
            "Content-Type": "application/json",
            "Accept-Encoding": "gzip",
        }
        if isinstance(request, bytes) and request:
            headers["Content-Encoding"] = "zstd"
        else:
            request = json.dumps(request or {}).encode()
        connection = self._connection()
        connection.timeout = deadline - time.monotonic() + 1
        try:
            if connection.sock:
                connection.sock.settimeout(connection.timeout)
            connection.request("POST", f"{API_ROOT}/v{API_VERSION}/{operation}", request, headers)
            body = (reply := connection.getresponse()).read()
        except BaseException:
            connection.close()
            raise
        self._idle.append((time.monotonic(), connection))
        is_packed = reply.getheader("Content-Encoding") == "gzip"
        return reply, zlib.decompress(body, wbits=31) if is_packed else body

    def _connection(self) -> HTTPConnection:
        while True:
            try:
                used_at, connection = self._idle.pop()
            except IndexError:
                scheme, _, address = self.settings.url.partition("://")
                return (HTTPSConnection if scheme == "https" else HTTPConnection)(address)
            is_recent = time.monotonic() - used_at < _IDLE_SECONDS
            # One that can be read from has been closed at the other end.
            if is_recent and connection.sock and not select([connection.sock], [], [], 0)[0]:
                return connection
            connection.close()

    def _understood(self, reply: HTTPResponse, body: bytes) -> Json:
        try:
            answer: Json = json.loads(body)
            if reply.status == 200:
                return dict(answer)
            details = dict(answer["error"])
            message, code = details.pop("message"), details.pop("code")
        except (ValueError, TypeError, KeyError):  # a proxy's page, or some other program's
            if reply.status == 413:
                raise UserError(
                    f"{self.settings.url} takes no request this large.", "too_large"
                ) from None
            raise self._unreachable(
                f"HTTP {reply.status}, and no reply of a team server's"
            ) from None
        if code in ("unauthorized", "version_mismatch"):
            raise UnavailableError(f"{self.settings.url}: {message}", code)
        if reply.status == 429:
            wait = reply.getheader("Retry-After", "")
            raise UnavailableError(message, "rate_limited", int(wait) if wait.isdecimal() else 1)
        if reply.status >= 500 or reply.status == 421:
            failure = self._unreachable(message.rstrip("."))
            failure.status = reply.status
            raise failure
        raise UserError(message, code, **details)

    def _unreachable(self, cause: str) -> UnavailableError:
        return UnavailableError(f"The team server {self.settings.url} is unreachable ({cause}).")
