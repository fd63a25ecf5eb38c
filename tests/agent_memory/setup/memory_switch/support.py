"""Helpers for the tests of the memory switch. Commands run in this process."""

import json
import re
import tomllib

from click.testing import CliRunner

from agent_memory.cli.main import app
from agent_memory.memory.service import Memories
from agent_memory.store.caller import Caller
from tests.support import owner_store

SHOP = "/memories/projects/github.com_acme_shop"
SETTINGS = {
    "claude-code": ".claude/settings.json",
    "codex": ".codex/config.toml",
    "grok": ".grok/config.toml",
    "copilot-cli": ".copilot/settings.json",
}


def command(*arguments, answers=""):
    """Run a command with these answers on stdin, and return its output."""
    return CliRunner().invoke(app, arguments, answers, catch_exceptions=False).output


def setup(*arguments):
    return command("setup", "--yes", "--no-service", *arguments)


def write(path, content):
    """Write text or bytes to a file, creating its folders."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def claude_memory_folder(home, directory):
    """Return the folder in which Claude Code keeps a directory's memory."""
    return home / ".claude/projects" / re.sub("[^A-Za-z0-9]", "-", str(directory)) / "memory"


def stored_memories():
    """Return the text of every memory in the store, by path."""
    with owner_store() as opened:
        memories = Memories(opened, Caller())
        return {memory.path: memories.read(memory.id).text for memory in memories.under()}


def read_setting(file, dotted):
    """Return the value at a dotted key in a JSON or TOML file, or None."""
    text = file.read_text("utf-8-sig")
    plain = re.sub(r"// mine|,(?=\s*})", "", text)
    found = tomllib.loads(text) if file.suffix == ".toml" else json.loads(plain)
    for key in dotted.split("."):
        found = found.get(key) if found else None
    return found
