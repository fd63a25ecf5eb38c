"""The names that agents give to a tool call's arguments, and how to find them in plain text."""

import re
from collections.abc import Set
from typing import Any

from pipeline.calls import ToolCall
from pipeline.edits import PATCH_KEYS, PATH_KEYS
from sources.effects import COMMAND_KEYS
from sources.values import decode_arguments, sequence

OLD_TEXT_KEYS = ("old_string", "old_str", "oldString", "old_text", "oldText", "TargetContent")
NEW_TEXT_KEYS = ("new_string", "new_str", "newString", "new_text", "newText", "ReplacementContent")
FILE_TEXT_KEYS = ("content", "contents", "file_text", "CodeContent", "new_source", "code_edit")
MULTI_EDIT_KEYS = ("edits", "ReplacementChunks")
SUBJECT_KEYS = (
    *COMMAND_KEYS, "pattern", "glob_pattern", "query", "url", *PATH_KEYS, "AbsolutePath",
    "description", "prompt", "Prompt", "task",
)  # fmt: skip
_COMMAND_OPTIONS = (
    "timeout", "timeout_ms", "workdir", "run_in_background", "background", "yield_time_ms",
    "max_output_tokens", "Cwd", "WaitMsBeforeAsync",
)  # fmt: skip
_EDIT_OPTIONS = (
    "replace_all", "replaceAll", "instruction", "Instruction", "Description", "StartLine",
    "EndLine", "AllowMultiple", "Overwrite", "toolAction", "toolSummary",
)  # fmt: skip
_KEYS = (
    *OLD_TEXT_KEYS,
    *NEW_TEXT_KEYS,
    *FILE_TEXT_KEYS,
    *MULTI_EDIT_KEYS,
    *SUBJECT_KEYS,
    *PATCH_KEYS,
    *_COMMAND_OPTIONS,
    *_EDIT_OPTIONS,
)
_ARGUMENT = re.compile(rf"^({'|'.join(_KEYS)}): ", re.MULTILINE)


def guess_call(text: str) -> ToolCall:
    """Guess the arguments of a call that was stored without structure.

    Nothing in its text is escaped, so a line of a long value can look like an argument. Only the
    arguments that this module names can end one.
    """
    tool, _, body = text.partition("\n")
    given: dict[str, Any] = _split_arguments(body)
    if not given[""]:
        del given[""]
    for key in given.keys() & COMMAND_KEYS:
        given[key] = sequence(decode_arguments(given[key])) or given[key]
    return ToolCall(tool, given)


def _split_arguments(body: str) -> dict[str, str]:
    """Return the arguments by name. Text before the first known one has the name ""."""
    starts = {"": (0, 0)}
    for found in _ARGUMENT.finditer(body):
        if found[1] not in starts and _may_follow(starts.keys(), found[1]):
            starts[found[1]] = found.span()
    ends = [start for start, _ in starts.values()][1:]
    spans = zip(starts.items(), [*ends, len(body)], strict=True)
    return {key: body[start:end].removesuffix("\n") for (key, (_, start)), end in spans}


def _may_follow(seen: Set[str], key: str) -> bool:
    """Return whether a line that starts with `key` begins a new argument.

    Once a file's text has begun, only an argument that the edit still lacks can end it. A command
    may hold a file's text too, so no argument of an edit can end a command.
    """
    if not seen.isdisjoint(COMMAND_KEYS) and seen.isdisjoint(PATH_KEYS):
        return key in (*_COMMAND_OPTIONS, "description")
    if seen.isdisjoint((*OLD_TEXT_KEYS, *NEW_TEXT_KEYS, *FILE_TEXT_KEYS)):
        return True
    lacking = (
        [PATH_KEYS, OLD_TEXT_KEYS, NEW_TEXT_KEYS]
        if seen.isdisjoint(FILE_TEXT_KEYS)
        else [PATH_KEYS]
    )
    return key in _EDIT_OPTIONS or any(key in keys and seen.isdisjoint(keys) for keys in lacking)
