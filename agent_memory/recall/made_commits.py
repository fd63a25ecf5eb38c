"""Finds the commits that sessions made, in their git commands and the output."""

import re
from collections.abc import Collection
from typing import NamedTuple

from agent_memory.recall.file_edits import NO_LIMIT
from agent_memory.recall.shell_edits import read_call
from agent_memory.recall.writes import recent_sessions
from pipeline.clock import HOUR, MINUTE
from sinks.history import History, ref_of
from sinks.rows import INHERITED, MAX_TARGET, SessionRow
from sources.changes.calls import commands_of

RECENT_COMMANDS = 30
MAX_COMMANDS = 300

_LONGEST_RUN = HOUR  # of a command whose end has no time of its own
_WORD = r"""(?:"[^"]*"|'[^']*'|[^\s"'])++"""
_COMMITS = re.compile(rf"\bgit\b(?: +-[Cc] +{_WORD}| +--?[\w=-]+)* +(commit|revert)(?![\w-])")
# As git prints it: `[main (root-commit) 1a2b3c4] Subject`. The output may be inside JSON.
_SUMMARY = re.compile(r"\[[^\[\]\n]+ ([0-9a-f]{7,64})\] ((?:(?!\\n).)*)")


class MadeCommit(NamedTuple):
    """A `git commit` or `git revert` that a session ran."""

    ref: str
    at: int
    ended_at: int
    command: str
    id: str  # the start of the commit's hash, or empty if git printed none
    subject: str  # as git printed it


def recent_commits(history: History, projects: Collection[str], until: int) -> list[MadeCommit]:
    """Return the last commits that sessions of some projects made up to a time, oldest first."""
    return _commits(history, recent_sessions(history, projects, until), until, RECENT_COMMANDS)


def commits_around(history: History, at: int) -> list[MadeCommit]:
    """Return the last commits of the sessions that were active at a time, in any project."""
    active = history.sessions("started_at <= ? AND updated_at >= ?", at + MINUTE, at - MINUTE)
    return _commits(history, {each.id: each for each in active}, at + MINUTE, RECENT_COMMANDS)


def commits_made_by(history: History, session: SessionRow) -> list[MadeCommit]:
    """Return the commits that a session and its sub-agents made, oldest first."""
    family = {each.id: each for each in history.with_subagents([session])}
    return _commits(history, family, NO_LIMIT, MAX_COMMANDS)


def _commits(
    history: History, sessions: dict[int, SessionRow], until: int, limit: int
) -> list[MadeCommit]:
    # An effect has only the start of a long command, which may write a file and then commit it.
    signs = (" commit", " revert", "git add", "<<")
    runs = [
        run
        for run in history.effects.latest_containing("run", signs, sessions, until, limit)
        if (_COMMITS.search(run.target) or len(run.target) >= MAX_TARGET)
        and not run.call.flags & INHERITED
    ]
    commits = []
    for run in {run.call.id: run for run in runs}.values():
        result = history.effects.result_of(run.call)
        text, *output = (text for _, text in history.texts(filter(None, [run.call, result])))
        command = "\n".join(commands_of(read_call(run.call, text))) or run.target
        if not (start := _COMMITS.search(command)):
            continue
        printed = _SUMMARY.findall("".join(output))
        if start[1] == "commit" and not (printed or history.effects.has_failed(run)):
            printed = [("", "")]
        ref = ref_of(sessions[run.call.session], run.call)
        at = run.call.at
        ended_at = result.at if result and result.at > at else at + _LONGEST_RUN
        commits += [
            MadeCommit(ref, at, ended_at, command[start.start() :], *each) for each in printed
        ]
    return commits
