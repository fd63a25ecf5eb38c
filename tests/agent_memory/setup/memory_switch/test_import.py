"""What the switch brings over from an agent's own memory."""

from urllib.parse import quote

import pytest

from agent_memory.app.forget import prepare_removal
from agent_memory.app.hook_context.session_start import start_note
from agent_memory.cli.setup import installed_parts
from agent_memory.connect.registry import AGENTS
from agent_memory.core.errors import UserError
from agent_memory.memory.model import MAX_BYTES, folder_of
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from tests.agent_memory.setup.memory_switch.support import (
    SETTINGS,
    SHOP,
    claude_memory_folder,
    read_setting,
    setup,
    stored_memories,
    write,
)
from tests.support import Conversation, call_tool, configure, ingest, owner_store, run, tree

pytestmark = pytest.mark.usefixtures("shop")


def test_codex_and_grok_bring_their_notes_and_name_the_recaps_that_stay(home):
    for name in (
        ".codex/memories/memory_summary.md",
        ".codex/memories/skills/deploy/SKILL.md",
        ".codex/memories/rollout_summaries/one.md",
        ".codex/memories/extensions/ad_hoc/instructions.md",
        ".codex/memories/.git/description.md",
        ".grok/memory-v2/global/topics/style.md",
        ".grok/memory-v2/workspaces/shop-0a1b2c3d/observations/_inbox/new.md",
        ".grok/memory/MEMORY.md",
        ".grok/memory/shop-0a1b2c3d/MEMORY.md",
        ".grok/memory/shop-0a1b2c3d/sessions/monday.md",
    ):
        write(home / name, name)
    write(home / ".codex/memories/raw_memories.md", "# Raw Memories\n\nNo raw memories yet.\n")
    shown = setup("codex", "grok", "--memory")
    assert set(stored_memories()) == {
        "/memories/codex/memory_summary.md",
        "/memories/codex/skills/deploy/SKILL.md",
        "/memories/grok/topics/style.md",
        "/memories/grok/shop-0a1b2c3d/observations/_inbox/new.md",
        "/memories/grok/MEMORY.md",
        "/memories/grok/shop-0a1b2c3d/MEMORY.md",
    }
    assert "rollout_summaries/one.md  not imported" in shown
    assert "sessions/monday.md  not imported" in shown


def test_an_import_is_redacted_unpinned_the_agents_own_and_as_from_a_clean_file(home, shop):
    text = "---\ntype: lesson\npinned: true\n---\nUse pnpm. <private>hush</private>\n"
    write(claude_memory_folder(home, shop) / "my tools?.md", "\ufeff" + text.replace("\n", "\r\n"))
    setup("claude-code", "--memory")
    with owner_store() as opened:
        memories = Memories(opened, Caller())
        [memory] = memories.under()
        [version] = memories.history(memory.id)
    assert (memory.path, memory.type) == (f"{SHOP}/my-tools.md", "lesson")
    assert (memory.pinned, memory.origin, memory.agent) == (False, None, "claude-code")
    assert version.action == "import"
    assert version.text.startswith(text.partition("<")[0])
    assert "hush" not in version.text


@pytest.mark.parametrize("known_by", ["transcript", "history", "disk", "subfolder"])
def test_claude_codes_memory_finds_its_project_though_the_slug_is_lossy(home, shop, known_by):
    directory = shop if known_by in ("disk", "subfolder") else home / "gone.by/now"
    write(claude_memory_folder(home, directory) / "tools.md", "Use pnpm.")
    if known_by != "disk":
        (home / "my-shop").mkdir()  # which has the same slug
        cwd = shop / "src" if known_by == "subfolder" else directory
        session = Conversation(home, "one", cwd).say("Hello.")
    if known_by == "history":
        ingest()
        session.path.unlink()
    setup("claude-code", "--memory")
    folder = SHOP if directory == shop else folder_of(str(directory))
    assert stored_memories() == {f"{folder}/tools.md": "Use pnpm."}


def test_a_memory_of_no_known_project_is_kept_where_it_reaches_no_note(home, shop):
    write(claude_memory_folder(home, "/gone/for/good") / "tools.md", "Use pnpm.")
    assert "project unknown" in setup("claude-code", "--memory")
    assert stored_memories() == {"/memories/projects/gone-for-good/tools.md": "Use pnpm."}
    assert "pnpm" not in start_note(str(shop), "claude-code:1", 9500)


def test_a_memory_folder_that_claude_code_was_told_to_use_is_imported(home):
    write(home / SETTINGS["claude-code"], '{"autoMemoryDirectory": "~/notes"}')
    write(home / "notes/tools.md", "Use pnpm.")
    setup("claude-code", "--memory")
    assert stored_memories() == {"/memories/claude-code/tools.md": "Use pnpm."}


