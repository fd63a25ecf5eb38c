"""A search finds tasks and their checkpoints."""

import pytest

from tests.support import Conversation, call_tool, configure, git, ingest, run, run_json


@pytest.fixture
def task(home, monkeypatch):
    """The id of a task with a plan, a checkpoint and a blocker, beside another task."""
    git("init", "shop")
    monkeypatch.chdir(home / "shop")
    call_tool("work", action="create_task", title="Redraw the logo")
    plan = ("--title=Store prices in cents", "--goal=No floats", "--step=Backfill orders")
    id = run_json("work", "create_task", *plan)["task"]["id"]
    run("work", "checkpoint_iteration", id, "--summary", "The migration deadlocks on invoices")
    run("work", "block_task", id, "--reason", "Ждём Ответа from billing")
    return id


def found(query, **filters):
    return call_tool("search", query=query, mode="keyword", **filters)


def test_each_text_of_a_task_is_found_and_the_task_is_shown_once(task):
    for query, part, quoted in [
        ("backfilling orders", "plan", "Backfill orders"),
        ("why did the cents migration deadlock?", "checkpoint 1", "deadlocks on invoices"),
        ("ответа", "block_task", "from billing"),
    ]:
        _, heading, quotation = found(query).splitlines()
        assert heading.startswith(task)
        assert f"task (blocked; {part})" in heading
        assert quoted in quotation
    assert found("prices").count(task) == 1
    for query in ("how are zeppelin seams priced?", '"invoices deadlock"'):
        assert task not in found(query)
    assert task not in found("prices", role="user") + found("prices", until="2020-01-01")
    assert "show_task" in call_tool("replay", id=task)


def test_the_command_shows_tasks_too_and_none_that_is_sealed(task, home, monkeypatch):
    Conversation(home, "other").say("Hello.")
    ingest()
    assert "deadlocks on invoices" in run("search", "deadlock", "--mode", "keyword").stdout
    [hit] = run_json("search", "deadlock", "--mode", "keyword")["tasks"]
    assert (hit["id"], hit["part"]) == (task, "checkpoint 1")
    configure(f"privacy.sealed_projects = ['{home}/shop']")
    assert task in found("deadlock")
    monkeypatch.chdir(home)
    assert found("deadlock") == "No matches."
