"""Tests `blame --commit`."""

from datetime import timedelta

from tests.checkouts import BY_HAND, TOTAL, blame_text, blamed, writers
from tests.support import call_tool, ingest, turns


def test_a_range_or_a_merge_lists_each_session_with_its_share(shop):
    shop.git("switch", "--quiet", "-c", "feature")
    shop.add_total()
    shop.commit("Add totals")
    talk = shop.session("other", "Tell @everyone about <b>[this](https://example.com)</b>")
    shop.edit(talk, "cart.py", "def shipping", "FREE_SHIPPING_FROM = 50\ndef shipping")
    shop.write("notes.txt", "One line by hand.\nAnd a second line.\n")
    shop.commit("Free shipping")
    ingest()
    shares = [("claude-code:writer", 5, 0.625), ("claude-code:other", 1, 0.125)]
    found = blamed("--commit", "main..HEAD")
    assert [(each["session"], each["lines"], each["share"]) for each in found] == shares
    assert "5 of 8 lines (62%)" in call_tool("search", commit="main..HEAD")
    assert "no commits" in blame_text("--commit", "HEAD..main")

    why = blame_text("--commit", "main..", "--format", "markdown")
    assert f"- Add a total with tax. (`{found[0]['ref']}`)\n  > It rounds once, at the end." in why
    assert r"@&#8203;everyone about \<b\>\[this\](https:&#8203;//example.com)" in why

    shop.git("switch", "--quiet", "main")
    shop.git("merge", "--quiet", "--no-ff", "--no-edit", "feature")
    assert writers("--commit", "HEAD") == ["writer", "other"]


def test_the_session_that_made_a_commit_is_found_by_hash_and_after_a_rebase(shop):
    shop.write("cart.py", BY_HAND + TOTAL)
    talk = shop.session("committer", "Commit my work.")
    commit = shop.commit("Add totals")
    talk.at = shop.now
    printed = f"[main {commit[:7]}] Add totals\n 1 file changed"
    talk.call("Bash", {"command": "git commit -am 'Add totals'"}, printed)
    ingest()
    [found] = blamed("--commit", "HEAD")
    assert (found["ref"], found["lines"]) == (turns("committer")[1]["ref"], 0)
    assert found["evidence"] == ["hash"]
    assert writers("cart.py:4") == []

    shop.now += timedelta(minutes=10)
    shop.git("commit", "--quiet", "--amend", "--no-edit")
    assert blamed("--commit", "HEAD")[0]["evidence"] == ["message"]
    shop.write("cart.py", BY_HAND)
    shop.commit("Add totals")  # by a person, soon afterwards
    assert writers("--commit", "HEAD") == []


def test_a_commit_that_only_removes_lines_goes_to_the_session_that_removed_them(shop):
    shop.add_total()
    shop.commit("Add totals")
    shop.edit(shop.session("remover", "Drop the total."), "cart.py", TOTAL, "")
    shop.commit("Drop totals")
    ingest()
    assert writers("--commit", "HEAD") == ["remover"]


def test_a_commit_that_only_renames_or_deletes_goes_to_the_command_that_did_so(shop):
    (shop.root / "old").mkdir()
    shop.write("old/money.py", TOTAL)
    shop.commit("Add totals")
    for id, command in [("mover", "git mv old new"), ("remover", "rm -r new")]:
        shop.shell(shop.session(id, "Tidy up."), command)
        shop.commit("Tidy up")
    shop.git("mv", "cart.py", "basket.py")
    shop.commit("By hand")
    ingest()
    assert [writers("--commit", f"HEAD~{back}") for back in (2, 1, 0)] == [
        ["mover"],
        ["remover"],
        [],
    ]
    assert "deleted or renamed a file" in blame_text("--commit", "HEAD~1")


def test_one_line_in_a_large_commit_by_a_person_is_not_enough(shop):
    talk = shop.session("small", "Name the limit.")
    shop.edit(talk, "cart.py", "def shipping", "FREE_SHIPPING_FROM = 50\ndef shipping")
    shop.write("data.txt", "".join(f"row {number}\n" for number in range(50)))
    shop.commit("Add data")
    ingest()
    assert (writers("--commit", "HEAD"), writers("cart.py:1")) == ([], ["small"])


