"""Tests `blame PATH:LINE`."""

import json
import sqlite3
from contextlib import closing
from textwrap import indent

import pytest

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from tests.checkouts import BY_HAND, REFORMATTED, TOTAL, blame_text, blamed, writers
from tests.sources.homes import CodexLog
from tests.support import call_tool, ingest, run, turns


def test_a_line_has_its_request_its_correction_the_agents_words_and_its_commit(shop):
    talk = shop.add_total()
    talk.say("Keep three decimals.")
    shop.edit(talk, "cart.py", TOTAL.splitlines()[-1], "    return round(subtotal * tax_rate, 3)")
    talk.record("assistant", "Three decimals it is.")
    ingest()
    [uncommitted] = blamed("cart.py:6")
    assert uncommitted["commits"] == []
    assert "not committed yet" in blame_text("cart.py:6")

    commit = shop.commit("Add totals")
    [found] = blamed("cart.py:6")
    assert found["ref"] == uncommitted["ref"] == turns("writer")[-3]["ref"]
    assert [each["text"] for each in found["preceded_by"]] == ["Add a total with tax."]
    assert found["request"] == "Keep three decimals."
    assert [each["text"] for each in found["said"]] == ["Three decimals it is."]
    assert ([each["id"] for each in found["commits"]], found["evidence"]) == ([commit], ["edit"])
    for text in (blame_text("cart.py:6"), call_tool("search", file="cart.py:6")):
        parts = (found["ref"], "Add a total", "Keep three", "it is.", commit[:8], "its edit has")
        places = [text.index(part) for part in parts]
        assert places == sorted(places)

    [whole] = blamed("cart.py:1-10")
    assert whole["line_ranges"] == [[1, 5]]
    assert writers("cart.py:9-10") == []
    assert "Last committed by Dev" in call_tool("search", file="cart.py:10")
    run("forget", "writer", "--yes")
    assert writers("cart.py:6") == []


def test_a_correction_of_something_that_was_only_proposed_keeps_the_first_request(shop):
    talk = shop.session("writer", "Add a total.").record("assistant", "I would use floats.")
    shop.edit(talk.say("No, round it."), "cart.py", "def shipping", f"{TOTAL}def shipping")
    ingest()
    assert [each["text"] for each in blamed("cart.py:2")[0]["preceded_by"]] == ["Add a total."]


def test_lines_are_followed_through_a_rebase_a_squash_a_formatter_a_rename_and_a_move(shop):
    def assert_traced(path, first):
        for line in range(first, first + len(REFORMATTED.splitlines())):
            assert writers(f"{path}:{line}") == ["writer"], line

    shop.git("switch", "--quiet", "-c", "feature")
    shop.add_total()
    original = shop.commit("Add totals")
    ingest()
    shop.git("switch", "--quiet", "main")
    shop.write("cart.py", BY_HAND + "\n\nCURRENCY = 'EUR'\n")
    shop.commit("Name the currency")
    shop.git("rebase", "--quiet", "main", "feature")
    assert writers("cart.py:2") == ["writer"]
    shop.git("switch", "--quiet", "main")
    shop.git("merge", "--quiet", "--squash", "feature")
    squashed = shop.commit("Totals (#12)")
    shop.write("cart.py", shop.read("cart.py").replace(TOTAL, REFORMATTED))
    assert writers("cart.py:3") == ["writer"]
    formatted = shop.commit("Format", author="formatter[bot]")
    assert_traced("cart.py", 1)
    [found] = blamed("cart.py:3")
    assert (found["commits"][0]["id"], found["moved_in"]) == (squashed, [formatted])

    shop.git("mv", "cart.py", "basket.py")
    assert writers("basket.py:3") == writers("basket.py") == ["writer"]
    shop.commit("Rename")
    assert writers("basket.py:3") == writers("basket.py") == ["writer"]
    shop.write("basket.py", shop.read("basket.py").replace(REFORMATTED, ""))
    shop.write("money.py", f"import decimal\n{REFORMATTED}")
    assert writers("money.py:4") == ["writer"]
    shop.commit("Move the total")
    assert writers("money.py:4") == writers("cart.py:2", "--rev", original) == ["writer"]
    assert writers("money.py:1") == writers("--commit", "HEAD") == []
    assert blamed("money.py:4")[0]["commits"][0]["id"] == squashed


