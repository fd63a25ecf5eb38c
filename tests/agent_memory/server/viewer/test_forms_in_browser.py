"""The pages for memory, work and sign-in in Chromium, in the own viewer of Ana, a team's member.

The tests share the team and the viewer, so each gives its memories and tasks names of their own.
"""

import os
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from playwright.sync_api import expect

from agent_memory.accounts.sign_ins import LINK_LIFE, SIGN_IN_LIFE
from agent_memory.app import work
from agent_memory.core.home import Home
from pipeline.clock import now
from tests.agent_memory.server.assistant import Assistant
from tests.agent_memory.team.knowledge_member import Member, sync
from tests.agent_memory.team.machines import Server
from tests.conftest import AGENT_VARIABLES
from tests.support import Conversation, ingest, owner_store
from tests.web_server import serving


@pytest.fixture(scope="module")
def team(tmp_path_factory):
    """Two members, and Ana's viewer, whose clock is `ahead` of the real one by some time."""
    folder = tmp_path_factory.mktemp("team")
    team = SimpleNamespace(ahead=0)
    with pytest.MonkeyPatch.context() as patch, ExitStack() as stack:
        for name in [name for name in os.environ if name.startswith(AGENT_VARIABLES)]:
            patch.delenv(name)
        patch.setenv("HOME", str(folder))
        server = Server(stack.enter_context(serving(home=without_model(folder / "server"))), folder)
        team.ana, team.ben = Member(server, "ana"), Member(server, "ben")
        home = without_model(team.ana.machine.store.folder)
        team.viewer = stack.enter_context(serving(lambda: now() + team.ahead, home=home))
        yield team


def without_model(folder):
    home = Home(folder)
    home.create()
    home.config.write_text("[embedding]\nenabled = false\n")
    return home


@pytest.fixture(scope="module")
def tabs(browser, team):
    """A tab with scripts and one without, by whether it has them."""
    contexts = {
        has_scripts: browser.new_context(base_url=team.viewer.url, java_script_enabled=has_scripts)
        for has_scripts in (True, False)
    }
    return {has_scripts: context.new_page() for has_scripts, context in contexts.items()}


@pytest.fixture
def page(request, team, tabs):
    """A signed-in tab, with scripts unless its parameter is False. A script's error fails it."""
    page, errors = tabs[getattr(request, "param", True)], []

    def record(error):
        errors.append(error)

    page.on("pageerror", record)
    page.request.post("/sign-in", form={"token": team.viewer.link()}, max_redirects=0)
    yield page
    page.remove_listener("pageerror", record)
    team.ahead = 0
    assert not errors


with_and_without_scripts = pytest.mark.parametrize("page", [True, False], indirect=True)


def shared(team, name, text="Round down", by="ana"):
    """Write a memory that both members then have, and return its id."""
    writer, reader = (team.ana, team.ben) if by == "ana" else (team.ben, team.ana)
    id = writer.write(name, text).id
    sync(writer, reader)
    return id


def press(page, name):
    """Click a button or a link in the page's content, and wait for the page that it leads to."""
    main = page.get_by_role("main")
    with page.expect_navigation():
        main.get_by_role("button", name=name).or_(main.get_by_role("link", name=name)).first.click()


def editor(page):
    return page.locator("textarea")


def do(member, action, **arguments):
    """Carry out a work action in a session that is named for the member's machine."""
    session = f"claude-code:{member.machine.home.parent.name}"
    with member.machine, owner_store() as store:
        caller = store.caller(str(member.root), "claude-code", session)
        return work.call(store, caller, action, arguments)


@pytest.mark.parametrize(
    ("choice", "result"),
    [("Keep mine", "Ana's text"), ("Take theirs", "Ben's text"), ("Combine them", "Both")],
)
def test_a_conflict_shows_both_texts_and_the_choice_reaches_the_team(team, page, choice, result):
    name = f"{choice.split()[0]}.md"
    page.goto(f"/memory/{shared(team, name)}/edit")
    team.ben.write(name, "Ben's text")
    team.ben.sync()
    with team.ana.offline():
        editor(page).fill("Ana's text")
        press(page, "Save")
        expect(page.get_by_role("status")).to_contain_text("may be out of date")
    page.goto("/memory")
    expect(page.locator(".notice")).to_contain_text(f"{name} is in conflict")
    press(page, name)
    expect(page.locator(".side pre")).to_have_text(["Ana's text", "Ben's text"])
    press(page, choice)
    if choice == "Combine them":
        expect(page.locator(".side pre")).to_have_text("Ben's text")
        editor(page).fill("Both")
        press(page, "Save")
    expect(page.locator(".prose")).to_have_text(result)
    team.ben.sync()
    assert team.ben.texts()[name] == result


