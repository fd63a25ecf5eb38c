"""Tests of OAuth: registration, consent, and the life of codes and tokens."""

import base64
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest

from agent_memory.accounts.oauth_clients import MAX_UNAPPROVED, UNAPPROVED_LIFE, Client, Clients
from agent_memory.accounts.oauth_grants import CONSENT_LIFE, REFRESH_GRACE, TOKEN_LIFE
from agent_memory.accounts.oauth_scopes import OAUTH_SCOPES
from agent_memory.core.home import Home
from agent_memory.server.oauth.routes import REGISTRATIONS_A_MINUTE
from pipeline.clock import MINUTE
from tests.agent_memory.server.assistant import (
    CALLBACK,
    VERIFIER,
    Assistant,
    redirect_query,
    register,
)
from tests.pages import Html
from tests.web_server import serving


def error_of(response):
    """Return the OAuth error code of a response that must be a refusal."""
    assert response.status_code in (400, 401)
    return response.json()["error"]


@pytest.mark.parametrize("path", ["/mcp", "/mcp/"])
def test_a_missing_token_is_told_where_to_get_one(site, path):
    reply = site.browser.post(path, json={})
    where = f"{site.url}/.well-known/oauth-protected-resource/mcp"
    assert reply.status_code == 401
    assert f'Bearer resource_metadata="{where}"' in reply.headers["www-authenticate"]
    assert f'scope="{" ".join(OAUTH_SCOPES)}"' in reply.headers["www-authenticate"]
    resource = site.stranger.get(where).json()
    for end in ("", path):
        assert site.stranger.get(f"/.well-known/oauth-protected-resource{end}").json() == resource
    [issuer] = resource["authorization_servers"]
    metadata = site.stranger.get(f"{issuer}/.well-known/oauth-authorization-server").json()
    assert (metadata["issuer"], metadata["code_challenge_methods_supported"]) == (issuer, ["S256"])


def test_only_an_access_token_gives_access(assistant):
    code = assistant.code()
    assert assistant.status(code) == 401
    tokens = assistant.exchange(code).json()
    assert assistant.status(tokens["refresh_token"]) == assistant.status("made-up") == 401
    assert error_of(assistant.refresh(refresh_token=tokens["access_token"])) == "invalid_grant"
    assert assistant.status() == 200


def test_codes_and_tokens_expire(assistant, clock):
    code = assistant.code()
    clock.now += TOKEN_LIFE["code"]
    assert error_of(assistant.exchange(code)) == "invalid_grant"
    assistant.connect()
    clock.now += TOKEN_LIFE["access"]
    assert assistant.status() == 401
    for _ in range(2):  # each refresh starts the month again
        assert assistant.refresh().status_code == assistant.status() == 200
        clock.now += TOKEN_LIFE["refresh"] - 1
    clock.now += 1
    assert error_of(assistant.refresh()) == "invalid_grant"
    assert Clients(assistant.site.db).connected() == []


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_a_client_that_revokes_either_token_ends_both(site, assistant, kind):
    token = assistant.connect().tokens[kind]
    site.stranger.post("/revoke", data={"client_id": Assistant(site).id, "token": token})
    assert assistant.status() == 200  # it was not that client's to revoke
    site.stranger.post("/revoke", data={"client_id": assistant.id, "token": token})
    assert assistant.status() == 401
    assert error_of(assistant.refresh()) == "invalid_grant"


def test_the_owner_revokes_one_client_which_may_then_ask_again(site, assistant):
    other = Assistant(site, "Other").connect()
    code = assistant.connect().code()
    assert f"/clients/{assistant.id}/revoke" in site.get("/clients").text
    site.post(f"/clients/{assistant.id}/revoke")
    assert (assistant.status(), other.status()) == (401, 200)
    assert error_of(assistant.refresh()) == error_of(assistant.exchange(code)) == "invalid_grant"
    assert assistant.id not in site.get("/clients").text
    assert assistant.connect().status() == 200


def test_revoking_an_unknown_client_says_so_above_the_others(site, assistant):
    assistant.connect()
    reply = site.post("/clients/client_unknown/revoke")
    assert reply.status_code == 404
    assert Html(reply.text).texts(".notice")[-1] == "That client has no access to revoke."
    assert assistant.id in reply.text


def test_a_token_works_on_any_server_of_its_address_and_on_no_other(home):
    with serving(public_url="https://a.example") as first:
        assistant = Assistant(first).connect()
    with serving(public_url="https://a.example") as twin:
        assert assistant.status(site=twin) == 200
    with serving(public_url="https://b.example") as assistant.site:
        assert assistant.status() == 401
        assert error_of(assistant.refresh()) == "invalid_grant"


def test_no_token_is_issued_for_another_resource(assistant):
    other = "https://other.example/mcp"
    assert redirect_query(assistant.ask(resource=other))["error"] == "invalid_target"
    for spelling in (None, assistant.site.url, f"{assistant.site.url}/mcp/"):
        assert assistant.exchange(assistant.code(resource=spelling), resource=spelling).is_success
    code = assistant.code(resource=None)
    assert error_of(assistant.exchange(code, resource=other)) == "invalid_target"


