"""Connects OpenCode, V1 and V2."""

from __future__ import annotations

import os

from agent_memory.connect.agent import IDENTIFY_CALL, NAME, START, STOP, Agent, configured_folder

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.connect.wiring import Wiring


class OpenCode(Agent):
    """OpenCode, which has no command hooks, so the plugin `opencode.js` runs ours."""

    runtime = "opencode"
    title = "OpenCode"
    programs = ("opencode",)
    events = {"session.start": START, "tool.before": IDENTIFY_CALL, "session.idle": STOP}
    keeps_note = False
    session_variables = ("OPENCODE_SESSION_ID",)  # V2 only
    continues_on_stop = False
    shell_variables = ("OPENCODE",)

    def folder(self) -> str:
        return f"{configured_folder('XDG_CONFIG_HOME', '.config')}/opencode"

    def has_been_used(self) -> bool:
        data = configured_folder("XDG_DATA_HOME", ".local/share")
        return super().has_been_used() or os.path.isdir(f"{data}/opencode")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.opencode" if project else self.folder()
        template = os.path.join(os.path.dirname(__file__), "opencode.js")
        wiring.add_script(f"{folder}/plugins/{NAME}.js", template)

    def wire_mcp(self, wiring: Wiring) -> None:
        path = f"{self.folder()}/opencode.json"
        # It reads both, and the .jsonc wins. Our entries stay where they were first put.
        is_jsonc = os.path.exists(path + "c") and NAME not in wiring.read_table(path, "mcp")
        config = wiring.file(path + "c" if is_jsonc else path)
        # V1's shape, which V2 takes too. Without `codemode`, V2 would hide the tools.
        launch = {"command": wiring.server_command, "environment": wiring.environment}
        config.add_server("mcp", launch, type="local", codemode=False)
        config.allow_in_table("permission", f"{NAME}_*", "allow")

    def reply(self, event: str, context: str) -> object:
        return {"note": context} if context else None