@pytest.mark.parametrize("bot", ["dependabot[bot]", "Renovate Bot"])
def test_what_a_person_or_a_bot_wrote_is_credited_to_no_session(shop, bot):
    shop.add_total()
    text = shop.read("cart.py").replace("subtotal < 0", "subtotal <= 0").replace(", 2)", ")")
    shop.write("cart.py", text)
    shop.commit("Add totals")
    shop.write("cart.py", text + text.replace("def total", "def copied"))
    shop.commit("Copy it")
    shop.write("pins.txt", "requests-toolbelt==1.0.0\n")
    shop.commit("Pin")
    shop.edit(shop.session("tried", "Try 2.0."), "pins.txt", "1.0.0", "2.0.0")
    ingest()
    assert writers("pins.txt:1") == ["tried"]
    shop.commit("Bump", author=bot)
    assert blamed("cart.py:1-6")[0]["line_ranges"] == [[1, 2], [5, 5]]
    assert writers("cart.py:12") == writers("pins.txt:1") == writers("--commit", "HEAD") == []


def test_a_file_that_was_renamed_before_its_first_commit_is_traced_and_a_copy_is_not(shop):
    (shop.root / "lib").mkdir()
    for name, text in (("draft.py", TOTAL), ("lib/rates.py", "REDUCED_RATE_OF_TAX = 7\n")):
        shop.write(name, text)
        talk = shop.session(name[:3], "Write it.")
        talk.call("Write", {"file_path": name, "content": text}, "Done.")
    (shop.root / "draft.py").rename(shop.root / "money.py")
    shop.write("rates.py", shop.read("lib/rates.py"))
    shop.commit("Add totals")
    ingest()
    assert (writers("money.py:2"), writers("rates.py:1")) == (["dra"], [])


def test_a_rewrite_of_the_file_takes_no_credit_and_a_move_shares_it(shop):
    shop.add_total()
    whole = f"import math\n{shop.read('cart.py')}"
    shop.write("cart.py", whole)
    arguments = {"file_path": "cart.py", "content": whole}
    shop.session("rewriter", "Import math.").call("Write", arguments, "Done.")
    shop.commit("Add totals")
    mover = shop.edit(shop.session("mover", "Split the file."), "cart.py", TOTAL, "")
    shop.write("money.py", TOTAL)
    mover.call("Write", {"file_path": "money.py", "content": TOTAL}, "Done.")
    ingest()
    assert writers("cart.py:1-3", "--rev", "HEAD") == ["writer", "rewriter"]
    assert writers("cart.py:11", "--rev", "HEAD") == []
    assert writers("money.py:2") == ["writer", "mover"]
    shop.commit("Split the file")
    assert writers("money.py:1-6") == ["writer", "mover"]
    assert writers("--commit", "HEAD") == ["mover"]


def test_a_line_that_an_edit_only_moved_within_its_text_goes_to_that_edit(shop):
    comment = "# The charge is in cents, and is never rounded.\n"
    shop.write("cart.py", comment + TOTAL + BY_HAND)
    shop.commit("Add totals")
    talk = shop.session("mover", "That comment is about shipping.")
    shop.edit(talk, "cart.py", comment + TOTAL + BY_HAND, TOTAL + comment + BY_HAND)
    shop.commit("Move a comment")
    ingest()
    assert [each["evidence"] for each in blamed("cart.py:7")] == [["rearranged"]]


def test_a_session_that_only_indented_a_line_counts_until_someone_else_moves_it(shop):
    shop.write("cart.py", TOTAL)
    shop.commit("Add totals")
    nested = "if TAXES_ARE_ENABLED:\n" + indent(TOTAL, "    ")
    shop.edit(shop.session("indenter", "Make it optional."), "cart.py", TOTAL, nested)
    for spaces in ("   ", "\t"):  # by a formatter
        shop.write("cart.py", nested.replace("    ", spaces))
        shop.commit("Format")
    ingest()
    assert blamed("cart.py:3", "--rev", "HEAD~1")[0]["evidence"] == ["rearranged"]
    assert (writers("cart.py:3"), writers("cart.py:1")) == ([], ["indenter"])


