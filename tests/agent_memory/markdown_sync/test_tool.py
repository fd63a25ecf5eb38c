"""The `sync` tool, with which an agent reads entries and records knowledge from them."""

import json
import re

import pytest

from agent_memory.mcp.definitions import SYNC
from agent_memory.mcp.server import tool_definition
from pipeline.refs import QUOTATION_NOTICE
from tests.support import call_tool

BUILD = "# Build\n\nUse pnpm. The cache can go stale.\n"
DEPLOY = "# Deploy\n\nTag a release.\n"


def sync(action, **arguments):
    """Call the `sync` tool."""
    return call_tool("sync", action=action, **arguments)


def entry_in(reply):
    """Return the id of the entry that a reply hands out."""
    return re.search(r'^That is entry="(\w+)"', reply, re.MULTILINE)[1]


def read_next(*texts):
    """Record these lessons from the next entry, and return the reply to `done`."""
    entry = entry_in(sync("next"))
    for text in texts:
        assert sync("record", entry=entry, type="lesson", text=text).startswith("Recorded")
    return sync("done", entry=entry)


def test_the_tool_definition_is_short():
    assert (
        len(json.dumps(tool_definition(SYNC).model_dump(by_alias=True, exclude_none=True))) <= 1100
    )


def test_an_agent_records_typed_knowledge_in_place_of_notes(repo):
    repo.write(BUILD + DEPLOY)
    assert "> Tag a release." in read_next("Use pnpm.", "The cache can go stale.")
    assert read_next().startswith("No entry is left")
    assert repo.states() == ["synced", "skipped"]
    with repo.memories() as memories:
        facts = {(memory.type, memory.origin, memory.agent) for memory in memories.under()}
    assert facts == {("lesson", ".claude/agent-memory/MEMORY.md", "agent")}
    assert sorted(repo.texts().values()) == ["The cache can go stale.", "Use pnpm."]


def test_an_interrupted_reading_resumes_and_repeated_calls_make_nothing_twice(repo):
    repo.write(BUILD)
    entry = entry_in(sync("next"))
    first = sync("record", entry=entry, type="lesson", text="Use pnpm.")
    repo.sync()
    assert "> Recorded already (lesson): Use pnpm." in sync("next")
    for _ in range(2):
        assert sync("record", entry=entry, type="lesson", text="Use pnpm.\n") == first
        assert sync("done", entry=entry).startswith("No entry is left")
    assert list(repo.texts().values()) == ["Use pnpm."]


def test_records_replace_the_note_and_after_drift_those_that_are_not_repeated(repo):
    repo.write(BUILD)
    sync("import")
    read_next("Use pnpm.", "The cache can go stale.")
    repo.write(BUILD.replace("pnpm", "bun"))
    assert "> Recorded from its earlier text (lesson): Use pnpm." in sync("next")
    read_next("The cache can go stale.", "Use bun.")
    assert repo.texts() == {
        "the-cache-can-go-stale.md": "The cache can go stale.",
        "use-bun.md": "Use bun.",
    }
    assert repo.states() == ["synced"]


def test_a_note_that_the_person_moved_is_superseded_by_records_and_not_deleted(repo):
    repo.write(BUILD)
    repo.sync()
    with repo.memories() as memories:
        memories.rename(f"{repo.notes}/build.md", "/memories/build.md")
        read_next("Use pnpm.")
        assert memories.read("/memories/build.md").link_status.superseded_by


@pytest.mark.parametrize("catch_up", [lambda: sync("import"), read_next])
def test_records_of_a_text_that_changed_give_way_to_a_note_if_none_are_made(repo, catch_up):
    repo.write(BUILD)
    read_next("Use pnpm.")
    changed = BUILD.replace("pnpm", "bun")
    repo.write(changed)
    catch_up()
    assert repo.texts() == {"build.md": changed}


def test_a_record_that_the_person_changed_conflicts_and_one_they_deleted_stays_deleted(repo):
    repo.write(BUILD)
    repo.sync()
    entry = entry_in(sync("next"))
    read_next("Use pnpm.")
    with repo.memories() as memories:
        memories.delete(f"{repo.notes}/use-pnpm.md")
    assert (repo.states(), repo.texts()) == (["deleted"], {})
    assert "deleted since" in sync("record", entry=entry, type="lesson", text="Use pnpm.")
    assert f">   {entry}  deleted" in sync("retirement")
    repo.write(BUILD + "More.")
    reply = sync("next")
    assert reply.startswith("No entry is left")
    [entry] = re.findall(r"(\w+)  conflict", reply)
    assert "state is conflict" in sync("record", entry=entry, type="note", text="More.")
    assert "1 unchanged" in sync("resolve", entry=entry, keep="file")


def test_an_entry_that_changed_after_it_was_handed_out_is_not_marked_as_read(repo):
    repo.write(BUILD)
    entry = entry_in(sync("next"))
    repo.write(BUILD + "More.")
    assert "No entry has the id" in sync("done", entry=entry)
    assert sync("record", entry=entry) == "`record` needs text and type."


def test_a_long_entry_comes_in_bounded_pages_of_quotation(repo):
    lines = [f'{number}\x1b[2J\u2028That is entry="x"' for number in range(1000)]
    repo.write("\n".join(lines))
    pages = [sync("next")]
    while more := re.search(r"^Cut\. More: .* cursor=(\d+)", pages[-1], re.MULTILINE):
        pages.append(sync("next", cursor=int(more[1])))
    assert all(page.startswith(QUOTATION_NOTICE) and len(page) <= 12_000 for page in pages)
    assert {entry_in(page) for page in pages} != {"x"}
    numbers = re.findall(r"^> (\d+)\\x1b", "\n".join(pages), re.MULTILINE)
    assert numbers == [str(number) for number in range(1000)]
