"""The viewer's pages for a file with the conversations behind it, and for a session's commits."""

from itertools import groupby
from typing import NamedTuple

from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.session_changes import session_changes, traced_page
from agent_memory.blame import render
from agent_memory.blame.attribution import CreditedRequest
from agent_memory.blame.repository import Commit
from agent_memory.blame.service import TracedFile
from agent_memory.server.viewer.access import with_store
from agent_memory.server.viewer.pages import find_or_404, number, parameter, show
from agent_memory.store.context import StoreContext
from pipeline.redaction import Redactor
from sinks.rows import SessionRow

PAGE_LINES = 400


class Run(NamedTuple):
    """Neighbouring lines that one request led to, or that no session is known to have written."""

    first: int  # counted from 1
    last: int
    text: str
    session: SessionRow | None
    change: CreditedRequest | None
    ref: str | None  # of the call that wrote the first line
    commit: Commit | None  # that last changed the first line
    is_repeat: bool  # the same request is shown further up


@with_store
def file(request: Request, store: StoreContext) -> Response:
    """Show a page of a file, with the conversation beside each run of its lines."""
    skip = number(parameter(request, "skip"), 0)
    path = request.query_params.get("path", "")
    traced = traced_page(store, path, parameter(request, "rev"), skip, PAGE_LINES)
    return show(
        request,
        store,
        "file.html",
        traced=traced,
        runs=_runs(traced, Redactor(store.config.privacy.patterns)),
        pages=(skip, PAGE_LINES, len(traced.file.lines)),
        words=render,
    )


def _runs(traced: TracedFile, redactor: Redactor) -> list[Run]:
    writers = {
        (line.line, line.credit and line.credit.ref): (credited.session, change)
        for credited in traced.attribution.sessions
        for change in credited.changes
        for line in change.lines
    }

    def writer_of(line: int) -> tuple[SessionRow | None, CreditedRequest | None]:
        credit = traced.lines[line].credit
        return writers.get((line, credit and credit.ref), (None, None))

    def origin_of(line: int) -> str | None:
        _, change = writer_of(line)
        commit = traced.lines[line].commit
        return change.ref if change else commit and commit.id

    content = traced.file.lines
    groups = [list(lines) for _, lines in groupby(traced.lines, origin_of)]
    texts = ["\n".join(content[line] for line in lines) for lines in groups]
    runs: list[Run] = []
    for lines, text in zip(groups, redactor.redact_together(texts), strict=True):
        session, change = writer_of(lines[0])
        commit, credit = traced.lines[lines[0]]
        runs.append(
            Run(
                first=lines[0] + 1,
                last=lines[-1] + 1,
                text=text,
                session=session,
                change=change,
                ref=credit and credit.ref,
                commit=commit,
                is_repeat=any(run.change is change for run in runs),
            )
        )
    return runs


@with_store
def changes(request: Request, store: StoreContext) -> Response:
    """Show the files that a session changed, and the commits that it is behind."""
    with store.reading() as history:
        session, _ = find_or_404(history, request.path_params["id"])
        title = history.title(session)
    files, commits = session_changes(store, session)
    return show(
        request, store, "changes.html", session=session, title=title, files=files, commits=commits
    )
