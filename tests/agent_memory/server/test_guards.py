"""Tests of what protects every route: sign-in, CSRF, Host and Origin, size limits and errors."""

import logging
import re

import pytest
from starlette.routing import Route

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.server.address import public_origin
from agent_memory.server.asgi import ANONYMOUS_BYTES
from agent_memory.server.main import LogFormat
from agent_memory.server.remote.endpoint import MESSAGE_BYTES
from agent_memory.server.security import FORM_BYTES
from agent_memory.server.viewer.access import with_store
from tests.agent_memory.server.assistant import Assistant
from tests.support import Conversation, call_tool, configure, ingest, search
from tests.web_server import serving

METHODS = ("GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS")
OPEN_TO_ALL = {
    "/.well-known/oauth-authorization-server",
    "/.well-known/oauth-protected-resource",
    "/.well-known/oauth-protected-resource/mcp",
    "/.well-known/oauth-protected-resource/mcp/",
    "/register",
    "/revoke",
    "/sign-in",
    "/static",
    "/token",
}


def path_with(route, value):
    """Return a route's path with `value` for each of its parameters."""
    return re.sub(r"\{.*?\}", value, route.path.replace("{version}", "v2"))


def test_no_route_tells_a_stranger_anything(site, home):
    talk = Conversation(home, "talk", "/home/dev/walrus").say("Feed the walrus", "Fed the walrus")
    ingest()
    created = call_tool("memory", command="create", path="/memories/a.md", file_text="A walrus")
    client = Assistant(site, "walrus").connect()
    ids = [talk.name, search("walrus")[0].ref, re.search(r"mem_\w+", created)[0], client.id]
    ids.append(client.ask().headers["location"].rpartition("/")[2])
    [cookie] = site.browser.cookies
    # A token is no sign-in, and a cookie is no token.
    wrong_credentials = [{}, {"Cookie": f"{cookie}={client.tokens['access_token']}"}]
    wrong_credentials[1]["Authorization"] = f"Bearer {site.browser.cookies[cookie]}"
    for route in site.app.routes:
        for path in {path_with(route, id) for id in ids}:
            for method in {"GET", *(getattr(route, "methods", None) or METHODS)} - {"HEAD"}:
                for headers in wrong_credentials:
                    reply = site.stranger.request(method, f"{path}?q=feed", headers=headers)
                    assert "walrus" not in reply.text, (method, path)
                    refusal = 405 if path.startswith("/api/") and method != "POST" else 401
                    assert reply.status_code == refusal or route.path in OPEN_TO_ALL, (method, path)
    assert "walrus" in site.get("/clients").text
    assert client.status() == 200


def test_a_new_route_needs_sign_in_without_asking_for_it(site):
    site.app.routes.append(Route("/new", lambda request: pytest.fail("It ran"), methods=METHODS))
    assert {site.stranger.request(method, "/new").status_code for method in METHODS} == {401}
    assert site.stranger.get("/static/style.css").status_code == 200
    assert site.stranger.get("/static/%2e%2e/app.py").status_code == 404
    assert site.stranger.get("/.well-known/openid-configuration").status_code == 404


def test_every_change_needs_this_browsers_csrf_token(site):
    other = site.new_browser()
    other.post("/sign-in", data={"token": site.link()})
    changes = [
        (method, path_with(route, "x"))
        for route in site.app.routes
        for method in getattr(route, "methods", None) or ()
        if method not in ("GET", "HEAD") and route.path not in OPEN_TO_ALL
    ]
    assert ("POST", "/consent/x") in changes
    for method, path in changes:
        for form in ({}, {"csrf": ""}, {"csrf": "é"}, {"csrf": site.csrf()}):
            refusal = 401 if path.startswith("/api/") else 403  # where a cookie counts for nothing
            assert other.request(method, path, data=form).status_code == refusal, path


