"""Tests of sign-in links and cookies."""

import re

import pytest

from agent_memory.accounts.sign_ins import LINK_LIFE, SIGN_IN_LIFE, SignIns
from agent_memory.server.session_auth import WRONG_LINKS_A_MINUTE
from pipeline.clock import MINUTE
from tests.support import Conversation, every_byte, ingest
from tests.web_server import serving

CLICKED = {"Sec-Fetch-Mode": "navigate", "Sec-Fetch-User": "?1"}


def paste(browser, link, headers=None, **fields):
    """Submit a link in the sign-in page's form."""
    return browser.post("/sign-in", data={"token": link, **fields}, headers=headers)


def test_a_link_signs_one_browser_in(site):
    link = site.link()
    first, second = site.new_browser(), site.new_browser()
    assert first.get("/clients").status_code == 401
    assert first.get(link, headers=CLICKED).status_code == 303
    assert first.get("/clients").status_code == 200
    assert first.get(link, headers=CLICKED).status_code == 303  # as from its own history
    assert "has been used" in second.get(link, headers=CLICKED).text
    assert paste(second, link).status_code == second.get("/clients").status_code == 401


def test_a_preview_or_a_prefetch_neither_signs_in_nor_uses_the_link_up(site):
    link = site.link()
    browser = site.new_browser()
    browser.head(link, headers=CLICKED)
    browser.get(link, headers=CLICKED | {"Sec-Purpose": "prefetch;prerender"})
    page = browser.get(link, headers={"Sec-Fetch-Dest": "image"}).text
    assert not browser.cookies
    assert paste(browser, re.search('name="token" value="(.*)"', page)[1]).status_code == 303


@pytest.mark.parametrize(("public_url", "status"), [(None, 200), ("https://m.example", 401)])
def test_any_program_follows_a_link_unless_a_chat_service_could(home, public_url, status):
    with serving(public_url=public_url) as site:
        site.stranger.get(site.link().removeprefix(site.url))
        assert site.stranger.get("/clients").status_code == status


def test_a_link_that_an_agent_saw_is_not_kept_for_a_client_to_read(site, home):
    link = site.link()
    Conversation(home, "talk").say("Show me").call("Bash", {"command": "serve"}, link).say(link)
    ingest()
    assert b"/sign-in" in every_byte()
    assert link.partition("=")[2].encode() not in every_byte()


def test_links_and_sign_ins_expire(site, clock):
    link = site.link()
    clock.now += LINK_LIFE
    assert paste(site.stranger, link).status_code == 401
    assert site.get("/clients").status_code == 200
    clock.now += SIGN_IN_LIFE
    assert site.get("/clients").status_code == 401


def test_signing_in_leads_on_to_the_page_that_was_wanted_but_never_to_another_site(site):
    page = site.stranger.get("/search?q=a%20b&agent=codex").text
    assert 'name="next" value="/search?q=a%20b&amp;agent=codex"' in page
    others = ["https://other.example", "//other.example", "/\\other.example", "/\t/other.example"]
    targets = {"/search?q=a%20b": "/search?q=a%20b", **dict.fromkeys(others, "/")}
    for wanted, reached in targets.items():
        assert paste(site.new_browser(), site.link(), next=wanted).headers["location"] == reached


def test_signing_out_ends_the_cookie_on_the_server(site):
    copy = site.new_browser(cookies=dict(site.browser.cookies))
    assert copy.get("/clients").status_code == 200
    assert site.post("/sign-out").status_code == 303
    assert copy.get("/clients").status_code == 401


def test_everyone_can_be_signed_out_at_once(site):
    link = site.link()
    assert SignIns(site.db).sign_out_all() == 1
    assert site.get("/clients").status_code == paste(site.stranger, link).status_code == 401


def test_servers_on_two_ports_keep_their_sign_ins_apart(site):
    with serving() as other:
        [(name, cookie)] = site.browser.cookies.items()
        [other_name] = other.browser.cookies
        assert name != other_name
        assert other.new_browser(cookies={other_name: cookie}).get("/clients").status_code == 401


def test_the_cookie_is_hidden_from_scripts_and_kept_to_https_whatever_a_tunnel_does_to_host(home):
    with serving(public_url="https://memory.example") as site:
        for tunnel in (
            {"Host": "memory.example"},
            {"Host": "memory.example:443"},
            {"X-Forwarded-Host": "memory.example"},
            {"X-Forwarded-Proto": "https"},
        ):
            reply = paste(site.stranger, site.link(), tunnel | {"Origin": site.url})
            cookie, *attributes = reply.headers["set-cookie"].split("; ")
            assert cookie.startswith("__Host-")
            assert {"HttpOnly", "Secure", "SameSite=lax", "Path=/"} <= set(attributes)
            assert site.stranger.get("/", headers=tunnel | {"Cookie": cookie}).status_code == 200


def test_wrong_links_are_limited_and_right_ones_are_not(site, clock):
    for _ in range(WRONG_LINKS_A_MINUTE):
        assert paste(site.stranger, "wrong").status_code == 401
    refused = site.stranger.get("/sign-in?token=wrong")
    assert (refused.status_code, refused.headers["retry-after"]) == (429, "61")
    assert paste(site.new_browser(), site.link()).status_code == 303
    clock.now += MINUTE
    assert paste(site.stranger, "wrong").status_code == 401


@pytest.mark.parametrize(("public_url", "status"), [("https://m.example", 401), (None, 429)])
def test_only_a_tunnel_is_believed_about_whose_attempt_it_is(home, public_url, status):
    with serving(public_url=public_url) as site:
        for _ in range(WRONG_LINKS_A_MINUTE):
            paste(site.stranger, "wrong", {"X-Forwarded-For": "192.0.2.1"})
        assert paste(site.stranger, "wrong", {"X-Forwarded-For": "192.0.2.2"}).status_code == status