def test_a_subject_that_an_agent_proposed_counts_and_one_that_it_was_given_does_not(shop):
    proposed, given = "Compute totals with tax in one place", "Charge for shipping by the gram, too"
    shop.session("proposer", "Suggest a message.").record("assistant", f"Try: {proposed}")
    shop.session("echo", f"Is `{given}` good?").record("assistant", f"`{given}` is good.")
    for subject in (proposed, given):
        shop.write("cart.py", subject)
        shop.commit(subject)
    ingest()
    assert (writers("--commit", "HEAD~1"), writers("--commit", "HEAD")) == (["proposer"], [])


def test_a_sub_agent_with_no_transcript_counts_only_for_the_file_and_time_of_its_task(shop):
    talk = shop.session("parent", "Get totals done.")
    for id, prompt in [("t", "Write money.py and commit it"), ("r", "Review other.py")]:
        task = {"type": "tool_use", "id": id, "name": "Task", "input": {"prompt": prompt}}
        talk.record("assistant", [task])
    shop.write("money.py", TOTAL)
    shop.write("other.py", "CURRENCY = 'EUR'\n")
    shop.commit("Add totals")
    talk.at = shop.now
    talk.record("user", [{"type": "tool_result", "tool_use_id": "t", "content": "Done."}])
    shop.write("money.py", TOTAL + "added_by_hand = True\n")
    shop.commit("More")
    ingest()
    assert blamed("money.py:2")[0]["evidence"] == ["delegated"]
    assert writers("other.py:1") == writers("money.py:7") == []


def test_of_two_sub_agents_at_work_the_one_that_reports_the_commit_counts(shop):
    talk = shop.session("parent", "Get totals done.")
    for id, prompt in [("a", "Add totals"), ("b", "Document money.py, and commit that")]:
        task = {"type": "tool_use", "id": id, "name": "Task", "input": {"prompt": prompt}}
        talk.record("assistant", [task])
    shop.write("money.py", TOTAL)
    report = f"Done in {shop.commit('Add totals')[:7]}."
    talk.at = shop.now
    talk.record("user", [{"type": "tool_result", "tool_use_id": "a", "content": report}])
    ingest()
    assert blamed("money.py:2")[0]["ref"] == turns("parent")[1]["ref"]


def test_a_task_that_has_ended_counts_if_it_was_to_write_a_file_that_its_session_committed(shop):
    talk = shop.session("parent", "Get totals done.")
    for prompt, is_refused in [
        ("Create `src/asked.py`.", False),
        ("Files to modify:\n- `cart.py`\n- listed.py", False),
        ("Write tests for src/tested.py. Do not edit src/tested.py.", False),
        ("Create lib/namesake.py.", False),
        ("Create src/refused.py.", True),
    ]:
        talk.call("Task", {"prompt": prompt}, "Update src/tested.py.", failed=is_refused)
    other = shop.session("other", "Look around.")
    prompt = "Create src/others.py and commit it."
    other.record(
        "assistant", [{"type": "tool_use", "id": "t", "name": "Task", "input": {"prompt": prompt}}]
    )
    names = ["asked", "listed", "tested", "namesake", "refused", "others"]
    (shop.root / "src").mkdir()
    for name in names:
        shop.write(f"src/{name}.py", f"{name} = True\n")
    commit = shop.commit("Add totals")
    talk.at = shop.now
    talk.call("Bash", {"command": "git commit -am 'Add totals'"}, f"[main {commit[:7]}] Add totals")
    shop.write("src/asked.py", "changed_by_hand = True\n")
    commit = shop.commit("More")
    talk.at = shop.now
    talk.call("Bash", {"command": "git commit -am More"}, f"[main {commit[:7]}] More")
    ingest()
    credited = [name for name in names if writers(f"src/{name}.py:1", "--rev", "HEAD~1")]
    assert (credited, writers("src/asked.py:1")) == (["asked", "listed"], [])
