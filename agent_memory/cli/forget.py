"""The `forget` command."""

import os
from contextlib import closing, suppress

import click

from agent_memory.app.stores import open_store
from agent_memory.archive.pending_removals import finish_removals
from agent_memory.archive.removal import DeletePlan, removal_of, remove_from_server, scrub
from agent_memory.cli import options
from agent_memory.cli.options import settings
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.core.errors import UserError
from agent_memory.core.text import counted, one_line
from agent_memory.core.times import local_time
from agent_memory.memory.model import ROOT
from agent_memory.memory.service import Memories
from agent_memory.memory.short_names import full_path
from agent_memory.recall.reader import reader_of
from agent_memory.recall.service import Filters, NotInStoreError
from agent_memory.store.context import StoreContext
from agent_memory.team.joined import joined_team
from agent_memory.team.protocol import REMOVAL_SECONDS
from pipeline.refs import parse_ref
from sinks.sqlite import edits
from sinks.sqlite.database import connect
from sinks.sqlite.marks import RemovalLog

_SHOWN = 10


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

    ID is a turn's ref, a session's id, a memory's path, or the id of a task. It shows what will go,
    and asks. The agents' own files are not touched, but what is forgotten is never captured again.
    """
    store = options.current_store()
    if not dry_run and _finish_earlier(store) and not (id or project or since or until):
        return
    try:
        removal = removal_of(store, id and _in_full(store, id), project, since, until)
    except NotInStoreError:
        if id and _forget_elsewhere(id, yes, dry_run, json):
            return
        raise
    loss = removal.preview()
    if not json or not (yes or dry_run):
        (tell if json else show)("\n".join(_preview(loss, removal.excerpt)))
    if not dry_run:
        options.confirm(yes, "Forget this for good?")
        loss = removal.execute()
        if loss.still_shared:
            tell(loss.still_shared)
        elif not id and joined_team(store):
            _tell_of_others(Filters(project, since=since, until=until))
    if json:
        names = [session.name for session in loss.history.sessions]
        gone = {"turns": loss.turns, "sessions": names, "knowledge": list(loss.knowledge)}
        left = {"kept_in": loss.history.kept_in, "team_problem": loss.still_shared}
        show_json(gone | left | {"backups": loss.backups, "done": not dry_run})
    elif not dry_run:
        parts = [counted(loss.turns, "turn")] * bool(loss.turns or not loss.knowledge)
        parts += [f"{counted(len(loss.knowledge), 'item')} of knowledge"] * bool(loss.knowledge)
        show(f"Forgot {' and '.join(parts)}.")
        if project and not (since or until):
            tell("New sessions there are still captured, unless config.toml excludes it.")


def _tell_of_others(filters: Filters) -> None:
    """The sessions that fit, but that only the member's other machines have sent."""
    with open_store(*settings(), options.audience()) as store, suppress(NotInStoreError):
        member = (team := joined_team(store)) and team.settings.member
        listed = reader_of(store).recent(filters, None)
        if left := sum(each.session.author == member for each in listed):
            tell(
                f"The team server still has {counted(left, 'such session')} from your other"
                " machines. Forget there too, or remove all with `agent-memory team unshare`."
            )


def _forget_elsewhere(id: str, yes: bool, dry_run: bool, json: bool) -> bool:
    """The team server's copy of a session from another machine. Returns whether there is one."""
    with open_store(*settings(), options.audience()) as store:
        if not ((team := joined_team(store)) and (session := reader_of(store).elsewhere(id))):
            return False
        if parse_ref(id.strip().lower()):
            raise UserError(
                f"That turn is of {session.name}, from another machine. Forget it there."
            )
        gone = team.ask("forget_session", {"id": session.name, "dry_run": True}, REMOVAL_SECONDS)
        turns = counted(gone["turns"], "turn")
        said = [f"This removes {turns} from the team server:", *_some(gone["sessions"])]
        (tell if json else show)("\n".join([*said, "The machine that sent them keeps its own."]))
        if not dry_run:
            options.confirm(yes, "Forget this for good?")
            gone = team.ask("forget_session", {"id": session.name}, REMOVAL_SECONDS)
    if json:
        rest: dict[str, object] = {"knowledge": [], "kept_in": {}, "team_problem": None}
        show_json(gone | rest | {"backups": [], "done": not dry_run})
    elif not dry_run:
        show(f"Forgot {turns}.")
    return True


def _finish_earlier(store: StoreContext) -> bool:
    """Finish any removal that was interrupted. Returns whether there was one."""
    marks = RemovalLog(store.home.folder)
    with closing(connect(store.home.history)) as db:
        is_unfinished = marks.are_ahead_of(db) or marks.scrub_due.exists()
        if was_interrupted := is_unfinished or edits.needs_scrub(db):
            tell("Finishing a removal that was interrupted.")
        finish_removals(store.home)
        scrub(store, db)
    if was_interrupted and (problem := remove_from_server(store)):
        tell(problem)
    return was_interrupted


def _in_full(store: StoreContext, id: str) -> str:
    """A memory may be named as for `memory`."""
    if not (id.startswith(f"{ROOT}/") or (id.endswith(".md") and ":" not in id)):
        return id
    memories = Memories(store, store.caller(os.getcwd(), None, None))
    return memories.find(full_path(memories, id), deleted=True).path


def _preview(loss: DeletePlan, excerpt: str | None) -> list[str]:
    plan, lines = loss.history, []
    if sessions := [session for session in reversed(plan.sessions) if plan.turns[session.id]]:
        turns = counted(loss.turns, "turn")
        lines.append(f"This removes {turns} from {counted(len(sessions), 'session')}:")
        lines += _some(
            [
                f"{s.name} ({plan.turns[s.id]:,}) {local_time(s.updated_at)}"
                f"  {loss.titles[s.id][:60]}"
                for s in sessions
            ]
        )
        if projects := sorted({session.project for session in sessions if session.project}):
            lines.append(one_line(f"In {counted(len(projects), 'project')}: {', '.join(projects)}"))
    if excerpt:
        lines.append(f"The turn: {one_line(excerpt)}")
    for name, count in plan.kept_in.items():
        lines.append(one_line(f"{name} holds copies of {counted(count, 'turn')}, which are kept."))
    if loss.knowledge:
        lines += ["This removes, with their history:", *_some([*loss.knowledge.values()])]
    if loss.edited:
        lines += ["These memories were only edited there, and are kept:", *_some(loss.edited)]
    if loss.backups:
        lines.append("These backups and exports hold some of it. Delete or replace them yourself:")
        lines += [f"  {one_line(path)}" for path in loss.backups]
    return lines or [
        "Nothing that is stored matches. What is found later and does will be left out."
    ]


def _some(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _SHOWN:,} more"] * (len(lines) > _SHOWN)
    return [f"  {one_line(line)}" for line in lines[:_SHOWN] + more]
