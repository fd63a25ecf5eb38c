"""Tests that titles, reasons, briefs and hits are chosen by what the messages say."""

import pytest

from agent_memory.recall.last_sessions import summarize_latest
from agent_memory.recall.relevant_sessions import Workplace
from pipeline.prompt_text import choices_in, is_go_ahead
from pipeline.quotations import without_pastes
from sinks.titles import title_from
from tests.support import Conversation, call_tool, ingest, owner_store, run, run_json, turns

PLAN = "# Plan: Weigh parcels in grams\n\n## Context\n\n" + "The scales drift by an ounce.\n" * 200
PLAN_PROMPT = (
    f"Implement the following plan:\n\n{PLAN}\n\nIf you need specific details from before exiting"
    " plan mode, read the full transcript at: /home/dev/a.jsonl"
)
EDIT = ("Write", {"file_path": "/home/dev/shop/cart.py"}, "Done.")


def hits(query, *options):
    return run_json("search", query, "--mode", "keyword", *options)["hits"]


def ask_through_a_tool(talk, questions, answers):
    """Write a call, its questions, its result and their answers, as sources store them."""
    talk.record("assistant", [{"type": "tool_use", "id": "ask", "name": "Ask", "input": {}}])
    for question in questions:
        talk.record("assistant", question)
    talk.record("user", [{"type": "tool_result", "tool_use_id": "ask", "content": "Answered."}])
    for answer in answers:
        talk.record("user", answer)
    return talk


@pytest.mark.parametrize(
    ("prompts", "title"),
    [
        ([PLAN_PROMPT], "Weigh parcels in grams"),
        (["PLEASE IMPLEMENT THIS PLAN:\n# Plan\n## Summary\nDrop the cache."], "Drop the cache."),
        (['<pasted_content id="1">\nNo tax.\n</pasted_content id="1">\nWhy?'], "No tax. Why?"),
        (["hi", "Round the totals."], "Round the totals."),
        (["/review", "yes", "Look at the tax."], "/review: Look at the tax."),
        (["continue"], "continue"),
        ([], ""),
    ],
)
def test_a_title_is_the_first_subject(prompts, title):
    assert title_from(("user", prompt) for prompt in prompts) == title


def test_an_agents_title_that_is_only_boilerplate_gives_way(home):
    talk = Conversation(home, "a").say(PLAN_PROMPT, "Done.")
    talk.write({"type": "ai-title", "aiTitle": "Implement the following plan: # Plan: Wei"})
    ingest()
    assert run_json("sessions")["sessions"][0]["title"] == "Weigh parcels in grams"


@pytest.mark.parametrize(
    "text", ["Yep, let’s do it!", "Implement the plan.", "2", "option B please"]
)
def test_agreeing_or_choosing_asks_for_nothing(text):
    assert is_go_ahead(text) or choices_in(text)


@pytest.mark.parametrize("text", ["Implement retry", "make a plan", "yes, but in cents", "改成克"])
def test_a_short_request_is_still_a_request(text):
    assert not is_go_ahead(text)
    assert not choices_in(text)


def test_blame_gives_the_request_and_what_a_number_chose(home):
    offer = "1. A cookie\n2. A table\n\nWhich do you want?"
    Conversation(home, "a").say("Keep the basket.", offer, "2").call(*EDIT)
    ingest()
    assert (
        "Keep the basket.\n    Which do you want? [2. A table] → 2"
        in run("blame", "cart.py").stdout
    )


def test_each_answer_through_a_tool_comes_with_its_own_question(home):
    talk = Conversation(home, "a").say("Keep the basket.")
    questions = ["Which store?\n- Postgres\n- Redis", "For how long?\n- A day\n- A week"]
    ask_through_a_tool(talk, questions, ["> Which store?\nPostgres", "Until the solstice"]).call(
        *EDIT
    )
    talk.record("assistant", "The basket is kept.")
    ingest()
    for text in (run("blame", "cart.py").stdout, run("handoff", "a").stdout):
        assert "Keep the basket." in text
        assert "Which store? → Postgres" in text
        assert "For how long? → Until the solstice" in text
    [hit] = hits("solstice")
    assert hit["question"] == "For how long?"
    assert "For how long? → Until" in call_tool("search", query="solstice", mode="keyword")
    assert "For how long?" in run("replay", hit["ref"], "--around", "0").stdout


