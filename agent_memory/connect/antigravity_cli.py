"""Connects Antigravity CLI."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    NAME,
    PROMPT,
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


class AntigravityCli(Agent):
    """Antigravity CLI, which keeps its settings in folders under ~/.gemini."""

    runtime = "antigravity-cli"
    title = "Antigravity CLI"
    programs = ("agy",)
    session_variables = ("ANTIGRAVITY_CONVERSATION_ID",)
    shell_variables = ("ANTIGRAVITY_AGENT",)
    events = {"SessionStart": START, "PreInvocation": PROMPT, "Stop": STOP}  # it reports no end
    frequent_events = ("PreInvocation",)
    compaction_marker = b'"CHECKPOINT"'
    identifies_its_calls = False
    continues_on_stop = False

    def folder(self) -> str:
        return os.path.expanduser("~/.gemini/antigravity-cli")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.agents" if project else self._shared_folder()
        # In a group, any of these events would make it reject the whole file.
        wiring.file(f"{folder}/hooks.json").add_flat_hooks(
            lambda command: {"type": "command", "command": command, "timeout": TIMEOUT_SECONDS},
            under=(NAME,),
        )
        if project:
            wiring.add_manual_step(
                f"Trust {project} in Antigravity, which otherwise skips its hooks."
            )

    def wire_mcp(self, wiring: Wiring) -> None:
        wiring.file(f"{self._shared_folder()}/mcp_config.json").add_server("mcpServers")
        settings = wiring.file(f"{self.folder()}/settings.json")
        settings.allow_in_list(("permissions", "allow"), f"mcp({NAME}/*)")

    def directory(self, payload: Payload) -> object:
        return self.unrecorded_directory(payload)  # hooks run in the folder of their file

    def unrecorded_directory(self, payload: Payload) -> object:
        return first_item(payload.get("workspacePaths")) or payload.get("cwd")

    def reply(self, event: str, context: str) -> object:
        if context:
            return {"injectSteps": [{"systemMessage": {"systemMessage": context}}]}
        return {"decision": ""} if event == "Stop" else None

    def _shared_folder(self) -> str:
        return os.path.expanduser("~/.gemini/config")
