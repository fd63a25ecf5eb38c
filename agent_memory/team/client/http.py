"""The HTTP client for the team server.

Hooks use it too, so it loads no HTTP library but Python's own. It follows no redirect and uses no
proxy: the key goes to the server's address and nowhere else.
"""

import errno
import json
import ssl
import sys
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

READ_SECONDS = 2.0  # after this long, a read uses only what is on this machine
WRITE_SECONDS = 10.0
_BACKOFF_SECONDS = 10.0  # after a missed deadline, reads fail at once for this long
_IDLE_SECONDS = 3.0  # the server closes an idle connection after five seconds


class UnavailableError(UserError):
    """The server did not answer, or will not answer this key now. Nothing is wrong with the call.

    `code` is team_unreachable, unauthorized, rate_limited or version_mismatch. Only after
    team_unreachable may the call have taken effect.
    """

    status = 0  # the HTTP status, if a team server replied that it had failed

    def __init__(self, message: str, code: str = "team_unreachable", wait: float = 0) -> None:
        super().__init__(message, code)
        self.wait = wait  # in seconds, if the server named a time to come back


def may_be_fault_of_request(error: UserError) -> bool:
    """Return whether the request's content may have caused an error, so that less might succeed."""
    if isinstance(error, UnavailableError):
        return error.status == HTTPStatus.INTERNAL_SERVER_ERROR
    return error.code in ("malformed", "too_large")


class TeamClient:
    """Calls one team server with one member's key. Safe to share between threads."""

    def __init__(self, team_settings: Settings) -> None:
        self.settings = team_settings
        self.overall_deadline = float("inf")  # a deadline for all calls, on the monotonic clock
        self._idle: list[tuple[float, HTTPConnection]] = []  # with when each was last used
        self._pause: tuple[float, UnavailableError] | None = None  # until when, and why

    @classmethod
    def of(cls, home: Home, previous: "TeamClient | None" = None) -> "TeamClient | None":
        """Return a client for this machine's team, or None if it is in no team.

        The `previous` client is reused, with its connections, if the server and key are the same.
        """
        current = settings.load(home)
        if previous and current and previous.settings.credentials == current.credentials:
            previous.settings = current
            return previous
        if previous:
            previous.close()
        return current and cls(current)

    def ask(
        self, operation: str, request: Json | bytes = b"", seconds: float = READ_SECONDS
    ) -> Json:
        """Post an operation, and return the server's reply within `seconds`.

        A request in bytes is JSON compressed with zstd. Raises the UserError with which the server
        refused it, or UnavailableError.
        """
        return self.begin(operation, request, seconds)()

    def begin(
        self, operation: str, request: Json | bytes = b"", seconds: float = READ_SECONDS
    ) -> Callable[[], Json]:
        """Start `ask` in the background, and return a function that waits for its reply."""
        outcome: SimpleQueue[Json | Exception] = SimpleQueue()
        seconds = min(seconds, self.overall_deadline - time.monotonic())
        deadline = time.monotonic() + seconds

        def attempt() -> None:
            try:
                outcome.put(self._request(operation, request, deadline))
            except Exception as error:
                outcome.put(error)

        def answer() -> Json:
            try:
                result = outcome.get(timeout=max(0, deadline - time.monotonic()))
            except Empty:
                result = self._unreachable(f"no answer in {round(seconds, 1):g} s")
                self._pause = time.monotonic() + _BACKOFF_SECONDS, result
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

    def _request(self, operation: str, request: Json | bytes, deadline: float) -> Json:
        """Post a request, and post it again after a rate limit if the deadline allows."""
        while True:
            self._wait_out_pause(deadline)
            try:
                reply, body = self._post(operation, request, deadline)
            except (OSError, HTTPException, zlib.error) as error:
                raise self._unreachable(_cause(error)) from None
            try:
                return self._understood(reply, body)
            except UnavailableError as error:
                if error.code != "rate_limited":
                    raise
                self._pause = time.monotonic() + error.wait, error

    def _wait_out_pause(self, deadline: float) -> None:
        """Sleep through a rate limit if the deadline allows, and otherwise raise it.

        After a timeout, only calls with more time than a read are let through.
        """
        pause = self._pause
        if not pause:
            return
        until, reason = pause
        left = until - time.monotonic()
        if left <= 0:
            return
        if reason.code == "rate_limited" and until < deadline:
            time.sleep(left)
        elif reason.code == "rate_limited" or deadline - time.monotonic() <= READ_SECONDS:
            raise reason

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
            reply = connection.getresponse()
            body = reply.read()
        except BaseException:
            connection.close()
            raise
        self._idle.append((time.monotonic(), connection))
        is_compressed = reply.getheader("Content-Encoding") == "gzip"
        return reply, zlib.decompress(body, wbits=31) if is_compressed else body

    def _connection(self) -> HTTPConnection:
        """Return an idle connection that is still open, or a new one."""
        while True:
            try:
                used_at, connection = self._idle.pop()
            except IndexError:
                scheme, _, address = self.settings.url.partition("://")
                if scheme == "https":
                    return HTTPSConnection(address, context=_system_trust())
                return HTTPConnection(address)
            is_recent = time.monotonic() - used_at < _IDLE_SECONDS
            # An idle socket that is readable has been closed at the other end.
            if is_recent and connection.sock and not select([connection.sock], [], [], 0)[0]:
                return connection
            connection.close()

    def _understood(self, reply: HTTPResponse, body: bytes) -> Json:
        """Return the JSON of a successful reply, or raise the error that the reply describes."""
        try:
            answer: Json = json.loads(body)
            if reply.status == 200:
                return dict(answer)
            details = dict(answer["error"])
            message = details.pop("message")
            code = details.pop("code")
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


def _system_trust() -> ssl.SSLContext:
    """Return a context that trusts what the system does, and any roots in SSL_CERT_FILE.

    On macOS, Python's own context does not read the Keychain, and may have no roots at all.
    """
    if sys.platform != "darwin":
        return ssl.create_default_context()
    import truststore

    context = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.set_default_verify_paths()
    return context


def _cause(error: Exception) -> str:
    """Return a few words on why a request failed."""
    cause = getattr(error, "verify_message", None) or getattr(error, "strerror", None)
    if sys.platform == "darwin" and getattr(error, "errno", None) == errno.EHOSTUNREACH:
        return (
            f"{cause}; allow Python under System Settings > Privacy & Security > Local Network,"
            " or run `agent-memory ingest` in Terminal"
        )
    return cause or type(error).__name__
