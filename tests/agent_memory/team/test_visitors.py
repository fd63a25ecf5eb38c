"""Tests of members in the viewer and over remote MCP, behind a balancer with two servers."""

import re
import shutil
from contextlib import suppress
from itertools import cycle

import httpx2
import pytest
from mcp import Client
from mcp.client.oauth import InMemoryOAuthStore, OAuthApp
from mcp.client.streamable_http import streamable_http_client
from starlette.routing import Route

from agent_memory.accounts.members import Members
from agent_memory.accounts.oauth_scopes import OAUTH_SCOPES
from agent_memory.core.errors import UserError
from agent_memory.memory.service import Memories
from agent_memory.server.team_api import OPERATIONS
from agent_memory.store.caller import Caller
from agent_memory.team.client import settings
from benchmarks.browser import CHROMIUM, NO_CHROMIUM, chromium
from tests import support
from tests.agent_memory.server.assistant import Assistant
from tests.agent_memory.team.machines import Server
from tests.agent_memory.team.task_member import on_sqlite
from tests.agent_memory.team.visitors import PUBLIC_URL, Balancer, Visit
from tests.support import Conversation
from tests.web_server import serving

SHOP = "git.example.com/acme/shop"


@pytest.fixture
def sites(server_home, database_url):
    """Two servers on one store, with the same public address."""
    options = {"public_url": PUBLIC_URL, "home": server_home, "database_url": database_url}
    with serving(**options) as first, serving(**options) as second:
        yield first, second


@pytest.fixture
def server(sites, tmp_path):
    """The first of those servers, which members' machines reach directly."""
    server = Server(sites[0], tmp_path)
    server.url = f"http://127.0.0.1:{sites[0].app.state.address.port}"
    return server


@pytest.fixture
def ana(server):
    """A member who shares the shop, shares her journal privately, and does not share the deal."""
    ana = server.machine("ana")
    Conversation(ana.home, "cart", ana.clone()).say("Round the totals", "They round to even.")
    Conversation(ana.home, "diary", ana.clone("journal")).say("Totals of my walrus savings")
    Conversation(ana.home, "secret", ana.clone("deal")).say("Totals of the walrus takeover")
    with ana:
        support.ingest()
    ana.share()
    ana.share("journal", "private")
    ana.exchange()
    return ana


@pytest.fixture
def ben(server):
    """A member who shares nothing."""
    return server.machine("ben")


def test_a_member_sees_the_teams_space_and_their_own_with_authors(sites, ana, ben):
    hers, his = Visit(sites, ana), Visit(sites, ben)
    for page in (*map(his.get, ("/", "/recap", "/sessions/cart")), his.get("/search", q="totals")):
        assert "Round the" in page.text
        assert "<bdi>ana</bdi>" in page.text
    assert "Nothing private is here" in his.get("/", scope="private").text
    assert "walrus" not in hers.get("/").text + hers.get("/recap").text
    private = hers.get("/search", q="savings", scope="private").text
    link = re.search(r'id="hit-1" href="(.*?)"', private)[1].replace("&amp;", "&")
    for address in (link, link.partition("?")[0], "/sessions/diary"):
        assert "walrus" in hers.browser.get(address, follow_redirects=True).text
    assert his.get("/health").status_code == 404


