"""The use case that writes a stored session for an agent to resume: its own, or another."""

import os
from dataclasses import dataclass, replace
from pathlib import Path

from agent_memory.app.history import HistoryQueries, open_history
from agent_memory.core.errors import UserError
from agent_memory.recall import resume
from agent_memory.recall.replay import Page, Span
from agent_memory.recall.restore import fitting
from agent_memory.recall.restore.pairing import live_turns
from agent_memory.recall.restore.steps import StepMaker, as_one_quotation, with_opening
from agent_memory.recall.service import find
from agent_memory.store.context import StoreContext, projects_at
from agent_memory.team.joined import joined_team
from pipeline.kinds import KINDS
from pipeline.model import Turn, copy_suffix
from pipeline.privacy.policy import Origin
from pipeline.protocols import Transcript
from pipeline.text import storable
from sinks.rows import SessionRow
from sources.writers import WRITERS, summary_starts, writer_for
from sources.writing import Draft, Step, WriteError, Writer, in_context


@dataclass(frozen=True)
class Request:
    """What to restore, and how."""

    id: str
    to: str | None = None  # an agent's runtime; by default the session's own
    cwd: str | None = None
    max_tokens: int | None = None
    dry_run: bool = False


@dataclass(frozen=True)
class Restored:
    """A session that was written, or would be."""

    origin: SessionRow
    agent: str
    native_id: str
    path: Path
    directory: str | None  # None if it is gone
    command: str
    is_quotation: bool  # it is another member's
    calls_as_text: int
    outputs_left_out: int
    turns_left_out: int
    is_for_parent: bool = False  # a sub-agent was asked for, and `origin` started it

    @property
    def name(self) -> str:
        return f"{self.agent}:{self.native_id}"


def restore(store: StoreContext, request: Request) -> Restored:
    """Write a session for an agent, and return the command that resumes it."""
    request = replace(request, to=request.to and _full_name(request.to))
    history = open_history(store)
    remote = history.elsewhere(request.id)
    asked, session = (remote, remote) if remote else _local_session(store, request)
    try:
        restored = _write(history, session, request, is_remote=remote is not None)
    except WriteError as error:
        raise resume.cannot_reopen(session, str(error)) from None
    return replace(restored, is_for_parent=session.name != asked.name)


def _write(
    history: HistoryQueries, session: SessionRow, request: Request, is_remote: bool
) -> Restored:
    store = history.store
    runtime = request.to or session.agent
    writer = _writer(runtime, session)
    is_quotation = is_remote and session.author != _member(store)
    cwd = _directory(session, request, writer, is_quotation)
    project = _project_at(store, cwd, session)
    leaves_seal = _check_seals(store, session, Origin(project, cwd), is_remote)
    is_moved = is_remote or leaves_seal or _is_moved(session, cwd, project)
    keeps_id = not is_moved and _can_keep_id(session, writer)

    with history.page(session.name, Span(set(KINDS))) as page:
        turns = list(live_turns(page))
    maker = _step_maker(writer, session, turns)
    for turn in turns:
        turn.inherited |= not keeps_id
    steps = maker.steps(turns)
    if not steps:
        raise UserError(f"{session.name} has no turns left to restore.")
    fitted = _fit(history, session, steps, writer, request, keeps_id)
    steps = with_opening(fitted.steps)
    if is_quotation:
        steps = [as_one_quotation(session, steps[in_context(steps) :], store.clock())]
    draft = _draft(page, steps, writer, cwd, keeps_id, store.clock())
    if is_quotation:  # a title is made of their words
        draft = replace(draft, title=None, branch=None)

    path = writer.destination(draft)
    if not request.dry_run:
        writer.write(draft)
    directory = cwd if os.path.isdir(cwd) else None
    commands = writer.source.resume(Transcript(draft.native_id, str(path)))
    return Restored(
        origin=session,
        agent=runtime,
        native_id=draft.native_id,
        path=path,
        directory=directory,
        command=resume.shell_line(directory, commands),
        is_quotation=is_quotation,
        calls_as_text=0 if is_quotation else maker.calls_as_text,
        outputs_left_out=fitted.outputs_left_out,
        turns_left_out=fitted.turns_left_out,
    )


def _local_session(store: StoreContext, request: Request) -> tuple[SessionRow, SessionRow]:
    """Return the session that was asked for, and the one to restore.

    In its own agent, a sub-agent gives way to the session that started it.
    """
    with store.reading() as history:
        asked, _ = find(history, request.id)
        session = resume.top_session(history, asked)
    if request.to not in (None, asked.agent):
        if not request.dry_run:
            _catch_up(store, asked)
        return asked, asked
    if commands := resume.native_commands(session):
        raise UserError(
            f"{session.agent} still has this session, so nothing was written. To reopen it:\n"
            f"  {resume.shell_line(resume.existing_directory(session), commands)}"
        )
    return asked, session


def _catch_up(store: StoreContext, session: SessionRow) -> None:
    """Capture a session's last turns. An agent that stops at a limit may have run no hook."""
    with store.reading() as history:
        is_behind = resume.is_behind(history, session, store.privacy.policy)
    if is_behind:
        from agent_memory.app import ingest  # which loads the whole pipeline

        ingest.capture(store.home, store.config, ingest.PassObserver())


