"""`code expand` and `code affected`. Each run of the real codegraph takes most of a second."""

import re

import pytest

from agent_memory.code import impact, render_impact
from agent_memory.core.errors import UserError
from tests.agent_memory.code.repos import EDITED, NOTIFY, SETTLE, Repo
from tests.real_codegraph import SHOP
from tests.support import call_tool, configure


@pytest.fixture
def shop(indexed_shop, monkeypatch):
    """A repository that codegraph has indexed, as the working directory."""
    monkeypatch.chdir(indexed_shop)
    return Repo(indexed_shop)


@pytest.fixture
def no_codegraph(repo):
    """Configure a codegraph program that does not exist."""
    configure('[code]\ncodegraph = "/nowhere/codegraph"')


def affected_error(repo, ref=None):
    """Run `code affected`, and return the error that it must raise."""
    with repo.anchors() as anchors, pytest.raises(UserError) as caught:
        render_impact.affected_json(impact.affected(anchors, ref))
    return caught.value


def test_expand_gives_callers_and_callees(shop):
    callers, callees = call_tool("code", action="expand", ref="billing.py:settle").split("Callees")
    assert "function pay (checkout.py:4)" in callers
    assert "close_day" not in callers
    assert callees == ":\n- function fee (billing.py:1)"


def test_the_working_diff_reaches_callers_tests_and_their_knowledge(shop):
    shop.learn("Charges the card", "pay", type="risk")
    shop.learn("Beside the point", "fee")
    shop.write({"billing.py": SHOP["billing.py"].replace("amount - fee", "amount + fee")})
    reply = call_tool("code", action="affected")
    assert "Changes:\n- settle (billing.py:5)\nReaches:" in reply
    assert "Tests:\n- tests/test_checkout.py" in reply
    assert "risk on pay (checkout.py:4): Charges the card" in reply
    assert "Beside the point" not in reply
    assert "codegraph sync" in reply


def test_without_codegraph_there_is_an_error_with_the_fix_and_what_is_known(repo, no_codegraph):
    repo.learn("Rounds to even", "settle")
    repo.learn("Retries", "notify")
    assert affected_error(repo).code == "codegraph_absent"
    repo.write({"ledger.py": EDITED})
    details = affected_error(repo).details
    assert details["fix"] in call_tool("code", action="expand", ref="settle")
    changed = {each["name"]: each["is_removed"] for each in details["changed"]}
    assert changed == {"settle": False, "notify": True}
    known = {each["summary"]: each["state"] for each in details["knowledge"]}
    assert known == {"Rounds to even": "changed", "Retries": "gone"}


def test_an_edit_outside_every_symbol_is_a_change_to_the_file_alone(repo, no_codegraph):
    repo.learn("Rounds to even", "settle")
    repo.learn("Keep it importable", "ledger.py")
    details = affected_error(repo.write({"ledger.py": f"import os\n{SETTLE}{NOTIFY}"})).details
    assert [each["kind"] for each in details["changed"]] == ["file"]
    assert [each["summary"] for each in details["knowledge"]] == ["Keep it importable"]


def test_the_symbols_of_a_file_that_is_no_longer_utf_8_are_not_removed(repo, no_codegraph):
    repo.learn("Rounds to even", "settle")
    details = affected_error(repo.write({"ledger.py": SETTLE.encode("utf-16")})).details
    assert [(each["kind"], each["is_removed"]) for each in details["changed"]] == [("file", False)]
    assert [each["state"] for each in details["knowledge"]] == ["unreadable"]


def test_a_task_stands_for_its_code(repo, no_codegraph):
    task = re.search(r"task_\w+", call_tool("work", action="create_task", title="Add fees"))[0]
    assert "Attach some" in str(affected_error(repo, task))
    repo.anchor("notify", attach=[task])
    assert [each["name"] for each in affected_error(repo, task).details["changed"]] == ["notify"]
