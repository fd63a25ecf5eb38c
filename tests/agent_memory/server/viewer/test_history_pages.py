"""Tests the viewer's pages for listing, searching and replaying sessions."""

import os
import shutil
from datetime import timedelta

import pytest

from agent_memory.core.home import Home
from agent_memory.server.viewer import sessions, transcript
from tests.pages import visit
from tests.support import (
    START,
    Conversation,
    app_line,
    contents,
    every_byte,
    ingest,
    record_lines,
    run,
    turns,
)


@pytest.fixture
def short_pages(monkeypatch):
    """Makes a replay page four steps long."""
    monkeypatch.setattr(transcript, "PAGE_STEPS", 4)
    monkeypatch.setattr(transcript, "STEPS_BEFORE_FOCUS", 1)
    monkeypatch.setattr(transcript, "_REACH", 30)


def test_with_nothing_stored_each_page_says_what_to_do(site):
    for address in ("/", "/search", "/recap", "/memory", "/work"):
        assert "agent-memory " in visit(site, address).texts(".empty")[0]
    assert "Nothing is capturing" in visit(site, "/health").texts(".notice")[0]


def test_sessions_are_listed_and_charted_by_project_agent_and_day(home, site):
    Conversation(home, "one").say("Cart", "Done", "More").fork("copy")
    Conversation(home, "two", "/home/dev/blog", START + timedelta(days=2)).say("Feed")
    record_lines(app_line("1", "Refund", at=(START + timedelta(days=2, minutes=1)).isoformat()))
    page = visit(site, "/")
    assert page.texts(".subject") == ["Refund", "Feed", "Cart fork", "Cart"]
    bars = [each for each in page.all("a") if each.find("title") is not None]
    assert [bar.find("title").text.split(": ")[1] for bar in bars] == ["3 messages", "2 messages"]
    assert visit(site, bars[1].get("href")).texts(".subject") == ["Refund", "Feed"]
    assert visit(site, "/?project=/home/dev/blog").texts(".subject") == ["Feed"]
    assert visit(site, "/?agent=support-bot").texts(".subject") == ["Refund"]


def test_a_search_finishes_the_last_word_and_takes_filters(home, site):
    Conversation(home, "one").say("Plan the migration", "The migration is planned")
    Conversation(home, "two", "/home/dev/blog").say("Another migration")
    ingest()
    for typed in ("mig", "migrati", "migration"):
        assert visit(site, f"/search?q={typed}").texts("mark") == ["migration"] * 3
    assert visit(site, "/search?q=plan").texts(".label") == ["2 results"]  # a word as it is
    found = visit(site, "/search?q=migration&project=shop&role=user")
    assert found.texts(".snippet") == ["You: Plan the migration"]
    refused = visit(site, "/search?q=migration&since=soon", 400)
    assert "'soon' is not a time" in refused.texts(".notice")[0]


def test_a_hit_that_is_found_by_meaning_leads_to_its_passage(home, site, prepared_models):
    hay = "The quarterly invoices are sorted by customer and then by date. " * 7 + "\n\n"
    passage = "Our boiler is out of order, so every radiator stays cold in winter. " * 6 + "\n\n"
    Conversation(home, "one").say(hay * 3 + passage + hay)
    shutil.copytree(prepared_models, Home().models, copy_function=os.link)
    run("ingest")
    found = visit(site, "/search?q=heating+broken+")
    assert found.texts("mark") == []
    [link] = [each for each in found.all("a") if each.get("id") == "hit-1"]
    shown = visit(site, link.get("href")).all("div")
    [opens_at] = [each.get("data-passage") for each in shown if each.get("id") == "turns"]
    assert opens_at.startswith("Our boiler")


def test_a_search_of_commands_shows_them_as_text_and_opens_their_turn(home, site):
    talk = Conversation(home, "one").say("Build it")
    talk.call("Bash", {"command": "make '<b>**all**'"}, "no rule for zeppelin", failed=True)
    ingest()
    assert "match better" in visit(site, "/search?q=zeppelin").texts(".notice")[0]
    found = visit(site, "/search?q=zeppelin&in=tools")
    assert found.texts(".snippet") == ["$ make '<b>**all**'", "no rule for zeppelin"]
    assert found.texts(".badge") == ["failed"]
    assert visit(site, f"/turns/{turns('one')[-1]['ref']}?q=zeppelin").texts("mark") == ["zeppelin"]
    assert "Scan" in visit(site, "/search?q=eppelin&in=tools").texts(".notice")[0]
    assert visit(site, "/search?q=eppelin&in=tools&scan=1").texts(".badge") == ["failed"]


