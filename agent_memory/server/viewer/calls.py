"""Turns a tool call into the command, edit or patch that the viewer shows."""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from agent_memory.core.text import one_line
from pipeline.calls import ToolCall
from pipeline.edits import PATCH_KEYS, PATH_KEYS
from sources.effects import COMMAND_KEYS, command_line
from sources.values import as_text, decode_arguments, mapping, sequence

SUMMARY_CHARS = 200

_OLD_TEXT_KEYS = ("old_string", "old_str", "oldString", "old_text", "oldText", "TargetContent")
_NEW_TEXT_KEYS = ("new_string", "new_str", "newString", "new_text", "newText", "ReplacementContent")
_FILE_TEXT_KEYS = ("content", "contents", "file_text", "CodeContent")
_MULTI_EDIT_KEYS = ("edits", "ReplacementChunks")
_SUBJECT_KEYS = (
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
    *_OLD_TEXT_KEYS,
    *_NEW_TEXT_KEYS,
    *_FILE_TEXT_KEYS,
    *_MULTI_EDIT_KEYS,
    *_SUBJECT_KEYS,
    *PATCH_KEYS,
    *_COMMAND_OPTIONS,
    *_EDIT_OPTIONS,
)
_ARGUMENT = re.compile(rf"^({'|'.join(_KEYS)}): ", re.MULTILINE)
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: *(.+)", re.MULTILINE)


class Part(NamedTuple):
    """One block of a call as it is shown."""

    form: Literal["code", "change", "patch", "arguments"]
    text: str
    language: str = ""  # or a file's path
    old: str = ""  # what a change replaces


@dataclass(frozen=True)
class Call:
    """A tool call: the tool's name, a line that sums it up, and the blocks to show."""

    tool: str
    summary: str
    parts: list[Part]


def read_call(call: ToolCall, directory: str | None = None) -> Call:
    """Return a call as it is shown. Paths in the summary are made relative to `directory`."""
    subject, parts = _subject_and_parts(call.arguments)
    subject = subject[: 2 * SUMMARY_CHARS]
    if directory:
        subject = subject.replace(f"{directory}/", "")
    summary = one_line(subject)[:SUMMARY_CHARS]
    return Call(tool=one_line(call.tool[:SUMMARY_CHARS]), summary=summary, parts=parts)


def _subject_and_parts(arguments: Any) -> tuple[str, list[Part]]:
    """Read the arguments as a patch, an edit or a command, or else leave them as they are."""
    if not isinstance(arguments, dict):
        arguments = {} if arguments is None else {"": arguments}
    given = dict(arguments)
    for key in ("", *PATCH_KEYS, *COMMAND_KEYS):
        patch = _patch_in(given.get(key))
        if patched := _PATCHED.findall(patch):
            del given[key]
            return ", ".join(patched), [Part("patch", patch, patched[0]), *_argument_parts(given)]

    if path := _pop_first(dict(given), PATH_KEYS):
        if changes := list(_pop_changes(given, path)):
            _pop_first(given, PATH_KEYS)
            return path, changes + _argument_parts(given)
    elif name := next((key for key in COMMAND_KEYS if given.get(key)), None):
        command = given.pop(name)
        line = command_line(command) or as_text(command)
        return line, [Part("code", line, language="bash"), *_argument_parts(given)]

    first_line, _, _ = _pop_first(dict(arguments), _SUBJECT_KEYS).partition("\n")
    parts = _argument_parts(arguments)
    return first_line or "".join(part.text for part in parts), parts


def _patch_in(value: Any) -> str:
    """Return the patch that an argument is, or "". A command that only contains one is not one."""
    match value:
        case str(patch) | ["apply_patch", str(patch)] if patch.lstrip().startswith("*** "):
            return patch
    return ""


def _pop_first(given: dict[str, Any], keys: tuple[str, ...]) -> str:
    """Remove the first of these arguments that is not null, and return it as text, or else ""."""
    return next((as_text(given.pop(key)) for key in keys if given.get(key) is not None), "")


def _pop_changes(given: dict[str, Any], path: str) -> Iterator[Part]:
    """Yield the changes that an edit makes, and remove their arguments from `given`."""
    present = {key for key, value in given.items() if value is not None}
    if present.intersection(_OLD_TEXT_KEYS) and present.intersection(_NEW_TEXT_KEYS):
        new = _pop_first(given, _NEW_TEXT_KEYS)
        yield Part("change", new, language=path, old=_pop_first(given, _OLD_TEXT_KEYS))
    elif present.intersection(_FILE_TEXT_KEYS):
        yield Part("change", _pop_first(given, _FILE_TEXT_KEYS), language=path)
    elif key := next((key for key in _MULTI_EDIT_KEYS if key in present), None):
        edits = sequence(decode_arguments(given[key]))
        parts = [part for edit in edits for part in _pop_changes(dict(mapping(edit)), path)]
        if edits and len(parts) == len(edits):
            del given[key]
            yield from parts


def _argument_parts(given: dict[str, Any]) -> list[Part]:
    lines = (f"{key}: {as_text(value)}" if key else as_text(value) for key, value in given.items())
    text = "\n".join(lines).strip()
    return [Part("arguments", text)] if text else []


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
    if seen.isdisjoint((*_OLD_TEXT_KEYS, *_NEW_TEXT_KEYS, *_FILE_TEXT_KEYS)):
        return True
    lacking = (
        [PATH_KEYS, _OLD_TEXT_KEYS, _NEW_TEXT_KEYS]
        if seen.isdisjoint(_FILE_TEXT_KEYS)
        else [PATH_KEYS]
    )
    return key in _EDIT_OPTIONS or any(key in keys and seen.isdisjoint(keys) for keys in lacking)
