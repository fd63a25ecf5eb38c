"""The start note is about the work in this worktree, gives outcomes, and says nothing twice."""

import os
from datetime import timedelta
from itertools import count

import pytest

from agent_memory.app.hook_context.session_start import start_note
from tests.support import START, Conversation, call_tool, git, ingest

PLAN = (
    "Move every price to whole cents. First add a column to the orders table, then fill it in"
    " batches of a thousand rows, and last of all drop the column of floats."
)


@pytest.fixture
def talk(home):
    """Return a function that begins a session, an hour after the last, in one of two worktrees."""
    git("init", "-b", "main", "shop")
    git("-C", "shop", "commit", "--allow-empty", "-m", "Start")
    git("-C", "shop", "worktree", "add", "-b", "coupons", "trees/coupons")
    folders = {"coupons": home / "shop/trees/coupons"}
    hours = count()

    def begin(branch="main"):
        hour = next(hours)
        folder = folders.get(branch, home / "shop")
        return Conversation(home, f"s{hour}", folder, START + timedelta(hours=hour), branch)

    return begin


def edit(conversation, name):
    return conversation.call("Write", {"file_path": f"{conversation.cwd}/{name}"}, "ok")


def quoted(folder):
    """Return the lines that the note quotes to a session that starts in a folder."""
    ingest()
    note = start_note(os.path.expanduser(f"~/{folder}"), "codex:new", 9500)
    return [line[2:] for line in note.splitlines() if line.startswith("> ")]


def test_half_done_work_in_this_worktree_beats_newer_runs_elsewhere(talk):
    work = talk("coupons").say("Add coupons.", "The model comes first.")
    edit(edit(work, "coupon.py").record("assistant", "Good, that compiles."), "cart.py")
    edit(talk().say("Fix the footer."), "footer.html").record("assistant", "The footer is fixed.")
    for number in range(5):
        talk().say(f"What is 2+{number}?", str(2 + number))
    coupons = ["Add coupons.", "cart.py, coupon.py"]
    footer = ["Fix the footer.", "The footer is fixed."]
    assert quoted("shop/trees/coupons") == coupons + footer
    assert quoted("shop") == footer + coupons


def test_a_slight_session_is_shown_only_if_its_branch_has_no_other(talk):
    talk("coupons").say("Add coupons.")
    talk().say("What is 2+2?", "4")
    assert quoted("shop/trees/coupons") == ["Add coupons."]
    edit(talk().say("Fix the footer."), "footer.html")
    assert quoted("shop/trees/coupons") == ["Fix the footer.", "footer.html", "Add coupons."]


def test_old_sessions_on_this_branch_do_not_hide_the_last_work_in_this_checkout(talk):
    for branch, name in [("main", "a"), ("main", "b"), ("main", "c"), ("merged", "d")]:
        edit(talk(branch).say("Go."), name)
    assert quoted("shop") == ["Go.", "c", "b", "d"]


def test_the_outcome_is_that_of_the_work_and_not_of_its_commit(talk):
    talk().say("Round the totals.", "Totals round half to even.", "commit", "Committed as 1a2b.")
    assert quoted("shop")[1:] == ["Totals round half to even.", "commit → Committed as 1a2b."]


def test_a_plan_that_the_next_session_was_given_is_quoted_once(talk):
    talk().say("Plan it.", "Where?", "In the shop, please.", f"# Plan: Cents\n{PLAN}")
    edit(talk().say(f"Implement the following plan:\n# Plan: Cents\n{PLAN}"), "orders.sql")
    assert sum("Move every price" in line for line in quoted("shop")) == 1


def test_a_lesson_in_the_brief_is_not_listed_again(talk, home, monkeypatch):
    monkeypatch.chdir(home / "shop")
    call_tool("work", action="create_task", title="Store cents")
    for name, text in (("a", "Cents are integers"), ("b", "Tabs are wide")):
        call_tool(
            "memory", command="create", path=f"/memories/{name}.md", file_text=text, type="lesson"
        )
    lines = "\n".join(quoted("shop"))
    assert (lines.count("Cents are integers"), lines.count("Tabs are wide")) == (1, 1)