def test_paging_either_way_shows_every_turn_once(home, site, short_pages):
    talk = Conversation(home, "long")
    for number in range(14):
        talk.say(f"ask {number}").call("Bash", {"command": f"run {number}"}, f"out {number}")
    ingest()
    refs = [turn["ref"] for turn in turns("long")]
    for address, rel in (("/sessions/long", "next"), ("/sessions/long?page=last", "prev")):
        pages = []
        while address:
            page = visit(site, address)
            pages.append([each.get("id") for each in page.root.iter() if each.get("id") in refs])
            address = page.link(rel)
        assert len(pages) == 7
        assert [ref for page in pages[:: 1 if rel == "next" else -1] for ref in page] == refs
    page = visit(site, f"/turns/{refs[32]}")  # a result opens its call
    assert page.texts(".focus")[0].endswith("run 10 out 10")
    assert {"30 earlier turns", "5 later turns"} <= set(page.texts("a.button"))


def test_large_output_is_left_out_until_it_is_asked_for(home, site):
    output = "line of output\n" * 20_000 + "the very end"
    Conversation(home, "one").say("Go").call("Bash", {"command": "make"}, output, failed=True)
    ingest()
    page = visit(site, "/sessions/one")
    assert page.texts(".badge") == ["failed"]
    assert not page.all(".output")
    inside = visit(site, page.all(".inside")[0].get("data-from"))
    assert inside.texts(".output")[0].startswith("line of output")
    assert "the very end" not in inside.texts(".output")[0]
    whole = site.get(inside.all("a")[0].get("href"))
    assert (whole.text, whole.headers["content-type"]) == (output, "text/plain; charset=utf-8")


def test_a_hit_deep_in_a_long_message_is_on_the_page_that_it_opens(home, site):
    Conversation(home, "one").say("Go", "hay " * 8000 + "needle")
    ingest()
    assert "needle" not in visit(site, "/sessions/one").texts(".assistant")[0]
    [hit] = visit(site, "/search?q=needle").all("a.row")
    assert visit(site, hit.get("href")).texts("mark") == ["needle"]


def test_inherited_turns_are_folded_and_sub_agents_are_in_their_place(home, site):
    talk = Conversation(home, "one").say("First", "Second")
    child = Conversation(home, "one", start=talk.at)
    child.path = talk.path.with_suffix("") / "subagents/agent-a1.jsonl"
    child.record("user", "Look around", isSidechain=True, agentId="a1")
    talk.at += timedelta(minutes=1)
    talk.say("Third").fork("two").say("Fourth")
    ingest()
    [shown] = [
        each
        for each in visit(site, "/sessions/claude-code:one").all("div")
        if each.get("id") == "turns"
    ]
    assert [each.get("class") for each in shown] == [
        "turn user",
        "turn assistant",
        "subagent",
        "turn user",
    ]
    assert visit(site, shown[2].get("href")).texts(".notice")[0] == "A sub-agent of First."
    [inherited] = visit(site, "/sessions/two").all(".inherited")
    assert (len(inherited.findall("article")), inherited.get("open")) == (3, None)


def test_a_followed_page_is_sent_again_only_when_it_has_changed(home, site, short_pages):
    def follow(page):
        return next(each.get("data-follow") for each in page.all("div") if each.get("data-follow"))

    talk = Conversation(home, "one").say("0", "1")
    ingest()
    page = visit(site, "/sessions/one")
    assert site.browser.get(follow(page)).status_code == 204
    for shown, count in ((8, 8), (12, 14)):  # it grows for three pages, and then keeps its turns
        talk.say(*map(str, range(len(turns("one")), count)))
        ingest()
        page = visit(site, follow(page))
        assert page.texts(".prose") == list(map(str, range(shown)))
    assert "2 later turns" in page.texts("a.button")


def test_a_session_is_forgotten_only_after_a_confirmation(site):
    name = "support-bot:a/b?c#12"
    record_lines(
        app_line("1", "Zanzibar", session="a/b?c#12"), app_line("1", "Stays", session="a/b?c#123")
    )
    [row] = [each for each in visit(site, "/").all("a.row") if "Zanzibar" in each[0][0].text]
    address = visit(site, row.get("href")).all("a.danger")[0].get("href")
    assert visit(site, address).texts("button.danger") == ["Forget 1 turn"]
    assert site.browser.post(address).status_code == 403
    assert name in contents()
    assert site.post(address).status_code == 200
    assert site.post(address).status_code == 404
    assert list(contents()) == [f"{name}3"]
    assert b"Zanzibar" not in every_byte()


