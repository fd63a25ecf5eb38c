"""The viewer's pages for memories and tasks."""

import pytest

from agent_memory.memory.model import MAX_BYTES
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from agent_memory.work.service import Work
from tests.pages import Html, visit
from tests.support import owner_store

AGENT = Caller("codex", "codex:one", "/home/dev/shop", "/home/dev/shop")


@pytest.fixture
def memories():
    """The memories, as an agent may change them."""
    with owner_store() as store:
        yield Memories(store, AGENT)


def test_a_racing_edit_is_shown_and_the_typed_text_is_kept(site, memories):
    id = memories.create("/memories/tax.md", "Round down").id
    memories.edit(id, lambda _: "Round to even")
    answer = site.post(f"/memory/{id}/edit", text="\nRound </textarea> up", version=1)
    page = Html(answer.text)
    assert answer.status_code == 409
    assert page.texts(".added") == ["+Round to even"]
    assert page.all("textarea")[0].text == "\n\nRound </textarea> up"
    assert memories.read(id).text == "Round to even"
    [version] = [each.get("value") for each in page.all("input") if each.get("name") == "version"]
    site.post(f"/memory/{id}/edit", text="Round\r\nup", version=version, type="risk")
    content = memories.read(id)
    assert (content.text, content.memory.type, content.memory.agent) == ("Round\nup", "risk", None)


def test_text_that_cannot_be_saved_comes_back_with_the_reason(site, memories):
    id = memories.create("/memories/tax.md", "Round down").id
    for text, reason in (("x" * (MAX_BYTES + 1), "at most"), ("Mine", "removed meanwhile")):
        page = Html(site.post(f"/memory/{id}/edit", text=text, version=1).text)
        assert page.texts("textarea") == [text]
        assert reason in page.texts(".notice")[0]
        site.post(f"/memory/{id}/change", action="delete")


def test_a_memory_is_found_pinned_deleted_and_restored_from_its_history(site, memories):
    id = memories.create("/memories/tax.md", "Round down").id
    memories.edit(id, lambda _: "Round up")
    assert [row.get("href") for row in visit(site, "/search?q=round").all("a.row")] == [
        f"/memory/{id}"
    ]
    assert site.post(f"/memory/{id}/change", action="pin", version=1).status_code >= 400
    site.post(f"/memory/{id}/change", action="pin", version=2)
    assert visit(site, "/memory").texts(".badge") == ["note", "pinned"]
    assert site.post(f"/memory/{id}/change", action="delete", version=2).status_code >= 400
    site.post(f"/memory/{id}/change", action="delete", version=3)
    assert visit(site, "/memory").texts(".row") == []
    assert visit(site, "/memory?type=deleted").texts(".snippet") == ["Round up"]
    history = visit(site, f"/memory/{id}/history")
    assert history.texts(".line") == ["-Round down", "+Round up", "+Round down"]
    site.post(f"/memory/{id}/change", action="restore", version=1)
    assert visit(site, f"/memory/{id}").texts(".prose") == ["Round down"]


def test_the_board_has_each_task_in_its_column_and_a_task_its_iterations(site):
    with owner_store() as store:
        do = Work(store, AGENT).do
        first = do("create_task", {"title": "Cart", "steps": ["Model", "View"]})["task"]["id"]
        second = do("create_task", {"title": "Checkout", "depends_on": [first]})["task"]["id"]
        do("claim_task", {"task": first})
        for number in (1, 2, 3):
            do("start_iteration", {"task": first})
            do("checkpoint_iteration", {"summary": f"Try {number}", "outcome": "failed"})
    columns = visit(site, "/work").all("section")
    titles = [[title.text for title in column.iter("b")] for column in columns]
    assert titles == [["Checkout"], ["Cart"], [], []]
    assert visit(site, "/work?status=pending").texts("b") == ["Checkout"]
    page = visit(site, f"/work/{first}")
    assert page.texts(".prose") == ["", "Try 3", "Try 2", "Try 1"]
    assert "This needs you" in page.texts(".notice")[0]
    assert visit(site, f"/work/{second}").texts(".contents") == ["Cart (in progress)"]
