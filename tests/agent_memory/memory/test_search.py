"""Memories in search results."""

from datetime import UTC, datetime, timedelta

from agent_memory.memory.model import Link
from agent_memory.memory.service import Metadata
from agent_memory.recall.service import Filters, SearchService
from tests.support import Conversation, ingest, owner_store, run, run_json, turns

SHOP = "/memories/projects/example.com_acme_shop"


def found(query, mode="keyword", limit=10, **filters):
    """Search, and return each hit as a memory's name or as "turn"."""
    with owner_store() as store:
        ranked = SearchService(store).search(query, Filters(**filters), mode, limit).ranked
    return [hit.memory.name if hasattr(hit, "memory") else "turn" for hit in ranked]


def test_memories_are_found_beside_turns_and_labelled(home, agent):
    Conversation(home, "a").say("Which job queue?", "The job queue could be Redis or Postgres.")
    ingest()
    agent.create("/memories/queue.md", "---\ntype: decision\n---\nThe job queue is Postgres.")
    agent.create("/memories/editor.md", "Prefers tabs.")
    agent.create("/memories/ci.md", "The lint job is slow.")
    assert found("postgres job queue") == ["queue.md", "turn", "turn", "ci.md"]
    assert found("postgres job queue", limit=2) == ["queue.md", "turn"]
    assert "memory (decision)\n> The job queue is Postgres." in agent.tool("search", query="queue")
    hit = run_json("search", "postgres", "--mode", "keyword")["hits"][0]
    assert (hit["kind"], hit["type"], hit["path"]) == ("memory", "decision", "/memories/queue.md")


def test_current_knowledge_is_ahead_of_what_it_superseded_even_with_no_word_in_common(agent):
    agent.create("/memories/1.md", "Deploy with Capistrano.")
    agent.create("/memories/2.md", "Ship by Ansible.", supersedes=["/memories/1.md"])
    agent.create("/memories/3.md", "Releases use Nix.", supersedes=["/memories/2.md"])
    assert found("capistrano") == ["3.md", "2.md", "1.md"]
    assert "superseded by /memories/2.md" in agent.tool("search", query="capistrano")
    cycle = agent("link", "/memories/1.md", supersedes=["/memories/3.md"], refused=True)
    assert "already supersedes" in cycle
    agent("delete", "/memories/2.md")
    assert found("capistrano") == ["1.md"]


def test_both_sides_of_a_contradiction_say_so_until_one_is_superseded(agent):
    agent.create("/memories/a.md", "Retries are safe.", type="claim")
    agent.create("/memories/b.md", "Charges get doubled.", contradicts=["/memories/a.md"])
    agent.create("/memories/c.md", "A log shows two.", supports=["/memories/b.md"])
    assert "(claim; contradicted by /memories/b.md)" in agent.tool("search", query="retries")
    said = agent.tool("search", query="charges")
    assert "contradicted by /memories/a.md; supported by /memories/c.md" in said
    agent.create("/memories/d.md", "Mended with a key.", supersedes=["/memories/b.md"])
    assert "contradicted" not in agent.tool("search", query="retries")


def test_filters_apply_to_memories(home, agent, person):
    Conversation(home, "a", cwd="/home/dev/blog").say("Cache the feed.")
    ingest()
    agent.create(f"{SHOP}/shop.md", "Cache the basket.")
    person.create("/memories/all.md", "Cache nothing by default.")
    assert sorted(found("cache", project="shop")) == ["all.md", "shop.md"]
    assert sorted(found("cache", project="blog")) == ["all.md", "turn"]
    assert sorted(found("cache", role="memory")) == ["all.md", "shop.md"]
    assert found("cache", agent="codex") == ["shop.md"]
    assert found("cache", role="user") == found("cache", until="2026-04") == ["turn"]


def test_only_the_latest_text_is_found(agent):
    agent.create("/memories/a.md", "Uses parseHeader.")
    assert found("parse header") == ["a.md"]
    agent.create("/memories/a.md", "Uses nothing.")
    assert found("parse header") == []


def test_a_memory_is_found_by_meaning_as_soon_as_it_is_written(home, model, agent, person):
    topics = ["Rename the button.", "Done.", "Why is the build slow?", "The cache was cold."]
    Conversation(home, "a").say(*topics)
    agent.create("/memories/db.md", "Back up PostgreSQL before every schema migration.")
    assert run_json("ingest")["embedded"] == len(topics) + 1
    agent.create("/memories/time.md", "Timestamps are stored in UTC.")
    with person.db.writing():  # a search waits for no writer, and embeds later
        assert found("timestamps in UTC", "hybrid")[0] == "time.md"
    assert found("altering database tables safely", "hybrid")[0] == "db.md"
    assert found("which timezone for dates", "semantic")[0] == "time.md"


def test_a_memory_replays_what_it_cites_or_else_where_it_was_written(home, agent, person):
    start = datetime.now(UTC) - timedelta(minutes=1)
    talk = Conversation(home, "a", start=start).say("Title", "Early", *["Filler"] * 20, "Late")
    ingest()
    agent.create("/memories/cited.md", "Lesson", cites=[turns("a")[0]["ref"]])
    cited = agent.tool("replay", id="/memories/cited.md")
    assert ("Early" in cited, "Late" in cited) == (True, False)
    by_claude = type(person)(person.store, person.caller._replace(agent="x", session=talk.name))
    written = run("replay", by_claude.create("/memories/written.md", "Lesson").id).stdout
    assert ("Early" in written, "Late" in written) == (False, True)
    person.create("/memories/typed.md", "Lesson")
    assert "no captured session" in agent.tool("replay", id="/memories/typed.md", refused=True)


def test_a_quoted_phrase_is_required_of_a_memory(agent):
    agent.create("/memories/a.md", "The connection pool is small.")
    agent.create("/memories/b.md", "A pool timeout drops the connection on retry.")
    assert found('"connection pool" timeout retry') == ["a.md"]


def test_a_long_chain_is_walked_once_and_its_end_comes_first(person):
    with person.db.writing():
        last = person.create("/memories/0.md", "Deploy")
        for number in range(1, 200):
            metadata = Metadata(links=[Link("supersedes", last.id)])
            last = person.create(
                f"/memories/{number}.md", "Deploy" if number % 2 else "Ship", metadata
            )
    names = found("deploy", limit=10_000)
    assert (len(names), names[:3]) == (200, ["199.md", "198.md", "197.md"])