@pytest.mark.parametrize(
    "address",
    [
        "/sessions/none",
        "/sessions/%00",
        "/turns/abcd_12345678",
        "/turns/one/text",
        "/memory/x/edit",
    ],
)
def test_what_does_not_exist_is_not_found(home, site, address):
    Conversation(home, "one").say("Hello")
    ingest()
    visit(site, address, 404)


def test_no_parameter_makes_a_page_fail(home, site):
    Conversation(home, "one").say("Hello")
    ingest()
    pages = {
        "/": "project agent day to skip seen",
        "/recap": "when project agent",
        "/search?q=hello": "q project agent session file branch since limit role mode",
        "/sessions/one": "turn from before seen q page",
        "/memory": "project type skip",
        "/work": "project status skip",
    }
    for address, names in pages.items():
        for name in names.split():
            for value in ("%00%ff[", "9" * 30):
                joint = "&" if "?" in address else "?"
                answer = site.browser.get(f"{address}{joint}{name}={value}")
                assert answer.status_code in (200, 400, 404), (address, name, value)


def test_a_browser_may_keep_the_stylesheet_but_no_page(site):
    sheets = [each for each in visit(site, "/").all("link") if each.get("rel") == "stylesheet"]
    assert sheets
    for sheet in sheets:
        assert "immutable" in site.stranger.get(sheet.get("href")).headers["cache-control"]
    for address in ("/", "/static/style.css?v=older"):
        assert site.browser.get(address).headers["cache-control"] == "no-store"


def test_a_title_that_was_cut_says_so(site, home):
    talk = Conversation(home, "talk").say("Rename `total` " + "and more " * 20)
    ingest()
    page = visit(site, f"/sessions/{talk.name}")
    assert page.texts("code")[0] == "total"
    assert page.texts("h1")[0].endswith("…")


def test_a_sessions_page_offers_the_commands_that_carry_it_on(home, site):
    Conversation(home, "one").say("Cart")
    record_lines(app_line("1", "My order is late."))
    assert visit(site, "/sessions/claude-code:one").texts(".command") == [
        "agent-memory resume claude-code:one",
        "agent-memory restore claude-code:one",
        "agent-memory restore claude-code:one --to codex",
        "agent-memory handoff claude-code:one",
    ]
    assert visit(site, "/sessions/support-bot:123").texts(".command") == [
        "agent-memory restore support-bot:123 --to claude-code",
        "agent-memory handoff support-bot:123",
    ]


def test_the_list_is_paged_and_sent_again_only_when_it_has_changed(home, site, monkeypatch):
    monkeypatch.setattr(sessions, "SESSIONS_PER_PAGE", 2)
    for number in range(3):
        Conversation(home, str(number), start=START + timedelta(hours=number)).say(f"Job {number}")
    ingest()
    first = visit(site, "/")
    last = visit(site, first.link("next"))
    assert (first.texts(".subject"), last.texts(".subject")) == (["Job 2", "Job 1"], ["Job 0"])
    assert (last.link("prev"), last.link("next")) == ("/", None)
    [follow] = [each.get("data-follow") for each in first.all("div") if each.get("data-follow")]
    assert site.browser.get(follow).status_code == 204
    site.post("/forget/claude-code:2")
    assert visit(site, follow).texts(".subject") == ["Job 1", "Job 0"]


def test_a_bad_day_or_project_is_explained_above_the_list(home, site):
    Conversation(home, "one").say("Hello")
    ingest()
    page = visit(site, "/?day=soon", 400)
    assert "'soon' is not a time" in page.texts(".notice")[0]
    assert page.texts(".subject") == ["Hello"]
    assert "The latest: shop." in visit(site, "/?project=shpo", 400).texts(".notice")[0]


def test_a_snippet_has_no_code_fence_and_a_prompts_is_as_typed(home, site):
    Conversation(home, "one").say("Run **make**:\n```sh\nmake\n```", "```sh\nmake all\n```\nDone")
    ingest()
    snippets = visit(site, "/search?q=make").texts(".snippet")
    assert sorted(snippets) == ["You: Run **make**: make", "make all Done"]
