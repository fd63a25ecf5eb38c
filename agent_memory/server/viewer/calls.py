"""A stored tool call, read back into what it asked for.

It is stored as the tool's name and then `argument: value` lines, with nothing escaped. So a line
of a long value can look like an argument, and only the arguments named here end one.
"""

import re
from collections.abc import Iterator, Set
from dataclasses import dataclass
from typing import Literal, NamedTuple

from agent_memory.core.text import one_line
from pipeline.edits import PATCH_KEYS, PATH_KEYS
from sources.effects import COMMAND_KEYS, command_line
from sources.values import decoded, mapping, sequence

SUMMARY_CHARS = 200

_OLD = ("old_string", "old_str", "oldString", "old_text", "oldText", "TargetContent")
_NEW = ("new_string", "new_str", "newString", "new_text", "newText", "ReplacementContent")
_WHOLE = ("content", "contents", "file_text", "CodeContent")
_SEVERAL = ("edits", "ReplacementChunks")
_SUBJECTS = (
    *COMMAND_KEYS, "pattern", "glob_pattern", "query", "url", *PATH_KEYS, "AbsolutePath",
    "description", "prompt", "Prompt", "task",
)  # fmt: skip
_OF_A_COMMAND = (
    "timeout", "timeout_ms", "workdir", "run_in_background", "background", "yield_time_ms",
    "max_output_tokens", "Cwd", "WaitMsBeforeAsync",
)  # fmt: skip
_OF_AN_EDIT = (
    "replace_all", "replaceAll", "instruction", "Instruction", "Description", "StartLine",
    "EndLine", "AllowMultiple", "Overwrite", "toolAction", "toolSummary",
)  # fmt: skip
_KEYS = (*_OLD, *_NEW, *_WHOLE, *_SEVERAL, *_SUBJECTS, *PATCH_KEYS, *_OF_A_COMMAND, *_OF_AN_EDIT)
_ARGUMENT = re.compile(rf"^({'|'.join(_KEYS)}): ", re.MULTILINE)
_PATCHED = re.compile(r"^\*\*\* (?:Add|Update|Delete) File: *(.+)", re.MULTILINE)


class Part(NamedTuple):
    form: Literal["code", "change", "patch", "arguments"]
    text: str
    language: str = ""  # or a file's path
    old: str = ""  # what a change replaces


@dataclass(frozen=True)
class Call:
    tool: str
    summary: str
    parts: list[Part]


def read_call(text: str, directory: str | None = None) -> Call:
    """Paths in the summary are relative to `directory`."""
    tool, _, body = text.partition("\n")
    given = _arguments(body)
    path = _take(dict(given), PATH_KEYS) or ""
    if patched := _PATCHED.findall(body):
        patch = re.sub(r"\A\w+: (?=\*\*\* Begin Patch)", "", body)
        subject, parts = ", ".join(patched), [Part("patch", patch, patched[0])]
    elif path and (parts := list(_changes(given, path))):
        subject = _take(given, PATH_KEYS) or path
        parts += _listed(given)
    elif (command := _take(given, COMMAND_KEYS)) and not path:
        subject = command_line(decoded(command)) or command
        parts = [Part("code", subject, "bash"), *_listed(given)]
    else:
        subject = (_take(_arguments(body), _SUBJECTS) or "").partition("\n")[0] or body
        parts = [Part("arguments", body)] * bool(body)
    subject = subject[: 2 * SUMMARY_CHARS]
    subject = subject.replace(f"{directory}/", "") if directory else subject
    return Call(one_line(tool[:SUMMARY_CHARS]), one_line(subject)[:SUMMARY_CHARS], parts)


def _arguments(body: str) -> dict[str, str]:
    """What comes before the first known one has no name."""
    starts = {"": (0, 0)}
    for found in _ARGUMENT.finditer(body):
        if found[1] not in starts and _may_follow(starts.keys(), found[1]):
            starts[found[1]] = found.span()
    ends = [start for start, _ in starts.values()][1:]
    spans = zip(starts.items(), [*ends, len(body)], strict=True)
    return {key: body[start:end].removesuffix("\n") for (key, (_, start)), end in spans}


def _may_follow(seen: Set[str], key: str) -> bool:
    """Once a file's text has begun, only what an edit still lacks can end it."""
    if seen.isdisjoint((*_OLD, *_NEW, *_WHOLE)):
        return True
    lacking = [PATH_KEYS, _OLD, _NEW] if seen.isdisjoint(_WHOLE) else [PATH_KEYS]
    return key in _OF_AN_EDIT or any(key in keys and seen.isdisjoint(keys) for keys in lacking)


def _take(given: dict[str, str], keys: tuple[str, ...]) -> str | None:
    return next((given.pop(key) for key in keys if key in given), None)


def _changes(given: dict[str, str], path: str) -> Iterator[Part]:
    """Those that it finds are taken out of `given`."""
    if given.keys() & _OLD and given.keys() & _NEW:
        yield Part("change", _take(given, _NEW) or "", path, _take(given, _OLD) or "")
    elif (whole := _take(given, _WHOLE)) is not None:
        yield Part("change", whole, path)
    elif key := next((key for key in _SEVERAL if key in given), None):
        edits = [mapping(each) for each in sequence(decoded(given[key]))]
        parts = [p for each in edits for p in _changes({k: str(v) for k, v in each.items()}, path)]
        if len(parts) == len(edits) > 0:
            del given[key]
            yield from parts


def _listed(given: dict[str, str]) -> list[Part]:
    text = "\n".join(f"{key}: {value}" if key else value for key, value in given.items()).strip()
    return [Part("arguments", text)] * bool(text)
