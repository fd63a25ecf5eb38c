"""The OAuth endpoints. Each runs the SDK's handler for the address that the request came to."""

import json

from mcp.server.auth.handlers.authorize import AuthorizationHandler
from mcp.server.auth.handlers.register import RegistrationHandler
from mcp.server.auth.handlers.revoke import RevocationHandler
from mcp.server.auth.handlers.token import TokenHandler
from mcp.server.auth.provider import construct_redirect_uri
from mcp.server.auth.routes import (
    AUTHORIZATION_PATH,
    REGISTRATION_PATH,
    REVOCATION_PATH,
    TOKEN_PATH,
    build_metadata,
)
from mcp.server.auth.settings import ClientRegistrationOptions, RevocationOptions
from pydantic import AnyHttpUrl
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from agent_memory.accounts.oauth_scopes import OAUTH_SCOPES
from agent_memory.core.errors import UserError
from agent_memory.server.address import MCP_PATHS
from agent_memory.server.oauth.provider import HashedSecretAuthenticator, Provider
from agent_memory.server.rate_limit import RateLimit
from pipeline.clock import Clock

RESOURCE_METADATA_PATH = "/.well-known/oauth-protected-resource"
REGISTRATIONS_A_MINUTE = 30


def open_routes(clock: Clock) -> list[Route]:
    """Return the routes that a client calls itself. `AUTHORIZE` is for the person's browser."""
    registrations = RateLimit(REGISTRATIONS_A_MINUTE, clock)

    async def register(request: Request) -> Response:
        registrations.count_request(request)
        options = ClientRegistrationOptions(enabled=True)
        return await RegistrationHandler(Provider(request), options).handle(request)

    return [
        Route("/.well-known/oauth-authorization-server", _server_metadata),
        *(Route(RESOURCE_METADATA_PATH + path, _resource_metadata) for path in ("", *MCP_PATHS)),
        Route(REGISTRATION_PATH, register, methods=["POST"]),
        Route(TOKEN_PATH, _token, methods=["POST"]),
        Route(REVOCATION_PATH, _revoke, methods=["POST"]),
    ]


async def _server_metadata(request: Request) -> Response:
    issuer = Provider(request).issuer
    registration = ClientRegistrationOptions(enabled=True, valid_scopes=list(OAUTH_SCOPES))
    metadata = build_metadata(
        AnyHttpUrl(issuer), None, registration, RevocationOptions(enabled=True)
    )
    # Clients compare it with `iss` letter for letter, and the SDK's ends in a slash.
    overrides = {"issuer": issuer, "authorization_response_iss_parameter_supported": True}
    return JSONResponse(metadata.model_dump(mode="json", exclude_none=True) | overrides)


async def _resource_metadata(request: Request) -> Response:
    provider = Provider(request)
    return JSONResponse(
        {
            "resource": provider.resource,
            "resource_name": "Agent Memory",
            "authorization_servers": [provider.issuer],
            "scopes_supported": list(OAUTH_SCOPES),
            "bearer_methods_supported": ["header"],
        }
    )


async def _authorize(request: Request) -> Response:
    """Redirect to the consent page. An error that cannot go back to the client is shown here."""
    provider = Provider(request)
    response = await AuthorizationHandler(provider).handle(request)
    location = response.headers.get("location")
    if not location:
        reason = json.loads(bytes(response.body))["error_description"]
        raise UserError(
            f"{reason[:300]}. Remove the connector from the assistant and add it again."
        )
    if not location.startswith("/"):  # an error, on its way back to the client
        response.headers["location"] = construct_redirect_uri(location, iss=provider.issuer)
    return response


async def _token(request: Request) -> Response:
    provider = Provider(request)
    if not provider.is_own_resource((await request.form(max_files=0)).get("resource")):
        description = f"The resource here is {provider.resource}."
        return JSONResponse({"error": "invalid_target", "error_description": description}, 400)
    response: Response = await TokenHandler(provider, HashedSecretAuthenticator(provider)).handle(
        request
    )
    return response


async def _revoke(request: Request) -> Response:
    provider = Provider(request)
    return await RevocationHandler(provider, HashedSecretAuthenticator(provider)).handle(request)


# Behind sign-in, so that a stranger can neither store requests nor use its redirects.
AUTHORIZE = Route(AUTHORIZATION_PATH, _authorize)
