"""A driver for each real CLI that is tested."""

from tests.agents.drivers.claude_code import ClaudeCode
from tests.agents.drivers.codex import Codex
from tests.agents.drivers.copilot_cli import CopilotCli
from tests.agents.drivers.gemini_cli import GeminiCli
from tests.agents.drivers.grok import Grok
from tests.agents.drivers.opencode import OpenCode1, OpenCode2

DRIVERS = (ClaudeCode, Codex, Grok, CopilotCli, OpenCode1, OpenCode2, GeminiCli)
