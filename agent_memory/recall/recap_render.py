"""Words a recap for the command line and for agents, and gives it as JSON."""

from typing import NamedTuple

from agent_memory.core.text import format_count, format_counts
from agent_memory.core.times import day_of, local_time, rfc3339, start_of
from agent_memory.recall.recap import ChangedFile, Period, Quote, Recap, SessionRecap
from pipeline.projects import project_name

REQUESTS_SHOWN = 4
FILES_SHOWN = 4
_CHARS_SHOWN = 240  # of a request or an outcome


class Line(NamedTuple):
    """One thing that a session did. The text is untrusted."""

    label: str
    ref: str
    text: str


def heading(recap: Recap) -> str:
    """Return a line such as `Tuesday 2026-02-10: 3 sessions, 12 requests, 7 changed files`."""
    sessions = recap.sessions
    files = {
        (file.project or each.session.project, file.path)
        for each in sessions
        for file in each.changed
    }
    counts = {
        "session": len(sessions),
        "request": sum(len(each.asked) for each in sessions),
        "changed file": len(files),
    }
    return f"{period_text(recap.period)}: {format_counts(counts) or 'no sessions'}"


def period_text(period: Period) -> str:
    """Name a period by its days, with the time of day for an end that is not at midnight."""

    def name(at: int, bound: int) -> str:
        is_midnight = bound == start_of(day_of(bound))
        return local_time(at, "%A %Y-%m-%d" if is_midnight else "%A %Y-%m-%d %H:%M")

    last = name(period.until - 1, period.until)
    if period.since <= 1:
        return f"Up to {last}"
    first = name(period.since, period.since)
    return first if first == last else f"{first} to {last}"


def session_lines(recap: SessionRecap, in_full: bool = False) -> list[Line]:
    """Return a session's requests, conclusions and files.

    Unless `in_full`, those are its first and its latest requests, its outcome, and the files that
    it edited most.
    """
    if in_full:
        quotes = [("asked", each) for each in recap.asked]
        quotes += [("concluded", each) for each in recap.concluded]
        quotes.sort(key=lambda labelled: labelled[1].at)
        lines = [Line(label, quote.ref, quote.text) for label, quote in quotes]
        return lines + [Line("changed", file.ref, _path(file)) for file in recap.changed]
    requests = [quote for quote in recap.asked if not quote.is_chore] or recap.asked
    lines = [Line("asked", quote.ref, _shorten(quote.text)) for quote in requests]
    if len(lines) > REQUESTS_SHOWN:
        between = lines[1 : 2 - REQUESTS_SHOWN]
        gap = Line("asked", between[0].ref, f"({format_count(len(between), 'more request')})")
        lines[1 : 2 - REQUESTS_SHOWN] = [gap]
    if outcome := recap.outcome:
        lines.append(Line("concluded", outcome.ref, _shorten(outcome.text)))
    if files := sorted(recap.changed, key=lambda file: -file.edits):
        others = len(files) - FILES_SHOWN
        paths = ", ".join(map(_path, files[:FILES_SHOWN]))
        lines.append(
            Line("changed", files[0].ref, paths + (f" and {others} more" if others > 0 else ""))
        )
    return lines


def is_title_repeated(recap: SessionRecap) -> bool:
    """Return whether a session's title says no more than its first request does."""
    return bool(recap.asked) and recap.asked[0].text.startswith(recap.title.removesuffix("…"))


def _shorten(text: str) -> str:
    return text if len(text) <= _CHARS_SHOWN else text[:_CHARS_SHOWN].rsplit(" ", 1)[0] + "…"


def _path(file: ChangedFile) -> str:
    return f"{file.path} (in {project_name(file.project)})" if file.project else file.path


def as_json(recap: Recap) -> dict[str, object]:
    """Return a recap as `--json` output shows it."""
    return {
        "since": rfc3339(recap.period.since),
        "until": rfc3339(recap.period.until),
        "projects": [
            {"project": project.project, "sessions": list(map(_session_json, project.sessions))}
            for project in recap.projects
        ],
    }


def _session_json(recap: SessionRecap) -> dict[str, object]:
    return {
        "session": recap.session.name,
        "agent": recap.session.agent,
        "branch": recap.session.branch,
        "title": recap.title,
        "first_at": rfc3339(recap.first_at),
        "last_at": rfc3339(recap.last_at),
        "asked": list(map(_quote_json, recap.asked)),
        "concluded": list(map(_quote_json, recap.concluded)),
        "changed": [
            {
                "ref": file.ref,
                "path": file.path,
                "project": file.project or recap.session.project,
                "edits": file.edits,
            }
            for file in recap.changed
        ],
    }


def _quote_json(quote: Quote) -> dict[str, object]:
    return {"ref": quote.ref, "at": rfc3339(quote.at), "text": quote.text}
