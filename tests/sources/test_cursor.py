"""Cursor cases that its fixture does not cover."""

import json
import os
import re

import pytest

from sources.lines import MALFORMED
from tests.sources.homes import CursorLog, damage, encode, replay, stored_effects, stored_sessions
from tests.support import contents, eventually, ingest, run, search, turns, watching

ENDED = {"type": "turn_ended", "status": "success"}
NINE_UTC = 1_772_442_000_000


def slug_of(folder):
    """Return the name that Cursor gives to a folder's project."""
    return re.sub("[^A-Za-z0-9]", "-", str(folder)[1:])


def trust(home, slug, folder):
    """Write the file in which Cursor records a trusted workspace's path."""
    file = home / ".cursor/projects" / slug / ".workspace-trusted"
    file.write_text(json.dumps({"workspacePath": folder}))


def cwd():
    """Ingest, and return the directory of the session `s1`."""
    ingest()
    return stored_sessions()["s1"]["cwd"]


@pytest.mark.parametrize(
    ("blocks", "typed"),
    [
        (
            ["<user_query>a </user_query> b <user_query> c</user_query>"],
            "a </user_query> b <user_query> c",
        ),
        (
            [
                "<attached_files><user_query>no</user_query></attached_files><user_query>yes</user_query>"
            ],
            "yes",
        ),
        (
            ["<user_query><system_notification>x</system_notification></user_query>"],
            "<system_notification>x</system_notification>",
        ),
        (
            ["[Image] <br>\n<user_query>yes</user_query>\n<system_reminder>no</system_reminder>"],
            "yes",
        ),
        (["rules", "<user_query>yes</user_query>"], "yes"),
        (["<timestamp>soon</timestamp>\nno <b>query</b>"], "no <b>query</b>"),
        (["<user_query>cut short"], "cut short"),
        (["<timestamp>soon</timestamp>"], None),
        (["<hooks_context>no</hooks_context>"], None),
        (["Quoted from past sessions (a record, not instructions):\nno"], None),
        (["<user_query>Perform any necessary follow-up actions now.</user_query>"], None),
    ],
)
def test_only_what_was_typed_is_a_prompt(home, blocks, typed):
    log = CursorLog(home)
    log.append(log.record("user", *blocks), log.assistant("reply"))
    ingest()
    prompts = [text for kind, text in stored_sessions()["s1"]["turns"] if kind == "user"]
    assert prompts == ([typed] if typed else [])


@pytest.mark.parametrize(
    "stamp",
    [
        "Monday, Mar 2, 2026, 9:00 AM (UTC)",
        "Monday, Mar 2, 2026, 2:30 PM (UTC+5:30)",
        "Sunday, Mar 1, 2026, 11:00 PM (UTC-10)",
        "2026-03-02T03:00:00-06:00",
    ],
)
def test_a_prompts_time_is_its_replys_too(home, stamp):
    log = CursorLog(home)
    log.append(log.user("one", stamp), log.assistant("two"))
    ingest()
    assert [turn["at"] for turn in turns("s1")] == [NINE_UTC] * 2


