"""Grok Build."""

from __future__ import annotations

import os

from agent_memory.connect.agent import BEFORE_TOOL, CAPTURE, NAME, Agent, folder_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.connect.agent import Payload
    from agent_memory.setup.wiring import Wiring


class Grok(Agent):
    runtime = "grok"
    title = "Grok Build"
    programs = ("grok",)
    events = {
        "SessionStart": CAPTURE,
        "PreToolUse": BEFORE_TOOL,
        "Stop": CAPTURE,
        "SessionEnd": CAPTURE,
    }
    note_in_instructions = True
    note_bytes = 1900  # with the server's own instructions; Grok cuts at about 2,000

    def folder(self) -> str:
        return folder_at("GROK_HOME", ".grok")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.grok" if project else self.folder()
        wiring.file(f"{folder}/hooks/{NAME}.json").grouped_hooks()
        if project:
            wiring.by_hand(f"Trust {project} in Grok, which otherwise skips its hooks.")

    def wire_mcp(self, wiring: Wiring) -> None:
        config = wiring.file(f"{self.folder()}/config.toml")
        config.server("mcp_servers")
        config.listed(("permission", "allow"), f"MCPTool({NAME}__*)")

    def is_behind(self, runtime: str, payload: Payload) -> bool:
        return "GROK_HOOK_EVENT" in os.environ or "workspaceRoot" in payload

    def server_session(self) -> str | None:
        return os.environ.get("GROK_SESSION_ID")