def _can_keep_id(session: SessionRow, writer: Writer) -> bool:
    """Return whether a session can return as itself. Otherwise it becomes a fork."""
    is_usable = writer.id_pattern.fullmatch(session.native_id) is not None
    return is_usable and session.agent == writer.source.runtime and session.relation != "subagent"


def _member(store: StoreContext) -> str | None:
    team = joined_team(store)
    return team.settings.member if team else None


def _full_name(runtime: str) -> str:
    """Return the one target that a name such as `claude` starts, or else that name."""
    matching = [each for each in WRITERS if each.startswith(runtime.lower())]
    return matching[0] if len(matching) == 1 else runtime


def _writer(runtime: str, session: SessionRow) -> Writer:
    if runtime in WRITERS:
        return writer_for(runtime, os.environ)
    problem = f"A session cannot be written for {runtime[:60]!r}."
    raise resume.cannot_reopen(session, f"{problem} With --to, choose from {', '.join(WRITERS)}.")


def _directory(session: SessionRow, request: Request, writer: Writer, is_theirs: bool) -> str:
    """Return the directory in which the session is to go on."""
    if request.cwd or is_theirs or not session.cwd:
        cwd = os.path.realpath(request.cwd or ".")
        if not os.path.isdir(cwd) or storable(cwd) != cwd:
            raise UserError(f"{cwd} is not a directory that an agent can work in.")
        return cwd
    if resume.existing_directory(session):
        return os.path.realpath(session.cwd) if writer.needs_directory else session.cwd
    if writer.needs_directory:
        raise UserError(
            f"The session's directory, {session.cwd}, is gone. Name another with --cwd."
        )
    return session.cwd


def _project_at(store: StoreContext, cwd: str, session: SessionRow) -> str:
    """Return the project that a session would belong to in a directory."""
    if cwd == session.cwd and session.project:
        return session.project
    with store.reading() as history:
        return projects_at(cwd, history)[0]


def _is_moved(session: SessionRow, cwd: str, project: str) -> bool:
    """Return whether a session would go on somewhere that rules about its old place do not cover.

    A session has one place. Under its own id it would take its old turns along, out of the reach of
    a later seal, exclusion or `forget`. Another checkout may stand in for one that is gone.
    """
    if session.cwd and os.path.realpath(session.cwd) == os.path.realpath(cwd):
        return False
    return project != session.project or resume.existing_directory(session) is not None


def _check_seals(store: StoreContext, session: SessionRow, into: Origin, is_remote: bool) -> bool:
    """Refuse what the caller may not do, and return whether the session would leave a seal.

    An agent may not write into a project that is sealed from it, nor out of its own seal. The
    person may, since a seal follows a fork. It cannot follow one whose origin is not stored here.
    """
    if not store.privacy.has_rules:
        return False
    if store.hidden and store.hidden(into.project, into.directory):
        raise UserError("That directory is sealed, so nothing was written.", "forbidden")
    store.privacy.check_write(into.project or "", "Restore the session in this project.")
    origin = Origin(session.project, None if is_remote else session.cwd)
    leaves_seal = store.privacy.policy.is_sealed(origin, inside=into)
    if leaves_seal and is_remote:
        raise UserError("Its project is sealed here, so name a checkout of it with --cwd.")
    return leaves_seal


def _step_maker(writer: Writer, session: SessionRow, turns: list[Turn]) -> StepMaker:
    """Return what makes steps of a session's turns."""
    parents_agent = (session.parent or session.name).partition(":")[0]
    own_calls = {
        turn.key
        for turn in turns
        if (parents_agent if turn.inherited else session.agent) == writer.source.runtime
    }
    return StepMaker(writer, own_calls, summary_starts({session.agent, parents_agent}))


def _fit(
    history: HistoryQueries,
    session: SessionRow,
    steps: list[Step],
    writer: Writer,
    request: Request,
    keeps_id: bool,
) -> fitting.Fitted:
    """Fit the steps into half of the usual context, which leaves room to go on.

    A session that returns to its own agent fitted there once, so it stays whole if it may again.
    """

    def brief(tokens: int) -> str:
        return history.brief(session.name, tokens)[1]

    tokens = request.max_tokens or writer.context_tokens // 2
    if not keeps_id:
        return fitting.shorten(steps, tokens, brief)
    if fitting.size_in_context(steps) <= (request.max_tokens or writer.largest_context_tokens):
        return fitting.Fitted(steps)
    return fitting.compact(steps, tokens, brief)


def _draft(
    page: Page, steps: list[Step], writer: Writer, cwd: str, keeps_id: bool, now: int
) -> Draft:
    session = page.session
    native_id = session.native_id if keeps_id else writer.new_id(copy_suffix(session.name))
    return Draft(
        native_id=native_id,
        cwd=cwd,
        branch=session.branch,
        title=session.title or None,
        steps=steps,
        parent=session.parent if keeps_id else session.name,
        last_key=page.turns[-1].key,
        now=now,
    )