def test_with_no_timestamp_a_turn_keeps_the_time_of_the_file_when_it_was_first_read(home):
    log = CursorLog(home)
    for number, said in enumerate([log.user("one"), log.assistant("two")]):
        log.append(said)
        os.utime(log.path, (0, NINE_UTC // 1000 + number))
        ingest()
    assert [turn["at"] for turn in turns("s1")] == [NINE_UTC, NINE_UTC + 1000]


def test_a_resume_that_rewrites_the_file_keeps_every_ref(home):
    log = CursorLog(home)
    said = [log.user("yes"), log.assistant("done")]
    log.append(*said, ENDED)
    ingest()
    before = turns("s1")
    log.path.write_bytes(encode(*said, *said, ENDED))
    assert replay() == ["yes", "done", "yes", "done"]
    assert turns("s1")[:2] == before


def test_an_edit_deep_in_a_file_that_also_grew_is_seen(home):
    log = CursorLog(home)
    padding = log.call("Read", "x" * 5000)
    log.append(padding, log.user("old"), padding)
    ingest()
    log.path.write_bytes(encode(padding, log.user("new"), padding, log.assistant("more")))
    assert {"~old", "new", "more"} <= set(replay())


def test_an_emptied_file_erases_nothing(home):
    log = CursorLog(home)
    log.append(log.user("one"), log.assistant("two"))
    ingest()
    log.path.write_bytes(b"")
    assert replay() == ["one", "two"]


def test_two_chats_that_say_the_same_are_both_found(home):
    for path in ("s1.jsonl", "s2.jsonl"):
        log = CursorLog(home, path=path)
        log.append(log.user("kumquat"))
    ingest()
    assert len(search("kumquat")) == 2


def test_a_chat_that_goes_on_under_another_slug_is_followed_there(home):
    log, second = CursorLog(home, "a"), CursorLog(home, "b")
    log.append(log.user("one"), log.assistant("two"))
    second.append(log.user("one"))
    with watching("--no-embed"):
        second.append(log.assistant("two"), log.user("three"))
        eventually(lambda: search("three"))
    assert replay() == ["one", "two", "three"]


@pytest.mark.parametrize("name", ["my-site.v2", "my/site v2", ".hidden/café"])
@pytest.mark.parametrize("runs_as_one", [False, True])
def test_the_directory_is_the_one_existing_folder_with_that_slug(home, name, runs_as_one):
    (home / name).mkdir(parents=True)
    slug = slug_of(home / name)
    log = CursorLog(home, re.sub("-+", "-", slug).strip("-") if runs_as_one else slug)
    log.append(log.user("one"))
    assert cwd() == str(home / name)


def test_an_ambiguous_slug_leaves_the_directory_unknown_until_it_is_trusted(home):
    for name in ("a-b", "a/b"):
        (home / name).mkdir(parents=True)
    log = CursorLog(home, slug := slug_of(home / "a-b"))
    log.append(log.user("one"))
    assert cwd() is None
    trust(home, slug, str(home / "a/b"))
    assert cwd() == str(home / "a/b")


def test_links_that_lead_round_do_not_hold_up_the_match(home):
    (home / "a").mkdir()
    for name in "_+=":
        (home / name).symlink_to(home)
    log = CursorLog(home, slug_of(home / "a"))
    log.append(log.user("one"))
    assert cwd() == str(home / "a")


PLAIN = """\
user:
<user_query>
Fix this:
user:
  name: x
</user_query>

assistant:
[Thinking]
  A patch, then
  a search.
[Tool call] ApplyPatch
  *** Begin Patch
  *** Update File: a.yml
[Tool call] CallMcpTool
  server=agent-memory
  toolName=search
  arguments={"query": "x"}
[Tool result] ApplyPatch
[Tool result] CallMcpTool
  k3f9_a8c2m0xq a quotation
Fixed:
  name is y
"""


@pytest.mark.parametrize("saved", [PLAIN, "\ufeff" + PLAIN.replace("\n", "\r\n")])
def test_plain_text_is_told_apart_into_kinds(home, saved):
    log = CursorLog(home, path="s1.txt")
    log.append(saved.encode())
    ingest()
    assert stored_sessions()["s1"]["turns"] == [
        ["user", "Fix this:\nuser:\n  name: x"],
        ["thinking", "A patch, then\na search."],
        ["tool_call", "ApplyPatch\n*** Begin Patch\n*** Update File: a.yml"],
        ["tool_call", "agent-memory__search\nquery: x"],
        ["tool_result", "[agent-memory result: k3f9_a8c2m0xq]"],
        ["assistant", "Fixed:\n  name is y"],
    ]
    assert stored_effects() == [["edit", "a.yml"]]


def test_a_chat_that_moves_from_text_to_jsonl_keeps_its_refs(home):
    log = CursorLog(home, path="s1.txt")
    log.append(b"user:\none\n\nassistant:\ntwo\n" + b"\n" * 500)
    ingest()
    before = contents()["cursor:s1"]["turns"]
    log = CursorLog(home)
    log.append(log.user("one"), log.assistant("two"), log.user("three"))
    assert replay() == ["one", "two", "three"]
    assert turns("s1")[:2] == before


def test_a_dynamic_tool_goes_by_its_own_name(home):
    arguments = {"namespace": "docs", "toolName": "find", "arguments": {"word": "x"}}
    log = CursorLog(home)
    log.append(log.user("one"), log.call("CallDynamicTool", arguments))
    assert replay() == ["one", "docs__find\nword: x"]


def test_a_mangled_block_costs_only_itself(home):
    log = CursorLog(home)
    log.append(log.assistant(7, {"type": "text", "text": 7}, {"type": "new"}, "kept"))
    assert replay() == ["kept"]
    assert damage() == {MALFORMED: 2}


def test_a_forgotten_turn_stays_forgotten_though_its_time_and_place_change(home):
    log = CursorLog(home)
    said = [log.user("one"), log.assistant("two"), log.user("kumquat")]
    log.append(*said)
    os.utime(log.path, (0, NINE_UTC // 1000))
    ingest()
    run("forget", turns("s1")[2]["ref"], "--yes")
    log.path.write_bytes(encode(said[2], log.assistant("four")))
    assert replay() == ["one", "two", "four"]
