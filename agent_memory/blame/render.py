"""Puts an attribution into words, for the terminal, an agent, a pull request and JSON."""

import re
from collections.abc import Iterator
from itertools import groupby

from agent_memory.blame.attribution import Attribution, CreditedRequest, CreditedSession
from agent_memory.blame.repository import Commit
from agent_memory.blame.writers import Evidence
from agent_memory.core.text import format_count, one_line
from agent_memory.core.times import local_time, rfc3339

RANGES_SHOWN = 6
PATHS_SHOWN = 4
COMMITS_SHOWN = 3
MARKDOWN_REQUESTS = 3  # of each session
MARKDOWN_CHARS = 240

_EVIDENCE: dict[Evidence, str] = {
    "edit": "its edit has this text",
    "command": "its shell command has this text",
    "redacted": "its edit has this text, apart from a value that was redacted",
    "part": "its edit replaced a part of the line",
    "rearranged": "its edit moved or indented this text",
    "neighbours": "it wrote the text around a short line",
    "removal": "its edit removed this text",
    "hash": "its git command printed the commit's hash",
    "message": "its `git commit` has the same message and time",
    "subject": "it wrote the commit's subject shortly before",
    "delegated": "a sub-agent with no transcript had this file or this commit as its task",
    "file": "its shell command deleted or renamed the file",
}
_DECORATION = re.compile(r"\*\*|`+|^#+ ", re.MULTILINE)
_MARKDOWN_SYNTAX = re.compile(r"[\\`*_\[\]<>&|~#$!]")
_LINKED = re.compile(r"@(?=\w)|:(?=//)|(?<=\bwww)\.")


def what_it_wrote(change: CreditedRequest, with_lines: bool) -> str:
    """Return the lines that a request led to, by number or else by file."""
    what = _lines_text(change, with_lines)
    return f"{what} (rewound)" if change.abandoned else what


def _lines_text(change: CreditedRequest, with_lines: bool) -> str:
    if not change.lines:
        if change.made_by:
            return "made the commit"
        return "deleted or renamed a file" if "file" in change.evidence else "proposed the commit"
    if with_lines:
        ranges = [str(a) if a == b else f"{a}-{b}" for a, b in line_ranges(change)]
        return f"{'line' if len(change.lines) == 1 else 'lines'} {_some(ranges, RANGES_SHOWN)}"
    return f"{format_count(len(change.lines), 'line')} in {_some(change.paths, PATHS_SHOWN)}"


def line_ranges(change: CreditedRequest) -> list[tuple[int, int]]:
    """Return the first and last number of each run of a request's lines, counted from 1."""
    numbers = sorted({line.line + 1 for line in change.lines})
    runs = groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])
    return [(run[0][1], run[-1][1]) for run in (list(each) for _, each in runs)]


def share_text(attribution: Attribution, session: CreditedSession) -> str:
    """Return a session's share of the lines, such as "12 of 20 lines (60%)"."""
    total = format_count(attribution.lines, "line")
    return f"{session.lines:,} of {total} ({attribution.share(session):.0%})"


def conversation(change: CreditedRequest) -> list[tuple[str, str]]:
    """Return what was asked and said, in order, each with a label."""
    asked = [*(prompt.text for prompt in change.preceded_by), *change.reasons()]
    lines = [("Then" if number else "Asked", text) for number, text in enumerate(asked)]
    return lines + [("Agent", reply.text) for reply in change.said]


def facts(change: CreditedRequest) -> Iterator[tuple[str, str]]:
    """Yield a request's commits and what its credit rests on, each with a label."""
    for commit in change.commits[:COMMITS_SHOWN]:
        yield "Commit", commit_text(commit)
    if len(change.commits) > COMMITS_SHOWN:
        yield "Commit", f"and {len(change.commits) - COMMITS_SHOWN} more"
    if any(line.credit and not line.credit.commit for line in change.lines):
        yield "Commit", "not committed yet"
    basis = [_EVIDENCE[each] for each in change.evidence]
    if change.moved_in:
        places = [each.id[:8] if each else "the working tree" for each in change.moved_in]
        basis.append(f"moved or reformatted in {_some(places, COMMITS_SHOWN)}")
    yield "Basis", "; ".join(basis)


def commit_text(commit: Commit) -> str:
    return f"{commit.id[:8]} {commit.subject}"


def nothing_known(attribution: Attribution, of_lines: bool) -> str:
    """Return the message for an attribution that has no session."""
    commits = attribution.commits
    if not of_lines:
        if not commits:
            return "That range has no commits."
        what = commit_text(commits[0]) if len(commits) == 1 else f"these {len(commits)} commits"
        return one_line(f"No captured session is known to be behind {what}.")
    what = "this line" if attribution.lines == 1 else "these lines"
    text = f"No captured session is known to have written {what}."
    if commits:
        last = max(commits, key=lambda commit: commit.authored_at)
        day = local_time(last.authored_at, "%Y-%m-%d")
        text += f" Last committed by {last.author} on {day}: {commit_text(last)}"
    return one_line(text)


def request_json(change: CreditedRequest, with_lines: bool) -> dict[str, object]:
    """Return the fields that a credited request has besides those of any blamed one."""
    return {
        **({"line_ranges": line_ranges(change)} if with_lines else {}),
        "commits": [commit_json(commit) for commit in change.commits],
        "commit_ref": change.made_by,
        "evidence": change.evidence,
        "moved_in": [commit and commit.id for commit in change.moved_in],
        "preceded_by": [{"ref": each.ref, "text": each.text} for each in change.preceded_by],
        "said": [{"ref": each.ref, "text": each.text} for each in change.said],
    }


def commit_json(commit: Commit) -> dict[str, object]:
    at = rfc3339(commit.authored_at // 1000 * 1000)
    return {"id": commit.id, "subject": commit.subject, "author": commit.author, "at": at}


def markdown(attribution: Attribution) -> str:
    """Return a short account of why some commits were made, for a pull request."""
    lines = ["## Why", ""]
    for credited in attribution.sessions:
        session = credited.session
        who = _escape(
            f"{session.agent}, run by {session.author}" if session.author else session.agent
        )
        lines += [f"**{who}**, {share_text(attribution, credited)}", ""]
        shown: set[str] = set()
        for change in sorted(credited.changes[:MARKDOWN_REQUESTS], key=lambda each: each.at):
            asked = [text for label, text in conversation(change) if label != "Agent"]
            new = [_escape(text) for text in asked if text not in shown or text == asked[-1]]
            shown.update(asked)
            lines.append(f"- {' → '.join(new) or 'No request is recorded.'} (`{change.ref}`)")
            lines += [f"  > {_escape(reply.text)}" for reply in change.said[-1:]]
        lines.append("")
    return "\n".join([*lines, "`agent-memory replay REF` shows the conversation at a ref."])


def _escape(text: str) -> str:
    """Return the start of a text as Markdown that shows it plainly, with no link or mention."""
    line = one_line(_DECORATION.sub("", text))
    if len(line) > MARKDOWN_CHARS:
        line = f"{line[:MARKDOWN_CHARS]}…"
    escaped = _MARKDOWN_SYNTAX.sub(r"\\\g<0>", line)
    return _LINKED.sub(r"\g<0>&#8203;", escaped)


def _some(items: list[str], limit: int) -> str:
    return ", ".join(items[:limit]) + (", …" if len(items) > limit else "")
