"""Turns exceptions into responses, which never show a trace or a path on the server."""

import logging
from http import HTTPStatus
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.server.forms import referring_page, unsaved_fields
from agent_memory.server.render import render

log = logging.getLogger(__name__)

_STATUS_BY_CODE = {"forbidden": 403, "not_shared": 403, "not_found": 404, "too_large": 413}
_TITLES = {
    400: "That could not be done",
    403: "That is not allowed",
    404: "That is not here",
    405: "That is not here",
    409: "That has changed meanwhile",
    413: "That is too large",
    421: "That is the wrong address",
    429: "Wait a moment",
    503: "The store cannot be used",
}


class _Link(NamedTuple):
    path: str
    label: str


# Where an error page leads, by the first segment of its path.
_SECTIONS = {
    "memory": _Link("/memory", "All memories"),
    "work": _Link("/work", "All tasks"),
    "search": _Link("/search", "New search"),
    **dict.fromkeys(("clients", "consent", "authorize"), _Link("/clients", "All clients")),
}


def without_paths(message: str, home: Home) -> str:
    """Return a message with the path of the store's folder taken out."""
    return message.replace(f"{home.folder}/", "").replace(str(home.folder), "the store")


def explain(error: Exception, home: Home) -> tuple[int, str]:
    """Return an HTTP status and a message for the client, and log what only the owner may know."""
    if isinstance(error, HTTPException):
        return error.status_code, error.detail
    if isinstance(error, UserError):
        status = 409 if error.code.endswith("conflict") else _STATUS_BY_CODE.get(error.code, 400)
        return status, without_paths(error_message(error, home), home)
    if isinstance(error, EXPECTED_ERRORS):
        log.error("%s", error_message(error, home))
        return 503, "The store or its config cannot be used. `agent-memory doctor` says why."
    log.error("A request failed.", exc_info=error)
    return 500, "Something went wrong. The output of `agent-memory serve` says where."


def error_response(request: Request, error: Exception) -> Response:
    """Return an error as a page for a browser, or as JSON for a program."""
    status, message = explain(error, request.app.state.home)
    response: Response
    if "text/html" in request.headers.get("accept", ""):
        response = _error_page(request, status, message)
    else:
        code = HTTPStatus(status).phrase.lower().replace(" ", "_")
        response = JSONResponse({"error": code, "error_description": message}, status)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response


def _error_page(request: Request, status: int, message: str) -> Response:
    """Return a page that names the error, gives back any typed text, and leads somewhere near."""
    section = request.scope["path"].lstrip("/").partition("/")[0]
    way_out = _SECTIONS.get(section, _Link("/", "All sessions"))
    unsaved = unsaved_fields(request) if request.state.principal else None
    return render(
        request,
        "problem.html",
        status,
        title="Not saved" if unsaved else _TITLES.get(status, "Something went wrong"),
        message="" if message == HTTPStatus(status).phrase else message,
        unsaved=unsaved,
        came_from=referring_page(request),
        way_out=way_out if request.state.principal else _Link("/", "Sign in"),
    )
