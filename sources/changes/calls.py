"""Reads the changes that a call to any agent's edit, write, patch or shell tool spells out."""

import os
from collections.abc import Iterator
from typing import Any

from pipeline.calls import ToolCall
from pipeline.edits import PATCH_KEYS, PATH_KEYS
from sources.call_arguments import FILE_TEXT_KEYS, MULTI_EDIT_KEYS, NEW_TEXT_KEYS, OLD_TEXT_KEYS
from sources.changes.commands import command_changes
from sources.changes.patches import TextChange, patch_changes
from sources.codex.scripts import commands_in, strings_in
from sources.effects import COMMAND_KEYS, command_line, is_shell
from sources.values import decode_arguments, mapping, sequence

_FOLDER_KEYS = ("workdir", "Cwd", "cwd", "dir_path", "directory", "working_directory")


def call_changes(call: ToolCall) -> list[TextChange]:
    """Return the changes that a call makes. Paths are relative to the session's directory."""
    given = _arguments_of(call)
    if is_shell(call.tool):
        changes = [each for command in commands_of(call) for each in command_changes(command)]
        if not changes or "" in given:
            changes += patch_changes("\n".join(_patch_texts(given)))
    else:
        patch = _first_text(given, ("", *PATCH_KEYS, "diff"))
        changes = [*patch_changes(patch)] or [*_edit_changes(given, _first_text(given, PATH_KEYS))]
    folder = _first_text(given, _FOLDER_KEYS)
    return [
        change._replace(
            path=change.path and os.path.join(folder, change.path),
            moved_from=change.moved_from and os.path.join(folder, change.moved_from),
        )
        for change in changes
    ]


def commands_of(call: ToolCall) -> list[str]:
    """Return the whole command of a call to a shell, or each command that its script runs."""
    given = _arguments_of(call)
    if command := next((given[key] for key in COMMAND_KEYS if given.get(key)), None):
        return [command_line(command)]
    return commands_in(_first_text(given, ("",)))


def _arguments_of(call: ToolCall) -> dict[str, Any]:
    """Return the arguments by name. A single value that has no name is under ""."""
    return call.arguments if isinstance(call.arguments, dict) else {"": call.arguments}


def _patch_texts(given: dict[str, Any]) -> list[str]:
    """Return the strings in which a script, or a command's list of words, may hold a patch."""
    words = [word for key in COMMAND_KEYS for word in sequence(given.get(key))]
    return [*map(str, words), *strings_in(_first_text(given, ("",)))]


def _edit_changes(given: dict[str, Any], path: str) -> Iterator[TextChange]:
    old = _first_text(given, OLD_TEXT_KEYS)
    new = _first_text(given, (*NEW_TEXT_KEYS, *FILE_TEXT_KEYS, "insert_text"))
    if old or new:
        yield TextChange(path, old, new)
    for key in MULTI_EDIT_KEYS:
        for edit in sequence(decode_arguments(given.get(key))):
            yield from _edit_changes(mapping(edit), path)


def _first_text(given: dict[str, Any], keys: tuple[str, ...]) -> str:
    texts = (given.get(key) for key in keys)
    return next((text for text in texts if text and isinstance(text, str)), "")
