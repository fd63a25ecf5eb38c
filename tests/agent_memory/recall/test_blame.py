"""Tests `blame`, and the `file` filter of search."""

import json
import shutil
from datetime import timedelta

import pytest

from tests.sources.homes import CodexLog, GrokLog
from tests.support import (
    START,
    Conversation,
    call_tool,
    configure,
    every_byte,
    git,
    ingest,
    run,
    run_json,
    snippets,
    turns,
)


@pytest.fixture
def shop(home):
    """A git checkout with a remote and one committed file."""
    git("init", "shop")
    git("-C", "shop", "remote", "add", "origin", "git@example.com:acme/shop.git")
    (home / "shop/src").mkdir()
    (home / "shop/src/cart.py").write_text("total = 0\n")
    git("-C", "shop", "add", ".")
    git("-C", "shop", "commit", "-m", "Start")
    return home / "shop"


def edit(talk, path, request=None, error=None):
    """Add an edit to a conversation, after a request if one is given. `error` makes it fail."""
    if request:
        talk.say(request)
    return talk.call("Edit", {"file_path": str(path)}, error or "Done.", failed=bool(error))


def blamed_requests(path, *options, cwd):
    """Return the latest request of each session that `blame` lists."""
    return [each["request"] for each in run_json("blame", path, *options, cwd=cwd)["sessions"]]


def codex_session(home, cwd, *records):
    """Write a Codex session. Each of `records` is a function that makes a record for the log."""
    log = CodexLog(home)
    log.second = 600
    header = log.record("session_meta", id=log.id, cwd=str(cwd))
    log.append(header, *(make_record(log) for make_record in records))


def test_one_files_edits_by_three_agents_across_two_worktrees(home, shop):
    git("-C", "shop", "worktree", "add", "../feature")
    feature = home / "feature"
    edit(Conversation(home, "c1", shop / "src"), shop / "src/cart.py", "Round the totals.")
    patch = "*** Begin Patch\n*** Update File: src/cart.py\n@@\n+tax = 0\n*** End Patch"
    codex_session(
        home,
        feature,
        lambda log: log.user("Add the tax."),
        lambda log: log.call("apply_patch", json.dumps({"input": patch})),
    )
    grok = GrokLog(home)
    grok.second = 1200
    grok.append(grok.user("Rename total."), grok.call("write", {"file_path": "./src/cart.py"}))
    grok.path.with_name("summary.json").write_text(json.dumps({"info": {"cwd": str(feature)}}))
    edit(Conversation(home, "c2", shop), shop / "cart.py", "Another file of that name.")
    edit(Conversation(home, "c3", home / "blog"), home / "blog/src/cart.py", "Another project.")
    ingest()
    git("clone", "shop", "clone")
    git("-C", "clone", "remote", "set-url", "origin", "https://example.com/acme/shop")

    for cwd, path in [
        (shop, "src/cart.py"),
        (feature / "src", "cart.py"),
        (home / "clone", "src/"),
        (home, feature / "src/cart.py"),
    ]:
        found = run_json("blame", path, cwd=cwd)["sessions"]
        assert [(each["agent"], each["request"], each["paths"]) for each in found] == [
            ("grok", "Rename total.", ["src/cart.py"]),
            ("codex", "Add the tax.", ["src/cart.py"]),
            ("claude-code", "Round the totals.", ["src/cart.py"]),
        ]
    for each in found:
        cited = {turn["ref"]: turn for turn in turns(each["session"])}
        assert cited[each["ref"]]["kind"] == "tool_call"
        assert cited[each["request_ref"]]["text"] == each["request"]
    shown = run("blame", "src/cart.py", cwd=shop).stdout
    assert shown.index("Rename total.") < shown.index(found[1]["ref"]) < shown.index("Round the")
    assert blamed_requests("src/cart.py", "--agent", "codex", cwd=shop) == ["Add the tax."]
    assert blamed_requests("src/cart.py", "--limit", "1", cwd=shop) == ["Rename total."]
    assert blamed_requests("src/cart.py", "--since", "2026-03-02T09:15Z", cwd=shop) == [
        "Rename total."
    ]


def test_a_name_that_is_no_file_here_is_the_end_of_a_path(home, shop):
    edit(Conversation(home, "a", shop), shop / "src/util.py", "In the shop.")
    later = START + timedelta(hours=1)
    edit(Conversation(home, "b", "/gone/blog", later), "/gone/blog/util.py", "In the blog.")
    edit(Conversation(home, "c", shop), shop / "src/myutil.py", "A longer name.")
    ingest()
    assert blamed_requests("util.py", cwd=home) == ["In the blog.", "In the shop."]
    assert blamed_requests("util.py", cwd=shop) == ["In the shop."]
    assert blamed_requests("/gone/blog/util.py", cwd=shop) == ["In the blog."]
    (shop / "util.py").touch()
    assert blamed_requests("util.py", cwd=shop) == []
    assert "No captured session changed" in run("blame", "util.py", cwd=shop).stderr


def test_an_edit_outside_the_sessions_project_belongs_to_the_files_own(home, shop):
    talk = edit(Conversation(home, "a", home), shop / "src/cart.py", "From the home folder.")
    edit(talk, "/etc/hosts", "Outside any project.")
    ingest()
    assert blamed_requests("src/cart.py", cwd=shop) == ["From the home folder."]
    assert blamed_requests("/etc/hosts", cwd=shop) == ["Outside any project."]