def test_a_line_that_a_session_took_out_again_is_not_its_own_but_a_whole_function_is(shop):
    comment = "# Charges for shipping\n"
    talk = shop.session("undone", "Try some things.")
    for text in (comment, TOTAL):
        shop.edit(talk, "cart.py", "def shipping", f"{text}def shipping")
        shop.edit(talk, "cart.py", f"{text}def shipping", "def shipping")
    shop.write("cart.py", f"{comment}import math\n{TOTAL}{BY_HAND}")
    shop.commit("Add totals")
    ingest()
    assert (writers("cart.py:1"), writers("cart.py:4")) == ([], ["undone"])


def test_common_lines_in_a_file_elsewhere_are_no_evidence_but_a_long_passage_is(shop, home):
    imports = "".join(
        f"from collections.abc import {name}\n" for name in ("Set", "Sized", "Buffer")
    )
    rates = "".join(f"RATE_IN_REGION_{number} = {number * 7}\n" for number in range(30))
    steps = "".join(f"Step {number} is to check what the cart does.\n" for number in range(50))
    plan = {"file_path": str(home / "plan.md"), "content": imports + steps + rates}
    shop.session("planner", "Make a plan.").call("Write", plan, "Done.")
    shop.write("money.py", imports + TOTAL)
    shop.write("rates.py", rates)
    shop.commit("Add totals")
    ingest()
    assert (writers("money.py:2"), writers("rates.py:2")) == ([], ["planner"])


def test_a_value_that_a_person_puts_back_is_not_the_sessions_but_a_whole_function_is(shop):
    shop.add_total()
    written = shop.read("cart.py")
    shop.commit("Add totals")
    for changed in (written.replace(", 2)", ", 3)"), BY_HAND):
        shop.write("cart.py", changed)
        shop.commit("Change it")
        shop.write("cart.py", written)
        shop.commit("Change it back")
    ingest()
    assert writers("cart.py:6", "--rev", "HEAD~2") == writers("--commit", "HEAD~2") == []
    assert writers("cart.py:6") == ["writer"]


def test_a_small_edit_counts_when_it_is_committed_after_others_to_its_file(shop):
    line = "FREE_SHIPPING_FROM = 50\n"
    shop.edit(shop.session("writer", "Name the limit."), "cart.py", "def ship", f"{line}def ship")
    for text in (BY_HAND + "\n", BY_HAND + TOTAL, line + BY_HAND + TOTAL):
        shop.write("cart.py", text)
        shop.commit("Commit a part")
    ingest()
    assert writers("cart.py:1") == ["writer"]


def test_edits_through_the_shell_count_for_lines_and_for_the_file(shop):
    shop.shell(shop.session("made", "Write it."), f"cat > sums.py <<'END'\n{TOTAL}END\nfalse")
    shop.shell(shop.session("moved", "Move it."), "mkdir lib && mv sums.py lib/money.py")
    shop.commit("Add totals")
    shop.shell(shop.session("sed", "Rename."), "cd lib && sed -i.bak 's/tax_rate/vat/g' money.py")
    shop.shell(shop.session("read", "Look."), "sed -n 1p lib/money.py > /dev/null")
    refused = {"command": "echo x > lib/money.py && ls"}
    shop.session("refused", "Empty it.").call("Bash", refused, "Not allowed.", failed=True)
    ingest()
    assert writers("lib/money.py") == ["sed", "moved", "made"]
    assert [(each["request"], each["evidence"][0]) for each in blamed("money.py:1-6")] == [
        ("Write it.", "command"),
        ("Rename.", "part"),
    ]


def test_a_line_whose_secret_was_redacted_is_traced_until_a_person_changes_the_secret(shop):
    secret = "kJ8mQ2vX9pL4wR7t"
    talk = shop.session("writer", "Connect to the database.")
    shop.edit(talk, "cart.py", "def shipping", f'DB_PASSWORD = "{secret}"\ndef shipping')
    shop.commit("Connect")
    ingest()
    assert blamed("cart.py:1")[0]["evidence"] == ["redacted"]
    assert secret not in blame_text("cart.py:1") + blame_text("cart.py:1", "--json")
    shop.write("cart.py", shop.read("cart.py").replace(secret, secret[::-1]))
    assert writers("cart.py:1") == []


def test_a_command_that_was_refused_wrote_nothing(shop):
    command = {"command": f"cat > sums.py <<'END'\n{TOTAL}END"}
    shop.session("refused", "Write it.").call("Bash", command, "Not allowed.", failed=True)
    shop.write("sums.py", TOTAL)
    ingest()
    assert writers("sums.py:2") == []