def test_a_choice_is_refused_if_the_other_text_has_changed_since(team, page):
    id = shared(team, "again.md")
    team.ana.write("again.md", "Ana's text")
    team.ben.write("again.md", "First")
    team.ben.sync()
    page.goto(f"/memory/{id}")
    team.ben.write("again.md", "Second")
    team.ben.sync()
    press(page, "Keep mine")
    expect(page.get_by_role("alert").first).to_contain_text("Another text has arrived")
    expect(page.locator(".side pre")).to_have_text(["Ana's text", "Second"])
    press(page, "Take theirs")
    assert not team.ana.conflicts()


def double_click(page, name):
    """Click a button twice, over a network so slow that no reply arrives between the clicks."""
    network = page.context.new_cdp_session(page)
    conditions = {"offline": False, "downloadThroughput": -1, "uploadThroughput": -1}
    network.send("Network.enable")
    network.send("Network.emulateNetworkConditions", conditions | {"latency": 200})
    box = page.get_by_role("button", name=name, exact=True).bounding_box()
    with page.expect_event("load"):
        page.mouse.dblclick(box["x"] + 5, box["y"] + 5, delay=60)
    network.detach()


@with_and_without_scripts
def test_a_double_click_is_one_action_and_shows_its_result(team, page):
    page.goto("/memory/new")
    editor(page).fill("Twice")
    double_click(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_contain_text("twice")
    id = page.url.rpartition("/")[2].removesuffix("#saved")
    press(page, "Edit")
    editor(page).fill("Once")
    for button in ("Save", "Pin", "Delete"):
        double_click(page, button)
        expect(page.locator(".prose")).to_have_text("Once")
        expect(page.get_by_role("alert")).to_have_count(0)
    actions = [version.action for version in team.ana.do("history", id)]
    assert actions == ["create", "edit", "pin", "delete"]
    assert "Twice" not in team.ana.texts().values()

    callback = team.viewer.url.replace("127.0.0.1", "localhost") + "/sign-in"
    team.viewer.browser.post("/sign-in", data={"token": team.viewer.link()})  # if it has expired
    assistant = Assistant(team.viewer, redirect_uris=[callback])
    page.goto(str(assistant.ask(redirect_uri=callback).request.url))
    double_click(page, "Allow")
    code = page.url.partition("?code=")[2].partition("&")[0]
    assert assistant.exchange(code, redirect_uri=callback).status_code == 200


def test_a_text_outlasts_the_end_of_a_sign_in_and_an_expired_link(team, page):
    page.goto(f"/memory/{shared(team, 'ended.md')}/edit")
    editor(page).fill("Typed for a fortnight")
    team.ahead = SIGN_IN_LIFE
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("Your sign-in has ended")
    expect(editor(page)).to_have_value("Typed for a fortnight")
    page.get_by_label("Sign-in link").fill(team.viewer.link())
    team.ahead += LINK_LIFE
    press(page, "Sign in")
    expect(page.get_by_role("alert")).to_contain_text("has expired")
    page.get_by_label("Sign-in link").fill(team.viewer.link())
    press(page, "Sign in")
    expect(editor(page)).to_have_value("Typed for a fortnight")
    press(page, "Save")
    assert team.ana.texts()["ended.md"] == "Typed for a fortnight"


@with_and_without_scripts
def test_a_text_outlasts_signing_in_again_in_another_tab(team, page):
    page.goto(f"/memory/{shared(team, 'tabs.md', 'Before')}/edit")
    editor(page).fill("After")
    page.request.post("/sign-in", form={"token": team.viewer.link()}, max_redirects=0)
    press(page, "Save")
    expect(page.get_by_role("heading", level=1)).to_have_text("Not saved")
    press(page, "Save")
    expect(page.locator(".prose")).to_have_text("After")


@pytest.mark.parametrize("removal", ["delete", "forget"])
def test_a_text_can_be_saved_after_its_memory_was_removed(team, page, removal):
    id = shared(team, f"{removal}.md")
    page.goto(f"/memory/{id}/edit")
    editor(page).fill(f"After {removal}")
    if removal == "delete":
        team.ana.do("delete", id)
    else:
        team.ana.forget(id)
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("removed meanwhile")
    press(page, "Save")
    team.ben.sync()
    assert f"After {removal}" in team.ben.texts().values()


def test_a_text_outlasts_leaving_the_editor_until_it_is_saved_or_discarded(team, page):
    id = shared(team, "left.md")
    page.goto(f"/memory/{id}/edit")
    editor(page).fill("Half a thought")
    press(page, "Read")
    team.ana.write("left.md", "Round up")
    press(page, "Go on editing")
    expect(editor(page)).to_have_value("Half a thought")
    press(page, "Save")
    expect(page.locator(".missed .added")).to_contain_text("Round up")
    press(page, "Save")
    expect(page.get_by_text("changes that are not saved")).to_be_hidden()
    press(page, "Edit")
    editor(page).fill("A mistake")
    questions = []
    page.once("dialog", lambda dialog: (questions.append(dialog.type), dialog.accept()))
    page.reload()
    expect(editor(page)).to_have_value("A mistake")
    press(page, "Discard it")
    expect(editor(page)).to_have_value("Half a thought")
    assert questions == ["beforeunload"]


@pytest.mark.parametrize("ending", ["Save", "Discard it", "forget"])
def test_the_tab_drops_a_text_that_is_saved_or_discarded_or_forgotten(team, page, ending):
    id = shared(team, f"draft-{ending[:4].lower()}.md")
    page.goto(f"/memory/{id}/edit")
    editor(page).fill("A secret")
    press(page, "Read")
    press(page, "Go on editing")
    if ending == "forget":
        team.ana.forget(id)
        page.get_by_role("link", name="Work").click()
    else:
        press(page, ending)
    page.wait_for_function("() => !JSON.stringify(sessionStorage).includes('A secret')")


@pytest.mark.parametrize("ending", ["Save", "Discard it", "Cancel"])
def test_the_tab_drops_a_new_memory_that_is_saved_or_given_up(team, page, ending):
    text = f"A new secret, before {ending}"
    page.goto("/memory/new")
    editor(page).fill(text)
    page.get_by_role("link", name="Work").click()
    page.goto("/memory/new")
    expect(editor(page)).to_have_value(text)
    press(page, ending)
    assert text not in page.evaluate("JSON.stringify(sessionStorage)")
    if ending != "Discard it":
        page.go_back()  # to the editor, which a browser fills in again
    expect(editor(page)).to_have_value("")
    assert text not in page.evaluate("JSON.stringify(sessionStorage)")


def test_search_fetches_the_teams_memories_or_says_that_it_could_not(team, page):
    team.ben.write("walrus.md", "Feed the walrus")
    team.ben.sync()
    with team.ana.offline():
        page.goto("/search")
        page.get_by_role("searchbox").fill("walrus")
        expect(page.locator("#found")).to_contain_text("Nothing matches")
        expect(page.get_by_role("status")).to_contain_text("may be out of date")
    page.reload()
    expect(page.locator("#found .row")).to_contain_text("Feed the walrus")
    expect(page.get_by_role("status")).to_have_count(0)


def test_a_type_that_changed_meanwhile_is_shown_and_kept(team, page):
    id = shared(team, "type.md")
    page.goto(f"/memory/{id}/edit")
    editor(page).fill("Round up")
    team.ana.write("type.md", "Round down", type="risk")
    press(page, "Save")
    expect(page.locator(".missed")).to_contain_text("From a note to a risk")
    press(page, "Save")
    assert (team.ana.do("find", id).type, team.ana.texts()["type.md"]) == ("risk", "Round up")


def test_restoring_from_a_stale_history_shows_the_other_change_first(team, page):
    id = shared(team, "stale.md", "One")
    team.ana.write("stale.md", "Two")
    page.goto(f"/memory/{id}/history")
    team.ben.sync()
    team.ben.write("stale.md", "Three")
    team.ben.sync()
    press(page, "Restore version 1")
    expect(page.locator(".missed .added")).to_contain_text("Three")
    assert team.ana.texts()["stale.md"] == "Three"
    press(page, "Restore version 1 anyway")
    expect(page.locator(".prose")).to_have_text("One")


def test_a_memory_keeps_its_owner_when_another_member_restores_it(team, page):
    hers, his = shared(team, "hers.md"), shared(team, "his.md", by="ben")
    for member, id in ((team.ben, hers), (team.ana, his)):
        member.do("delete", id)
        member.do("restore", id)
    sync(team.ben, team.ana)
    page.goto("/memory")
    expect(page.locator(f".row[href$={his}] bdi")).to_have_text("ben")
    expect(page.locator(f".row[href$={hers}] bdi")).to_have_count(0)
    for id, owner in ((hers, "you"), (his, "ben")):
        page.goto(f"/memory/{id}")
        expect(page.locator(".owner")).to_have_text(f"Owner: {owner}")


def test_a_new_memory_is_refused_in_place_if_it_is_blank_or_its_name_is_taken(team, page):
    id = shared(team, "taken.md")
    page.goto("/memory")
    press(page, "New memory")
    page.get_by_label("Applies to").select_option(label="shop")
    page.get_by_label("Type").select_option("lesson")
    page.get_by_label("Name").fill("taken")
    for text, reason in ((" \n", "The text is empty"), ("Keep cents", "already exists")):
        editor(page).fill(text)
        press(page, "Save")
        expect(page.get_by_role("alert")).to_contain_text(reason)
        expect(editor(page)).to_have_value(text)
    page.get_by_label("Name").fill("cents")
    press(page, "Save")
    team.ben.sync()
    assert team.ben.do("find", "cents.md").type == "lesson"
    page.goto(f"/memory/{id}/edit")
    editor(page).fill("  ")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("The text is empty")


def test_a_memory_whose_path_is_taken_is_restored_under_another_name(team, page):
    id = shared(team, "path.md", "The first")
    team.ana.do("delete", id)
    team.ana.write("other.md", "The second")
    team.ana.do("rename", "other.md", "path.md")
    page.goto(f"/memory/{id}")
    expect(page.get_by_text("will be restored as path-2.md")).to_be_visible()
    press(page, "Restore")
    team.ben.sync()
    texts = team.ben.texts()
    assert (texts["path.md"], texts["path-2.md"]) == ("The second", "The first")


def test_a_teammates_task_has_their_name_and_leads_to_their_turns(team, page):
    id = do(team.ben, "create_task", title="Refunds")["task"]["id"]
    do(team.ben, "start_iteration", task=id)
    start = datetime.now(UTC) + timedelta(seconds=1)
    talk = Conversation(team.ben.machine.home, "ben", team.ben.root, start)
    talk.say("Fix src/__init__.py", "It is fixed.").call("Bash", {"command": "make"}, "built")
    with team.ben.machine:
        ingest()
    team.ben.machine.exchange()
    page.goto("/work")
    expect(page.locator(".task", has_text="Refunds").locator("bdi")).to_have_text("ben")
    for link in ("Replay", "claude-code"):
        page.goto(f"/work/{id}")
        expect(page.locator(".timeline bdi")).to_have_text("ben")
        press(page, link)
        expect(page.locator(".turn .prose")).to_have_text(["Fix src/__init__.py", "It is fixed."])
    with team.ana.offline():
        page.goto(f"/work/{id}")
        expect(page.get_by_role("status")).to_contain_text("may be out of date")
        expect(page.locator(".timeline a")).to_have_count(0)


def test_a_task_that_was_completed_with_no_iteration_shows_its_summary(team, page):
    id = do(team.ana, "create_task", title="Rename")["task"]["id"]
    do(team.ana, "complete_task", task=id, summary="It was one line", tests="All pass")
    page.goto(f"/work/{id}")
    expect(page.locator(".timeline > li")).to_have_count(1)
    expect(page.locator(".timeline :is(.prose, dd)")).to_have_text(["It was one line", "All pass"])


def test_a_card_says_that_three_failures_need_the_person(team, page):
    id = do(team.ana, "create_task", title="Flaky")["task"]["id"]
    for outcomes, badges in ((["failed"] * 2, 0), (["failed"], 1), (["partial"], 0)):
        for outcome in outcomes:
            do(team.ana, "checkpoint_iteration", task=id, summary="Tried", outcome=outcome)
        page.goto("/work")
        expect(page.locator(".task", has_text="Flaky")).to_be_visible()
        expect(page.locator(".task", has_text="Needs you")).to_have_count(badges)


def test_an_error_is_shown_beside_its_filter_or_leads_to_its_own_section(team, page):
    page.goto("/work?status=late")
    expect(page.get_by_role("alert")).to_contain_text("status")
    expect(page.get_by_label("Status")).to_have_value("late")
    page.goto("/memory/mem_0000000000")
    expect(page.get_by_role("heading", level=1)).to_have_text("That is not here")
    press(page, "All memories")
    expect(page.get_by_role("heading", level=1)).to_have_text("Memory")
