"""Gives OpenCode a session through its own import command, since its sessions are in a database."""

import re
import secrets
import shutil
import subprocess
from functools import cached_property
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import ClassVar

from pipeline.calls import ToolCall
from sources.common_tools import Operation, ToolTable, as_call
from sources.file_writer import check_reading
from sources.files import base_folder, read_json_object
from sources.opencode.exports import Export
from sources.values import decode_arguments, mapping, sequence, text_or_none
from sources.writing import Draft, WriteError, Writer, json_line

V2_TOOLS: ToolTable = {
    "run": ("shell", "command"),
    "read": ("read", "path"),
    "write": ("write", "path", "content"),
    "edit": ("edit", "path", "oldString", "newString"),
}
_NO_MODEL = ("restored", "restored")  # for which OpenCode chooses one
_TIMEOUT_SECONDS = 300
_ERROR_CHARS = 300


class OpenCodeWriter(Writer):
    """Runs `opencode import`, or `opencode session import` from V2 on."""

    context_tokens = 128_000
    largest_context_tokens = 1_000_000
    tools: ClassVar[ToolTable] = {
        "run": ("bash", "command"),
        "read": ("read", "filePath"),
        "write": ("write", "filePath", "content"),
        "edit": ("edit", "filePath", "oldString", "newString"),
    }
    summary_start = ("## Goal\n", "## Objective\n")
    is_summary_start_unique = False
    id_pattern = re.compile(r"ses_\w{1,96}", re.ASCII)

    def new_id(self, suffix: str) -> str:
        return f"ses_{secrets.token_hex(13)}"[: -len(suffix)] + suffix

    def call_for(self, operation: Operation) -> ToolCall | None:
        return as_call(operation, self.tools if self._is_v1 else V2_TOOLS)

    def destination(self, draft: Draft) -> Path:
        return self.source.indexes()[0]

    def write(self, draft: Draft) -> None:
        export = Export(draft, self._model(draft.cwd) if self._is_v1 else _NO_MODEL)
        command = ["import"] if self._is_v1 else ["session", "import", "--standalone"]
        with NamedTemporaryFile(suffix=".json") as file:
            file.write(json_line(export.v1() if self._is_v1 else export.v2()))
            file.flush()
            self._run(*command, file.name, cwd=draft.cwd)
        found = (each for each in self.source.discover() if each.native_id == draft.native_id)
        if not (transcript := next(found, None)):
            raise WriteError("OpenCode's import ended without adding the session.")
        check_reading(self.source, transcript, draft)

    def _model(self, cwd: str) -> tuple[str, str]:
        """Return the configured model, or the one last chosen. V1's `run` takes the session's."""
        config = mapping(decode_arguments(self._run("debug", "config", cwd=cwd)))
        provider, _, model = (text_or_none(config.get("model")) or "").partition("/")
        if model:
            return provider, model
        state = base_folder(self.environ, "XDG_STATE_HOME", ".local/state") / "opencode"
        for recent in map(mapping, sequence(read_json_object(state / "model.json").get("recent"))):
            return str(recent.get("providerID")), str(recent.get("modelID"))
        return _NO_MODEL

    @cached_property
    def _is_v1(self) -> bool:
        return bool(re.search(r"(?<![\d.])[01]\.\d", self._run("--version")))

    def _run(self, *arguments: str, cwd: str | None = None) -> str:
        """Run OpenCode, and return what it printed."""
        program = shutil.which("opencode", path=self.environ.get("PATH"))
        if not program:
            raise WriteError("Only OpenCode may write to its database, and it is not on PATH.")
        try:
            done = subprocess.run(
                [program, *arguments],
                cwd=cwd,
                env={**self.environ, "PWD": cwd} if cwd else self.environ,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                timeout=_TIMEOUT_SECONDS,
            )
        except subprocess.TimeoutExpired:
            raise WriteError(f"OpenCode did not end within {_TIMEOUT_SECONDS} seconds.") from None
        if done.returncode:
            said = " ".join((done.stderr or done.stdout).split())[:_ERROR_CHARS]
            raise WriteError(f"`opencode {arguments[0]}` failed: {said}.")
        return done.stdout
