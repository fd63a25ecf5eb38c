"""Turns exceptions into responses, which never show a trace or a path on the server."""

import logging
from http import HTTPStatus

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from agent_memory.core.errors import UserError
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.server.render import render

log = logging.getLogger(__name__)

_STATUS_BY_CODE = {"forbidden": 403, "not_shared": 403, "not_found": 404, "too_large": 413}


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
    title = HTTPStatus(status).phrase
    response: Response
    if "text/html" in request.headers.get("accept", ""):
        response = render(request, "problem.html", status, title=title, message=message)
    else:
        code = title.lower().replace(" ", "_")
        response = JSONResponse({"error": code, "error_description": message}, status)
    if isinstance(error, HTTPException):
        response.headers.update(error.headers or {})
    return response
