"""Tests in Chromium that the history pages show what happened, and keep up with it.

The tests share one server and one store, so each has its own session ids and its own project.
"""

import re
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from agent_memory.server.viewer import transcript
from tests.support import Conversation, app_line, configure, ingest, record_lines, turns
from tests.web_server import serving

PHONE = {"width": 390, "height": 800}


@pytest.fixture(scope="module")
def shared_home(tmp_path_factory):
    return tmp_path_factory.mktemp("shared")


@pytest.fixture
def home(shared_home, home, monkeypatch):
    """The same home and store for every test."""
    use_home(monkeypatch, shared_home)
    return shared_home


def use_home(monkeypatch, folder):
    monkeypatch.setenv("HOME", str(folder))
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(folder / "store"))


@pytest.fixture(scope="module")
def site(shared_home):
    with pytest.MonkeyPatch.context() as monkeypatch:
        use_home(monkeypatch, shared_home)
        configure("[embedding]\nenabled = false\n")
        with serving() as site:
            yield site


@pytest.fixture(scope="module")
def tab(browser, site):
    page = browser.new_context(base_url=site.url, locale="en-US").new_page()
    page.goto(site.link())
    return page


@pytest.fixture
def page(tab):
    """A signed-in page. An error in a script fails the test."""
    errors = []
    tab.on("pageerror", errors.append)
    tab.set_viewport_size({"width": 1280, "height": 720})
    yield tab
    tab.remove_listener("pageerror", errors.append)
    assert not errors


def open_session(page, talk):
    ingest()
    page.goto(f"/sessions/{talk.name}")


def local(*moment):
    return datetime(*moment).astimezone()


def subagent(parent, id, prompt):
    """Write a sub-agent of a conversation, which starts at the conversation's present time."""
    child = Conversation(parent.path.parents[3], parent.id, parent.cwd, parent.at)
    child.path = parent.path.with_suffix("") / f"subagents/agent-{id}.jsonl"
    child.record("user", prompt, isSidechain=True, agentId=id)


def click_bar(page, day):
    page.locator(f".chart svg a[href*='day={day}'] .column").click(position={"x": 4, "y": 2})


def test_a_date_typed_at_ordinary_speed_shows_that_day(home, page):
    Conversation(home, "dated", start=local(2026, 2, 3, 12)).say("On the third")
    Conversation(home, "undated", start=local(2026, 2, 4, 12)).say("On the fourth")
    ingest()
    page.goto("/")
    page.get_by_label("Day", exact=True).focus()
    page.keyboard.type("0203")
    for digit in "2026":
        with page.expect_response(lambda answer: "seen=" not in answer.url) as answer:
            page.keyboard.press(digit)
        assert answer.value.status == 200
    expect(page.locator(".subject")).to_have_text(["On the third"])
    expect(page.get_by_label("Day", exact=True)).to_be_focused()


def test_a_prompt_is_shown_as_it_was_typed(home, page):
    prompt = (
        "Fix src/__init__.py and **/*.ts in C:\\Users\\_me\\.config, to the end of quotation\n\n"
        "- old = 1\n+ new = 2\n\n\n# <b>&amp;\n"
        'Traceback:\n  File "a.py", in <module>\n\tf(*args, **kwargs)\n    ^^^^'
    )
    open_session(page, Conversation(home, "typed").say(prompt))
    assert page.locator(".user .prose").inner_text() == prompt


def test_a_hit_in_a_long_message_opens_with_its_words_in_view(home, page):
    hay = "Nothing to see here.\n\n" * 150
    Conversation(home, "long").say("Go", f"A lantern.\n\n{hay}The lantern was rusty.\n\n{hay}")
    ingest()
    page.goto("/search?q=rusty+lantern")
    page.locator(".row").first.click()
    expect(page.locator(".focus mark", has_text="rusty")).to_be_in_viewport()


def test_a_hit_opens_at_its_passage_though_no_word_is_marked(home, page):
    hay = "Nothing to see in the [barn](https://example.com/a/long/address).\n\n" * 150
    passage = "1. The **`boiler`** is [out of order](https://example.com/boiler) in the cellar."
    open_session(page, Conversation(home, "meant").say("Go", f"{hay}{passage}\n\n{hay}"))
    page.goto(f"/turns/{turns('meant')[-1]['ref']}?q=heating+broken&at={len(hay)}")
    expect(page.get_by_text("in the cellar")).to_be_in_viewport()
    marked = page.evaluate("[...CSS.highlights.get('passage')].join()")
    assert marked.startswith("The boiler is out of order in the cellar.")


