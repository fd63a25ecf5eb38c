"""Finds how an earlier session got past an error.

A session got past it if the command that failed then passed, after something was run or changed in
between, or if a command much like it passed at once. Where that is unclear, there is no fix: a
wrong note costs more than a missing one.
"""

import os
import re
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher
from typing import NamedTuple

from pipeline.error_lines import errors_in, is_specific
from sinks.history import History
from sinks.index import Selection
from sinks.rows import ABANDONED, FAILED, PRUNED, SessionRow, TurnRow
from sinks.tools.index import Term
from sinks.tools.uses import ToolUse, tool_turns, uses_of, with_texts

MEETINGS = 12  # how many of an error's latest occurrences are looked at
TURNS_AHEAD = 80  # the calls and results within which the command must pass
MAX_STEPS = 3  # with more in between, it is unclear which one helped
MAX_RETRIES = 2  # a changed command must be among the next few
SIMILAR = 0.6  # how much of its text it shares with the one that failed

_ALL_ERRORS = 200
_SEPARATOR = re.compile(r"&&|\|\||;|\n")
_REDIRECTION = re.compile(r"\s*\d?>&\d|\s*\d?>\s*/dev/null")
_OUTPUT_FILTER = re.compile(r"\s*\|\s*(?:head|tail|grep|tee|cat|less)\b.*")
_RUNS_TESTS = re.compile(r"\A\S+(?: run| -m)? (?:test|vet|lint|pytest)\b|\A(?:pytest|jest|rspec)\b")
_SOURCE_LINE = re.compile(r"\S+\.\w+[:(]\d+\S*: ")
_NAME = re.compile(r"\b\w*(?:[a-z][A-Z]|_)\w+|\b\w{4,}\Z")  # of several words, or the last word
_ONLY_LOOKS = re.compile(
    r"(?:cd|pwd|ls|cat|nl|head|tail|wc|grep|rg|find|tree|which|type|echo|printf|sleep|stat|file|diff"
    r"|sed -n|git (?:status|log|diff|show|blame|branch$)|\S+ (?:doc|help)|.* --(?:help|version))"
    r"(?![\w-])[^>]*\Z"
)


class Fix(NamedTuple):
    """How one session got past an error."""

    session: SessionRow
    failure: ToolUse
    error: str  # the line, as that session met it
    steps: list[ToolUse]  # the edits and commands in between; none if the command itself changed
    success: ToolUse


def find_fix(
    history: History, selection: Selection, command: str, errors: dict[str, str]
) -> Fix | None:
    """Return the latest fix, in the selected sessions, of the first of the errors that has one.

    `errors` is what `errors_in` found in the output of `command`.
    """
    index = history.tool_index()
    for key in errors:
        terms = [Term(word) for word in dict.fromkeys(key.split())]
        ids = index.containing(terms, selection, MEETINGS, failed=True)
        uses = uses_of(history, tool_turns(history, f"id {history.sql.among}", ids))
        for failure in sorted(with_texts(history, uses), key=lambda use: -use.turn.at):
            line = _errors_of(failure).get(key)
            if not (line and (is_specific(key) or _programs(command) & _programs(failure.command))):
                continue
            session = history.sessions_by_id([failure.turn.session]).get(failure.turn.session)
            later = _uses_after(history, failure.turn, selection.until)
            if session and (way := _way_past(failure, key, line, later)):
                return Fix(session, failure, line, *way)
    return None


def failures_in(history: History, session: int) -> list[ToolUse]:
    """Return a session's failed commands, without their text."""
    turns = tool_turns(history, f"session = ? AND flags & {FAILED} != 0", session)
    return [use for use in uses_of(history, turns) if use.command] if turns else []


def fixed_keys(history: History, failures: list[ToolUse]) -> set[str]:
    """Return the keys of the errors for which `find_fix` can find a fix among these failures."""
    keys: set[str] = set()
    for failure in with_texts(history, failures):
        if errors := {key: line for key, line in _errors_of(failure).items() if key not in keys}:
            later = list(_uses_after(history, failure.turn, until=None))
            keys.update(key for key, line in errors.items() if _way_past(failure, key, line, later))
    return keys


def in_project(history: History, projects: set[str], own_session: str) -> Selection:
    """Select the visible sessions of these projects, other than the caller's own."""
    places = [place for place in history.places() if place[0] in projects]
    own = [session.id for session in history.sessions("name = ?", own_session)]
    return Selection(places=places, without=[*own, *history.hidden_sessions])


