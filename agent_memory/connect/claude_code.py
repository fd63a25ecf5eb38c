"""Claude Code."""

from __future__ import annotations

import os

from agent_memory.connect.agent import BEFORE_TOOL, CAPTURE, NAME, START, Agent, folder_at

TYPE_CHECKING = False
if TYPE_CHECKING:
    from agent_memory.setup.wiring import Wiring

_FETCHERS = "Bash|WebFetch|mcp__.*[Gg]it[Hh]ub.*"


class ClaudeCode(Agent):
    runtime = "claude-code"
    title = "Claude Code"
    programs = ("claude",)
    events = {
        "SessionStart": START,
        "PreToolUse": BEFORE_TOOL,
        "Stop": CAPTURE,
        "SessionEnd": CAPTURE,
    }
    session_variables = ("CLAUDE_CODE_SESSION_ID",)
    shell_variables = ("CLAUDECODE",)
    plugin_folder = "plugins/claude-code"

    def folder(self) -> str:
        return folder_at("CLAUDE_CONFIG_DIR", ".claude")

    def wire_hooks(self, wiring: Wiring, project: str | None) -> None:
        folder = f"{project}/.claude" if project else self.folder()
        wiring.file(f"{folder}/settings.json", strict=True).grouped_hooks(tools=_FETCHERS)

    def wire_mcp(self, wiring: Wiring) -> None:
        beside = self.folder() if os.environ.get("CLAUDE_CONFIG_DIR") else os.path.expanduser("~")
        wiring.file(f"{beside}/.claude.json", strict=True).server("mcpServers", type="stdio")
        self._allow(wiring, f"mcp__{NAME}")

    def wire_plugin(self, wiring: Wiring, marketplace: str) -> None:
        folder = f"{marketplace}/{self.plugin_folder}"
        listed = {"name": NAME, "source": f"./{self.plugin_folder}"}
        listing = {"name": NAME, "owner": {"name": "Agent Memory"}, "plugins": [listed]}
        wiring.file(f"{marketplace}/.claude-plugin/marketplace.json").values(listing)
        wiring.file(f"{folder}/.claude-plugin/plugin.json").values(wiring.manifest)
        wiring.file(f"{folder}/hooks/hooks.json").grouped_hooks(tools=_FETCHERS)
        wiring.file(f"{folder}/.mcp.json").server("mcpServers")

    def wire_plugin_settings(self, wiring: Wiring, marketplace: str) -> None:
        plugin = ["claude", "plugin"]
        wiring.run(
            [*plugin, "marketplace", "add", marketplace],
            undo=[*plugin, "marketplace", "remove", NAME],
        )
        wiring.run(
            [*plugin, "install", f"{NAME}@{NAME}"], undo=[*plugin, "uninstall", f"{NAME}@{NAME}"]
        )
        wiring.file(f"{self.folder()}/settings.json", strict=True).gains(
            "enabledPlugins", f"{NAME}@{NAME}"
        )
        self._allow(wiring, f"mcp__plugin_{NAME}_{NAME}__*")

    def _allow(self, wiring: Wiring, rule: str) -> None:
        wiring.file(f"{self.folder()}/settings.json", strict=True).listed(
            ("permissions", "allow"), rule
        )
