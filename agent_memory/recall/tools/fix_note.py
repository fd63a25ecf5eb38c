"""Words an earlier session's fix as one line of quotation for an agent."""

import os
from collections.abc import Iterator

from agent_memory.core.budget import BYTES_PER_TOKEN, size
from agent_memory.core.stop_words import STOP_WORDS
from agent_memory.core.text import to_json
from agent_memory.core.times import local_time
from agent_memory.recall.tools.fixes import Fix
from agent_memory.recall.tools.steps import shorten
from pipeline.refs import QUOTATION_NOTICE
from sinks.calls import stored_call
from sinks.history import ref_of
from sinks.tools.excerpts import words
from sources.changes.calls import call_changes

MAX_BYTES = 80 * BYTES_PER_TOKEN  # under 100 tokens, with room for the many that a path takes

_LONGEST = 170  # characters of one quoted part
_SHORTEST = 6


def fix_note(fix: Fix) -> str:
    """Return the note, with its quoted parts cut until it fits."""
    for length in range(_LONGEST, _SHORTEST, -4):
        note = _note(fix, length)
        if size(note) <= MAX_BYTES:
            break
    return note


def _note(fix: Fix, length: int) -> str:
    def quote(text: str, share: float = 1) -> str:
        return to_json(shorten(text, max(_SHORTEST, int(length * share))))

    passed = fix.success.command or ""
    if fix.steps:
        done = [
            f"{verb} {quote(what)}" + (f" (added {quote(added)})" if added else "")
            for verb, what, added in _actions(fix)
        ]
        how = f"It {', '.join(done)}, and then {quote(passed, 0.5)} passed."
    else:
        how = f"It ran {quote(passed)} instead, which passed."
    day = local_time(fix.failure.turn.at, "%Y-%m-%d")
    ref = ref_of(fix.session, fix.failure.turn)
    error = quote(_message(fix.error), 0.4)
    return f"{QUOTATION_NOTICE} a session met {error} on {day} ({ref}). {how}"


def _message(error: str) -> str:
    """Return an error line without the place that it starts with, which the agent can see."""
    place, _, message = error.partition(": ")
    return message if message and " " not in place and ":" in place else error


def _actions(fix: Fix) -> Iterator[tuple[str, str, str]]:
    """Yield a verb, its object, and for a lone file the line that was most likely its fix."""
    distinct = dict.fromkeys((tuple(use.edited), use.command or "") for use in fix.steps)
    for files, command in distinct:
        if files:
            added = _added_line(fix) if len(distinct) == 1 else ""
            yield "edited", ", ".join(map(os.path.basename, files)), added
        else:
            yield "ran", command, ""


def _added_line(fix: Fix) -> str:
    """Return the added line that has most of the error's words, or else the first that is code."""
    added = []
    for edit in fix.steps:
        call = edit.call and stored_call(edit.call, edit.call_text)
        for change in call_changes(call) if call else ():
            old = {line.strip() for line in change.old.splitlines()}
            added += [line for line in map(str.strip, change.new.splitlines()) if line not in old]
    of_error = set(words(_message(fix.error))) - STOP_WORDS
    return max(
        filter(words, added),
        key=lambda line: (len(of_error.intersection(words(line))), line[0] not in "#/"),
        default="",
    )
