"""Derives a tool call's effects from its name and arguments.

Agents use many of the same names, so one table serves them all.
"""

import os
import shlex
from typing import Any

from pipeline.edits import PATCH_KEYS, PATH_KEYS, patched_files
from pipeline.github import fetched_by_command, fetched_by_tool
from pipeline.model import Effect

# Names are compared in lower case and without underscores.
_SHELLS = frozenset({
    "bash", "exec", "execcommand", "localshellcall", "powershell", "runcommand", "runshellcommand",
    "runterminalcmd", "runterminalcommand", "shell", "shellcommand",
})  # fmt: skip
_EDITORS = frozenset({
    "create", "createfile", "delete", "deletefile", "edit", "editfile", "editnotebook", "multiedit",
    "multireplacefilecontent", "multistrreplace", "notebookedit", "replace", "replacefilecontent",
    "searchreplace", "strreplace", "strreplacebasededittool", "strreplaceeditor", "write",
    "writefile", "writetofile",
})  # fmt: skip
_PATCHERS = frozenset({"applypatch", "patch"})

COMMAND_KEYS = ("command", "cmd", "CommandLine")
_BACKGROUND_KEYS = ("run_in_background", "is_background", "background")


def is_shell(tool: str) -> bool:
    return tool.lower().replace("_", "") in _SHELLS


def effects_of(key: int, tool: str, arguments: Any) -> list[Effect]:
    """Return the effects of the call that is the turn `key`.

    What a shell command does to files is not known.
    """
    given = arguments if isinstance(arguments, dict) else {"input": arguments}
    name = tool
    tool = name.lower().replace("_", "")
    if tool in _SHELLS and (command := command_line(_first(given, COMMAND_KEYS))):
        if "apply_patch" in command and (edits := _patch_effects(key, command, given)):
            return edits
        if _is_in_background(given):
            command += " &"  # its result says only that it started
        return effects_of_command(key, command)
    if tool in _PATCHERS and isinstance(patch := _first(given, PATCH_KEYS), str):
        return _patch_effects(key, patch, given)
    if tool in _EDITORS and given.get("command") != "view":
        path = _first(given, PATH_KEYS)
        return [Effect(key, "edit", path)] if isinstance(path, str) else []
    return [Effect(key, "fetch", item) for item in fetched_by_tool(name, given)]


def effects_of_command(key: int, command: str, failed: bool | None = None) -> list[Effect]:
    """Return the effects of a shell command: its run, and any GitHub fetches."""
    fetches = [Effect(key, "fetch", item, failed) for item in fetched_by_command(command)]
    return [Effect(key, "run", command, failed), *fetches]


def command_line(command: Any) -> str:
    """Return a command as it would be typed, whether it came as a line or a list of words."""
    if not isinstance(command, list):
        return command if isinstance(command, str) else ""
    words = list(map(str, command))
    return words[2] if len(words) == 3 and words[1] in ("-c", "-lc") else shlex.join(words)


def _is_in_background(arguments: dict[str, Any]) -> bool:
    return _first(arguments, _BACKGROUND_KEYS) is True or arguments.get("mode") == "async"


def _first(arguments: dict[str, Any], keys: tuple[str, ...]) -> Any:
    for key in keys:
        if value := arguments.get(key):
            return value
    return None


def _patch_effects(key: int, patch: str, arguments: dict[str, Any]) -> list[Effect]:
    folder = str(arguments.get("workdir") or "")
    return [Effect(key, "edit", os.path.join(folder, path)) for path in patched_files(patch)]
