"""Connects Gemini CLI."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    BEFORE_TOOL,
    END,
    IDENTIFY_CALL,
    NAME,
    PROMPT,
    STOP,
    TIMEOUT_SECONDS,
    Agent,
    configured_folder,
    field_of,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.connect.agent import Payload
    from agent_memory.connect.wiring import MemoryLocations, Wiring

_FETCH_TOOLS = "run_shell_command|web_fetch|mcp_.*[Gg]it[Hh]ub.*"


class GeminiCli(Agent):
    """Gemini CLI, which gets the start note with a prompt."""

    runtime = "gemini-cli"
    title = "Gemini CLI"
    programs = ("gemini",)
    # A start note from SessionStart would make a later resume drop the person's first prompt.
    events = {
        "BeforeAgent": PROMPT,
        "BeforeTool": IDENTIFY_CALL,
        "AfterTool": BEFORE_TOOL,  # BeforeTool cannot add context
        "AfterAgent": STOP,
        "SessionEnd": END,
    }
    compaction_marker = b'"removeIds"'  # PreCompress fires before nearly every request
    shell_variables = ("GEMINI_CLI",)
    has_memory = True
    one_session_per_process = True
    shell = "run_shell_command"
    editors = ("replace", "write_file")

    def folder(self) -> str:
        return f"{configured_folder('GEMINI_CLI_HOME', '')}/.gemini"

    def has_been_used(self) -> bool:
        """Look for Gemini CLI's own files, since Antigravity shares its folder."""
        return any(os.path.exists(f"{self.folder()}/{name}") for name in ("settings.json", "tmp"))

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.gemini" if project else self.folder()
        milliseconds = dict.fromkeys(self.events, 1000 * TIMEOUT_SECONDS)
        wiring.file(f"{folder}/settings.json").add_grouped_hooks(
            tools="|".join([_FETCH_TOOLS, *self.editors]), timeouts=milliseconds, name=NAME
        )

    def wire_mcp(self, wiring: Wiring) -> None:
        wiring.file(f"{self.folder()}/settings.json").add_server("mcpServers", trust=True)

    def failure(self, payload: Payload) -> object:
        output = str(field_of(payload.get("tool_response"), "llmContent"))
        _, has_status, status = output.rpartition("\nExit Code: ")
        return output if has_status and not status.startswith("0") else None

    def wire_memory(self, wiring: Wiring) -> None:
        wiring.caveats.append(
            "No off switch is known for Gemini's own memory, so it still loads its files. Trim"
            " them, if you want it to have only ours."
        )

    def find_memory(self, locations: MemoryLocations) -> None:
        locations.add(f"{self.folder()}/GEMINI.md", under=self.runtime)
        listed = locations.read_table(f"{self.folder()}/projects.json", "projects")
        for folder in locations.folders_in(f"{self.folder()}/tmp"):
            slug = os.path.basename(folder)
            directories = [directory for directory, own in listed.items() if own == slug]
            marker = f"{folder}/.project_root"
            if not directories and os.path.isfile(marker):
                with open(marker, encoding="utf-8-sig", errors="replace") as file:
                    directories = list(filter(os.path.isabs, [file.read().strip()]))
            locations.add(
                f"{folder}/memory", under=self.runtime, directories=directories, label=slug
            )