def test_a_worktree_inside_the_checkout_counts_even_if_deleted_before_capture(home, shop):
    for name in ("kept", "gone"):
        git("-C", "shop", "worktree", "add", f".claude/worktrees/{name}")
        tree = shop / ".claude/worktrees" / name
        edit(Conversation(home, name, tree), tree / "src/cart.py", name)
    shutil.rmtree(tree)
    ingest()
    assert sorted(blamed_requests("src/cart.py", cwd=shop)) == ["gone", "kept"]


def test_reads_and_failed_edits_are_not_changes(home, shop):
    talk = edit(Conversation(home, "a", shop), "src/cart.py", "Try this.", error="No match.")
    talk.say("Look.").call("Read", {"file_path": "src/cart.py"}, "total = 0")
    talk.call("str_replace_editor", {"command": "view", "path": "src/cart.py"}, "total = 0")
    ingest()
    assert blamed_requests("src/cart.py", cwd=shop) == []


def test_a_code_mode_script_that_fails_later_has_still_made_its_patch(home, shop):
    def item(**fields):
        return lambda log: log.event("item_completed", item=fields)

    codex_session(
        home,
        shop,
        lambda log: log.user("Patch, then test."),
        lambda log: log.call("exec", "await tools.apply_patch(patch); await test()"),
    )
    ingest()  # the items come in a later pass than their call
    log = CodexLog(home)
    log.append(
        item(type="FileChange", changes={f"{shop}/src/cart.py": {}}, status="completed")(log),
        item(type="FileChange", changes={f"{shop}/src/tax.py": {}}, status="declined")(log),
        log.record(
            "response_item", type="function_call_output", call_id="c1", output="Script failed"
        ),
    )
    ingest()
    assert blamed_requests("src/cart.py", cwd=shop) == ["Patch, then test."]
    assert blamed_requests("src/tax.py", cwd=shop) == []


def test_the_request_is_the_last_prompt_that_asks_for_something(home, shop):
    talk = Conversation(home, "a", shop).say("Use cents for money.", "Shall I?")
    edit(edit(talk, "src/cart.py", "Yes, go ahead!"), "src/cart.py")
    edit(talk, "src/cart.py", "Go to two decimals.")
    ingest()
    [found] = run_json("blame", "src/cart.py", cwd=shop)["sessions"]
    assert [(each["request"], each["edits"]) for each in (found, *found["earlier"])] == [
        ("Go to two decimals.", 1),
        ("Use cents for money.", 2),
    ]


def test_a_forks_copy_of_an_edit_is_blamed_only_if_the_original_is_missing(home, shop):
    talk = edit(Conversation(home, "origin", shop), "src/cart.py", "Round the totals.")
    talk.fork("branch").say("Something else.")
    ingest()

    def blamed():
        return [each["session"] for each in run_json("blame", "src", cwd=shop)["sessions"]]

    assert blamed() == ["claude-code:origin"]
    run("forget", "origin", "--yes")
    assert blamed() == ["claude-code:branch"]


def test_search_keeps_to_the_sessions_that_changed_a_file(home, shop, monkeypatch):
    edit(Conversation(home, "a", shop), "src/cart.py", "Rounding in the cart.")
    edit(Conversation(home, "b", shop), "src/tax.py", "Rounding in the tax.")
    ingest()
    monkeypatch.chdir(shop)
    assert snippets("rounding", file="src/cart.py") == ["Rounding in the cart."]
    assert snippets("rounding", file="src/none.py") == []
    assert len(run_json("search", "rounding", "--file", "src/tax.py")["hits"]) == 1
    for query in ("rounding", None):
        text = call_tool("search", query=query, file="src/tax.py")
        assert "> Rounding in the tax." in text
        assert "cart" not in text


def test_paths_and_commands_are_redacted_rescanned_and_forgotten(home, shop):
    token = "ghp_" + "a1B2c3D4e5" * 3 + "F6g7H8"
    talk = edit(Conversation(home, "a", shop), "clients/zenith.py", "Add the client.")
    talk.call("Bash", {"command": f"deploy nightjar {token}"}, "")
    ingest()
    assert token.encode() not in every_byte()
    configure('[privacy]\npatterns = ["zenith"]')
    run("redact", "--rescan")
    assert b"zenith" not in every_byte()
    assert b"nightjar" in every_byte()
    run("forget", turns("a")[-2]["ref"], "--yes")
    assert b"nightjar" not in every_byte()


def test_blame_and_handoff_are_the_same_after_export_and_import(home, shop, monkeypatch, tmp_path):
    talk = edit(Conversation(home, "a", home), shop / "src/cart.py", "Round the totals.")
    edit(talk, shop / "src/cart.py", "Again.", error="No match.")
    talk.call("Bash", {"command": "pytest"}, "1 failed", failed=True)
    ingest()

    def seen():
        return run_json("blame", "src/cart.py", cwd=shop), run("handoff", "a").stdout

    before = seen()
    exported = run("export").stdout
    monkeypatch.setenv("AGENT_MEMORY_HOME", str(tmp_path / "other"))
    run("import", "-", stdin=exported)
    assert seen() == before
    assert before[0]["sessions"][0]["request"] == "Round the totals."