def test_a_brief_puts_a_constraint_before_a_pasted_plan(home):
    talk = Conversation(home, "a").say(PLAN_PROMPT, "Begun.", "Never touch the ledger.", "Noted.")
    for number in range(30):
        talk.say(f"Convert table {number}. " * 9, f"Table {number} is converted. " * 9)
    talk.say("commit and push", "Let me look at the branch:")
    ingest()
    brief = run("handoff", "a", "--max-tokens", "700").stdout
    assert "Never touch the ledger." in brief
    assert "> Weigh parcels in grams" in brief
    assert "Table 29 is converted." in brief
    assert "Let me look" not in brief
    assert brief.count("ounce") * len("> The scales drift by an ounce.\n") < len(brief) / 4


def test_a_brief_finds_a_constraint_in_the_middle_of_a_paste(home):
    log = "a line of the log\n" * 900
    Conversation(home, "a").say(f"{log}Do not restart the queue.\n{log}", "It is the disk.")
    ingest()
    assert "Do not restart the queue." in run("handoff", "a").stdout


def test_the_start_note_passes_over_boilerplate_chores_and_narration(home):
    Conversation(home, "a").say(PLAN_PROMPT, "Parcels are in grams.", "commit", "Let me look:")
    ingest()
    with owner_store() as opened, opened.reading() as history:
        [summary] = summarize_latest(history, ["/home/dev/shop"], None, 1, Workplace())
    texts = [highlight.text[:22] for highlight in summary.highlights]
    assert texts == ["Weigh parcels in grams", "Parcels are in grams.", "commit"]


def test_a_plan_that_comes_back_as_a_prompt_is_found_once(home):
    Conversation(home, "a").say("Think it over.", PLAN)
    Conversation(home, "b").say(PLAN_PROMPT, "One ounce is gone.")
    ingest()
    assert [(hit["session"], hit["kind"]) for hit in hits("scales")] == [
        ("claude-code:a", "assistant")
    ]
    assert len(hits("ounce", "--limit", "2")) == 2
    assert [hit["session"] for hit in hits("scales", "--role", "user")] == ["claude-code:b"]


def test_feedback_on_an_accepted_plan_is_not_hidden_by_the_proposal(home):
    Conversation(home, "a").say("Think it over.", PLAN)
    Conversation(home, "b").say(f"{PLAN_PROMPT}\n\nUser feedback on this plan: spare the heron")
    ingest()
    assert [hit["session"] for hit in hits("scales heron")] == ["claude-code:b"]


def test_a_subagents_task_is_labelled_as_its_parents(home):
    parent = Conversation(home, "a").say("Look around.", "Looking.")
    child = Conversation(home, "a", start=parent.at)
    child.path = parent.path.with_suffix("") / "subagents/agent-a1b2c3d4.jsonl"
    child.record("user", "Count the herons.", isSidechain=True, agentId="a1b2c3d4").call(*EDIT)
    ingest()
    [hit] = hits("herons")
    assert (hit["kind"], hit["from_parent"]) == ("user", True)
    assert turns(hit["session"])[0]["kind"] == "user"
    assert run_json("replay", hit["session"])["turns"][0]["from_parent"]
    assert run("export").stdout.count('"from_parent": true') == 1
    assert not hits("herons", "--role", "user")
    replay = run("replay", hit["ref"]).stdout
    shown = [
        replay,
        run("search", "herons", "--mode", "keyword").stdout,
        run("blame", "cart.py").stdout,
        run("handoff", hit["ref"]).stdout,
        call_tool("replay", id=hit["ref"]),
        call_tool("search", query="herons", mode="keyword"),
    ]
    assert all("parent agent" in text for text in shown)
    assert "herons" not in without_pastes(replay[replay.index("parent agent") :])


def test_feedback_on_a_subagents_call_is_the_persons(home):
    parent = Conversation(home, "a").say("Look around.", "Looking.")
    child = Conversation(home, "a", start=parent.at)
    child.path = parent.path.with_suffix("") / "subagents/agent-a1b2c3d4.jsonl"
    child.record("user", "Count the herons.", isSidechain=True, agentId="a1b2c3d4")
    child.record("assistant", [{"type": "tool_use", "id": "ls", "name": "Bash", "input": {}}])
    said = "The user doesn't want to proceed. To go on, the user said:\nSpare the herons."
    result = {"type": "tool_result", "tool_use_id": "ls", "content": said, "is_error": True}
    child.record("user", [result])
    ingest()
    [hit] = hits("herons", "--role", "user")
    assert (hit["snippet"], hit["from_parent"]) == ("Spare the herons.", False)
    replayed = run_json("replay", hit["session"])["turns"]
    assert [turn["from_parent"] for turn in replayed] == [True, False, False, False]
