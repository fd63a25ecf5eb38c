"""Cursor, the editor and the CLI."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    END,
    NAME,
    START,
    STOP,
    TIMEOUT_SECONDS,
    Agent,
    first,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.connect.agent import Payload
    from agent_memory.setup.spec import Wiring


class Cursor(Agent):
    runtime = "cursor"
    title = "Cursor"
    programs = ("cursor-agent", "cursor")
    events = {"sessionStart": START, "stop": STOP, "sessionEnd": END}
    shell_variables = ("CURSOR_AGENT",)
    names_its_calls = False
    heeds_stop = False

    def folder(self) -> str:
        return os.path.expanduser("~/.cursor")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.cursor" if project else self.folder()
        wiring.file(f"{folder}/hooks.json", blank={"version": 1}).flat_hooks(
            lambda command: {"command": command, "timeout": TIMEOUT_SECONDS}
        )

    def wire_mcp(self, wiring: Wiring) -> None:
        wiring.file(f"{self.folder()}/mcp.json").server("mcpServers", type="stdio")
        xdg = os.environ.get("XDG_CONFIG_HOME")
        usual = f"{xdg}/cursor" if xdg else self.folder()
        folder = os.environ.get("CURSOR_CONFIG_DIR") or usual
        blank = {"version": 1, "permissions": {"allow": [], "deny": []}}
        config = wiring.file(f"{folder}/cli-config.json", blank=blank, strict=True)
        config.listed(("permissions", "allow"), f"Mcp({NAME}:*)")

    def is_behind(self, runtime: str, payload: Payload) -> bool:
        return "cursor_version" in payload

    def directory(self, payload: Payload) -> object:
        return self.unrecorded_directory(payload) or os.environ.get("CURSOR_PROJECT_DIR")

    def unrecorded_directory(self, payload: Payload) -> object:
        return first(payload.get("workspace_roots"))

    def reply(self, event: str, context: str) -> object:
        return {"additional_context": context} if context else None
