"""Tests `recap`, and the search of a day that a query names."""

from datetime import datetime, timedelta

import pytest

from agent_memory.app.history import open_history
from agent_memory.app.recap import recap
from agent_memory.recall.service import Filters
from pipeline.quotations import without_output
from tests.support import (
    Conversation,
    call_tool,
    configure,
    git,
    ingest,
    owner_store,
    run,
    run_json,
    turns,
)

MONDAY = datetime(2026, 3, 2, 9).astimezone()
TUESDAY = MONDAY + timedelta(days=1)


def edit(talk, name, failed=False):
    return talk.call("Edit", {"file_path": f"{talk.cwd}/{name}"}, "result", failed)


@pytest.fixture
def week(home):
    """A session that runs from Monday into Tuesday, its fork, and one in another project."""
    shop = Conversation(home, "shop", start=MONDAY).say("Rebase the rebase branch", "Rebased it.")
    edit(shop, "monday.py")
    shop.at = TUESDAY
    edit(edit(shop.say("Mend the cart after the rebase"), "cart.py"), "failed.py", failed=True)
    shop.record("assistant", "The cart rounds up now.").say("yes", "Let me check:")
    shop.say("commit and push", "Pushed.")
    shop.fork("fork").say("Try banker's rounding", "It is no better.")
    blog = Conversation(home, "blog", "/home/dev/blog", TUESDAY - timedelta(hours=1))
    blog.say("Write <b>a post</b>", "It is written.")
    ingest()


def recapped(when, **filters):
    with owner_store() as store:
        return recap(store, when, Filters(**filters))


def test_a_recap_holds_only_what_happened_then_and_says_it_once(week):
    shop, blog = recapped("2026-03-03").projects
    assert (shop.project, blog.project) == ("/home/dev/shop", "/home/dev/blog")
    first, fork = shop.sessions
    assert [each.text for each in first.asked] == [
        "Mend the cart after the rebase",
        "commit and push",
    ]
    assert first.outcome.text == "The cart rounds up now."
    assert [(each.path, each.edits) for each in first.changed] == [("cart.py", 1)]
    assert ([each.text for each in fork.asked], fork.changed) == (["Try banker's rounding"], [])
    texts = {turn["ref"]: turn["text"] for turn in turns("shop")}
    assert all(texts[each.ref] == each.text for each in first.asked + first.concluded)


def test_with_no_time_it_recaps_the_latest_active_day_and_filters_apply(week):
    assert recapped(None) == recapped("March 3 2026")
    assert [each.session.native_id for each in recapped(None, project="blog").sessions] == ["blog"]
    assert len(recapped(None, since="2026-03-02").sessions[0].asked) == 3
    assert recapped("2026-03-04").projects == []


def test_every_form_has_the_refs_and_is_not_captured_again(week):
    [asked] = run_json("recap", "3", "March", "2026")["projects"][1]["sessions"][0]["asked"]
    markdown = run("recap", "2026-03-03", "--format", "markdown").stdout
    assert r"- **Write \<b\>a post\</b\>** · claude-code" in markdown
    assert "  - Concluded: It is written. (`" in markdown
    for shown in (markdown, run("recap").stdout, call_tool("search", recap="2026-03-03")):
        assert "Tuesday 2026-03-03: 3 sessions, 4 requests, 1 changed file" in shown
        assert asked["ref"] in shown
        assert "cart" not in without_output(shown)


def searched(query):
    with owner_store() as store:
        results = open_history(store).search(query, Filters(), "keyword", 10)
        return [hit.snippet for hit in results.hits], results.notice


def test_a_date_in_a_query_means_that_day(week):
    for query in ("rebase on March 3rd, 2026", "2026-03-03 rebase", "rebase 03/03/2026"):
        snippets, notice = searched(query)
        assert snippets == ["Mend the cart after the rebase"]
        assert "only Tuesday 2026-03-03" in notice
    assert searched("what did I do on 2 March 2026?")[0] == ["Rebase the rebase branch"]


@pytest.mark.parametrize("day", ["2026-03-03", "March 3", "tuesday"])
def test_a_date_that_is_part_of_the_subject_is_found_on_other_days(week, home, day):
    answer = f"The {day} rebase dropped the index."
    Conversation(home, "later", start=TUESDAY + timedelta(days=2)).say(answer, f"It was {day}.")
    ingest()
    note = f"Never redo the {day} rebase."
    call_tool("memory", command="create", path="/memories/rebase.md", file_text=note)
    with owner_store() as store:
        store.clock = lambda: round((TUESDAY + timedelta(days=3)).timestamp() * 1000)
        results = open_history(store).search(f"the {day} rebase", Filters(), "keyword", 10)
    first, *others = (hit.snippet for hit in results.ranked)
    assert (first, set(others)) == ("Mend the cart after the rebase", {answer, note})


def test_a_question_with_no_subject_gets_the_requests_of_its_time_or_none(week):
    assert "Write <b>a post</b>" in searched("what did I do in March 2026?")[0]
    assert searched("what did I ask on 5 March 2026?") == (
        [],
        "No request of Thursday 2026-03-05 is stored.",
    )


def test_other_days_are_searched_if_that_day_has_nothing_or_is_not_meant(week):
    assert "every day was searched" in searched("post on 2026-03-02")[1]
    assert "4 March (2026-03-04) or 3 April" in searched("rebase 03/04/2026")[1]
    for query in ('rebase "2026-03-03"', "rebase before 2026-03-03", "rebase 3/3 passed"):
        snippets, notice = searched(query)
        assert (len(snippets), notice) == (3, None)


def test_a_date_in_a_pasted_text_does_not_narrow_the_search(week):
    report = "The rebase that was reported on 2026-03-03 " + "is the same as the rebase " * 8
    snippets, notice = searched(report)
    assert (len(snippets), notice) == (3, None)


def test_an_agent_is_not_told_of_edits_in_a_sealed_project(home):
    git("init", secret := home / "secret")
    configure(f'[privacy]\nsealed_projects = ["{secret}"]\n')
    git("init", shop := home / "shop")
    talk = Conversation(home, "shop", shop, TUESDAY).say("Mend both")
    edit(talk, "cart.py").call("Edit", {"file_path": f"{secret}/quokka.py"}, "result")
    ingest()
    assert [each.path for each in recapped(None).sessions[0].changed] == ["cart.py", "quokka.py"]
    told = call_tool("search", recap="2026-03-03")
    assert "cart.py" in told
    assert "quokka" not in told
