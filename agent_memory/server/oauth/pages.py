"""The pages on which a signed-in person grants OAuth clients access, and revokes it."""

from urllib.parse import urlsplit

from mcp.server.auth.provider import construct_redirect_uri
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Route

from agent_memory.accounts.oauth_clients import Clients
from agent_memory.accounts.oauth_grants import Grants
from agent_memory.accounts.oauth_scopes import meanings_for
from agent_memory.core.errors import UserError
from agent_memory.server.address import LOOPBACK, MCP_PATH
from agent_memory.server.oauth.provider import CONSENT_PATH
from agent_memory.server.render import render
from agent_memory.server.security import CONTENT_POLICY


def _consent(request: Request) -> Response:
    """Show the consent page, or act on its form. An approval of no scope shows the page again."""
    grants = Grants(request.app.state.db)
    id = request.path_params["id"]
    principal = request.state.principal
    consent = grants.pending_request(id, principal)
    is_answer = request.method == "POST"
    if is_answer:
        form = request.state.form
        if form.get("decision") != "allow":
            grants.end(id)
            return _redirect_to_client(
                request, consent.redirect_uri, consent.state, error="access_denied"
            )
        if scopes := [scope for scope in consent.scopes if scope in form.getlist("scope")]:
            code = grants.approve(id, principal, scopes)
            return _redirect_to_client(request, consent.redirect_uri, consent.state, code=code)
    redirect = urlsplit(consent.redirect_uri)
    clients = _clients_of(request)
    own = (each for each in clients.connected() if each.member == principal.name)
    granted = next((each.scopes for each in own if each.client.id == consent.client), [])
    page = render(
        request,
        "consent.html",
        400 if is_answer else 200,
        client=clients.get(consent.client),
        held=granted,
        redirect=redirect,
        is_local=redirect.hostname in LOOPBACK,
        scopes={scope: meanings_for(principal.name)[scope] for scope in consent.scopes},
        is_empty=is_answer,
    )
    # Browsers hold every redirect after a form to `form-action`, the client's own included.
    page.headers["Content-Security-Policy"] = CONTENT_POLICY
    return page


def _redirect_to_client(request: Request, uri: str, state: str | None, **answer: str) -> Response:
    """Send the browser back to the client, with a code or an error."""
    issuer = request.state.base_url
    return RedirectResponse(construct_redirect_uri(uri, **answer, state=state, iss=issuer), 303)


def _list_clients(request: Request, problem: str | None = None) -> Response:
    return render(
        request,
        "clients.html",
        404 if problem else 200,
        problem=problem,
        connections=_clients_of(request).connected(),
        meanings_for=meanings_for,
        url=request.state.base_url + MCP_PATH,
    )


def _revoke(request: Request) -> Response:
    try:
        _clients_of(request).revoke(request.path_params["id"])
    except UserError:
        return _list_clients(request, "That client has no access to revoke.")
    return RedirectResponse("/clients", 303)


def _clients_of(request: Request) -> Clients:
    return Clients(request.app.state.db, request.state.principal)


PAGES = [
    Route(CONSENT_PATH + "/{id}", _consent, methods=["GET", "POST"]),
    Route("/clients", _list_clients),
    Route("/clients/{id}/revoke", _revoke, methods=["POST"]),
]
