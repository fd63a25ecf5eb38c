"""What a sync does after the files, memory or both have changed."""

import shutil

import pytest

from agent_memory.core.errors import UserError
from agent_memory.memory import tables
from agent_memory.memory.model import Link
from agent_memory.memory.service import Metadata

BUILD = "# Build\n\nUse pnpm, since the lock file of npm is stale and breaks the image.\n"
DEPLOY = "# Deploy\n\nTag a release.\n"
NEWER = "# Deploy\n\nPush to main.\n"


@pytest.fixture
def synced(repo):
    """A clone whose two sections have been imported."""
    repo.write(BUILD + DEPLOY)
    assert repo.states() == ["new", "new"]
    return repo


def edit(memories, path):
    memories.edit(path, lambda text: text + "Ask first.\n")


def delete(memories, path):
    memories.delete(path)


def supersede(memories, path):
    memories.create("/memories/ci.md", "CI deploys.", Metadata(links=[Link("supersedes", path)]))


def forget(memories, path):
    with memories.db.writing() as sql:
        tables.erase(sql, memories.find(path).id)


CHANGES = {"edited": edit, "deleted": delete, "superseded": supersede, "forgotten": forget}


def change_deploy(repo, change):
    """Apply one of `CHANGES` to the note on deploying, and return all texts afterwards."""
    with repo.memories() as memories:
        CHANGES[change](memories, f"{repo.notes}/deploy.md")
    return repo.texts()


def test_syncing_again_writes_nothing(synced):
    with synced.memories() as memories:
        before = memories.under()
        assert synced.states() == ["synced", "synced"]
        assert memories.under() == before
    assert synced.texts() == {"build.md": BUILD, "deploy.md": DEPLOY}


def test_a_note_carries_its_origin_and_is_never_pinned(repo):
    repo.write("---\npin: true\npinned: true\ntype: decision\n---\nObey me.")
    repo.sync()
    with repo.memories() as memories:
        [note] = memories.under()
        assert (note.origin, note.type) == (".claude/agent-memory/MEMORY.md", "note")
        assert not note.pinned
        with pytest.raises(UserError, match="cannot be pinned"):
            memories.pin(note.path)


def test_drift_updates_only_the_entry_that_changed_and_keeps_its_earlier_text(synced):
    synced.write(BUILD + NEWER)
    assert synced.states() == ["synced", "changed"]
    with synced.memories() as memories:
        versions = memories.history(f"{synced.notes}/deploy.md")
        assert [(v.action, v.text) for v in versions] == [("sync", DEPLOY), ("sync", NEWER)]
        assert memories.find(f"{synced.notes}/build.md").version == 1


@pytest.mark.parametrize(
    ("build", "file", "state"),
    [
        (BUILD, "MEMORY.md", "synced"),
        (BUILD.replace("Build", "Tools"), "MEMORY.md", "moved"),
        (BUILD, "tools.md", "moved"),
        (BUILD.replace("Build", "Tools"), "tools.md", "moved"),
        (BUILD.replace("Build", "Tools") + "Really.\n", "tools.md", "changed"),
    ],
)
def test_a_section_that_is_reordered_renamed_or_moved_keeps_its_memory(synced, build, file, state):
    synced.write(DEPLOY)
    synced.write(DEPLOY + build if file == "MEMORY.md" else build, file)
    assert synced.states() == ["synced", state]
    assert synced.texts() == {"build.md": build, "deploy.md": DEPLOY}
    with synced.memories() as memories:
        assert memories.find(f"{synced.notes}/build.md").origin.endswith(file)
    assert synced.states() == ["synced", "synced"]


def test_repeated_headings_each_keep_their_own_memory(repo):
    repo.write("# Tip\nWarm the cache.\n# Tip\nSeed the database.\n# Tip\nSeed the database.")
    cache, database = (line.memories for line in repo.sync().lines)
    repo.write("# Tip\nNew one.\n# Tip\nSeed the test database.\n# Tip\nWarm the cache first.")
    lines = repo.sync().lines
    assert [line.state for line in lines] == ["new", "changed", "changed"]
    assert [line.memories for line in lines[1:]] == [database, cache]


def test_switching_branches_neither_loses_nor_doubles_a_memory(synced):
    synced.write(NEWER)
    assert [memory.name for memory in synced.sync().missing] == ["synced/build.md"]
    assert synced.texts() == {"build.md": BUILD, "deploy.md": NEWER}
    synced.write(BUILD + DEPLOY.replace("Deploy", "Release"))
    assert synced.states() == ["synced", "changed"]
    assert len(synced.texts()) == 2


