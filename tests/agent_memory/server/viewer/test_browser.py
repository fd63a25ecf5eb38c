"""Tests the viewer in headless Chromium."""

from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from agent_memory.core import store_files
from agent_memory.core.home import Home
from agent_memory.memory.service import Memories
from agent_memory.runtime.locks import Lock
from agent_memory.store.caller import Caller
from agent_memory.work.service import Work
from tests.agent_memory.server.assistant import Assistant
from tests.checkouts import Checkout
from tests.support import Conversation, contents, ingest, owner_store, turns


@pytest.fixture
def sign_in(browser, site):
    """A function that returns a signed-in page.

    An error in a script, or a breach of the content security policy, fails the test.
    """
    complaints = []

    def sign_in(**options):
        page = browser.new_context(base_url=site.url, **options).new_page()
        page.on("pageerror", complaints.append)
        page.on("console", lambda said: "Policy" in said.text and complaints.append(said.text))
        page.goto(site.link())
        expect(page.get_by_role("heading", level=1)).to_have_text("Sessions")
        return page

    yield sign_in
    for context in browser.contexts:
        context.close()
    assert not complaints


def test_searching_as_you_type_and_opening_a_hit_needs_only_the_keyboard(home, sign_in):
    talk = Conversation(home, "one").say(*(f"Message {number}" for number in range(60)))
    talk.say("Use banker's rounding").call("Bash", {"command": "make"}, "built\n" * 1000).say(
        "Thanks"
    )
    ingest()
    page = sign_in()
    page.keyboard.type("gf")
    expect(page.get_by_role("searchbox")).to_be_focused()
    page.wait_for_url("**/search")
    page.keyboard.type("roundi")
    expect(page.locator(".row mark")).to_have_text("rounding")
    page.keyboard.press("ArrowDown")
    page.keyboard.press("Enter")
    expect(page.locator(".focus mark")).to_be_in_viewport()
    page.wait_for_load_state()
    expect(page.locator(".output")).to_have_count(0)
    page.keyboard.press("j")
    page.keyboard.press("Enter")
    expect(page.locator(".output")).to_contain_text("built")


def test_an_open_session_shows_new_turns_a_reply_that_grew_and_a_rewind(home, sign_in):
    talk = Conversation(home, "one", start=datetime.now(UTC)).say("Start").think("Hmm")
    ingest()
    page = sign_in()
    page.get_by_text("Start").click()
    expect(page.locator("#end")).to_contain_text("Nothing is capturing")
    page.locator("summary b").click()

    thought = talk.last
    talk.record("assistant", "The answer", uuid="reply")
    ingest()
    with Lock(Home().folder / store_files.WATCH_LOCK) as watcher:
        assert watcher.take()
        expect(page.locator(".assistant .prose")).to_have_text("The answer")
        expect(page.locator("#end")).to_contain_text("New turns appear here")

    talk.record("assistant", "The answer is 42", uuid="reply", parentUuid=thought)
    talk.last = "reply"
    talk.say("A wrong turn")
    ingest()
    expect(page.locator("article .prose")).to_have_text(
        ["Start", "The answer is 42", "A wrong turn"]
    )

    talk.last = "reply"
    talk.say("A better one")
    ingest()
    expect(page.locator(".abandoned .prose")).to_have_text("A wrong turn")
    expect(page.locator("#turns > article .prose")).to_have_text(
        ["Start", "The answer is 42", "A better one"]
    )
    expect(page.locator(".thinking .prose")).to_be_visible()  # still open


def test_a_session_leads_to_its_commit_its_file_and_back_to_the_turn_beside_a_line(home, sign_in):
    shop = Checkout(home)
    shop.add_total()
    commit = shop.commit("Add totals")
    ingest()
    page = sign_in()
    page.get_by_text("Add a total with tax").click()
    page.get_by_role("link", name="Commits and files").click()
    expect(page.locator("#commits")).to_contain_text(f"{commit[:8]} Add totals")
    page.get_by_role("link", name="cart.py").click()
    written, by_hand = page.locator(".run").first, page.locator(".run").last
    expect(by_hand).to_contain_text("No known session")
    code, beside = (written.locator(each).bounding_box() for each in ("pre", "aside"))
    assert (beside["y"], round(beside["x"])) == (code["y"], round(code["x"] + code["width"]))
    written.locator("summary").click()
    expect(written.get_by_text("It rounds once, at the end.")).to_be_visible()
    written.get_by_role("link", name="Open the turn").click()
    expect(page.locator(".focus")).to_contain_text("A total cannot be negative")


