"""The `forget` command."""

import click

from agent_memory.app.forget import Removal, ServerRemoval, find_removal, finish_interrupted
from agent_memory.archive.forget.removal import DeletePlan
from agent_memory.cli import options
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.text import format_count, one_line
from agent_memory.core.times import local_time

_LINES_SHOWN = 10
_TITLE_CHARS = 60
_QUESTION = "Forget this for good?"


@click.command()
@click.argument("id", required=False)
@options.project
@options.since
@options.until
@options.yes
@options.dry_run
@options.json
def forget(
    id: str | None,
    project: str | None,
    since: str | None,
    until: str | None,
    yes: bool,
    dry_run: bool,
    json: bool,
) -> None:
    """Remove a turn, a session, a memory, a project or a range of dates, for good.

    ID is a turn's ref, a session's id, a memory's path, or a task's id. The command shows what will
    go, and asks before it removes anything. The agents' own files are not touched, but what is
    forgotten is never captured again.
    """
    store = options.current_store()
    if not dry_run:
        resumed = finish_interrupted(
            store, on_found=lambda: tell("Finishing a removal that was interrupted.")
        )
        if resumed and resumed.still_shared:
            tell(resumed.still_shared)
        if resumed and not (id or project or since or until):
            return
    removal = find_removal(store, id, project, since, until)
    if isinstance(removal, ServerRemoval):
        _forget_on_server(removal, yes=yes, dry_run=dry_run, json=json)
        return
    _forget_here(removal, yes=yes, dry_run=dry_run, json=json)
    if project and not (since or until or dry_run or json):
        tell("New sessions there are still captured, unless config.toml excludes it.")


def _forget_here(removal: Removal, yes: bool, dry_run: bool, json: bool) -> None:
    plan = removal.preview()
    preview = "\n".join(_preview_lines(plan, removal.target.excerpt))
    if not json:
        show(preview)
    elif not (yes or dry_run):
        tell(preview)
    if not dry_run:
        options.confirm(yes, _QUESTION)
        plan = removal.execute()
        if plan.still_shared:
            tell(plan.still_shared)
        elif left := removal.count_left_on_server():
            tell(
                f"The team server still has {format_count(left, 'such session')} from your other"
                " machines. Forget there too, or remove all with `agent-memory team unshare`."
            )
    if json:
        show_json(
            {
                "turns": plan.turns,
                "sessions": [session.name for session in plan.history.sessions],
                "knowledge": list(plan.knowledge),
                "kept_in": plan.history.kept_in,
                "team_problem": plan.still_shared,
                "backups": plan.backups,
                "done": not dry_run,
            }
        )
    elif not dry_run:
        show(_summary(plan))


def _forget_on_server(removal: ServerRemoval, yes: bool, dry_run: bool, json: bool) -> None:
    plan = removal.preview()
    turns = format_count(plan.turns, "turn")
    lines = [
        f"This removes {turns} from the team server:",
        *_short_list(plan.sessions),
        "The machine that sent them keeps its own.",
    ]
    print_preview = tell if json else show
    print_preview("\n".join(lines))
    if not dry_run:
        options.confirm(yes, _QUESTION)
        plan = removal.execute()
    if json:
        show_json(
            {
                "sessions": plan.sessions,
                "turns": plan.turns,
                "knowledge": [],
                "kept_in": {},
                "team_problem": None,
                "backups": [],
                "done": not dry_run,
            }
        )
    elif not dry_run:
        show(f"Forgot {turns}.")


def _summary(plan: DeletePlan) -> str:
    parts = []
    if plan.turns or not plan.knowledge:
        parts.append(format_count(plan.turns, "turn"))
    if plan.knowledge:
        parts.append(f"{format_count(len(plan.knowledge), 'item')} of knowledge")
    return f"Forgot {' and '.join(parts)}."


def _preview_lines(plan: DeletePlan, excerpt: str | None) -> list[str]:
    lines = _session_lines(plan)
    if excerpt:
        lines.append(f"The turn: {one_line(excerpt)}")
    for name, count in plan.history.kept_in.items():
        lines.append(
            one_line(f"{name} holds copies of {format_count(count, 'turn')}, which are kept.")
        )
    if plan.knowledge:
        lines.append("This removes, with their history:")
        lines += _short_list(list(plan.knowledge.values()))
    if plan.edited:
        lines.append("These memories were only edited there, and are kept:")
        lines += _short_list(plan.edited)
    if plan.backups:
        lines.append("These backups and exports hold some of it. Delete or replace them yourself:")
        lines += [f"  {one_line(path)}" for path in plan.backups]
    return lines or [
        "Nothing that is stored matches. Anything that matches later will not be stored."
    ]


def _session_lines(plan: DeletePlan) -> list[str]:
    """Describe the sessions that lose turns, and name their projects."""
    turns = plan.history.turns
    sessions = [session for session in reversed(plan.history.sessions) if turns[session.id]]
    if not sessions:
        return []
    session_count = format_count(len(sessions), "session")
    lines = [f"This removes {format_count(plan.turns, 'turn')} from {session_count}:"]
    lines += _short_list(
        [
            f"{session.name} ({format_count(turns[session.id], 'turn')})"
            f" {local_time(session.updated_at)}  {plan.titles[session.id][:_TITLE_CHARS]}"
            for session in sessions
        ]
    )
    if projects := sorted({session.project for session in sessions if session.project}):
        lines.append(
            one_line(f"In {format_count(len(projects), 'project')}: {', '.join(projects)}")
        )
    return lines


def _short_list(lines: list[str]) -> list[str]:
    """Indent the first few lines, and count the rest."""
    shown = lines[:_LINES_SHOWN]
    if len(lines) > _LINES_SHOWN:
        shown.append(f"and {len(lines) - _LINES_SHOWN:,} more")
    return [f"  {one_line(line)}" for line in shown]