def test_a_shell_call_shows_the_command_that_ran(home, page):
    command = "cat > a <<EOF\ndescription: b\ntimeout: 5\n*** Begin Patch\n*** Add File: c\n+d\nEOF"
    arguments = {"command": command, "description": "Write it", "sandbox": False}
    open_session(page, Conversation(home, "shell").say("Go").call("Bash", arguments, "done"))
    page.locator("summary b").click()
    shown = page.locator(".inside pre").all_inner_texts()
    assert shown == [command, "description: Write it\nsandbox: false", "done"]


def test_a_table_with_a_pipe_in_code_keeps_every_cell(home, page):
    table = "| Type | Meaning |\n|---|---|\n| `int | None` | maybe |\n| a | b | c |"
    open_session(page, Conversation(home, "table").say("Go", table))
    expect(page.locator("td")).to_have_text(["int | None", "maybe", "a", "b | c"])


def test_every_bar_of_the_chart_opens_its_sessions_however_long_ago(home, page):
    def talk(id, *start):
        return Conversation(home, id, "/home/dev/charted", local(*start))

    talk("old", 2025, 1, 10, 12).say("Long ago")
    subagent(talk("unstored", 2025, 6, 1, 12), "orphan", "Without a parent")
    late = talk("late", 2025, 6, 2, 23, 59, 59).say("Across midnight", "Done")
    late.at += timedelta(days=2)
    subagent(late, "helper", "For the parent")
    ingest()
    page.goto("/?project=/home/dev/charted")
    expect(page.locator(".subject .clipped")).to_have_text(
        ["Across midnight", "Without a parent", "Long ago"]
    )
    titles = {1: "Without a parent", **dict.fromkeys((2, 3, 5), "Across midnight")}
    for day, title in titles.items():
        click_bar(page, f"2025-06-0{day}")
        expect(page.locator(".day h2")).to_contain_text([f" {day} Jun 2025"])
        expect(page.locator(".subject .clipped")).to_have_text([title])
    page.get_by_role("link", name="Earlier").click()
    click_bar(page, "2025-01-10")
    expect(page.locator(".subject")).to_have_text(["Long ago"])
    expect(page.get_by_role("link", name="Earlier")).to_have_count(0)
    expect(page.get_by_role("link", name="Later")).to_be_visible()


def test_an_open_fold_of_a_running_call_keeps_the_focus_and_says_that_more_has_come(home, page):
    talk = Conversation(home, "running", start=datetime.now(UTC)).say("Go")
    content = {"file_path": "a.txt", "content": "a line\n" * 200}
    talk.record("assistant", [{"type": "tool_use", "id": "1", "name": "Write", "input": content}])
    open_session(page, talk)
    page.set_viewport_size({"width": 1280, "height": 400})
    page.locator(".fold summary").press("Enter")
    expect(page.locator(".added")).to_have_count(200)

    talk.record("user", [{"type": "tool_result", "tool_use_id": "1", "content": "Written"}])
    talk.record("assistant", "All done")
    ingest()
    expect(page.locator(".output")).to_have_text("Written")
    expect(page.locator(".fold summary")).to_be_focused()
    more = page.get_by_role("link", name="More has come")
    expect(more).to_be_in_viewport()
    more.click()
    expect(page.get_by_text("All done")).to_be_in_viewport()
    expect(more).to_be_hidden()


def test_a_full_live_page_moves_on_only_for_a_reader_at_its_end(home, page, monkeypatch):
    monkeypatch.setattr(transcript, "PAGE_STEPS", 4)
    tall = [f"Message {number}" + "\nline" * 20 for number in range(28)]
    talk = Conversation(home, "full", start=datetime.now(UTC)).say(*tall[:4])
    open_session(page, talk)
    expect(page.locator("#end")).to_be_in_viewport()
    talk.say(*tall[4:14])
    ingest()
    expect(page.locator("article").last).to_contain_text("Message 13")
    expect(page.locator("#end")).to_be_in_viewport()

    page.evaluate("scrollTo(0, 0)")
    talk.say(*tall[14:])
    ingest()
    expect(page.get_by_role("link", name="More has come")).to_be_in_viewport()
    expect(page.locator("article", has_text="Message 10")).to_be_in_viewport()


def test_a_tab_is_cleared_when_its_session_is_forgotten(home, site, page, monkeypatch):
    monkeypatch.setattr(transcript, "PAGE_STEPS", 2)  # so that the tab is not on the last page
    talk = Conversation(home, "secret").say("Zanzibar", "Yes", "More Zanzibar", "No")
    open_session(page, talk)
    assert site.post(f"/forget/{talk.name}").status_code == 200
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    expect(page.get_by_role("heading", level=1)).to_have_text("This session has been forgotten")
    assert "Zanzibar" not in page.content()


