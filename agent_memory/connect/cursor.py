"""Connects Cursor, both the editor and the CLI."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    END,
    NAME,
    START,
    STOP,
    TIMEOUT_SECONDS,
    Agent,
    first_item,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.connect.agent import Payload
    from agent_memory.connect.wiring import Wiring


class Cursor(Agent):
    """Cursor, which also runs the hooks that were installed for other agents."""

    runtime = "cursor"
    title = "Cursor"
    programs = ("cursor-agent", "cursor")
    events = {"sessionStart": START, "stop": STOP, "sessionEnd": END}
    shell_variables = ("CURSOR_AGENT",)
    records_compaction = False
    identifies_its_calls = False
    continues_on_stop = False

    def folder(self) -> str:
        return os.path.expanduser("~/.cursor")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.cursor" if project else self.folder()
        wiring.file(f"{folder}/hooks.json", blank={"version": 1}).add_flat_hooks(
            lambda command: {"command": command, "timeout": TIMEOUT_SECONDS}
        )

    def wire_mcp(self, wiring: Wiring) -> None:
        # The editor starts the server in the home folder, and fills in this placeholder.
        command, *arguments = [*wiring.server_command, "--workspace", "${workspaceFolder}"]
        launch = {"command": command, "args": arguments, "env": wiring.environment}
        wiring.file(f"{self.folder()}/mcp.json").add_server("mcpServers", launch, type="stdio")
        xdg = os.environ.get("XDG_CONFIG_HOME")
        usual = f"{xdg}/cursor" if xdg else self.folder()
        folder = os.environ.get("CURSOR_CONFIG_DIR") or usual
        blank = {"version": 1, "permissions": {"allow": [], "deny": []}}
        config = wiring.file(f"{folder}/cli-config.json", blank=blank, strict=True)
        config.allow_in_list(("permissions", "allow"), f"Mcp({NAME}:*)")

    def is_running_hook_of(self, runtime: str, payload: Payload) -> bool:
        return "cursor_version" in payload

    def directory(self, payload: Payload) -> object:
        return self.unrecorded_directory(payload) or os.environ.get("CURSOR_PROJECT_DIR")

    def unrecorded_directory(self, payload: Payload) -> object:
        return first_item(payload.get("workspace_roots"))

    def reply(self, event: str, context: str) -> object:
        return {"additional_context": context} if context else None