def test_a_memory_is_edited_and_a_session_forgotten_without_scripts(home, sign_in):
    Conversation(home, "one").say("Hello")
    ingest()
    with owner_store() as opened:
        memories = Memories(opened, Caller("codex"))
        memories.create("/memories/tax.md", "Round down")
        page = sign_in(java_script_enabled=False)
        for link in ("Memory", "tax.md", "Edit"):
            page.get_by_role("link").filter(has_text=link).last.click()
        page.get_by_role("textbox").fill("Round **up**,\nalways")
        page.get_by_role("button", name="Save").click()
        expect(page.locator(".prose strong")).to_have_text("up")
        assert memories.read("/memories/tax.md").text == "Round **up**,\nalways"
    page.goto("/sessions/one")
    page.get_by_role("link", name="Forget").click()
    page.get_by_role("button", name="Forget 1 turn").click()
    expect(page.get_by_role("heading", name="Forgotten")).to_be_visible()
    assert contents() == {}


def test_hostile_text_runs_and_loads_nothing_and_fits_a_phone(home, site, sign_in):
    """With the content policy off, so that it is the pages themselves that are tried."""
    trap = f"{site.url}/trap"
    tag = "\"'></title></textarea></pre><img src=/trap onerror=alert(1)><script>alert(1)</script>"
    hostile = (
        f"{tag} needle ![x]({trap}) [press](javascript:alert(1)) <iframe src={trap}></iframe>"
        f" <style>@import '{trap}';</style> {'wide' * 60}\n\n```html\n{tag}\n```"
    )
    talk = Conversation(home, "one", "/home/dev/<img src=trap>", branch=tag).say(hostile, hostile)
    talk.think(hostile).call(
        tag, {"file_path": tag, "old_string": "", "new_string": hostile}, hostile * 9
    )
    ingest()
    with owner_store() as opened:
        caller = Caller("codex", f"codex:{tag}", talk.cwd, talk.cwd)
        memory = Memories(opened, caller).create("/memories/x.md", hostile).id
        do = Work(opened, caller).do
        task = do("create_task", {"title": tag, "goal": hostile, "steps": [tag]})["task"]["id"]
        do("block_task", {"task": task, "reason": hostile})
    page, events = sign_in(bypass_csp=True, viewport={"width": 390, "height": 800}), []
    page.on("dialog", lambda dialog: (events.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.url.endswith("/trap") and events.append(request.url))
    for address in (
        "/",
        "/search?q=needle",
        f"/search?q={tag}",
        f"/forget/{talk.name}",
        "/memory",
        "/work",
        *(f"/memory/{memory}{tab}" for tab in ("", "/edit", "/history")),
        f"/work/{task}",
        f"/turns/{turns('one')[0]['ref']}?q=script",
    ):
        page.goto(address)
        assert "<script>alert(1)" in page.locator("main").text_content(), address
        assert not page.locator("main :is(img, script, iframe, style)").count(), address
        assert page.evaluate("document.documentElement.scrollWidth") == 390, address
    page.keyboard.press("o")
    expect(page.locator(".output")).to_contain_text("<script>")
    page.locator(".prose a", has_text="press").first.click()
    assert not page.locator("main :is(img, script, iframe, style)").count()
    assert not events


def test_consent_is_reached_from_an_assistants_site_and_leads_back_to_it(site, sign_in):
    # Under its other name, this server is another site to the browser.
    elsewhere = site.url.replace("127.0.0.1", "localhost") + "/sign-in"
    assistant, page = Assistant(site, redirect_uris=[elsewhere]), sign_in()
    page.goto(elsewhere)
    asking = str(assistant.ask(redirect_uri=elsewhere).request.url)
    page.evaluate("url => { location.href = url }", asking)
    page.get_by_label("Read your tasks").uncheck()
    page.get_by_label("Save conversations").check()
    page.get_by_role("button", name="Allow").click()
    page.wait_for_url(f"{elsewhere}?code=*")
    code = page.evaluate("new URLSearchParams(location.search).get('code')")
    tokens = assistant.exchange(code, redirect_uri=elsewhere).json()
    assert tokens["scope"] == "history:read history:write memory:read"
