"""The provider through which the MCP SDK's OAuth handlers reach our clients and grants."""

import base64
import hmac
import math
import re
from contextlib import suppress
from urllib.parse import unquote

from anyio import to_thread
from mcp.server.auth.middleware.client_auth import AuthenticationError, ClientAuthenticator
from mcp.server.auth.provider import (
    AccessToken,
    AuthorizationCode,
    AuthorizationParams,
    AuthorizeError,
    OAuthAuthorizationServerProvider,
    RefreshToken,
    RegistrationError,
    TokenError,
)
from mcp.shared.auth import OAuthClientInformationFull, OAuthToken
from pydantic import AnyUrl
from starlette.requests import Request

from agent_memory.accounts.credentials import digest
from agent_memory.accounts.oauth_clients import Client, Clients, sanitize_name
from agent_memory.accounts.oauth_grants import TOKEN_LIFE, ConsentRequest, Grants, Token, TokenKind
from agent_memory.accounts.oauth_scopes import OAUTH_SCOPES, known_scopes
from agent_memory.accounts.principal import Principal
from agent_memory.server.address import LOOPBACK, MCP_PATH
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Database

CONSENT_PATH = "/consent"
_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)


class _RegisteredClient(OAuthClientInformationFull):
    """A stored client, as the SDK expects it. Its `client_secret` is a digest."""

    def validate_scope(self, requested_scope: str | None) -> list[str]:
        """Return the requested scopes that we have, or all if there are none.

        Clients add scopes of their own, such as offline_access, or name none.
        """
        return known_scopes((requested_scope or "").split()) or list(OAUTH_SCOPES)

    def validate_redirect_uri(self, redirect_uri: AnyUrl | None) -> AnyUrl:
        """Accept a registered URI, and a loopback one on any port, as RFC 8252 requires."""
        if redirect_uri and _is_loopback(redirect_uri) and _is_safe_redirect(redirect_uri):
            registered = map(_without_port, self.redirect_uris or [])
            if _without_port(redirect_uri) in registered:
                return redirect_uri
        return super().validate_redirect_uri(redirect_uri)


