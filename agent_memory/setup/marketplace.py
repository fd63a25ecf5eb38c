"""Writes the marketplace files that the repository holds, into the current directory.

Their plugins look for `agent-memory` on PATH. Run `python -m agent_memory.setup.marketplace` after
a change to an agent's hooks, or to the version.
"""

from pathlib import Path

from agent_memory.connect.registry import AGENTS
from agent_memory.core.atomic import atomic_write
from agent_memory.setup.commands import Program
from agent_memory.setup.spec import WiringSpec


def marketplace_files() -> dict[Path, bytes]:
    """Return the content of each marketplace file, by its path in the repository."""
    wirings = [WiringSpec(agent, Program()) for agent in AGENTS.values() if agent.plugin_folder]
    for wiring in wirings:
        wiring.agent.wire_plugin(wiring, ".")
    return {file.path: file.add_entries(None) or b"" for wiring in wirings for file in wiring.files}


if __name__ == "__main__":
    for path, content in marketplace_files().items():
        atomic_write(path, content, 0o644)
