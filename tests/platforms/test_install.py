"""What is installed on each system, and how the product runs without the model's libraries."""

import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from agent_memory.cli.main import app
from scripts.platforms import ROOT, System, requirements
from tests.support import Conversation, call_tool


@pytest.mark.parametrize(
    ("system", "python", "has_model"),
    [
        (System("", "arm64", macos=14), "3.11", True),
        (System("", "arm64", macos=13), "3.11", False),
        (System("", "x86_64", macos=15), "3.12", False),
        (System("", "x86_64"), "3.14", True),
        (System("", "x86_64"), "3.15", False),
    ],
)
def test_the_models_libraries_are_asked_for_only_where_they_exist(system, python, has_model):
    asked = " ".join(requirements(system, python))
    for library in ("onnxruntime", "sentence-transformers", "torch"):
        assert (library in asked) == has_model


def test_without_the_models_libraries_keywords_work_and_say_why(home, monkeypatch, bare_path):
    monkeypatch.setitem(sys.modules, "onnxruntime", None)  # which is how to hide a module
    Conversation(home, "one").say("Why did the zeppelin leak?")
    for command in (["ingest"], ["search", "zeppelin"], ["status"], ["doctor"], ["welcome"]):
        done = CliRunner().invoke(app, command, catch_exceptions=False)
        assert done.exit_code == 0 or command == ["doctor"], done.output  # no agent is set up
        assert "onnxruntime" in done.output, command
    found = call_tool("search", query="zeppelin", mode="semantic")
    assert "leak" in found
    assert "onnxruntime" in found


@pytest.mark.parametrize(
    ("system", "folder", "is_moved"),
    [("Darwin", "Documents", True), ("Darwin", "code", False), ("Linux", "Documents", False)],
)
def test_the_virtual_environment_is_kept_out_of_icloud(
    home, tmp_path, monkeypatch, system, folder, is_moved
):
    (uname := tmp_path / "uname").write_text(f"#!/bin/sh\necho {system}\n")
    uname.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    (clone := home / folder / "my clone").mkdir(parents=True)
    command = ["sh", ROOT / "scripts/venv-folder.sh"]
    venv = Path(clone, subprocess.check_output(command, cwd=clone, text=True).strip())
    assert (clone / ".venv").resolve() == venv.resolve()
    assert venv.is_relative_to(home / folder) != is_moved
