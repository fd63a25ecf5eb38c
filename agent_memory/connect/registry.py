"""The agents that we can connect. Adding one means a module in this package and an entry here."""

from agent_memory.connect.antigravity_cli import AntigravityCli
from agent_memory.connect.claude_code import ClaudeCode
from agent_memory.connect.codex import Codex
from agent_memory.connect.copilot_cli import CopilotCli
from agent_memory.connect.cursor import Cursor
from agent_memory.connect.devin import Devin
from agent_memory.connect.gemini_cli import GeminiCli
from agent_memory.connect.grok import Grok
from agent_memory.connect.opencode import OpenCode

_TYPES = (ClaudeCode, Codex, Grok, Devin, CopilotCli, Cursor, OpenCode, AntigravityCli, GeminiCli)
AGENTS = {agent.runtime: agent() for agent in _TYPES}
