"""Tests `blame` with other line endings, kinds of file, folders and systems."""

import json

import pytest

from tests.checkouts import TOTAL, blamed, writers
from tests.sources.homes import CodexLog
from tests.support import Conversation, ingest

WINDOWS_FOLDER = "C:\\dev\\shop"


def write(talk, path, text):
    return talk.call("Write", {"file_path": str(path), "content": text}, "Done.")


def report_commit(shop, talk, commit, command="git commit -a"):
    """Have a session print a hash as git does, at the time of the last commit."""
    talk.at = shop.now
    talk.call("Bash", {"command": command}, f"[main {commit[:7]}] Add totals")


def test_line_endings_and_a_byte_order_mark_are_ignored(shop):
    write(shop.session("writer", "Add a total."), shop.root / "größe.py", TOTAL)
    shop.write("größe.py", "\ufeff" + TOTAL.replace("\n", "\r\n"))
    shop.commit("Add totals")
    ingest()
    assert [each["line_ranges"] for each in blamed("größe.py:1-6")] == [[[1, 6]]]
    assert writers("--commit", "HEAD") == ["writer"]


def test_a_notebooks_cell_is_traced_in_its_json(shop):
    cell = {"notebook_path": str(shop.root / "a.ipynb"), "new_source": TOTAL}
    shop.session("writer", "Add a cell.").call("NotebookEdit", cell, "Done.")
    notebook = {"cells": [{"source": TOTAL.splitlines(keepends=True)}]}
    shop.write("a.ipynb", json.dumps(notebook, indent=1))
    ingest()
    assert [each["line_ranges"] for each in blamed("a.ipynb:5-10")] == [[[5, 10]]]


def test_a_worktree_inside_the_checkout_counts_after_it_has_gone(shop, home):
    tree = shop.root / ".claude/worktrees/totals"
    write(Conversation(home, "writer", tree, shop.now).say("Add it."), tree / "sums.py", TOTAL)
    shop.write("sums.py", TOTAL)
    ingest()
    assert writers("sums.py:2") == ["writer"]


@pytest.mark.parametrize("folder", ["/gone/shop-totals", WINDOWS_FOLDER])
def test_a_folder_that_has_gone_counts_only_if_it_made_a_commit_here(shop, home, folder):
    talk = Conversation(home, "writer", folder, shop.now).say("Add a total.")
    write(talk, f"{folder}/sums.py", TOTAL)
    report_commit(shop, talk, "1234abc")  # of another repository
    shop.write("sums.py", TOTAL)
    commit = shop.commit("Add totals")
    shop.git("commit", "--quiet", "--amend", "-m", "Totals, squashed")
    ingest()
    assert writers("sums.py:2") == []
    report_commit(shop, talk, commit)
    ingest()
    assert writers("sums.py:2") == writers("--commit", "HEAD") == ["writer"]


@pytest.mark.parametrize("command", ['git -C "my code/shop" commit -a', "cd shop; git revert HEAD"])
def test_a_commit_is_found_by_its_hash_in_a_session_that_began_above(shop, home, command):
    talk = Conversation(home, "committer", home, shop.now).say("Commit it.")
    shop.write("sums.py", TOTAL)
    report_commit(shop, talk, shop.commit("Add totals"), command)
    ingest()
    assert [each["evidence"] for each in blamed("--commit", "HEAD")] == [["hash"]]
    assert writers("--commit", "HEAD~1") == writers("sums.py:2") == []


def test_a_patch_from_windows_is_traced_in_a_clone_of_its_repository(shop, home):
    remote = "https://example.com/acme/shop.git"
    shop.git("remote", "add", "origin", remote)
    patch = (
        "*** Begin Patch\r\n*** Add File: lib\\sums.py\r\n+SUM_OF_NOTHING = Decimal(0)\r\n"
        f"*** Add File: {WINDOWS_FOLDER}\\tax.py\r\n+RATE_OF_TAX = Decimal(19)\r\n*** End Patch"
    )
    log = CodexLog(home)
    log.append(
        log.record("session_meta", id=log.id, cwd=WINDOWS_FOLDER, git={"repository_url": remote}),
        log.user("Add constants."),
        log.call("shell", json.dumps({"command": ["apply_patch", patch]})),
    )
    (shop.root / "lib").mkdir()
    shop.write("lib/sums.py", "SUM_OF_NOTHING = Decimal(0)\n")
    shop.write("tax.py", "RATE_OF_TAX = Decimal(19)\r\n")
    ingest()
    assert writers("lib/sums.py:1") == writers("tax.py:1") == [log.id]