@pytest.mark.parametrize("address", ["/search?q=okapi", "/recap?when=2025-04-01", "/changes/{}"])
def test_a_page_that_quotes_a_session_drops_it_when_it_is_forgotten(home, site, page, address):
    talk = Conversation(home, f"quoted-{address[1:6]}", start=local(2025, 4, 1, 12))
    talk.say("Okapi in Timbuktu", "Yes")
    ingest()
    page.goto(address.format(talk.name))
    expect(page.get_by_role("main")).to_contain_text("Timbuktu")
    with page.expect_response("**/removals?*") as answer:
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    assert answer.value.status == 204
    assert site.post(f"/forget/{talk.name}").status_code == 200
    with page.expect_event("load"):
        page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")
    assert "Timbuktu" not in page.content()


def test_a_search_for_nonsense_says_that_nothing_matches(home, page):
    Conversation(home, "sense").say(*(f"The build failed, take {number}" for number in range(30)))
    ingest()
    for query in ("qzxv wkjhq", "qzxv wkjhq vvbnm plokq build"):
        page.goto(f"/search?q={query}")
        expect(page.get_by_role("heading", name="Nothing matches")).to_be_visible()
        expect(page.get_by_text(re.compile(r"\d results"))).to_have_count(0)


def test_projects_have_names_and_sessions_without_one_can_be_chosen(home, page):
    Conversation(home, "numbered", "/home/dev/attempts/1").say("In a numbered folder")
    Conversation(home, "dot").record("user", "Just here", cwd=".")
    record_lines(app_line("1", "Nowhere"))
    page.goto("/")
    page.get_by_label("Project").select_option(label="attempts/1")
    expect(page.locator(".subject .clipped")).to_have_text(["In a numbered folder"])
    page.get_by_label("Project").select_option(label="No project")
    expect(page.locator(".subject .clipped")).to_have_count(2)
    assert set(page.locator(".subject .clipped").all_inner_texts()) == {"Nowhere", "Just here"}


def test_each_of_two_parallel_calls_is_followed_by_its_own_sub_agent(home, page):
    talk = Conversation(home, "parallel").say("Check both")
    prompts = ["Check the cart and the tax", "Check the cart"]
    for number, prompt in enumerate(prompts):
        call = {"type": "tool_use", "id": str(number), "name": "Task", "input": {"prompt": prompt}}
        talk.record("assistant", [call])
    for number, prompt in enumerate(reversed(prompts)):
        subagent(talk, f"parallel{number}", prompt)
    open_session(page, talk)
    expect(page.locator("#turns .gist")).to_have_text([prompts[0]] * 2 + [prompts[1]] * 2)


def test_a_new_session_joins_the_open_list(home, page):
    Conversation(home, "first", "/home/dev/growing").say("The first")
    ingest()
    page.goto("/?project=/home/dev/growing")
    page.keyboard.press("j")
    Conversation(home, "second", "/home/dev/growing", datetime.now(UTC)).say("The second")
    ingest()
    expect(page.locator(".subject .clipped")).to_have_text(["The second", "The first"])
    expect(page.locator(".row").last).to_be_focused()


def test_a_phone_keeps_the_title_the_actions_and_a_files_name_within_reach(home, page):
    talk = Conversation(home, "phone").say("Read it", "A line\n\n" * 60)
    talk.call("Read", {"file_path": "/home/dev/shop/" + "folder/" * 12 + "cart.py"}, "total = 1")
    page.set_viewport_size(PHONE)
    open_session(page, talk)
    page.locator(".fold summary").scroll_into_view_if_needed()
    expect(page.locator(".gist").get_by_text("/cart.py")).to_be_in_viewport(ratio=1)
    expect(page.locator("#title")).to_be_visible()
    expect(page.locator("#title")).to_be_in_viewport()
    page.locator("#title-bar").get_by_role("button", name="Search and actions").click()
    expect(page.get_by_role("searchbox")).to_be_in_viewport()
    page.get_by_text("Resume, restore or hand off").click()
    expect(page.get_by_text("agent-memory resume")).to_be_in_viewport()


def test_a_day_leads_to_its_recap_and_from_there_to_a_turn(home, page):
    talk = Conversation(home, "recapped", "/home/dev/recapped", local(2025, 9, 9, 12))
    talk.say("Round the totals in the cart").call(
        "Write", {"file_path": "/home/dev/recapped/cart.py", "content": "total = 1"}, "Written"
    )
    talk.record("assistant", "Totals are now rounded once, at the end.")
    ingest()
    page.goto("/?day=2025-09-09")
    page.locator(".day").get_by_role("link", name="Recap").click()
    expect(page.locator(".recap dd")).to_have_text(
        ["Round the totals in the cart", "Totals are now rounded once, at the end.", "cart.py"]
    )
    page.get_by_label("When").fill("some day")
    expect(page.get_by_role("status")).to_contain_text("'some day' is not a time")
    page.get_by_label("When").fill("9 Sep 2025")
    page.get_by_role("link", name="rounded once").click()
    expect(page.locator(".focus")).to_have_id(turns("recapped")[-1]["ref"])