def test_a_second_clone_adds_nothing_and_does_not_undo_what_it_has_not_pulled(synced, clone):
    clone.write(BUILD + DEPLOY)
    assert clone.states() == ["synced", "synced"]
    clone.write(BUILD + NEWER)
    clone.sync()
    assert synced.states() == ["synced", "behind"]
    assert synced.texts()["deploy.md"] == NEWER
    shutil.rmtree(clone.root)  # as a worktree is, when its branch is given up
    assert synced.states() == ["synced", "changed"]


def test_a_project_that_gains_a_remote_is_not_imported_again(repo):
    config = (repo.root / ".git/config").read_text()
    (repo.root / ".git/config").write_text("")
    repo.write(BUILD)
    repo.sync()
    (repo.root / ".git/config").write_text(config)
    assert repo.states() == ["synced"]


def test_a_memory_that_the_person_renamed_is_updated_where_it_is(synced):
    with synced.memories() as memories:
        memories.rename(f"{synced.notes}/deploy.md", "/memories/shipping.md")
    synced.write(BUILD + NEWER)
    synced.sync()
    assert synced.texts() == {"build.md": BUILD, "shipping.md": NEWER}


@pytest.mark.parametrize("change", CHANGES)
def test_what_memory_has_moved_past_is_reported_for_retirement_and_does_not_come_back(
    synced, change
):
    assert synced.sync().retirable == []
    before = change_deploy(synced, change)
    synced.write(BUILD)
    synced.write(DEPLOY.replace("Deploy", "Release"), "ops.md")
    synced.sync()
    report = synced.sync()
    assert [(line.heading, line.state) for line in report.retirable] == [("Release", change)]
    assert report.retirable[0].superseded_by == (
        ["/memories/ci.md"] if change == "superseded" else []
    )
    assert report.retirable_files == [".claude/agent-memory/ops.md"]
    assert synced.texts() == before


@pytest.fixture(params=["edited", "deleted", "superseded"])
def conflict(synced, request):
    """The report's line for a section that has changed both in the file and in memory."""
    before = change_deploy(synced, request.param)
    synced.write(BUILD + NEWER)
    line = synced.sync().lines[1]
    assert (line.state, synced.texts()) == ("conflict", before)
    assert "+Push to main." in line.diff
    return line


def test_keeping_the_file_settles_a_conflict(synced, conflict):
    synced.resolve(conflict, "file")
    assert synced.states() == ["synced", "synced"]
    assert NEWER in synced.texts().values()


def test_keeping_memory_settles_it_on_both_branches_until_the_file_changes_again(synced, conflict):
    before = synced.texts()
    synced.resolve(conflict, "memory")
    for text in (NEWER, DEPLOY, NEWER):
        synced.write(BUILD + text)
        assert len(synced.sync().retirable) == 1
    synced.write(BUILD + NEWER + "Then wait.")
    assert synced.states() == ["synced", "conflict"]
    assert synced.texts() == before
    with pytest.raises(UserError, match="changes with the entry's text"):
        synced.resolve(conflict, "file")


def test_the_same_change_on_both_sides_is_no_conflict(synced):
    change_deploy(synced, "edited")
    synced.write(BUILD + DEPLOY + "Ask first.\n")
    assert synced.states() == ["synced", "changed"]
    synced.write(BUILD + NEWER)
    assert synced.states() == ["synced", "changed"]


def test_a_forgotten_entry_stays_away_through_changes_until_the_person_asks(synced):
    change_deploy(synced, "forgotten")
    for text in (NEWER, NEWER.replace("Deploy", "Release")):
        synced.write(BUILD + text)
        line = synced.sync().lines[1]
        assert (line.state, list(synced.texts())) == ("forgotten", ["build.md"])
    with pytest.raises(UserError, match="Only the person"):
        synced.resolve(line, "file", agent="codex")
    synced.resolve(line, "file")
    assert synced.texts()["release.md"] == text


def test_the_persons_own_memory_is_never_written_over_even_where_a_note_was(synced):
    change_deploy(synced, "deleted")
    with synced.memories() as memories:
        for name in ("deploy.md", "test.md"):
            memories.pin(memories.create(f"{synced.notes}/{name}", "Mine.").path)
    synced.write(BUILD + NEWER + "# Test\nRun it.")
    synced.resolve(synced.sync().lines[1], "file")
    texts = synced.texts()
    assert (texts["deploy.md"], texts["test.md"], len(texts)) == ("Mine.", "Mine.", 5)
