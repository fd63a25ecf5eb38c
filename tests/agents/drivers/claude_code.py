"""The driver for Claude Code."""

import json

from tests.agents.drivers.driver import KEY, Driver
from tests.agents.protocols import call


class ClaudeCode(Driver):
    """Runs `claude -p`."""

    runtime = "claude-code"
    package = "@anthropic-ai/claude-code@2.1.358"
    program = "claude"
    settings = (".claude/settings.json", ".claude.json")
    plugin_residue = r'"declinedPlugins": \[[^]]*'
    allow_shell = ("--allowedTools", "Bash")

    def configure(self, url):
        return {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": KEY,
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
        }

    def start(self, prompt, options, session):
        resume = ["--resume", session] if session else []
        return self.machine.run("claude", "-p", prompt, *resume, *options)

    def use(self, tool, **arguments):
        settings = (self.machine.home / self.settings[0]).read_text()
        has_plugin = "agent-memory@" in settings
        server = "plugin_agent-memory_agent-memory" if has_plugin else "agent-memory"
        tool = f"mcp__{server}__{tool}"
        return [call("ToolSearch", query=f"select:{tool}"), call(tool, **arguments)]

    def shell(self, command):
        return call("Bash", command=command)

    def install_plugin(self, marketplace):
        """Install our plugin with Claude Code's own commands, and allow its tools."""
        self.machine.run("claude", "plugin", "marketplace", "add", marketplace)
        self.machine.run("claude", "plugin", "install", "agent-memory@agent-memory")
        # A plugin cannot allow its own tools.
        path = self.machine.home / self.settings[0]
        settings = json.loads(path.read_text())
        allowed = settings.setdefault("permissions", {}).setdefault("allow", [])
        allowed.append("mcp__plugin_agent-memory_agent-memory__*")
        self.machine.write(path, settings)
