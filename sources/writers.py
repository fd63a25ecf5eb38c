"""The agents that a session can be restored to. Adding one means a writer and a line here."""

import shlex
from collections.abc import Collection, Mapping

from pipeline.calls import ToolCall
from sources.claude_code.writer import ClaudeCodeWriter
from sources.codex.writer import CodexWriter, patch_operation, script_operation
from sources.common_tools import Operation, as_operation
from sources.copilot_writer import CopilotWriter
from sources.effects import COMMAND_KEYS, command_line, is_shell
from sources.gemini_cli.writer import GeminiWriter
from sources.grok.writer import GrokWriter
from sources.opencode.writer import V2_TOOLS, OpenCodeWriter
from sources.registry import SOURCES
from sources.values import mapping, text_or_none
from sources.writing import Writer

WRITERS: dict[str, type[Writer]] = {
    "claude-code": ClaudeCodeWriter,
    "codex": CodexWriter,
    "copilot-cli": CopilotWriter,
    "gemini-cli": GeminiWriter,
    "grok": GrokWriter,
    "opencode": OpenCodeWriter,
}
_FOLDER_KEYS = ("workdir", "dir_path", "working_directory", "Cwd")


def writer_for(runtime: str, environ: Mapping[str, str]) -> Writer:
    """Return an agent's writer. It has no extra roots, since the agent does not look in those."""
    return WRITERS[runtime](SOURCES[runtime](environ), environ)


def summary_starts(agents: Collection[str]) -> tuple[str, ...]:
    """Return how a summary may begin in a session whose turns come from these agents."""
    return tuple(
        start
        for runtime, writer in WRITERS.items()
        if writer.is_summary_start_unique or runtime in agents
        for start in writer.summary_start
    )


def operation_of(call: ToolCall) -> Operation | None:
    """Return what any agent's call did, if other agents have a tool for that."""
    arguments = mapping(call.arguments)
    command = command_line(next(filter(None, map(arguments.get, COMMAND_KEYS)), None))
    if command and is_shell(call.tool):
        folder = text_or_none(next(filter(None, map(arguments.get, _FOLDER_KEYS)), None))
        return Operation("run", (f"cd {shlex.quote(folder)} && {command}" if folder else command,))
    tables = [*(writer.tools for writer in WRITERS.values()), V2_TOOLS]
    return as_operation(call, tables) or script_operation(call) or patch_operation(call)