def test_other_hosts_and_origins_are_refused_even_when_signed_in(home):
    with serving(public_url="https://memory.example") as site:
        port = site.app.state.address.port
        for path in ("/clients", "/mcp", "/static/style.css", "/register"):
            for host in ("other.example", f"other.example:{port}", "memory.example:1", "127.0.0.1"):
                assert site.browser.get(path, headers={"Host": host}).status_code == 421
            for origin in ("null", "http://memory.example", f"http://127.0.0.1:{port + 1}"):
                assert site.browser.get(path, headers={"Origin": origin}).status_code == 403
        hosted = {"Origin": "https://claude.ai"}
        assert site.browser.post("/mcp", headers=hosted, json={}).status_code == 401
        assert site.browser.get("/clients", headers=hosted).status_code == 403
        ours = {"Host": "memory.example", "Origin": "https://memory.example"}
        metadata = site.stranger.get("/.well-known/oauth-protected-resource/mcp", headers=ours)
        assert metadata.json()["resource"] == "https://memory.example/mcp"


def test_a_tunnel_that_rewrites_host_and_was_not_named_is_told_so(site):
    reply = site.stranger.post("/mcp", headers={"X-Forwarded-Host": "memory.example"})
    assert (reply.status_code, "--public-url" in reply.text) == (421, True)


def test_every_answer_forbids_inline_scripts_outside_requests_and_framing(site):
    replies = [site.get("/clients"), site.get("/missing"), site.stranger.get("/")]
    replies += [site.stranger.get("/", headers={"Host": "x"}), site.stranger.post("/mcp")]
    for reply in replies:
        policy = dict(p.split(" ", 1) for p in reply.headers["content-security-policy"].split("; "))
        assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
        assert set(policy.values()) == {"'none'", "'self'"}
        assert reply.headers["cache-control"] == "no-store"


def test_a_body_past_its_limit_is_refused_with_or_without_a_length(site, assistant):
    headers = {"Authorization": f"Bearer {assistant.connect().tokens['access_token']}"}
    headers["Content-Type"] = "application/x-www-form-urlencoded"
    limits = dict.fromkeys(["/register", "/token", "/sign-in"], ANONYMOUS_BYTES)
    for path, limit in (limits | {"/sign-out": FORM_BYTES, "/mcp": MESSAGE_BYTES}).items():
        body = b"x" * (limit + 1)
        for content in (body, iter([body])):
            assert site.browser.post(path, content=content, headers=headers).status_code == 413


def test_a_bug_shows_no_trace_and_logs_nothing_of_the_request(site, caplog):
    @with_store
    def broken(request, store):
        return {}[request.query_params["q"]]

    site.app.routes.append(Route("/broken", broken))
    caplog.handler.setFormatter(LogFormat())
    for accept in ("text/html", "*/*"):
        reply = site.browser.get("/broken?q=hunter2", headers={"Accept": accept})
        assert reply.status_code == 500
        assert not re.search(r"Traceback|KeyError|\.py|hunter2", reply.text)
    assert re.search(r"in broken\n.*KeyError", caplog.text, re.DOTALL)
    assert "hunter2" not in caplog.text


def test_a_broken_config_or_store_names_its_path_only_in_the_log(site, assistant, caplog):
    assistant.connect()
    for damage in (
        lambda: Home().history.write_text("no database " * 99),
        lambda: configure("[oops"),
    ):
        damage()
        caplog.clear()
        with caplog.at_level(logging.ERROR):
            refusal = assistant.refusal("search", query="anything")
        assert "doctor" in refusal
        assert "/" not in refusal
        assert str(Home().folder) in caplog.text


def test_a_public_url_is_an_https_origin():
    assert public_origin("HTTPS://Memory.Example:443/") == "https://memory.example"
    assert public_origin("http://localhost:9000") == "http://localhost:9000"
    for wrong in ("m.example", "http://m.example", "https://m.example/mcp", "https://a@m.example"):
        with pytest.raises(UserError, match="--public-url"):
            public_origin(wrong)
