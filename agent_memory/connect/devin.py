"""Connects Devin CLI."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    COMPACTED,
    END,
    IDENTIFY_CALL,
    NAME,
    PROMPT,
    START,
    STOP,
    Agent,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.connect.agent import Payload
    from agent_memory.connect.wiring import Wiring


class Devin(Agent):
    """Devin CLI, which also runs the hooks that were installed for Claude Code."""

    runtime = "devin"
    title = "Devin CLI"
    programs = ("devin",)
    events = {
        "SessionStart": START,
        "PostCompaction": COMPACTED,  # which can add no context, so the next prompt does
        "UserPromptSubmit": PROMPT,
        "PreToolUse": IDENTIFY_CALL,
        "Stop": STOP,
        "SessionEnd": END,
    }
    identifies_its_calls = False  # PreToolUse is wired as documented, but never seen to work
    continues_on_stop = False

    def folder(self) -> str:
        return os.path.expanduser("~/.config/devin")

    def has_been_used(self) -> bool:
        return super().has_been_used() or os.path.isdir(os.path.expanduser("~/.local/share/devin"))

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        if project:
            wiring.file(f"{project}/.devin/hooks.v1.json").add_grouped_hooks(under=(), matcher="")
        else:
            wiring.file(f"{self.folder()}/config.json").add_grouped_hooks(matcher="")

    def wire_mcp(self, wiring: Wiring) -> None:
        wiring.file(f"{self.folder()}/mcp_config.json").add_server("mcpServers")
        config = wiring.file(f"{self.folder()}/config.json")
        config.allow_in_list(("permissions", "allow"), f"mcp__{NAME}__*")

    def is_running_hook_of(self, runtime: str, payload: Payload) -> bool:
        # The variable alone could have been inherited by an agent that Devin started.
        return (
            "DEVIN_PROJECT_DIR" in os.environ
            and not self.transcript(payload)
            and runtime == "claude-code"
        )

    def directory(self, payload: Payload) -> object:
        return os.environ.get("DEVIN_PROJECT_DIR")
