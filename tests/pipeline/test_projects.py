"""How a session's directory is resolved to a project."""

import shutil

import pytest

from pipeline.projects import ProjectPatterns, Projects, normalize_remote
from tests.support import Conversation, contents, git, ingest


@pytest.mark.parametrize(
    "url",
    [
        "https://example.com/Acme/shop.git",
        "https://user:p@ss@example.com:8443/acme/shop/?token=1",
        "git@example.com:acme/shop.git",
        "ssh://git@example.com:22/acme/shop",
    ],
)
def test_every_spelling_of_a_remote_is_one_project_without_its_credentials(url):
    assert normalize_remote(url) == "example.com/acme/shop"


@pytest.mark.parametrize("url", ["", "../other", "/srv/git/shop.git", "file:///srv/shop"])
def test_a_remote_on_this_disk_names_no_project(url):
    assert normalize_remote(url) is None


@pytest.fixture
def shop(home):
    """Create the repository `shop`, with a subfolder `api` and a linked worktree `tree`."""
    git("init", "shop")
    git("-C", "shop", "commit", "--allow-empty", "-m", "start")
    git("-C", "shop", "worktree", "add", "../tree")
    (home / "shop/api").mkdir()


def projects():
    """Ingest, and return each session's project by its native id."""
    ingest()
    return {session["native_id"]: session["project"] for session in contents().values()}


def test_worktrees_and_subfolders_are_their_repository_and_other_folders_themselves(home, shop):
    git("init", ".")  # a home kept in git
    for id, folder in {"a": "shop/api", "b": "tree", "c": "notes"}.items():
        Conversation(home, id, home / folder).say("hello")
    root = str(home / "shop")
    assert projects() == {"a": root, "b": root, "c": str(home / "notes")}


def test_a_project_outlives_its_worktree_and_follows_a_remote_added_later(home, shop):
    Conversation(home, "a", home / "tree").say("hello")
    ingest()
    shutil.rmtree(home / "tree")
    git("-C", "shop", "remote", "add", "origin", "git@example.com:acme/shop.git")
    Conversation(home, "b", home / "shop").say("hello")
    ingest()
    Conversation(home, "c", home / "tree/src").say("hello")
    assert projects() == dict.fromkeys("abc", "example.com/acme/shop")


def test_a_project_answers_to_its_folders_name_after_gaining_a_remote_of_another(home, shop):
    git("-C", "shop", "remote", "add", "origin", "git@example.com:acme/portal.git")
    assert ProjectPatterns(["shop"]).match("example.com/acme/portal", str(home / "tree"))
    assert not ProjectPatterns(["api"]).match("example.com/acme/portal", str(home / "shop/api"))


@pytest.mark.parametrize("pattern", ["/a\0", "~\0", "./\0"])
def test_a_path_that_no_folder_can_have_matches_nothing(pattern):
    assert not ProjectPatterns([pattern]).match("/a", "/a")


def test_a_deleted_clone_inside_a_repository_does_not_claim_it(home, shop):
    resolver = Projects({})
    resolver.resolve(str(home / "shop/vendor/lib"), "https://example.com/other/lib")
    assert resolver.resolve(str(home / "shop"))[0] == str(home / "shop")
