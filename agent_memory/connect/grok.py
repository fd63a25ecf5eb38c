"""Grok Build."""

from __future__ import annotations

import os
import time

from agent_memory.connect.agent import (
    BEFORE_TOOL,
    CAPTURE,
    END,
    NAME,
    STOP,
    Agent,
    folder_at,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator, Sequence

    from agent_memory.connect.agent import Payload
    from agent_memory.setup.builtin_memory import Finds
    from agent_memory.setup.spec import Wiring

_FETCHERS = "run_terminal_command|web_fetch|use_tool|.*[Gg]it[Hh]ub.*"
_HOLD_SECONDS = 6
_TAIL_BYTES = 64 << 10
_NOT_NOTES = {
    "recaps": ["sessions/*"],
    "scaffolding": ["*.sqlite*"],
    "placeholders": [
        "# Global Memory",
        "> This file is automatically managed by Grok's memory system.",
        "> You can also edit it manually — changes will be indexed on next session.",
        "## Preferences",
        "<!-- Add any cross-project preferences here -->",
    ],
}


class Grok(Agent):
    runtime = "grok"
    title = "Grok Build"
    programs = ("grok",)
    events = {
        "SessionStart": CAPTURE,
        "UserPromptSubmit": CAPTURE,
        "PreToolUse": BEFORE_TOOL,
        "Stop": STOP,
        "SessionEnd": END,
    }
    session_variables = ("GROK_SESSION_ID",)
    editors = ("search_replace", "write")
    note_in_instructions = True
    note_bytes = 1900  # with the server's own instructions; Grok cuts at about 2,000
    has_memory = True

    def folder(self) -> str:
        return folder_at("GROK_HOME", ".grok")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.grok" if project else self.folder()
        wiring.file(f"{folder}/hooks/{NAME}.json", strict=True, takes_bom=False).grouped_hooks(
            tools=self.matcher(_FETCHERS)
        )
        if project:
            wiring.by_hand(f"Trust {project} in Grok, which otherwise skips its hooks.")

    def wire_mcp(self, wiring: Wiring) -> None:
        config = wiring.file(f"{self.folder()}/config.toml")
        config.server("mcp_servers")
        config.listed(("permission", "allow"), f"MCPTool({NAME}__*)")

    def wire_memory(self, wiring: Wiring) -> None:
        config = wiring.file(f"{self.folder()}/config.toml")
        config.off("memory_v2", "enabled")
        config.off("memory", "enabled")  # the older system, which it would fall back on

    def find_memory(self, finds: Finds) -> None:
        newer, older = f"{self.folder()}/memory-v2", f"{self.folder()}/memory"
        for path in (f"{newer}/global", f"{older}/MEMORY.md"):
            finds.add(path, under=self.runtime, **_NOT_NOTES)
        for folder in [*finds.folders_in(f"{newer}/workspaces"), *finds.folders_in(older)]:
            name = os.path.basename(folder)  # the repository's, and a hash
            finds.add(
                folder,
                under=f"{self.runtime}/{name}",
                directories=finds.named(name.rpartition("-")[0]),
                is_global=True,
                **_NOT_NOTES,
            )

    def recorded_directories(self) -> Iterator[str]:
        from glob import escape, glob
        from urllib.parse import unquote

        for group in glob(f"{escape(self.folder())}/sessions/%2F*"):
            yield unquote(os.path.basename(group))

    def memory_overrides(self, wiring: Wiring, directories: Sequence[str]) -> Iterator[str]:
        """The variable wins over the setting, though its guide says otherwise."""
        if os.environ.get("GROK_MEMORY", "").strip().lower() in ("1", "true", "yes", "on"):
            yield "GROK_MEMORY in the environment"

    def is_behind(self, runtime: str, payload: Payload) -> bool:
        return "GROK_HOOK_EVENT" in os.environ or "workspaceRoot" in payload

    def server_session(self) -> str | None:
        return os.environ.get("GROK_SESSION_ID")

    def hold(self, event: str, payload: Payload) -> None:
        """It gives a server 2 s to start, and then asks the model without the note or the tools."""
        if event != "UserPromptSubmit":
            return
        from glob import escape, glob

        session = escape(str(payload.get("sessionId")))
        deadline = time.monotonic() + _HOLD_SECONDS
        for events in glob(f"{escape(self.folder())}/sessions/*/{session}/events.jsonl"):
            while _is_starting_our_server(events) and time.monotonic() < deadline:
                time.sleep(0.05)


def _is_starting_our_server(events: str) -> bool:
    with open(events, "rb") as file:
        file.seek(max(0, file.seek(0, os.SEEK_END) - _TAIL_BYTES))
        latest = next(
            (line for line in reversed(file.readlines()) if f'"{NAME}"'.encode() in line), b""
        )
    return b'"mcp_config_resolved"' in latest or b'"mcp_server_starting"' in latest