class Access(AccessToken):
    """A valid access token, with its client and the principal who approved it."""

    client: Client
    principal: Principal


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, Access]):
    """Implements the SDK's provider interface for one request.

    The store's clock decides what has expired, so the SDK is given no expiry times.
    """

    def __init__(self, request: Request) -> None:
        db: Database = request.app.state.db
        self.clients = Clients(db)
        self.grants = Grants(db)
        self._request = request
        self.issuer: str = request.state.base_url
        self.resource = self.issuer + MCP_PATH

    def is_own_resource(self, resource: object) -> bool:
        """Return whether a `resource` parameter means this server. Older clients leave it out."""
        return not resource or str(resource).lower().rstrip("/") in (self.resource, self.issuer)

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        client = await to_thread.run_sync(self.clients.get, client_id)
        if not client:
            return None
        return _RegisteredClient(
            client_id=client.id,
            client_secret=client.secret_digest,
            redirect_uris=list(map(AnyUrl, client.redirect_uris)),
            grant_types=client.grant_types,
            token_endpoint_auth_method=client.auth_method,
        )

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        """Store a new client. The SDK replies with `client_info` as this method leaves it."""
        # Cursor lists an address with a scheme of its own beside two that are safe.
        uris = list(filter(_is_safe_redirect, client_info.redirect_uris or []))
        if not uris:
            raise RegistrationError(
                "invalid_redirect_uri",
                "A redirect URI must be HTTPS, or HTTP to loopback, with no user or fragment.",
            )
        client_info.redirect_uris = uris
        client_info.client_id = new_id("client")
        client_info.scope = " ".join(OAUTH_SCOPES)
        client = Client(
            id=client_info.client_id,
            name=sanitize_name(client_info.client_name),
            redirect_uris=list(map(str, uris)),
            grant_types=client_info.grant_types,
            auth_method=str(client_info.token_endpoint_auth_method),
            secret_digest=client_info.client_secret and digest(client_info.client_secret),
        )
        await to_thread.run_sync(self.clients.register, client)

    async def authorize(
        self, client: OAuthClientInformationFull, params: AuthorizationParams
    ) -> str:
        """Store a request for consent, and return the path of its consent page."""
        if not self.is_own_resource(params.resource):
            raise AuthorizeError("invalid_target", f"The resource here is {self.resource}.")
        if not _CHALLENGE.fullmatch(params.code_challenge):
            raise AuthorizeError("invalid_request", "code_challenge is not an S256 challenge.")
        consent = ConsentRequest(
            client=client.client_id,
            resource=self.resource,
            scopes=params.scopes or [],
            redirect_uri=str(params.redirect_uri),
            names_redirect=params.redirect_uri_provided_explicitly,
            challenge=params.code_challenge,
            state=params.state,
        )
        id = await to_thread.run_sync(
            self.grants.request_consent, consent, self._request.state.principal
        )
        return f"{CONSENT_PATH}/{id}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        token = await self._token("code", authorization_code)
        if not token:
            return None
        return AuthorizationCode(
            code=authorization_code,
            scopes=token.scopes,
            expires_at=math.inf,
            client_id=token.consent.client,
            code_challenge=token.consent.challenge,
            redirect_uri=AnyUrl(token.consent.redirect_uri),
            redirect_uri_provided_explicitly=token.consent.names_redirect,
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return await self._exchange("code", authorization_code.code, authorization_code.scopes)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        token = await self._token("refresh", refresh_token)
        if not token:
            return None
        return RefreshToken(
            token=refresh_token, client_id=token.consent.client, scopes=token.scopes
        )

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return await self._exchange("refresh", refresh_token.token, known_scopes(scopes))

    async def load_access_token(self, token: str) -> Access | None:
        found = await self._token("access", token)
        client = await to_thread.run_sync(self.clients.get, found.consent.client) if found else None
        if not (found and client):
            return None
        await to_thread.run_sync(self.grants.record_use, found.grant_id)
        return Access(
            token=token,
            client_id=client.id,
            scopes=found.scopes,
            client=client,
            principal=found.principal,
        )

    async def revoke_token(self, token: Access | RefreshToken) -> None:
        kind: TokenKind = "access" if isinstance(token, Access) else "refresh"
        if found := await self._token(kind, token.token):
            await to_thread.run_sync(self.grants.end, found.grant_id)

    async def _token(self, kind: TokenKind, secret: str) -> Token | None:
        """Look up a token. One that was issued for another address counts as unknown."""
        token = await to_thread.run_sync(self.grants.token, kind, secret)
        return token if token and token.consent.resource == self.resource else None

    async def _exchange(self, kind: TokenKind, secret: str, scopes: list[str]) -> OAuthToken:
        issued = await to_thread.run_sync(self.grants.exchange, kind, secret, scopes)
        if not issued:
            raise TokenError("invalid_grant", "It was used before, so its grant is revoked.")
        return OAuthToken(
            access_token=issued.access,
            refresh_token=issued.refresh,
            expires_in=TOKEN_LIFE["access"] // 1000,
            scope=" ".join(scopes),
        )


class HashedSecretAuthenticator(ClientAuthenticator):
    """Checks a client's secret against its hash. The SDK's check needs it in the clear."""

    async def authenticate_request(self, request: Request) -> OAuthClientInformationFull:
        form = await request.form(max_files=0)
        id = str(form.get("client_id", ""))
        secret = str(form.get("client_secret", ""))
        scheme, _, encoded = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "basic":
            with suppress(ValueError):
                id, secret = map(unquote, base64.b64decode(encoded).decode().split(":", 1))
        client = await self.provider.get_client(id)
        expected = client and client.client_secret
        if not client or (expected and not hmac.compare_digest(expected, digest(secret))):
            raise AuthenticationError("Unknown client, or a wrong secret.")
        return client


def _is_safe_redirect(uri: AnyUrl) -> bool:
    """Return whether a URI is HTTPS, or HTTP to loopback, with no user and no fragment."""
    has_extras = uri.username or uri.password or uri.fragment is not None
    return (uri.scheme == "https" or _is_loopback(uri)) and not has_extras


def _is_loopback(uri: AnyUrl) -> bool:
    return uri.scheme == "http" and (uri.host or "").strip("[]") in LOOPBACK


def _without_port(uri: AnyUrl) -> tuple[str | None, ...]:
    return uri.scheme, uri.host, uri.path, uri.query