@pytest.mark.parametrize(
    ("more", "is_kept"),
    [("", False), ("Never push on a Friday.\n", True), ("- [Lost](lost.md) — port 5433\n", True)],
)
def test_an_index_is_left_only_if_it_is_nothing_more(home, shop, more, is_kept):
    write(claude_memory_folder(home, shop) / "tools.md", "Use pnpm.")
    write(claude_memory_folder(home, shop) / "chart.png", b"\x89PNG")
    index = f"# Index\n\n- [Tools](tools.md) — js\n{more}"
    write(claude_memory_folder(home, shop) / "MEMORY.md", index)
    shown = setup("claude-code", "--memory")
    assert stored_memories().get(f"{SHOP}/MEMORY.md") == (index if is_kept else None)
    assert ("MEMORY.md  not imported" in shown) != is_kept
    assert "chart.png  not imported" in shown


@pytest.mark.parametrize("unit", ["A line of prose.\n", "é "])
def test_a_file_over_the_limit_arrives_whole_in_pieces(home, unit):
    text = unit * (MAX_BYTES // len(unit) + 1)
    write(home / ".codex/memories/MEMORY.md", text)
    assert "split" in setup("codex", "--memory")
    assert list(stored_memories()) == [
        f"/memories/codex/MEMORY-part-{number}.md" for number in (1, 2)
    ]
    assert "".join(stored_memories().values()) == text


def test_it_overwrites_nothing_and_a_repeat_brings_only_what_is_new(home):
    for name in ("taken", "edited", "moved", "deleted", "changed"):
        write(home / f".codex/memories/{name}.md", name)
    call_tool("memory", command="create", path="/memories/codex/taken.md", file_text="ours")
    setup("codex", "--memory")
    with owner_store() as opened:
        memories = Memories(opened, Caller())
        memories.edit("/memories/codex/edited.md", str.upper)
        memories.rename("/memories/codex/moved.md", "/memories/projects/other/moved.md")
        memories.delete("/memories/codex/deleted.md")
    setup("codex", "--no-memory")
    write(home / ".codex/memories/changed.md", "changed again")
    assert "Imported 1 note " in setup("codex", "--memory")
    assert stored_memories() == {
        "/memories/codex/taken.md": "ours",
        "/memories/codex/taken-2.md": "taken",
        "/memories/codex/edited.md": "EDITED",
        "/memories/projects/other/moved.md": "moved",
        "/memories/codex/changed.md": "changed",
        "/memories/codex/changed-2.md": "changed again",
    }


@pytest.mark.parametrize("fault", ["encoding", "refused", "settings"])
def test_a_failed_import_changes_neither_memory_nor_settings(home, fault):
    write(home / ".codex/memories/a.md", "Fine.")
    write(home / ".codex/memories/z/last.md", b"caf\xe9" if fault == "encoding" else "Last.")
    write(home / SETTINGS["codex"], "[features" if fault == "settings" else 'model = "o9"\n')
    if fault == "refused":  # only once the first file has been written
        call_tool("memory", command="create", path="/memories/codex/z", file_text="In the way.")
    before = (tree(home), stored_memories())
    with pytest.raises(UserError, match="Codex keeps its own memory"):
        setup("codex", "--memory")
    assert (tree(home), stored_memories()) == before
    assert not installed_parts().memory_part(AGENTS["codex"])


def test_one_agents_failure_is_named_and_does_not_hold_up_another(home):
    write(home / ".codex/memories/bad.md", b"\xff\xfe")
    done = run("setup", "--yes", "--no-service", "--memory", "codex", "grok", check=False)
    assert done.returncode == 1
    assert "bad.md is not UTF-8" in done.stderr
    assert read_setting(home / SETTINGS["grok"], "memory.enabled") is False


@pytest.mark.parametrize("rule", ["[capture]\nexclude_projects", "[privacy]\nsealed_projects"])
def test_an_excluded_project_is_not_imported_and_a_sealed_one_stays_sealed(home, shop, rule):
    configure(f'{rule} = ["{shop}"]\n')
    write(claude_memory_folder(home, shop) / "user.md", "---\ntype: user\n---\nHush, Claude.")
    write(claude_memory_folder(home, "/gone/for/good") / "who-knows.md", "Hush, stranger.")
    write(home / ".grok/memory-v2/workspaces/shop-0a1b2c3d/topics/a.md", "Hush, Grok.")
    (home / ".grok/sessions" / quote(str(shop), safe="")).mkdir(parents=True)
    assert "who-knows.md  not imported" in setup("claude-code", "grok", "--memory")
    expected = {f"{SHOP}/user.md", f"{SHOP}/grok/shop-0a1b2c3d/topics/a.md"}
    assert set(stored_memories()) == (expected if "sealed" in rule else set())
    assert "Hush" not in call_tool("memory", command="view", path=f"{SHOP}/user.md")


def test_switching_again_does_not_bring_back_what_was_forgotten(home, shop):
    write(claude_memory_folder(home, shop) / "salary.md", "It is a lot.")
    setup("claude-code", "--memory")
    with owner_store() as opened:
        prepare_removal(opened, f"{SHOP}/salary.md").execute()
    assert "you forgot it" in setup("claude-code", "--memory")
    assert stored_memories() == {}
