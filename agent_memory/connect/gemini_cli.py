"""Gemini CLI."""

from __future__ import annotations

import os

from agent_memory.connect.agent import (
    BEFORE_TOOL,
    END,
    NAME,
    PROMPT,
    STAMP,
    STOP,
    TIMEOUT_SECONDS,
    Agent,
    folder_at,
)

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.setup.builtin_memory import Finds
    from agent_memory.setup.spec import Wiring

_FETCHERS = "run_shell_command|web_fetch|mcp_.*[Gg]it[Hh]ub.*"


class GeminiCli(Agent):
    runtime = "gemini-cli"
    title = "Gemini CLI"
    programs = ("gemini",)
    # A note from SessionStart would make a later resume drop the person's first prompt.
    events = {
        "BeforeAgent": PROMPT,
        "BeforeTool": STAMP,
        "AfterTool": BEFORE_TOOL,  # BeforeTool cannot add context
        "AfterAgent": STOP,
        "SessionEnd": END,
    }
    compaction_sign = b'"removeIds"'  # PreCompress fires before nearly every request
    shell_variables = ("GEMINI_CLI",)
    has_memory = True
    one_session_a_process = True
    editors = ("replace", "write_file")

    def folder(self) -> str:
        return f"{folder_at('GEMINI_CLI_HOME', '')}/.gemini"

    def has_been_used(self) -> bool:
        """Antigravity has folders in this one too."""
        return any(os.path.exists(f"{self.folder()}/{name}") for name in ("settings.json", "tmp"))

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.gemini" if project else self.folder()
        milliseconds = dict.fromkeys(self.events, 1000 * TIMEOUT_SECONDS)
        wiring.file(f"{folder}/settings.json").grouped_hooks(
            tools="|".join([_FETCHERS, *self.editors]), timeouts=milliseconds, name=NAME
        )

    def wire_mcp(self, wiring: Wiring) -> None:
        wiring.file(f"{self.folder()}/settings.json").server("mcpServers", trust=True)

    def wire_memory(self, wiring: Wiring) -> None:
        wiring.caveats.append(
            "No off switch is known for Gemini's own memory, so it still loads its files. Trim"
            " them, if you want it to have only ours."
        )

    def find_memory(self, finds: Finds) -> None:
        finds.add(f"{self.folder()}/GEMINI.md", under=self.runtime)
        listed = finds.peek(f"{self.folder()}/projects.json", "projects")
        for folder in finds.folders_in(f"{self.folder()}/tmp"):
            slug = os.path.basename(folder)
            directories = [directory for directory, own in listed.items() if own == slug]
            if not directories and os.path.isfile(marker := f"{folder}/.project_root"):
                with open(marker, encoding="utf-8-sig", errors="replace") as file:
                    directories = list(filter(os.path.isabs, [file.read().strip()]))
            finds.add(f"{folder}/memory", under=self.runtime, directories=directories, label=slug)