def test_no_route_leads_to_anothers_private_things_or_the_owners(
    sites, server, server_home, home, ana, ben
):
    Conversation(home, "owners").say("Totals of the owner's walrus")
    support.ingest(server_home.folder)
    with support.owner_store(server_home.folder) as store:
        owners = Memories(store, Caller()).create("/memories/o.md", "A walrus of my own")
    hers = Assistant(Visit(sites, ana), "Walrus chat").connect()
    memory = hers.call("memory", command="create", path="/memories/a.md", file_text="My walrus")
    task = hers.call("work", action="create_task", title="Feed the walrus", project="journal")
    sessions = ana.turns() | {
        n: s["turns"] for n, s in support.contents(server_home.folder).items()
    }
    del sessions["claude-code:cart"]
    ids = [
        *sessions,
        *(turns[0]["ref"] for turns in sessions.values()),
        "diary",
        hers.id,
        owners.id,
        re.search(r"mem_\w+", memory)[0],
        re.search(r"task_\w+", task)[0],
    ]
    space = Members(server.backend.accounts).find_key(settings.load(ana.store).key).member.id
    visit = Visit(sites, ben)
    his = Assistant(visit).connect()
    csrf = visit.csrf()
    scopes = cycle(["private", space, "team"])

    def replies(id):
        """Yield the outcome and text of every request that Ben can make about an id."""
        form = {"csrf": csrf, "text": "x", "version": 1, "action": "delete"}
        scope = next(scopes)
        for route in sites[0].app.routes:
            if isinstance(route, Route) and route.path != "/sign-out":
                query = {"q": "totals", "session": id, "scope": scope}
                if route.param_convertors or "GET" in (route.methods or ()):
                    for method in sorted((route.methods or {"GET"}) - {"HEAD"}):
                        path = re.sub("{.*?}", id, route.path)
                        data = form if method == "POST" else None
                        reply = visit.browser.request(method, path, params=query, data=data)
                        yield f"{method} {route.path} {reply.status_code}", reply.text
        for tool, arguments in (
            *((name, {"id": id}) for name in ("fetch", "replay")),
            ("memory", {"command": "view", "path": id}),
            ("work", {"action": "show_task", "task": id}),
        ):
            yield tool, his.refusal(tool, **arguments)
        with ben.team() as team:
            for operation in OPERATIONS:
                request = {"id": id, "session": id, "task": id, "query": "totals", "refs": []}
                with suppress(UserError):
                    yield operation, str(team.ask(operation, request | {"scope": "private"}, 30))

    absent = [outcome for outcome, _ in replies("mem_absent")]
    assert {"GET /sessions/{id:path} 404", "POST /forget/{id:path} 404", "search"} < set(absent)
    for id in ids:
        outcomes, texts = zip(*replies(id), strict=True)
        assert list(outcomes) == absent, id
        assert not [text for text in texts if "walrus" in text.lower()], id
    for listing in (
        *(visit.get("/search", q="walrus", scope=scope).text for scope in ("team", "private")),
        *(str(his.call("search", query=query)) for query in ("", "walrus totals")),
        his.call("memory", command="view"),
        his.call("work", action="list_tasks"),
    ):
        assert not re.search("savings|takeover|owner's|Feed the|a\\.md|o\\.md", listing)
    assert "walrus" in hers.call("fetch", id="diary")["text"]
    assert "My walrus" in hers.call("memory", command="view", path="/memories/a.md")


def test_a_members_filter_learns_nothing_of_the_servers_folders(sites, server, home, ana):
    visit = Visit(sites, ana)
    hers = Assistant(visit).connect()
    hers.call("work", action="create_task", title="Ship it", project="shop")
    shutil.copytree(ana.home / "shop", home / "checkout")
    assert "Round the" in visit.get("/", project=ana.home / "shop").text
    for folder in (str(home / "checkout"), "~/checkout", "/\0"):
        for page in ("/", "/search", "/work"):
            reply = visit.browser.get(page, params={"q": "totals", "project": folder})
            assert reply.status_code in (400, 404), (page, folder)
            assert "matches" in reply.text

    edit = {"file_path": str(ana.home / "shop/tax.py")}
    Conversation(ana.home, "tax", ana.home / "shop").say("Tax the totals").call(
        "Write", edit, "Done"
    )
    with ana:
        support.ingest()
    ana.exchange()
    assert "Tax the" in visit.get("/search", q="totals", file="tax.py").text
    assert "Tax the" not in visit.get("/search", q="totals", file=home / "checkout/tax.py").text


