"""Runs the web application: its listening socket, its Uvicorn server and its log."""

import asyncio
import errno
import logging
import socket
import traceback

import uvicorn
from starlette.applications import Starlette

from agent_memory.core.errors import UserError

STOP_SECONDS = 2  # for requests under way, such as a page that follows a session


def listen(host: str, port: int) -> socket.socket:
    """Open the listening socket. Connections queue on it, so its address can be announced early."""
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family, backlog=1024)
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise UserError(
                f"Port {port} is in use. If that is `agent-memory serve`, sign in to it with"
                " `agent-memory serve link`. Otherwise choose another with --port."
            ) from None
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}.") from None
    # Or a reply's body would wait for the client to acknowledge its headers.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def web_server(app: Starlette) -> uvicorn.Server:
    """Return a Uvicorn server for the application, with no access log."""
    config = uvicorn.Config(
        app,
        ws="none",
        lifespan="on",
        log_config=None,
        access_log=False,  # addresses hold sign-in links and what was searched for
        server_header=False,
        proxy_headers=bool(app.state.address.public_url),
        timeout_graceful_shutdown=STOP_SECONDS,
    )
    return uvicorn.Server(config)


class LogFormat(logging.Formatter):
    """Logs where an exception happened, but not its message, which may quote a request."""

    def format(self, record: logging.LogRecord) -> str:
        line = f"{self.formatTime(record, '%Y-%m-%dT%H:%M:%S%z')} {record.getMessage()}"
        kind, _, trace = record.exc_info or (None, None, None)
        return f"{line}\n{''.join(traceback.format_tb(trace))}{kind.__name__}" if kind else line


def _is_a_failure(record: logging.LogRecord) -> bool:
    """Return false for the record of a request that Ctrl-C cancelled."""
    return not (record.exc_info and record.exc_info[0] is asyncio.CancelledError)


def log_to_stderr() -> None:
    """Send our own log, and only the errors of libraries, to standard error."""
    handler = logging.StreamHandler()
    handler.setFormatter(LogFormat())
    handler.addFilter(_is_a_failure)
    logging.basicConfig(level=logging.ERROR, handlers=[handler])  # warnings may quote requests
    logging.getLogger("agent_memory").setLevel(logging.INFO)
