"""A Windows directory is a directory, to projects, filters and privacy rules."""

import pytest

from pipeline.projects import ProjectPatterns, Projects, normalize_remote
from tests.sources.homes import CodexLog
from tests.support import configure, contents, ingest, search

SHOP = r"C:\Users\dev\Shop"
NAMES = ["shop", SHOP, "c:/users/dev/shop/", r"C:\Users", r"C:\*\dev", "/C:/Users/dev/Shop"]


def write_sessions(home):
    for name, cwd in (("shop", SHOP), ("blog", r"D:\blog")):
        log = CodexLog(home, name)
        log.append(log.record("session_meta", id=name, cwd=cwd), log.user(f"Publish the {name}."))


@pytest.mark.parametrize("path", [SHOP, "c:/dev/shop", r"\\server\share\shop"])
def test_a_windows_path_is_no_remote(path):
    assert normalize_remote(path) is None


def test_the_former_project_is_learned_as_an_alias():
    assert Projects({}).resolve(SHOP) == ("/C:/Users/dev/Shop", (SHOP,))


@pytest.mark.parametrize("name", NAMES)
def test_a_filter_chooses_the_project(name):
    patterns = ProjectPatterns([name])
    assert patterns.match("/C:/Users/dev/Shop", SHOP)
    assert patterns.match(SHOP, SHOP)
    assert not patterns.match("/D:/blog", r"D:\blog")


@pytest.mark.parametrize("name", NAMES)
def test_a_rule_excludes_the_project(home, name):
    write_sessions(home)
    configure(f"[capture]\nexclude_projects = ['{name}']\n")
    ingest()
    assert "codex:shop" not in contents()


def test_search_keeps_to_the_project(home):
    write_sessions(home)
    ingest()
    assert len(search("publish", project=SHOP)) == 1
