"""What a rule covers, and that it goes on covering it."""

import json
import shutil
import unicodedata

import pytest

from agent_memory.core.home import Home
from tests.support import Conversation, call_tool, configure, contents, git, ingest, run, run_json

CORE = "git@example.com:client/core.git"


def rule(setting, *patterns):
    table = "privacy" if setting == "sealed_projects" else "capture"
    configure(f"[{table}]\n{setting} = {json.dumps(patterns)}\n")


def stored():
    ingest()
    return {session["native_id"] for session in contents().values()}


def write(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write(text)


@pytest.fixture
def other(home, clone):
    """A session that no test's rule is about, though its names are close."""
    Conversation(home, "other", clone("cores", "git@example.com:clients/cores.git")).say("hello")


@pytest.mark.parametrize(
    "pattern",
    [
        "example.com/client/core",
        "example.com/client/core.git",
        "example.com/client/core/",
        "example.com/client",
        "example.com/client/*",
        "Example.com/Client/c*",
        "https://www.example.com/client/core.git",
        "https://example.com/client",
        "git@example.com:client/core.git",
        "git@example.com:client/*",
        "example.com/client/core/api",
        "example.com:2222/client/core",
        "https://example.com/client/core/tree/main",
        "client/core",
        "client",
        "core",
        " core ",
        "checkout",
        "~/src/checkout",
        "~/src/checkout/",
        "~/src",
        "~/s*/checkout",
    ],
)
def test_a_project_is_excluded_however_its_rule_is_spelt(home, clone, other, pattern):
    (folder := clone("src/checkout", CORE) / "api").mkdir()
    Conversation(home, "covered", folder).say("hello")
    rule("exclude_projects", pattern)
    assert stored() == {"other"}
    Home().history.unlink()
    rule("only_projects", pattern)
    assert stored() == {"covered"}


@pytest.mark.parametrize(
    ("remotes", "files"),
    [
        (["git@example.com-work:client/core.git"], {}),
        (["git@work.example.com:client/core.git"], {}),
        (["ssh://git@ssh.example.com:443/client/core.git"], {}),
        (["unexplained:client/core"], {}),
        (["git@example.com:me/core.git", CORE], {}),
        (["me@a.test:client/core"], {".ssh/config": "Host b *.test\n  HostName=example.com\n"}),
        (
            ["me@a.test:client/core"],
            {".ssh/config": "Include d/*\n", ".ssh/d/1": 'Host a.test\nhostname "example.com"'},
        ),
        (["c:core"], {".gitconfig": '[url "git@example.com:client/"]\n\tinsteadOf = c:\n'}),
        (
            ["c:core"],
            {
                ".config/git/config": '[includeIf "gitdir:~/x/"]\n path = ~/work.inc ; note\n',
                "work.inc": '[url "https://example.com/client/"] pushInsteadOf = "c:"\n',
            },
        ),
        (["a.test:x/y"], {"x/.git/config": f'[remote "origin"]\npushurl = {CORE}\n'}),
    ],
)
def test_a_rule_covers_every_address_of_a_remote(home, clone, other, remotes, files):
    Conversation(home, "covered", clone("x", *remotes)).say("hello")
    for name, text in files.items():
        write(home / name, text)
    rule("exclude_projects", "example.com/client/*")
    assert stored() == {"other"}


def test_a_rule_covers_worktrees_nested_repositories_and_local_clones(home, clone, other):
    clone("x", CORE)
    git("-C", "x", "commit", "--allow-empty", "-m", "start")
    git("-C", "x", "worktree", "add", "../tree")
    git("clone", "x", "copy")
    clone("x/vendor/lib", "git@example.com:public/lib.git")
    for folder in ("tree", "copy", "x/vendor/lib"):
        Conversation(home, folder.replace("/", "-"), home / folder).say("hello")
    for pattern in ("example.com/client", "~/x"):
        rule("exclude_projects", pattern)
        assert stored() == {"other"}


@pytest.mark.parametrize("setting", ["exclude_paths", "exclude_projects"])
@pytest.mark.parametrize(
    ("pattern", "directory"),
    [
        ("~/link", "real/a"),
        ("~/real", "link/a"),
        ("~/link/*", "real/a"),
        ("~/li*", "real/a"),
        ("~/real/caf\u00e9", unicodedata.normalize("NFD", "real/caf\u00e9")),
        (unicodedata.normalize("NFD", "~/real/caf\u00e9"), "real/caf\u00e9/b"),
        ("~/real/[draft]", "real/[draft]"),
    ],
)
def test_a_path_is_covered_by_any_link_or_unicode_form(home, other, setting, pattern, directory):
    (home / "real").mkdir()
    (home / "link").symlink_to("real")
    (home / directory).mkdir(parents=True)
    Conversation(home, "covered", home / directory).say("hello")
    rule(setting, pattern)
    assert stored() == {"other"}


def test_case_matters_only_where_the_file_system_minds_it(home):
    (home / "private/a").mkdir(parents=True)
    ignores_case = (home / "PRIVATE").exists()
    Conversation(home, "s", home / "Private/a").say("hello")
    rule("exclude_paths", "~/private")
    assert stored() == (set() if ignores_case else {"s"})
    if not ignores_case:
        (home / "PRIVATE").symlink_to("private")  # which is how such a file system looks
        Conversation(home, "later", home / "Private/a").say("hello")
        assert stored() == {"s"}


def test_a_name_covers_a_plain_folders_subfolders_but_not_a_folder_in_another_project(home, clone):
    for id, folder in {"a": home / "diary/2026", "b": clone("shop") / "diary"}.items():
        folder.mkdir(parents=True)
        Conversation(home, id, folder).say("hello")
    rule("exclude_projects", "diary", home.name)
    assert stored() == {"b"}


@pytest.mark.parametrize("pattern", ["example.com/client", "~/link", "~/first"])
@pytest.mark.parametrize("change", ["deleted", "remote removed", "store rebuilt"])
def test_nothing_that_happens_on_the_disk_lets_a_session_in(home, clone, other, pattern, change):
    clone("first", CORE)
    (home / "link").symlink_to("first")
    second = clone("second", "git@example.com:me/core.git", CORE)
    talk = Conversation(home, "covered", second).say("hello")
    rule("exclude_projects", pattern)
    assert stored() == {"other"}
    (home / "link").unlink()
    shutil.rmtree(home / "first")
    if change == "remote removed":
        git("-C", "second", "remote", "remove", "upstream")
    else:
        shutil.rmtree(second)
    if change == "store rebuilt":
        Home().history.unlink()
    talk.say("more")
    rule("exclude_projects", pattern, "diary")
    assert stored() == {"other"}
    assert run_json("status")["privacy"]["unsettled"] == []
    rule("exclude_projects", "diary")
    assert stored() == {"other", "covered"}


def test_a_fork_of_an_excluded_session_is_excluded_wherever_it_runs(home, clone, other):
    talk = Conversation(home, "covered", clone("x", CORE)).say("hello", "hi")
    fork = talk.fork("fork")
    fork.path.write_text(fork.path.read_text().replace(talk.cwd, str(home / "cores")))
    rule("exclude_projects", "client")
    assert stored() == {"other"}
    talk.path.unlink()
    fork.say("more")
    assert stored() == {"other"}


def test_status_and_doctor_count_the_sessions_of_each_rule(home, clone, other):
    for id in "ab":
        Conversation(home, id, clone(id, CORE)).say("hello")
    configure(
        '[capture]\nexclude_projects = ["client", "clinet"]\n[privacy]\nsealed_projects = ["cores"]'
    )
    ingest()
    counts = {r["pattern"]: r["sessions"] for r in run_json("status")["privacy"]["rules"]}
    assert counts == {"client": 2, "clinet": 0, "cores": 1}
    assert "exclude_projects clinet covers no session" in run("status").stdout
    checks = run_json("doctor", check=False)["checks"]
    assert [c["status"] for c in checks if c["subject"] == "privacy"] == ["ok", "warning", "ok"]


def test_excluding_a_folder_of_a_repository_spares_another_repository_inside_that(home, clone):
    (clone("work") / "client").mkdir()
    Conversation(home, "covered", home / "work/client").say("hello")
    Conversation(home, "other", clone("work/public")).say("hello")
    rule("exclude_projects", "~/work/client")
    assert stored() == {"other"}


@pytest.mark.parametrize("pattern", ["~/clients", "~/clients/*", "clients", "example.com/client"])
def test_a_rule_seals_its_repositories_from_each_other(home, clone, monkeypatch, pattern):
    for name in ("first", "second"):
        folder = clone(f"clients/{name}", f"git@example.com:client/{name}.git")
        Conversation(home, name, folder).say(f"pricing of the {name}")
    rule("sealed_projects", pattern)
    ingest()
    monkeypatch.chdir(folder)
    found = call_tool("search", query="pricing", mode="keyword")
    assert ("first" in found, "second" in found) == (False, True)


def test_forgetting_a_rules_text_removes_all_that_it_covers(home, clone, other):
    Conversation(home, "clone", clone("a", CORE)).say("hello")
    Conversation(home, "fork", clone("b", "git@example.com:me/x.git", CORE)).say("hello")
    ingest()
    rule("exclude_projects", "example.com/client")
    run("forget", "--project", "example.com/client", "--yes")
    assert stored() == {"other"}
