"""The agents that we can read. Adding one means a module in this package and a line here."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Protocol

from pipeline.protocols import Source
from sources.claude_code import ClaudeCode
from sources.codex import Codex
from sources.devin import Devin
from sources.grok import Grok


class SourceType(Protocol):
    @property
    def runtime(self) -> str: ...

    @property
    def variables(self) -> Sequence[str]:
        """The agent's environment variables that move its files."""

    def __call__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> Source: ...


_TYPES: tuple[SourceType, ...] = (ClaudeCode, Codex, Grok, Devin)
SOURCES = {source.runtime: source for source in _TYPES}