def test_a_member_forgets_only_their_own_sessions_and_for_good(sites, server, ana, ben):
    hers, his = Visit(sites, ana), Visit(sites, ben)
    assert "Forget this" not in his.get("/sessions/cart").text
    assert his.post("/forget/claude-code:cart").status_code == 403
    assert (
        hers.browser.post("/forget/claude-code:cart", data={"csrf": his.csrf()}).status_code == 403
    )
    assert "Round the totals" in hers.get("/forget/claude-code:cart").text
    assert list(server.texts()) == ["claude-code:cart"]

    assert "Forgotten" in hers.post("/forget/claude-code:cart").text
    Conversation(ana.home, "cart", ana.home / "shop", support.START.replace(year=2027)).say("More")
    with ana:
        support.ingest()
    ana.exchange()
    assert server.texts() == {}


def test_a_client_acts_as_its_member_in_the_right_space(sites, server, ana, ben):
    ben.share()
    hers, his = Assistant(Visit(sites, ana)).connect(), Assistant(Visit(sites, ben)).connect()
    titles = [each["title"] for each in hers.call("search", query="totals")["results"]]
    assert sorted(title.partition(" (by ana, ")[0] for title in titles) == [
        "Round the totals",
        "Totals of my walrus savings",
    ]
    path = "/memories/projects/shop/rounding.md"
    hers.call("memory", command="create", path=path, file_text="Half to even")
    assert "Half to even" in his.call("memory", command="view", path=path)
    assert "private" in hers.refusal(
        "memory", command="rename", old_path=path, new_path="/memories/rounding.md"
    )
    task = re.search(
        r"task_\w+", his.call("work", action="create_task", title="Ship it", project="shop")
    )[0]
    his.call("work", action="claim_task", task=task)
    assert "ben" in hers.refusal("work", action="claim_task", task=task)
    assert "<bdi>ben</bdi>" in hers.site.get("/work").text
    hers.call("work", action="create_task", title="Count", project="journal")
    hers.call(
        "work",
        action="claim_task",
        task=re.findall(r"task_\w+", hers.call("work", action="list_tasks"))[-1],
    )
    hers.call("work", action="complete_task", summary="Counted")
    assert "Count" not in his.call("work", action="list_tasks")

    messages = [{"role": "user", "text": "Name the otter"}, {"role": "assistant", "text": "Otto"}]
    assert "1 new message" in hers.call("save_conversation", messages=messages[:1])
    saved = hers.call("save_conversation", messages=messages)
    assert "1 new message" in saved
    replayed = hers.call("replay", id=saved.split('"')[1])
    assert re.findall("> (.*)", replayed) == ["Name the otter", "Otto"]
    assert his.call("search", query="otter")["results"] == []
    assert not server.home.history.exists()


def test_a_memory_edited_in_the_viewer_is_the_members_and_reaches_machines(sites, ana, ben):
    ben.share()
    with ana, support.owner_store() as store:
        caller = store.caller(str(ana.home / "shop"), None, None)
        id = Memories(store, caller).create("/memories/projects/shop/a.md", "Round up").id
    ana.exchange()
    his = Visit(sites, ben)
    assert "<bdi>ana</bdi>" in his.get("/memory").text
    assert his.post(f"/memory/{id}/edit", text="Round down", version=1).status_code == 303
    assert his.post(f"/memory/{id}/edit", text="Stale", version=1).status_code == 409
    assert his.post(f"/memory/{id}/change", action="pin").status_code == 403
    assert re.findall("by <b><bdi>(.*?)<", his.get(f"/memory/{id}/history").text)[1:] == [
        "ben",
        "ana",
    ]
    ana.exchange()
    with ana, support.owner_store() as store:
        reading = Memories(store, Caller()).read(id)
    assert (reading.text, reading.memory.author) == ("Round down", "ben")