def test_a_reused_code_revokes_its_tokens(assistant):
    code = assistant.code()
    assistant.exchange(code)
    assistant.exchange(code, code_verifier="w" * 50)  # one who only saw the code can do no harm
    assert assistant.status() == 200
    assert error_of(assistant.exchange(code)) == "invalid_grant"
    assert assistant.status() == 401
    assert error_of(assistant.refresh()) == "invalid_grant"


def test_a_reused_refresh_token_revokes_its_own_grant_alone(assistant, clock):
    unrelated = assistant.connect().tokens["access_token"]
    first = assistant.connect().tokens["refresh_token"]
    assert assistant.refresh().json()["refresh_token"] != first
    clock.now += REFRESH_GRACE - 1
    assert assistant.refresh(refresh_token=first).status_code == 200
    clock.now += 1  # using it again did not extend its grace period
    assert error_of(assistant.refresh(refresh_token=first)) == "invalid_grant"
    assert (assistant.status(), assistant.status(unrelated)) == (401, 200)
    assert error_of(assistant.refresh()) == "invalid_grant"


def six_at_once(send):
    with ThreadPoolExecutor(6) as pool:
        return list(pool.map(lambda _: send(), range(6)))


def test_a_code_sent_many_times_at_once_is_exchanged_once(assistant):
    replies = six_at_once(partial(assistant.exchange, assistant.code()))
    assert sorted(reply.status_code for reply in replies) == [200] + [400] * 5


def test_a_client_that_refreshes_in_parallel_may_keep_any_of_the_answers(assistant, clock):
    token = assistant.connect().tokens["refresh_token"]
    replies = six_at_once(partial(assistant.refresh, refresh_token=token))
    clock.now += REFRESH_GRACE
    for tokens in (reply.json() for reply in replies):
        assert assistant.status(tokens["access_token"]) == 200
        assert assistant.refresh(refresh_token=tokens["refresh_token"]).status_code == 200


def test_a_second_consent_takes_away_the_scopes_that_it_leaves_out(site, assistant):
    other = Assistant(site, "Other").connect()
    writer = assistant.connect("memory:write").tokens
    wide = assistant.connect().tokens
    assistant.connect("memory:read")
    assert assistant.status(writer["access_token"]) == 401
    assistant.tokens = wide | {"scope": "memory:read"}
    note = {"command": "create", "path": "/memories/a.md", "file_text": "Tabs"}
    assert assistant.challenge("memory", **note) == "memory:write"
    assert assistant.refresh().json()["scope"] == "memory:read"
    other.call("memory", **note)


@pytest.mark.parametrize("host", ["127.0.0.1", "[::1]", "localhost"])
def test_a_loopback_redirect_may_differ_in_its_port_alone(site, host):
    assistant = Assistant(site, redirect_uris=[f"http://{host}:33418/done"])
    uri = f"http://{host}:50123/done"
    assert assistant.exchange(assistant.code(redirect_uri=uri), redirect_uri=uri).is_success
    near = [f"{uri}/more", f"{uri}?a=1", f"{uri}#a", uri.replace("//", "//user@")]
    for wrong in [*near, uri.replace(host, "a.example"), uri.replace("http", "https")]:
        assert assistant.ask(redirect_uri=wrong).status_code == 400, wrong


def test_a_code_needs_its_verifier_its_redirect_and_its_client(site, assistant):
    code = assistant.code()
    assert error_of(assistant.exchange(code, code_verifier="w" * 50)) == "invalid_grant"
    assert error_of(assistant.exchange(code, redirect_uri=f"{CALLBACK}2")) == "invalid_request"
    assert error_of(Assistant(site).exchange(code)) == "invalid_grant"
    assert assistant.exchange(code).status_code == 200


def test_a_request_needs_an_s256_challenge(site, assistant):
    plain = {"code_challenge": VERIFIER[:43], "code_challenge_method": "plain"}
    for wrong in (plain, {"code_challenge": None}, {"code_challenge": "short"}):
        answer = redirect_query(assistant.ask(**wrong))
        assert (answer["error"], answer["iss"]) == ("invalid_request", site.url)


def test_nothing_is_sent_to_a_redirect_that_was_not_registered_exactly(assistant):
    near = [CALLBACK + end for end in ("/", "/more", "?a=1", "#a", "2")]
    near += [CALLBACK.replace("example", end) for end in ("example:8443", "example.org")]
    for uri in [*near, CALLBACK.replace("https", "http")]:
        reply = assistant.ask(redirect_uri=uri)
        assert (reply.status_code, reply.headers.get("location")) == (400, None), uri


