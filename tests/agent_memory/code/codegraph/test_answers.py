"""Queries of the real codegraph. A run takes most of a second, so a test asks several things."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from agent_memory.code.codegraph import graph
from agent_memory.code.codegraph.graph import Codegraph
from agent_memory.code.codegraph.results import Target, UnavailableError
from agent_memory.core.config import CodeConfig
from agent_memory.doctor.codegraph import codegraph_check
from tests.support import git

FEE = Target("billing.py", "fee")
SETTLE = Target("billing.py", "settle")


def names(nodes):
    """Return `path:name` for each node, with `?` after a guess. Imports are left out."""
    return [
        f"{node.path}:{node.name}{'?' if node.is_guess else ''}"
        for node in nodes
        if node.kind != "file"
    ]


def problem_with(question, *arguments):
    """Run a query that must fail, and return its `Problem`."""
    with pytest.raises(UnavailableError) as caught:
        question(*arguments)
    assert caught.value.code == f"codegraph_{caught.value.problem.reason}"
    return caught.value.problem


@pytest.fixture
def shop(indexed_shop):
    """The index of the sample repository."""
    return Codegraph(CodeConfig(), indexed_shop)


def test_callers_and_callees_are_those_of_one_symbol_and_not_of_its_namesakes(shop, home):
    callers = shop.callers(SETTLE)  # old/billing.py has the same ending and another settle()
    assert names(callers.nodes) == ["billing.py:total", "checkout.py:pay"]
    assert (callers.nodes[0].line, callers.stale) == (10, None)
    assert names(shop.callees(Target("billing.py", "Refund.total")).nodes) == ["billing.py:fee"]
    few = shop.callers(FEE, limit=1)
    assert (len(few.nodes), few.total) == (1, 2)
    assert not (home / ".codegraph").exists()  # where telemetry is queued


def test_a_call_linked_to_a_namesake_is_a_guess_and_is_given_to_its_own_file_too(shop):
    assert names(shop.callers(Target("export.py", "rate")).nodes) == ["export.py:quote?"]
    assert names(shop.impact([Target("tax.py", "rate")]).nodes) == ["export.py:quote?"]


def test_impact_is_nearest_first_and_names_what_it_could_not_cover(shop, monkeypatch):
    monkeypatch.setattr(graph, "MAX_TARGETS", 3)
    unknown, total = Target("billing.py", "refund"), Target("billing.py", "Refund.total")
    impact = shop.impact([FEE, unknown, total, SETTLE])
    assert names(impact.nodes) == ["billing.py:settle", "billing.py:total", "checkout.py:pay"]
    assert (impact.not_indexed, impact.not_asked) == ([unknown], [SETTLE])
    tests = shop.affected_tests(["billing.py", "NOTES.txt"])
    assert (tests.paths, tests.not_indexed) == (["tests/test_checkout.py"], ["NOTES.txt"])


def test_what_the_index_lacks_is_refused_rather_than_empty_or_about_a_namesake(shop):
    for target in (Target("checkout.py", "fee"), Target("a.py", "--help"), Target("a.py", "")):
        assert problem_with(shop.callers, target).reason == "not_indexed"
    assert problem_with(shop.affected_tests, ["--help"]).reason == "not_indexed"


def test_a_stale_index_says_so_and_never_answers_with_nothing(shop, indexed_shop):
    (indexed_shop / "till.js").write_text("function close() { return cartSum(1) }\n")
    callers = shop.callers(Target("cart.js", "round"))
    assert names(callers.nodes) == ["cart.js:cartSum"]
    assert (callers.stale.reason, callers.stale.fix) == (
        "stale_index",
        f"Run `codegraph sync {indexed_shop}`.",
    )
    assert problem_with(shop.callers, Target("cart.js", "cartSum")) == callers.stale


def test_a_checkout_with_no_index_is_told_how_to_make_one(shop, indexed_shop, monkeypatch):
    shutil.rmtree(indexed_shop / ".codegraph")
    problem = problem_with(shop.callers, FEE)
    assert (problem.reason, problem.fix) == ("no_index", f"Run `codegraph init {indexed_shop}`.")
    monkeypatch.chdir(indexed_shop / "tests")
    check = codegraph_check(CodeConfig())
    assert (check.status, check.fix) == ("ok", problem.fix)


def test_a_worktree_is_not_answered_from_the_index_of_the_clone_around_it(indexed_shop):
    git("-C", indexed_shop, "worktree", "add", "inner")
    inner = Codegraph(CodeConfig(), indexed_shop / "inner")
    assert problem_with(inner.impact, [FEE]).reason == "wrong_index"


def test_an_interrupted_index_is_not_believed(shop, indexed_shop):
    with closing(sqlite3.connect(indexed_shop / ".codegraph/codegraph.db")) as db, db:
        db.execute("UPDATE project_metadata SET value = 'indexing' WHERE key = 'index_state'")
    assert problem_with(shop.callees, FEE).reason == "incomplete_index"