def test_members_list_and_revoke_only_their_own_grants_of_one_client(sites, ana, ben):
    hers = Assistant(Visit(sites, ana), "Chat").connect()
    visit = Visit(sites, ben)
    assert "Chat</bdi>" not in visit.get("/clients").text
    assert visit.post(f"/clients/{hers.id}/revoke").status_code == 404
    consent = hers.ask().headers["location"]
    assert visit.post(consent, decision="allow", scope=list(OAUTH_SCOPES)).status_code == 404

    his = Assistant(visit)
    his.id = hers.id  # an assistant may register once for all its users
    assert "walrus" not in str(his.connect().call("search", query=""))
    assert visit.post(f"/clients/{hers.id}/revoke").status_code == 303
    assert (hers.status(), his.status()) == (200, 401)


def test_revoking_a_key_ends_all_that_came_from_it_and_no_more(sites, server, ben):
    visit = Visit(sites, ben)
    assistant = Assistant(visit).connect()
    link = visit.link()
    code = assistant.code()
    other = Assistant(Visit(sites, server.machine("ben", "laptop"))).connect()
    members = Members(server.backend.accounts)
    key = settings.load(ben.store).key
    assert visit.new_browser().post("/sign-in", data={"token": key}).status_code == 303
    assert visit.new_browser().get("/sign-in", params={"token": key}).status_code == 401

    members.revoke(members.find_key(key).id)
    assert visit.get("/").status_code == visit.stranger.get(link).status_code == 401
    assert visit.stranger.post("/sign-in", data={"token": key}).status_code == 401
    assert assistant.status() == 401
    assert assistant.refresh().status_code == assistant.exchange(code).status_code == 400
    assert other.status() == other.site.get("/").status_code == 200


@pytest.mark.anyio
async def test_the_official_client_connects_as_a_member(sites, ana, ben):
    visit = Visit(sites, ben)

    async def consent(auth, challenge):
        request = await auth.start_authorization(challenge)
        page = visit.browser.get(request.url, follow_redirects=True)
        assert "Acting as <bdi>ben</bdi>" in page.text
        allowed = visit.post(page.url, decision="allow", scope=["history:read"])
        await auth.finish_authorization(allowed.headers["location"])

    app = OAuthApp(
        "Chat",
        store=InMemoryOAuthStore(),
        redirect_uri="https://assistant.example/{issuer_hash}/callback",
        authorization_handler=consent,
        http_client_factory=lambda: httpx2.AsyncClient(transport=Balancer(sites)),
    )
    auth = app.auth(f"{PUBLIC_URL}/mcp", user_id="ben")
    async with (
        httpx2.AsyncClient(auth=auth, transport=Balancer(sites)) as http,
        Client(streamable_http_client(f"{PUBLIC_URL}/mcp", http_client=http)) as client,
    ):
        searched = await client.call_tool("search", {"query": "totals"})
        [found] = searched.structured_content["results"]
        await auth.refresh()
        source = (await client.call_tool("fetch", {"id": found["id"]})).structured_content
    assert source["metadata"]["author"] == "ana"
    assert "They round to even." in visit.browser.get(source["url"], follow_redirects=True).text


@pytest.mark.skipif(not CHROMIUM, reason=NO_CHROMIUM)
@on_sqlite
def test_team_open_signs_a_browser_in_which_keeps_to_the_space_chosen(ana, tmp_path):
    link = ana.run_json("team", "open")["link"]
    with chromium(tmp_path / "browser") as browser:
        page = browser.new_page()
        page.goto(link)
        assert page.locator(".member").inner_text() == "ana"
        assert "Round the totals" in page.locator(".row").inner_text()
        page.get_by_role("link", name="Private").click()
        page.get_by_role("link", name="Search", exact=True).click()
        page.get_by_role("searchbox").press_sequentially("savings")
        page.locator(".row", has_text="walrus").click()
        page.get_by_role("link", name="Forget this session").wait_for()
        assert page.locator(".spaces [aria-current]").inner_text() == "Private"