def test_only_https_and_loopback_redirects_can_be_registered(site):
    wrong = ["javascript:alert(1)", "http://a.example/", "https://a.example/#b"]
    for uri in [*wrong, "https://claude.ai@a.example/", "cursor://anysphere.cursor-mcp/callback"]:
        assert error_of(register(site, redirect_uris=[uri])) == "invalid_redirect_uri"
        assistant = Assistant(site, redirect_uris=[uri, CALLBACK])
        assert assistant.registration["redirect_uris"] == [CALLBACK]
        assert assistant.ask(redirect_uri=uri).status_code == 400
    assert error_of(register(site, redirect_uris=None)) == "invalid_redirect_uri"
    assert register(site, redirect_uris=["http://[::1]:3/", "http://localhost/"]).status_code == 201


def test_a_grant_has_only_what_was_both_asked_for_and_ticked(assistant):
    asked = "history:read history:write memory:read offline_access"
    code = assistant.code(["history:read", "memory:read", "memory:write"], scope=asked)
    assert assistant.exchange(code).json()["scope"] == "history:read memory:read"
    assert error_of(assistant.refresh(scope="history:write")) == "invalid_scope"
    assert assistant.refresh(scope="memory:read").json()["scope"] == "memory:read"
    assert "replay" not in assistant.tools()
    assert assistant.refresh().json()["scope"] == "history:read memory:read"


def test_consent_is_answered_once_and_in_time(site, assistant, clock):
    denied, allowed, late = (assistant.ask().headers["location"] for _ in range(3))
    allow = {"decision": "allow", "scope": "history:read"}
    assert "Tick at least one" in site.post(allowed, decision="allow").text
    assert redirect_query(site.post(allowed, **allow))["state"] == "a b&c"
    answer = redirect_query(site.post(denied, **allow | {"decision": "deny"}))
    assert answer == {"error": "access_denied", "state": "a b&c", "iss": site.url}
    assert site.post(denied, **allow).status_code == site.post(allowed, **allow).status_code == 404
    clock.now += CONSENT_LIFE
    assert site.post(late, **allow).status_code == 404


def test_the_consent_page_shows_a_name_as_text_beside_where_access_goes(site):
    uri = "https://clаude.ai/cb"  # with a Cyrillic letter
    assistant = Assistant(site, "<b>Claude</b>\u202e\n" + "x" * 500, redirect_uris=[uri])
    page = site.get(assistant.ask(redirect_uri=uri).headers["location"]).text
    assert "“&lt;b&gt;Claude&lt;/b&gt; " + "x" * 46 + "”" in page
    assert "<strong>xn--clude-5ve.ai</strong>" in page
    assert 'value="history:read" checked' in page
    assert ':write" checked' not in page


def test_a_client_with_a_secret_must_send_it_and_no_secret_is_stored(site):
    assistant = Assistant(site, token_endpoint_auth_method="client_secret_post")
    secret = assistant.registration["client_secret"]
    code = assistant.code()
    for wrong in ("", "wrong", Clients(site.db).get(assistant.id).secret_digest):
        assert error_of(assistant.exchange(code, client_secret=wrong)) == "invalid_client"
    tokens = assistant.exchange(code, client_secret=secret).json()
    form = {"grant_type": "refresh_token", "refresh_token": tokens["refresh_token"]}
    for pair, status in ((b"\xff", 401), (f"{assistant.id}:{secret}".encode(), 200)):
        basic = {"Authorization": b"Basic " + base64.b64encode(pair)}
        assert site.stranger.post("/token", data=form, headers=basic).status_code == status
    secrets = [secret, code, tokens["access_token"], tokens["refresh_token"]]
    secrets += [site.link().partition("=")[2], *site.browser.cookies.values()]
    stored = b"".join(file.read_bytes() for file in Home().folder.iterdir())
    assert assistant.id.encode() in stored
    assert not [each for each in secrets if each.encode() in stored]


def test_registration_is_limited_by_the_minute(site, clock):
    statuses = [register(site).status_code for _ in range(REGISTRATIONS_A_MINUTE + 1)]
    assert statuses == [201] * REGISTRATIONS_A_MINUTE + [429]
    clock.now += MINUTE
    assert register(site).status_code == 201


def test_registrations_that_nobody_approves_are_dropped(site, assistant, clock):
    assistant.connect()
    consent = Assistant(site).ask().headers["location"]
    clients = Clients(site.db)
    ids = [f"client_{n}" for n in range(MAX_UNAPPROVED + 5)]
    with site.db.writing():
        for id in ids:
            clock.now += 1
            clients.register(
                Client(
                    id=id,
                    name="Flood",
                    redirect_uris=[CALLBACK],
                    grant_types=[],
                    auth_method="none",
                    secret_digest=None,
                )
            )
    assert [id for id in ids if clients.get(id)] == ids[5:]
    assert site.get(consent).status_code == 200
    clock.now += UNAPPROVED_LIFE
    register(site)
    assert not any(map(clients.get, ids))
    assert assistant.refresh().status_code == 200
