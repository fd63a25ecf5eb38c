"""A web assistant's side of OAuth and MCP, one request at a time, so that tests can alter each."""

import base64
import hashlib
import re
from urllib.parse import parse_qsl, urlsplit

from agent_memory.accounts.oauth_scopes import OAUTH_SCOPES

CALLBACK = "https://assistant.example/callback"
VERIFIER = "v" * 50
CHALLENGE = base64.urlsafe_b64encode(hashlib.sha256(VERIFIER.encode()).digest()).decode()[:43]


def redirect_query(response):
    """Return the query parameters that a redirect gives the client."""
    return dict(parse_qsl(urlsplit(response.headers["location"]).query))


def register(site, **metadata):
    """Register an OAuth client, and return the server's response."""
    defaults = {"redirect_uris": [CALLBACK], "token_endpoint_auth_method": "none"}
    return site.stranger.post("/register", json=defaults | metadata)


class Assistant:
    """A registered OAuth client, with the tokens that it was last given."""

    def __init__(self, site, name="Chat", **metadata):
        self.site = site
        self.registration = register(site, client_name=name, **metadata).json()
        self.id = self.registration["client_id"]
        self.tokens = {}

    def ask(self, **changes):
        """Open the authorization endpoint in the signed-in browser. None leaves a field out."""
        query = {
            "client_id": self.id,
            "response_type": "code",
            "redirect_uri": CALLBACK,
            "code_challenge": CHALLENGE,
            "code_challenge_method": "S256",
            "state": "a b&c",
            "resource": f"{self.site.url}/mcp",
        }
        return self.site.get("/authorize", **{k: v for k, v in (query | changes).items() if v})

    def code(self, scopes=OAUTH_SCOPES, **changes):
        """Approve a request for some OAuth scopes, and return the authorization code."""
        consent = self.ask(**changes).headers["location"]
        return redirect_query(self.site.post(consent, decision="allow", scope=list(scopes)))["code"]

    def exchange(self, code, **changes):
        """Exchange an authorization code for tokens, and return the response."""
        defaults = {"code": code, "code_verifier": VERIFIER, "redirect_uri": CALLBACK}
        return self._token("authorization_code", defaults | changes)

    def refresh(self, **changes):
        """Use the refresh token, and return the response."""
        return self._token(
            "refresh_token", {"refresh_token": self.tokens["refresh_token"]} | changes
        )

    def connect(self, *scopes):
        """Get tokens for some OAuth scopes, by default all of them, and return this assistant."""
        assert self.exchange(self.code(scopes or OAUTH_SCOPES)).status_code == 200
        return self

    def send(self, method, token=None, site=None, **params):
        """Post one MCP request, and return the HTTP response."""
        headers = {
            "Authorization": f"Bearer {token or self.tokens['access_token']}",
            "Accept": "application/json, text/event-stream",
        }
        message = {"jsonrpc": "2.0", "id": 1, "method": method, "params": params}
        return (site or self.site).stranger.post("/mcp", json=message, headers=headers)

    def status(self, token=None, site=None):
        """Return the HTTP status of a request with an access token."""
        return self.send("tools/list", token, site).status_code

    def tools(self):
        """Return the listed tools by name."""
        return {tool["name"]: tool for tool in self.send("tools/list").json()["result"]["tools"]}

    def call(self, tool, is_error=False, **arguments):
        """Call a tool, check whether it failed, and return its structured content or its text."""
        result = self.send("tools/call", name=tool, arguments=arguments).json()["result"]
        assert result.get("isError", False) == is_error, result
        return result.get("structuredContent") or result["content"][0]["text"]

    def refusal(self, tool, **arguments):
        """Call a tool that must fail, and return its error message."""
        return self.call(tool, True, **arguments)

    def challenge(self, tool, **arguments):
        """Call a tool that must get a 403, and return the OAuth scopes that it lacked."""
        reply = self.send("tools/call", name=tool, arguments=arguments)
        assert (reply.status_code, reply.json()["error"]) == (403, "insufficient_scope")
        asked = re.search(' scope="(.*?)"', reply.headers["www-authenticate"])[1].split()
        held = set(self.tokens["scope"].split())
        assert set(asked) > held
        return " ".join(scope for scope in asked if scope not in held)

    def _token(self, grant_type, fields):
        form = {"grant_type": grant_type, "client_id": self.id} | fields
        response = self.site.stranger.post("/token", data=form)
        if response.status_code == 200:
            self.tokens = response.json()
        return response
