"""Connects GitHub Copilot CLI."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    AFTER_COMMAND,
    BEFORE_TOOL,
    END,
    NAME,
    PROMPT,
    START,
    STOP,
    TIMEOUT_SECONDS,
    Agent,
    configured_folder,
    field_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.connect.agent import Payload
    from agent_memory.connect.wiring import Wiring

_FETCH_TOOLS = "bash|web_fetch|.*[Gg]it[Hh]ub.*"


class CopilotCli(Agent):
    """GitHub Copilot CLI, which also runs the hooks that were installed for Claude Code."""

    runtime = "copilot-cli"
    title = "GitHub Copilot CLI"
    programs = ("copilot",)
    events = {
        "sessionStart": START,
        "userPromptSubmitted": PROMPT,
        "preToolUse": BEFORE_TOOL,
        "postToolUse": AFTER_COMMAND,  # a command that fails is no failure of the tool
        "agentStop": STOP,
        "sessionEnd": END,
    }
    keeps_note_on_resume = False
    compaction_marker = b'"session.compaction_complete"'
    session_variables = ("COPILOT_AGENT_SESSION_ID",)
    shell_variables = ("COPILOT_CLI",)
    has_memory = True
    shell = "bash"
    editors = ("apply_patch", "create", "edit", "str_replace_editor")

    def folder(self) -> str:
        return configured_folder("COPILOT_HOME", ".copilot")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        def handler(command: str) -> dict[str, object]:
            matches = {"matcher": matchers[command]} if command in matchers else {}
            return {"type": "command", "bash": command, "timeoutSec": TIMEOUT_SECONDS, **matches}

        matchers = {
            wiring.hook_commands["preToolUse"]: self.matcher(_FETCH_TOOLS),
            wiring.hook_commands["postToolUse"]: self.shell,
        }
        folder = f"{project}/.github" if project else self.folder()
        hooks = wiring.file(
            f"{folder}/hooks/{NAME}.json", blank={"version": 1}, strict=True, takes_bom=False
        )
        hooks.add_flat_hooks(handler)
        if project:
            wiring.add_manual_step(f"Trust {project} in Copilot, or pass --trust-folder with -p.")

    def wire_mcp(self, wiring: Wiring) -> None:
        config = wiring.file(f"{self.folder()}/mcp-config.json")
        config.add_server("mcpServers", type="local", tools=["*"])
        wiring.add_manual_step(
            "Copilot has no allow list. It runs read-only tools, such as search and replay, without"
            f" asking; to allow all of ours in unattended runs, pass --allow-tool={NAME}."
        )

    def wire_memory(self, wiring: Wiring) -> None:
        wiring.file(f"{self.folder()}/settings.json").turn_off("memory")
        wiring.caveats.append(
            "The memories that GitHub holds for Copilot are not imported. Copy any that you want."
        )

    def is_running_hook_of(self, runtime: str, payload: Payload) -> bool:
        # The variable alone could have been inherited by an agent that Copilot started.
        return "COPILOT_CLI" in os.environ and "timestamp" in payload and runtime == "claude-code"

    def is_subagent(self, payload: Payload) -> bool:
        session = payload.get("sessionId") or payload.get("session_id")
        return not os.path.isdir(f"{self.folder()}/session-state/{session}")

    def transcript(self, payload: Payload) -> object:
        own = f"{self.folder()}/session-state/{payload.get('sessionId')}/events.jsonl"
        return super().transcript(payload) or own

    def failure(self, payload: Payload) -> object:
        output = str(field_of(payload.get("toolResult"), "textResultForLlm"))
        _, has_ended, status = output.rpartition("\n")[2].rpartition(" with exit code ")
        return output if has_ended and status != "0>" else None

    def reply(self, event: str, context: str) -> object:
        return {"additionalContext": context} if context else None
