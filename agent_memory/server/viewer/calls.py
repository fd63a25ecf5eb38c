"""Turns a tool call into the command, edit or patch that the viewer shows."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple

from agent_memory.core.text import one_line
from pipeline.calls import ToolCall
from pipeline.edits import PATCH_KEYS, PATH_KEYS
from sources.call_arguments import (
    FILE_TEXT_KEYS,
    MULTI_EDIT_KEYS,
    NEW_TEXT_KEYS,
    OLD_TEXT_KEYS,
    SUBJECT_KEYS,
)
from sources.effects import COMMAND_KEYS, command_line
from sources.values import as_text, decode_arguments, mapping, sequence

SUMMARY_CHARS = 200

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
    names_a_file: bool  # the summary is a path, whose end matters most


def read_call(call: ToolCall, directory: str | None = None) -> Call:
    """Return a call as it is shown. Paths in the summary are made relative to `directory`."""
    subject, parts = _subject_and_parts(call.arguments)
    arguments = dict(mapping(call.arguments))
    is_edit = any(part.form in ("change", "patch") for part in parts)
    names_a_file = is_edit or subject == _pop_first(arguments, (*PATH_KEYS, "AbsolutePath"))
    subject = subject[: 2 * SUMMARY_CHARS]
    if directory:
        subject = subject.replace(f"{directory}/", "")
    summary = one_line(subject)[:SUMMARY_CHARS]
    tool = one_line(call.tool[:SUMMARY_CHARS])
    return Call(tool=tool, summary=summary, parts=parts, names_a_file=names_a_file)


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

    first_line, _, _ = _pop_first(dict(arguments), SUBJECT_KEYS).partition("\n")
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
    if present.intersection(OLD_TEXT_KEYS) and present.intersection(NEW_TEXT_KEYS):
        new = _pop_first(given, NEW_TEXT_KEYS)
        yield Part("change", new, language=path, old=_pop_first(given, OLD_TEXT_KEYS))
    elif present.intersection(FILE_TEXT_KEYS):
        yield Part("change", _pop_first(given, FILE_TEXT_KEYS), language=path)
    elif key := next((key for key in MULTI_EDIT_KEYS if key in present), None):
        edits = sequence(decode_arguments(given[key]))
        parts = [part for edit in edits for part in _pop_changes(dict(mapping(edit)), path)]
        if edits and len(parts) == len(edits):
            del given[key]
            yield from parts


def _argument_parts(given: dict[str, Any]) -> list[Part]:
    lines = (f"{key}: {as_text(value)}" if key else as_text(value) for key, value in given.items())
    text = "\n".join(lines).strip()
    return [Part("arguments", text)] if text else []
