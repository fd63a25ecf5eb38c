"""Answers the questions that the SDK's handlers ask, from the store."""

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
from agent_memory.accounts.oauth_clients import Client, Clients, shown_name
from agent_memory.accounts.oauth_grants import LIFE, Asking, Grants, Kind, Token
from agent_memory.accounts.oauth_scopes import SCOPES, known
from agent_memory.accounts.principal import Principal
from agent_memory.server.address import LOOPBACK, MCP_PATH
from agent_memory.store.ids import new_id
from agent_memory.store.knowledge import Database

CONSENT_PATH = "/consent"
_CHALLENGE = re.compile(r"[\w-]{43}", re.ASCII)


class _Registered(OAuthClientInformationFull):
    """Its `client_secret` is a digest."""

    def validate_scope(self, requested_scope: str | None) -> list[str]:
        """Clients add scopes of their own, such as offline_access, or name none."""
        return known((requested_scope or "").split()) or list(SCOPES)


class Access(AccessToken):
    client: Client
    visitor: Principal


class Provider(OAuthAuthorizationServerProvider[AuthorizationCode, RefreshToken, Access]):
    """For one request. The store's clock decides what has expired, so the SDK is given no times."""

    def __init__(self, request: Request) -> None:
        db: Database = request.app.state.db
        self.clients, self.grants = Clients(db), Grants(db)
        self._request = request
        self.issuer: str = request.state.base_url
        self.resource = self.issuer + MCP_PATH

    def is_meant(self, resource: object) -> bool:
        """Whether a `resource` parameter, which older clients leave out, means this server."""
        return not resource or str(resource).lower().rstrip("/") in (self.resource, self.issuer)

    async def get_client(self, client_id: str) -> OAuthClientInformationFull | None:
        if not (client := await to_thread.run_sync(self.clients.get, client_id)):
            return None
        return _Registered(
            client_id=client.id,
            client_secret=client.secret_digest,
            redirect_uris=list(map(AnyUrl, client.redirect_uris)),
            grant_types=client.grant_types,
            token_endpoint_auth_method=client.auth_method,
        )

    async def register_client(self, client_info: OAuthClientInformationFull) -> None:
        """The client is sent `client_info` as this leaves it."""
        uris = client_info.redirect_uris or []
        if not (uris and all(map(_is_safe_redirect, uris))):
            raise RegistrationError(
                "invalid_redirect_uri",
                "A redirect URI must be HTTPS, or HTTP to loopback, with no user or fragment.",
            )
        client_info.client_id, client_info.scope = new_id("client"), " ".join(SCOPES)
        client = Client(
            client_info.client_id,
            shown_name(client_info.client_name),
            list(map(str, uris)),
            client_info.grant_types,
            str(client_info.token_endpoint_auth_method),
            client_info.client_secret and digest(client_info.client_secret),
        )
        await to_thread.run_sync(self.clients.register, client)

    async def authorize(
        self, client: OAuthClientInformationFull, params: AuthorizationParams
    ) -> str:
        if not self.is_meant(params.resource):
            raise AuthorizeError("invalid_target", f"The resource here is {self.resource}.")
        if not _CHALLENGE.fullmatch(params.code_challenge):
            raise AuthorizeError("invalid_request", "code_challenge is not an S256 challenge.")
        asking = Asking(
            client.client_id,
            self.resource,
            params.scopes or [],
            str(params.redirect_uri),
            params.redirect_uri_provided_explicitly,
            params.code_challenge,
            params.state,
        )
        id = await to_thread.run_sync(self.grants.ask, asking, self._request.state.visitor)
        return f"{CONSENT_PATH}/{id}"

    async def load_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: str
    ) -> AuthorizationCode | None:
        if not (token := await self._token("code", authorization_code)):
            return None
        return AuthorizationCode(
            code=authorization_code,
            scopes=token.scopes,
            expires_at=math.inf,
            client_id=token.asking.client,
            code_challenge=token.asking.challenge,
            redirect_uri=AnyUrl(token.asking.redirect_uri),
            redirect_uri_provided_explicitly=token.asking.names_redirect,
        )

    async def exchange_authorization_code(
        self, client: OAuthClientInformationFull, authorization_code: AuthorizationCode
    ) -> OAuthToken:
        return await self._exchange("code", authorization_code.code, authorization_code.scopes)

    async def load_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: str
    ) -> RefreshToken | None:
        if not (token := await self._token("refresh", refresh_token)):
            return None
        return RefreshToken(token=refresh_token, client_id=token.asking.client, scopes=token.scopes)

    async def exchange_refresh_token(
        self, client: OAuthClientInformationFull, refresh_token: RefreshToken, scopes: list[str]
    ) -> OAuthToken:
        return await self._exchange("refresh", refresh_token.token, known(scopes))

    async def load_access_token(self, token: str) -> Access | None:
        found = await self._token("access", token)
        client = await to_thread.run_sync(self.clients.get, found.asking.client) if found else None
        if not (found and client):
            return None
        await to_thread.run_sync(self.grants.note_use, found.family)
        return Access(
            token=token,
            client_id=client.id,
            scopes=found.scopes,
            client=client,
            visitor=found.visitor,
        )

    async def revoke_token(self, token: Access | RefreshToken) -> None:
        kind: Kind = "access" if isinstance(token, Access) else "refresh"
        if found := await self._token(kind, token.token):
            await to_thread.run_sync(self.grants.end, found.family)

    async def _token(self, kind: Kind, secret: str) -> Token | None:
        """One that was issued for another address does not exist here."""
        token = await to_thread.run_sync(self.grants.token, kind, secret)
        return token if token and token.asking.resource == self.resource else None

    async def _exchange(self, kind: Kind, secret: str, scopes: list[str]) -> OAuthToken:
        if not (issued := await to_thread.run_sync(self.grants.exchange, kind, secret, scopes)):
            raise TokenError("invalid_grant", "It was used before, so its grant is revoked.")
        return OAuthToken(
            access_token=issued.access,
            refresh_token=issued.refresh,
            expires_in=LIFE["access"] // 1000,
            scope=" ".join(scopes),
        )


class HashedSecrets(ClientAuthenticator):
    """The SDK's own would need each client's secret stored as it is."""

    async def authenticate_request(self, request: Request) -> OAuthClientInformationFull:
        form = await request.form(max_files=0)
        id, secret = str(form.get("client_id", "")), str(form.get("client_secret", ""))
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
    is_local = uri.scheme == "http" and (uri.host or "").strip("[]") in LOOPBACK
    has_extras = uri.username or uri.password or uri.fragment is not None
    return (uri.scheme == "https" or is_local) and not has_extras
