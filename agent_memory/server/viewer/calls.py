"""Parses a stored tool call into the command, edit or patch that the viewer shows.

A call is stored as the tool's name and then `argument: value` lines, with nothing escaped. So a
line of a long value can look like an argument, and only the arguments named here end one.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agent_memory.core.text import one_line
from pipeline.edits import PATCH_KEYS, PATH_KEYS
from sources.effects import COMMAND_KEYS, command_line
from sources.values import decode_arguments, mapping, sequence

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


def read_call(text: str, directory: str | None = None) -> Call:
    """Parse a stored tool call. Paths in the summary are made relative to `directory`."""
    tool, _, body = text.partition("\n")
    subject, parts = _subject_and_parts(body)
    subject = subject[: 2 * SUMMARY_CHARS]
    if directory:
        subject = subject.replace(f"{directory}/", "")
    summary = one_line(subject)[:SUMMARY_CHARS]
    return Call(tool=one_line(tool[:SUMMARY_CHARS]), summary=summary, parts=parts)


def _subject_and_parts(body: str) -> tuple[str, list[Part]]:
    """Read the arguments as a patch, an edit or a command, or else leave them as they are."""
    if patched := _PATCHED.findall(body):
        patch = re.sub(r"\A\w+: (?=\*\*\* Begin Patch)", "", body)
        return ", ".join(patched), [Part("patch", patch, language=patched[0])]

    given = _split_arguments(body)
    path = _pop_first(dict(given), PATH_KEYS)
    if path:
        if changes := list(_pop_changes(given, path)):
            _pop_first(given, PATH_KEYS)
            return path, changes + _argument_parts(given)
    elif command := _pop_first(given, COMMAND_KEYS):
        line = command_line(decode_arguments(command)) or command
        return line, [Part("code", line, language="bash"), *_argument_parts(given)]

    subject = _pop_first(_split_arguments(body), _SUBJECT_KEYS) or ""
    first_line, _, _ = subject.partition("\n")
    return first_line or body, [Part("arguments", body)] if body else []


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

    Once a file's text has begun, only an argument that the edit still lacks can end it.
    """
    if seen.isdisjoint((*_OLD_TEXT_KEYS, *_NEW_TEXT_KEYS, *_FILE_TEXT_KEYS)):
        return True
    lacking = (
        [PATH_KEYS, _OLD_TEXT_KEYS, _NEW_TEXT_KEYS]
        if seen.isdisjoint(_FILE_TEXT_KEYS)
        else [PATH_KEYS]
    )
    return key in _EDIT_OPTIONS or any(key in keys and seen.isdisjoint(keys) for keys in lacking)


def _pop_first(given: dict[str, str], keys: tuple[str, ...]) -> str | None:
    """Remove and return the first of these arguments that is given."""
    return next((given.pop(key) for key in keys if key in given), None)


def _pop_changes(given: dict[str, str], path: str) -> Iterator[Part]:
    """Yield the changes that an edit makes, and remove their arguments from `given`."""
    if given.keys() & _OLD_TEXT_KEYS and given.keys() & _NEW_TEXT_KEYS:
        new = _pop_first(given, _NEW_TEXT_KEYS) or ""
        yield Part("change", new, language=path, old=_pop_first(given, _OLD_TEXT_KEYS) or "")
    elif given.keys() & _FILE_TEXT_KEYS:
        yield Part("change", _pop_first(given, _FILE_TEXT_KEYS) or "", language=path)
    elif key := next((key for key in _MULTI_EDIT_KEYS if key in given), None):
        edits = [mapping(each) for each in sequence(decode_arguments(given[key]))]
        parts: list[Part] = []
        for edit in edits:
            parts += _pop_changes({name: str(value) for name, value in edit.items()}, path)
        if edits and len(parts) == len(edits):
            del given[key]
            yield from parts


def _argument_parts(given: dict[str, str]) -> list[Part]:
    text = "\n".join(f"{key}: {value}" if key else value for key, value in given.items()).strip()
    return [Part("arguments", text)] if text else []
