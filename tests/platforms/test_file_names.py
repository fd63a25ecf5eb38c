"""APFS refuses names that are not UTF-8 or that are too long, and it usually ignores case."""

import json
from types import SimpleNamespace

import pytest

from agent_memory.core.home import Home
from pipeline.privacy import rules
from pipeline.privacy.directories import Directories, Place
from tests.support import run


@pytest.mark.parametrize("odd", ["caf\udce9", "\U000e0080", "é" * 190])
def test_what_an_agent_sends_names_no_file_that_apfs_would_refuse(home, no_pass, odd):
    payload = {"session_id": odd, "cwd": f"{home}/{odd[:50]}", "tool_input": {"query": odd}}
    for tool in ("Edit", "mcp__agent-memory__search"):
        run("hook", "claude-code", "PreToolUse", stdin=json.dumps(payload | {"tool_name": tool}))
    names = [path.name for path in Home().folder.glob("*/*")]
    assert names
    assert all(name.isascii() and len(name) <= 255 for name in names)


@pytest.mark.parametrize(("platform", "matches"), [("darwin", True), ("linux", False)])
def test_a_rule_for_a_folder_that_is_gone_ignores_case_on_a_mac(
    tmp_path, monkeypatch, platform, matches
):
    monkeypatch.setattr(rules, "sys", SimpleNamespace(platform=platform))
    rule = rules.PathRule("/no-such-drive/private", Directories(tmp_path / "places"))
    assert bool(rule.matches(Place(frozenset(["/no-such-drive/Private/a"])))) == matches