def _uses_after(history: History, turn: TurnRow, until: int | None) -> Iterator[ToolUse]:
    """Yield the commands and edits that followed a turn, and whose results are known."""
    where = f"session = ? AND position > ? AND flags & {ABANDONED} = 0 ORDER BY position LIMIT ?"
    turns = tool_turns(history, where, turn.session, turn.position, TURNS_AHEAD)
    uses = uses_of(history, [each for each in turns if until is None or each.at < until])
    return with_texts(
        history,
        (
            use
            for use in uses
            if use.result and use.call and use.call.position > turn.position
            if use.command or use.edited
        ),
    )


def _way_past(
    failure: ToolUse, key: str, line: str, later: Iterable[ToolUse]
) -> tuple[list[ToolUse], ToolUse] | None:
    """Return what was done after a failure, and the command that then passed."""
    failed_parts = _parts(failure.command)
    steps: list[ToolUse] = []
    is_gone = False  # the command has failed again, but for another reason
    retries = 0
    for use in later:
        if use.edited:
            steps += [] if use.failed or is_gone else [use]
            continue
        errors = _errors_of(use)
        parts = _parts(use.command)
        # After a pipe, the exit status is that of the filter.
        has_passed = not (use.failed or use.turn.flags & PRUNED or _may_hide_failure(use, errors))
        if key in errors:  # a later meeting, which is tried before this one
            return None
        if failed_parts and set(failed_parts) <= set(parts):
            if not has_passed:
                is_gone = True
                continue
            if not steps and parts[0] not in failed_parts:  # it has a new first step
                return ([], use) if _shows_status(use, failure) else None
            telling = _telling_steps(steps, line)
            return (telling, use) if telling else None
        is_retry = not steps and retries < MAX_RETRIES and _is_variant(failure, use)
        if is_retry and has_passed and _shows_status(use, failure):
            return [], use
        retries += 1
        if has_passed and not is_gone and not all(map(_ONLY_LOOKS.match, parts)):
            steps.append(use)
    return None


def _telling_steps(steps: list[ToolUse], error: str) -> list[ToolUse]:
    """Return the steps that may have helped, or none if there are too many to tell."""
    named = [use for use in steps if any(os.path.basename(path) in error for path in use.edited)]
    changes = [use for use in steps if not _RUNS_TESTS.search(use.command or "")]
    if source := _SOURCE_LINE.match(error):  # an edit elsewhere must have a name from the error
        names = _NAME.findall(error, source.end())
        changes = [
            use for use in changes if use.command or any(name in use.call_text for name in names)
        ]
    steps = named or changes
    distinct = {tuple(use.edited) or use.command for use in steps}
    return steps if len(distinct) <= MAX_STEPS else []


def _errors_of(use: ToolUse) -> dict[str, str]:
    return errors_in(use.output, use.command, _ALL_ERRORS) if use.command else {}


def _may_hide_failure(use: ToolUse, errors: dict[str, str]) -> bool:
    command = use.command or ""
    return command.endswith("&") or ("|" in command and bool(errors or "FAIL" in use.output))


def _shows_status(use: ToolUse, failure: ToolUse) -> bool:
    """Return whether a changed command did not merely pass because a pipe was added."""
    return "|" in (failure.command or "") or not _OUTPUT_FILTER.search(use.command or "")


def _parts(command: str | None) -> list[str]:
    """Return the commands of a list, without what only arranges their output."""
    plain = (_REDIRECTION.sub("", part) for part in _SEPARATOR.split(command or ""))
    return [" ".join(words) for part in plain if (words := _OUTPUT_FILTER.sub("", part).split())]


def _programs(command: str | None) -> set[str]:
    """Return each program that a command runs, with its subcommand if it has one."""
    programs = set()
    for part in _parts(command):
        words = [word for word in part.split() if not re.match(r"\w+=", word)]
        subcommand = [word for word in words[1:2] if word.isalpha()]
        programs.add(" ".join([*map(os.path.basename, words[:1]), *subcommand]))
    return programs


def _is_variant(failure: ToolUse, use: ToolUse) -> bool:
    """Return whether a command tries what a failed one did, in another way."""
    before, after = (" ".join(_parts(each.command)) for each in (failure, use))
    only_looks = all(map(_ONLY_LOOKS.match, _parts(use.command)))
    if only_looks and not _programs(failure.command) <= _programs(use.command):
        return False
    return SequenceMatcher(None, before, after, autojunk=False).ratio() >= SIMILAR
