"""Which files a sync reads, and what it does with odd, large or private ones."""

import os

import pytest

from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.markdown_sync import entries
from agent_memory.memory.markdown import MAX_FILE_BYTES
from tests.support import call_tool, configure, tree
from tests.systems import allows_name

CLEAN = "---\nname: build\n---\n# Build\n\nUse pnpm.\nNot npm.\n"


@pytest.mark.parametrize(
    "saved",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("name: build", "name: [build"),
        CLEAN.replace("build\n---", "build"),
        "\n\n# Build\nUse pnpm.\nNot npm.\n\n\n",
    ],
)
def test_a_file_saved_any_way_imports_the_same_text_and_is_no_drift(repo, saved):
    repo.write(saved)
    repo.sync()
    assert repo.texts() == {"build.md": "# Build\n\nUse pnpm.\nNot npm.\n"}
    repo.write(CLEAN)
    assert repo.states() == ["synced"]


def test_no_link_is_followed_out_of_the_repository(repo, home):
    (home / "outside").mkdir()
    (home / "outside/diary.md").write_text("Private.")
    (repo.root / ".env").write_text("Private.")
    (repo.root / "notes.md").write_text("Inside.")
    folder = repo.write("Plain.").parent
    links = {
        "file.md": home / "outside/diary.md",
        "folder": "../../../outside",
        "hop.md": "file.md",
        "env.md": "../../.env",
        "inside.md": "../../notes.md",
        "up": "../..",
        "loop.md": "loop.md",
    }
    for name, target in links.items():
        (folder / name).symlink_to(target)
    (repo.root / "memory").symlink_to(home / "outside")
    problems = repo.sync().as_json()["problems"]
    assert sorted(repo.texts().values()) == ["Inside.\n", "Plain.\n"]
    left = [p["path"].rpartition("/")[2] for p in problems if "leaves the repository" in p["error"]]
    assert left == ["file.md", "folder", "hop.md", "memory"]


def test_a_file_that_cannot_be_read_is_named_and_stops_no_other(repo):
    folder = repo.write("Fine.").parent
    repo.write("café".encode("latin-1"), "latin.md")
    repo.write("Wide.".encode("utf-16"), "wide.md")
    repo.write(b"x" * (MAX_FILE_BYTES + 1), "huge.md")
    os.mkfifo(folder / "pipe.md")
    assert [line.rpartition("/")[2] for line in repo.sync().problems()] == [
        "huge.md: it is over 4 MB. Split it.",
        "latin.md: it is not UTF-8 text. Save it as UTF-8.",
        "pipe.md: it is not a regular file.",
        "wide.md: it is not UTF-8 text. Save it as UTF-8.",
    ]
    assert repo.texts() == {"memory.md": "Fine.\n"}


def test_a_file_that_turns_unreadable_has_not_lost_its_entries(repo):
    repo.write("# A\nOne.")
    repo.sync()
    repo.write(b"\xff")
    assert repo.sync().missing == []


def test_paths_are_files_folders_or_globs_and_each_file_is_read_once(repo):
    for name in ["AGENTS.md", "README.md", "docs/a.md", "docs/b/c.md", "docs/d.txt", "x/y/n/e.md"]:
        (repo.root / name).parent.mkdir(parents=True, exist_ok=True)
        (repo.root / name).write_text(f"From {name}")
    configure('sync.paths = ["./AGENTS.md", "docs/**/*.md", "docs/", "**/n", "absent"]')
    files = [line.file for line in repo.sync().lines]
    assert files == ["AGENTS.md", "docs/a.md", "docs/b/c.md", "x/y/n/e.md"]


@pytest.mark.parametrize("path", ["/etc", "~/notes", "docs/../../up"])
def test_a_configured_path_stays_in_the_repository(repo, path):
    configure(f'sync.paths = ["{path}"]')
    with pytest.raises(UserError, match=r"sync\.paths: .* must be within a repository"):
        repo.sync()


def test_it_works_from_a_subfolder_and_in_a_folder_that_is_no_repository(repo, home, monkeypatch):
    monkeypatch.chdir(repo.write("In the repository.").parent)
    assert "1 imported" in call_tool("sync", action="import")
    (home / "plain").mkdir()
    monkeypatch.chdir(home / "plain")
    assert "No Markdown memory was found" in call_tool("sync", action="import")
    (home / "plain/MEMORY.md").write_text("In the repository.")
    assert "1 imported" in call_tool("sync", action="import")


def test_a_section_too_long_for_a_memory_is_cut_between_paragraphs_and_loses_nothing(repo):
    paragraphs = [f"Paragraph {number} " + "é" * 500 for number in range(200)]
    repo.write("# Log\n" + "\n\n".join(paragraphs))
    assert repo.states() == ["new"] * 3
    held = [part for text in repo.texts().values() for part in text.strip().split("\n\n")[1:]]
    assert sorted(held) == sorted(paragraphs)
    assert repo.states() == ["synced"] * 3


def test_too_many_sections_are_refused_before_any_is_imported(repo, monkeypatch):
    monkeypatch.setattr(entries, "MAX_ENTRIES", 2)
    repo.write("# A\na\n# B\nb\n# C\nc")
    with pytest.raises(UserError, match=r"Narrow `sync\.paths`"):
        repo.sync()
    assert repo.texts() == {}


def test_secrets_and_private_spans_are_stored_nowhere_and_the_files_stay_as_they_are(repo):
    token = "ghp_" + "a1B2c3D4e5F6" * 3
    repo.write(f"# Key {token}\nUse {token}\n<private>\n# Salary\nLow\n</private>", f"{token}.md")
    before = tree(repo.root)
    report = repo.sync()
    stored = b"".join(file.read_bytes() for file in Home().folder.iterdir() if file.is_file())
    for held in (stored.decode("latin-1").lower(), str(report.as_json()).lower()):
        assert "redacted" in held
        assert token.lower() not in held
        assert "salary" not in held
    assert tree(repo.root) == before


@pytest.mark.parametrize("name", [b"\xff\n.md", b"\n.md"])
def test_odd_names_and_headings_still_make_notes(repo, name):
    if not allows_name(repo.root, name):
        pytest.skip("this file system allows no such name")
    repo.write("# ../../%2e%2e\\\na\n# " + "𠀀" * 200 + "\nb\n#\nc", os.fsdecode(name))
    assert repo.states() == ["new"] * 3
    assert len(repo.texts()) == 3