def test_calls_that_were_stored_without_structure_answer_too(shop, home):
    shop.add_total()
    log = CodexLog(home)
    line = "DISCOUNT_FOR_MEMBERS = 0.15"
    patch = f"*** Begin Patch\n*** Add File: rates.py\n+{line}\n*** End Patch"
    log.append(
        log.record("session_meta", id=log.id, cwd=str(shop.root)),
        log.user("Add a discount."),
        log.call("apply_patch", json.dumps({"input": patch})),
    )
    shop.write("rates.py", f"{line}\n")
    ingest()
    with closing(sqlite3.connect(Home().history)) as db, db:
        db.execute("UPDATE turns SET layout = ''")
    assert (writers("cart.py:2"), writers("rates.py:1")) == (["writer"], [log.id])


def test_recall_of_a_symbol_lists_the_writer_of_its_lines_first(shop):
    shop.add_total()
    shop.edit(shop.session("caller", "Use it."), "cart.py", "base_charge", "total([], 0)")
    ingest()
    text = call_tool("code", action="recall", ref="total")
    assert (
        text.index("Sessions that changed it:") < text.index("Add a total") < text.index("Use it")
    )


def test_bad_input_is_named(shop, home, monkeypatch):
    shop.add_total()
    shop.commit("Add totals")
    (shop.root / "logo.png").write_bytes(b"\x89PNG\0\n")
    for name in ("notes:1", "--output=a b"):
        shop.write(name, TOTAL)
        arguments = {"file_path": str(shop.root / name), "content": TOTAL}
        shop.session(name[0] + "x", "Take notes.").call("Write", arguments, "Done.")
    shop.write("empty.py", "")
    shop.commit("Notes")
    ingest()
    assert writers("empty.py", "--rev", "HEAD") == []
    assert blamed("cart.py:2:9")[0]["line_ranges"] == [[2, 2]]
    assert blamed("cart.py:2,4")[0]["line_ranges"] == [[2, 4]]
    assert writers("notes:1") == writers("notes:1:2") == ["nx"]
    assert writers("./--output=a b:2") == ["-x"]
    (shop.root / "notes:1").unlink()
    assert writers("notes:1") == ["nx"]
    (home / "loose.py").write_text("x\n")
    for arguments, message in [
        (["cart.py:11"], "Line 11 is past the end of cart.py, which has 10 lines"),
        (["cart.py:0"], "counted from 1"),
        (["cart.py:5-2"], "from its first to its last"),
        (["none.py:1"], "There is no file none.py"),
        (["\udcff.py:1"], "not UTF-8"),
        (["logo.png:1"], "binary file"),
        ([".:1"], "is a folder"),
        (["cart.py:1", "--rev", "nope"], "Unknown revision 'nope'"),
        (["--commit=--output=leak"], "Unknown revision"),
        (["--commit=main..--output=leak"], "Unknown revision"),
        (["cart.py:1", "--agent", "codex"], "`agent` goes with a file"),
        ([f"{home}/loose.py:1"], "not in a git repository"),
    ]:
        with pytest.raises(UserError, match=message):
            blamed(*arguments)
    assert not (shop.root / "leak").exists()

    shop.git("clone", "--quiet", "--depth=1", shop.root.as_uri(), home / "shallow")
    monkeypatch.chdir(home / "shallow")
    assert "shallow clone" in blame_text("cart.py:2")
    for revision in ("HEAD", "HEAD~1"):
        with pytest.raises(UserError, match="shallow clone"):
            blamed("--commit", revision)


def test_no_program_that_the_repository_names_is_run(shop, home):
    shop.write(".gitattributes", "*.py filter=spy diff=spy\n")
    shop.add_total()
    shop.commit("Add totals")
    for key in ("filter.spy.clean", "diff.spy.textconv", "diff.spy.command", "core.fsmonitor"):
        shop.git("config", key, f"touch {home}/ran; cat")
    shop.git("config", "blame.ignoreRevsFile", "missing")
    shop.write("cart.py", shop.read("cart.py") + "changed_by_hand = True\n")
    ingest()
    assert (
        writers("cart.py:1-11") == writers("--commit", "HEAD") == writers("cart.py") == ["writer"]
    )
    assert not (home / "ran").exists()
