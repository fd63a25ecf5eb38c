"""What a request to forget stands for."""

from agent_memory.errors import UserError
from agent_memory.recall.library import check_project, find
from agent_memory.times import parse_range
from pipeline.projects import ProjectPatterns
from sinks.sqlite.forgetting import turn_rules
from sinks.sqlite.history import History, all_sessions, with_subagents
from sinks.sqlite.rows import Forgotten, SessionRow

EXCERPT_CHARS = 200


def rules_for(
    history: History,
    id: str | None,
    project: str | None,
    since: str | None,
    until: str | None,
    now: int,
) -> tuple[list[Forgotten], str | None]:
    """The rules and, for a single turn, the start of its text."""
    if bool(id) == bool(project or since or until):
        raise UserError("Name a ref or a session, or give --project, --since or --until; not both.")
    if id:
        session, turn = find(history, id)
        if turn is None:
            return _whole(history, [session]), None
        [(_, text)] = history.texts([turn])
        return turn_rules(turn), text[:EXCERPT_CHARS]
    start, end = parse_range(since, until, now)
    end = min(end or now, now)  # what has not been said yet cannot be forgotten
    if not project:
        return [Forgotten(since=start, until=end)], None
    check_project(history, project)
    patterns = ProjectPatterns([project])
    sessions = [each for each in all_sessions(history.db) if patterns.match(each.project, each.cwd)]
    projects = sorted({session.project for session in sessions if session.project})
    rules = [Forgotten(project=name, since=start, until=end) for name in projects]
    return rules + ([] if since or until else _whole(history, sessions)), None


def _whole(history: History, sessions: list[SessionRow]) -> list[Forgotten]:
    return [Forgotten(session.name) for session in with_subagents(history.db, sessions)]
