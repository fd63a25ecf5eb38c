"""Connects Grok Build."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    AFTER_COMMAND,
    BEFORE_TOOL,
    CAPTURE,
    END,
    NAME,
    STOP,
    Agent,
    configured_folder,
    field_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from agent_memory.connect.agent import Payload
    from agent_memory.connect.wiring import MemoryLocations, Wiring

_FETCH_TOOLS = "run_terminal_command|web_fetch|use_tool|.*[Gg]it[Hh]ub.*"
_RECAPS = ["sessions/*"]
_SCAFFOLDING = ["*.sqlite*"]
_PLACEHOLDERS = [
    "# Global Memory",
    "> This file is automatically managed by Grok's memory system.",
    "> You can also edit it manually — changes will be indexed on next session.",
    "## Preferences",
    "<!-- Add any cross-project preferences here -->",
]


class Grok(Agent):
    """Grok Build, which gets the start note in the MCP server's instructions."""

    runtime = "grok"
    title = "Grok Build"
    programs = ("grok",)
    events = {
        "SessionStart": CAPTURE,
        "UserPromptSubmit": CAPTURE,
        "PreToolUse": BEFORE_TOOL,
        "PostToolUse": AFTER_COMMAND,
        "Stop": STOP,
        "SessionEnd": END,
    }
    session_variables = ("GROK_SESSION_ID",)
    shell = "run_terminal_command"
    editors = ("search_replace", "write")
    note_in_instructions = True
    note_bytes = 1900  # with the server's own instructions; Grok cuts at about 2,000
    has_memory = True

    def folder(self) -> str:
        return configured_folder("GROK_HOME", ".grok")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.grok" if project else self.folder()
        wiring.file(f"{folder}/hooks/{NAME}.json", strict=True, takes_bom=False).add_grouped_hooks(
            tools=self.matcher(_FETCH_TOOLS)
        )
        if project:
            wiring.add_manual_step(f"Trust {project} in Grok, which otherwise skips its hooks.")

    def wire_mcp(self, wiring: Wiring) -> None:
        config = wiring.file(f"{self.folder()}/config.toml")
        config.add_server("mcp_servers")
        config.allow_in_list(("permission", "allow"), f"MCPTool({NAME}__*)")

    def wire_memory(self, wiring: Wiring) -> None:
        config = wiring.file(f"{self.folder()}/config.toml")
        config.turn_off("memory_v2", "enabled")
        config.turn_off("memory", "enabled")  # the older system, which it would fall back on

    def find_memory(self, locations: MemoryLocations) -> None:
        newer = f"{self.folder()}/memory-v2"
        older = f"{self.folder()}/memory"
        for path in (f"{newer}/global", f"{older}/MEMORY.md"):
            locations.add(
                path,
                under=self.runtime,
                recaps=_RECAPS,
                scaffolding=_SCAFFOLDING,
                placeholders=_PLACEHOLDERS,
            )
        for folder in [*locations.folders_in(f"{newer}/workspaces"), *locations.folders_in(older)]:
            name = os.path.basename(folder)  # the repository's name, a hyphen and a hash
            locations.add(
                folder,
                under=f"{self.runtime}/{name}",
                directories=locations.directories_named(name.rpartition("-")[0]),
                is_global=True,
                recaps=_RECAPS,
                scaffolding=_SCAFFOLDING,
                placeholders=_PLACEHOLDERS,
            )

    def recorded_directories(self) -> Iterator[str]:
        from glob import escape, glob
        from urllib.parse import unquote

        for group in glob(f"{escape(self.folder())}/sessions/%2F*"):
            yield unquote(os.path.basename(group))

    def memory_overrides(self, wiring: Wiring, directories: Sequence[str]) -> Iterator[str]:
        """Report GROK_MEMORY, which wins over the setting though Grok's guide says otherwise."""
        if os.environ.get("GROK_MEMORY", "").strip().lower() in ("1", "true", "yes", "on"):
            yield "GROK_MEMORY in the environment"

    def is_running_hook_of(self, runtime: str, payload: Payload) -> bool:
        return "GROK_HOOK_EVENT" in os.environ or "workspaceRoot" in payload

    def server_session(self) -> str | None:
        return os.environ.get("GROK_SESSION_ID")

    def failure(self, payload: Payload) -> object:
        result = payload.get("toolResult")
        return field_of(result, "exit_code") and field_of(result, "output_for_prompt")
