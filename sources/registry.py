"""The agents that we can read. Adding one means a module in this package and a line here."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from pipeline.protocols import Source
from sources.antigravity import Antigravity
from sources.claude_code.source import ClaudeCode
from sources.codex import Codex
from sources.copilot_cli import CopilotCli
from sources.cursor import Cursor
from sources.custom import AGENT_NAME, Custom
from sources.devin import Devin
from sources.gemini_cli import GeminiCli
from sources.grok import Grok
from sources.opencode import OpenCode


class SourceType(Protocol):
    """A source's class, which makes a source from the environment and extra folders."""

    @property
    def runtime(self) -> str: ...

    @property
    def variables(self) -> Sequence[str]:
        """The agent's environment variables that move its files."""

    def __call__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> Source: ...


_TYPES: tuple[SourceType, ...] = (
    ClaudeCode,
    Codex,
    Grok,
    Devin,
    CopilotCli,
    GeminiCli,
    OpenCode,
    Cursor,
    Antigravity,
    Custom,
)
SOURCES = {source.runtime: source for source in _TYPES}
# The agents that are known before any is captured. An app names itself in the lines that it writes.
BUILT_IN = [runtime for runtime in SOURCES if runtime != Custom.runtime]


def names_of(agent: str) -> list[str]:
    """Return the names by which the config may refer to an agent.

    A custom agent's name has the prefix `custom:`, or any misspelling would be a valid name.
    """
    return [agent] if agent in BUILT_IN else [Custom.runtime, f"{Custom.runtime}:{agent}"]


def is_agent_name(name: str) -> bool:
    """Return whether `names_of` gives this name for some agent."""
    agent = name.rpartition(":")[2]
    return name in names_of(agent) and bool(AGENT_NAME.fullmatch(agent))
