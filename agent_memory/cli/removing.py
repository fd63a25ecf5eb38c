"""`forget`, `prune` and `redact`: taking things out."""

import sys
from contextlib import closing

import click

from agent_memory.cli import options
from agent_memory.cli.options import settings
from agent_memory.cli.progress import Bars
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.errors import UserError
from agent_memory.plain import counted, one_line, printable
from agent_memory.recall.forget import rules_for
from agent_memory.times import local, parse_span
from pipeline.clock import now
from pipeline.redaction import Redactor
from sinks.sqlite import editing, forgetting, upkeep
from sinks.sqlite.database import connect
from sinks.sqlite.forgetting import Plan
from sinks.sqlite.history import History

_dry_run = click.option("--dry-run", is_flag=True, help="Only show what would go.")
_SESSIONS_SHOWN = 10


@click.command()
@click.argument("id", required=False)
@options.project
@options.since
@options.until
@options.yes
@_dry_run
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
    """Remove a turn, a session, a project or a range of dates, for good.

    ID is a turn's ref or a session's id. It shows what will go, and asks. The agents' own files
    are not touched, but what is forgotten is never captured again.
    """
    home, _ = settings()
    with closing(connect(home.store)) as db:
        if editing.needs_scrub(db) and not dry_run:
            tell("Finishing a removal that was interrupted.")
            editing.scrub(db, home.store)
            if not (id or project or since or until):
                return
        history = History(db, silent=True)
        rules, excerpt = rules_for(history, id, project, since, until, now())
        plan = forgetting.plan(db, rules)
        if not json or not (yes or dry_run):
            (tell if json else show)("\n".join(_preview(history, plan, excerpt)))
        if not dry_run:
            _confirm(yes, "Forget this for good?")
            plan = forgetting.forget(db, rules)
            editing.scrub(db, home.store)
    turns = sum(plan.turns.values())
    if json:
        names = [session.name for session in plan.sessions]
        show_json({"turns": turns, "sessions": names, "kept_in": plan.kept_in, "done": not dry_run})
    elif not dry_run:
        show(f"Forgot {counted(turns, 'turn')}.")
        if project and not (since or until):
            tell("New sessions there are still captured, unless config.toml excludes it.")


def _preview(history: History, plan: Plan, excerpt: str | None) -> list[str]:
    turns = sum(plan.turns.values())
    sessions = [session for session in reversed(plan.sessions) if plan.turns[session.id]]
    if not sessions:
        return ["Nothing that is stored matches. What is found later and does will be left out."]
    projects = sorted({session.project for session in sessions if session.project})
    lines = [f"This removes {counted(turns, 'turn')} from {counted(len(sessions), 'session')}:"]
    for session in sessions[:_SESSIONS_SHOWN]:
        about = f"{local(session.updated_at)}  {history.title(session)[:60]}"
        lines.append("  " + one_line(f"{session.name} ({plan.turns[session.id]:,}) {about}"))
    if len(sessions) > _SESSIONS_SHOWN:
        lines.append(f"  and {len(sessions) - _SESSIONS_SHOWN:,} more")
    lines.append(one_line(f"In {counted(len(projects), 'project')}: {', '.join(projects)}"))
    if excerpt:
        lines.append(f"The turn: {one_line(excerpt)}")
    for name, count in plan.kept_in.items():
        lines.append(one_line(f"{name} holds copies of {counted(count, 'turn')}, which are kept."))
    return lines


def _confirm(yes: bool, question: str) -> None:
    if yes:
        return
    if not sys.stdin.isatty():
        raise UserError("Nothing was removed. With no terminal to ask on, add --yes.")
    click.confirm(question, abort=True, err=True)


@click.command()
@click.option("--older-than", metavar="TIME", default="90d", help="An age, or a date.")
@options.yes
@_dry_run
@options.json
def prune(older_than: str, yes: bool, dry_run: bool, json: bool) -> None:
    """Drop old tool output and give its space back. Messages, thinking and tool calls stay."""
    home, _ = settings()
    before, _ = parse_span(older_than, now())
    with closing(connect(home.store)) as db:
        size = home.store_bytes()
        count, text_bytes = upkeep.prunable(db, before)
        tell(
            f"{counted(count, 'tool result')} from before {local(before)},"
            f" {text_bytes / 1e6:,.1f} MB before compression."
        )
        if not dry_run:
            _confirm(yes or not count, "Drop them for good?")
            with Bars() as bars:
                count = upkeep.prune(db, before, bars.of("Pruning"))
        freed = max(0, size - home.store_bytes())
    if json:
        show_json({"turns": count, "bytes_freed": freed, "done": not dry_run})
    elif not dry_run:
        show(f"Dropped {counted(count, 'tool result')} and freed {freed / 1e6:,.1f} MB.")


@click.command()
@click.option("--rescan", is_flag=True, help="Apply them to all that is stored.")
@options.json
def redact(rescan: bool, json: bool) -> None:
    """Apply the built-in patterns and yours.

    Yours are privacy.patterns in config.toml. Without --rescan it redacts standard input, which is
    a way to try a pattern first.
    """
    home, config = settings()
    redactor = Redactor(config.privacy.patterns)
    if not rescan:
        if sys.stdin.isatty():
            raise click.UsageError("Give --rescan, or pipe in some text to try the patterns on.")
        text = redactor.redact(sys.stdin.buffer.read().decode("utf-8-sig", "replace"))
        show_json({"text": text}) if json else show(printable(text).removesuffix("\n"))
        return
    with closing(connect(home.store)) as db, Bars() as bars:
        changed = upkeep.rescan(db, redactor, bars.of("Scanning"))
        editing.scrub(db, home.store)
    if json:
        show_json({"turns": changed})
    else:
        show(f"Redacted {counted(changed, 'turn')}.")
