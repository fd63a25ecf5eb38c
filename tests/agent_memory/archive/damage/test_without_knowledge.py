"""History stays usable while knowledge.db is damaged."""

import httpx2
import pytest

from agent_memory.app.hook_context.session_start import start_note
from agent_memory.app.status import status_report
from agent_memory.core.home import Home
from agent_memory.recall.service import Filters, SearchService
from tests.agent_memory.archive.damage.stores import overwrite, pages_of
from tests.agent_memory.server.test_serve import serve
from tests.support import call_tool, owner_store

NOTICE = "knowledge.db is damaged, so memories are left out."


@pytest.fixture
def unreadable_knowledge(sound_records):
    """Destroy the first page of knowledge.db."""
    overwrite(Home().knowledge, 1)


@pytest.mark.parametrize("table", [None, "memories", "memory_words_data"])
def test_search_goes_on_and_says_so_in_one_line(sound_records, table):
    overwrite(Home().knowledge, pages_of(Home().knowledge, table)[0] if table else 1)
    with owner_store() as opened:
        results = SearchService(opened).search("question3x7 lesson", Filters(), "keyword")
        assert SearchService(opened).embed_memories() == 0
    assert (len(results.hits), results.notice.splitlines()) == (1, [results.notice])
    assert NOTICE in results.notice
    reply = call_tool("search", query="question3x7 lesson")
    assert results.hits[0].ref in reply
    assert NOTICE in reply
    assert "question3x7" in call_tool("replay", id=results.hits[0].ref)


def test_the_start_note_and_status_go_on(unreadable_knowledge):
    assert "left off" in start_note("/home/dev/shop", "claude-code:new", 4000)
    with owner_store() as opened:
        report = status_report(opened)
    assert report["sessions"] == 6
    assert "agent-memory repair" in report["memory"]["problem"]


def test_the_viewer_starts_and_searches(unreadable_knowledge):
    with serve() as server:
        link = server.stdout.readline().strip()
        url = link.partition("/sign-in")[0]
        with httpx2.Client(base_url=url, timeout=60, trust_env=False) as browser:
            assert browser.get(link, follow_redirects=True).status_code == 200
            page = browser.get("/search", params={"q": "question3x7"})
    assert page.status_code == 200
    assert NOTICE in page.text
