"""Helpers that the viewer's pages share: rendering, links, parameters and filter choices."""

from collections import Counter
from collections.abc import Iterable
from datetime import date
from functools import partial
from typing import NamedTuple
from urllib.parse import quote, urlencode

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.core.errors import UserError
from agent_memory.core.times import duration, local_time
from agent_memory.recall.service import find
from agent_memory.server.render import project_label, render
from agent_memory.server.viewer.markup import Typesetter
from agent_memory.store.context import StoreContext
from pipeline.clock import DAY, MINUTE
from pipeline.projects import NO_PROJECT, names_a_project
from pipeline.text import digest
from sinks.history import History, ref_of
from sinks.rows import SessionRow, TurnRow
from sources.registry import BUILT_IN
from sources.values import from_rfc3339

HUES = 12  # in the stylesheet
CUSTOM_HUES = 3  # after those of the built-in agents


class Choice(NamedTuple):
    """An option of a drop-down list."""

    value: str
    label: str


class View:
    """The helpers that templates call through the variable `view`."""

    def __init__(self, request: Request, store: StoreContext) -> None:
        self.request = request
        self.now = store.clock()
        self.state = store.state
        self.ref = ref_of
        self.day_of = day_of
        self.link = partial(link_in, request)
        self.parsed = from_rfc3339

    def here(self, **changes: object) -> str:
        """Return this page's address with some parameters changed. Empty ones are left out."""
        kept = {**self.request.query_params, "seen": None}  # only a page's script sends that
        return self.link(self.request.scope["path"], **kept | changes)

    def session(self, name: str, /, **query: object) -> str:
        """Return the address of a session's page."""
        return self.link("/sessions", name, **query)

    def hue(self, agent: str) -> str:
        """Return the CSS class that gives an agent the same colour everywhere."""
        is_known = agent in BUILT_IN
        number = BUILT_IN.index(agent) if is_known else len(BUILT_IN) + digest(agent) % CUSTOM_HUES
        return f"hue-{number % HUES}"

    def day(self, day: date) -> str:
        """Return a day in words, such as "Today" or "Mon 2 Mar"."""
        today = day_of(self.now)
        if named := {0: "Today", 1: "Yesterday"}.get((today - day).days):
            return named
        spelled = f"{day:%a} {day.day} {day:%b}"
        return spelled if day.year == today.year else f"{spelled} {day.year}"

    def moment(self, at: int | None) -> str:
        """Return a day and a time, such as "Today, 09:30"."""
        return f"{self.day(day_of(at))}, {local_time(at, '%H:%M')}"

    def ago(self, at: int) -> str:
        """Return how long ago a time was or, after a week, its day."""
        if self.now - at >= 7 * DAY:
            return self.day(day_of(at))
        return "just now" if self.now - at < MINUTE else f"{duration(self.now - at)} ago"


def show(
    request: Request, store: StoreContext, template: str, status: int = 200, /, **context: object
) -> Response:
    """Render a page's template, giving it `view` and `typeset` as well as `context`."""
    shared: dict[str, object] = {"view": View(request, store), "typeset": Typesetter()}
    return render(request, template, status, **shared | context)


def link(path: str, name: str | None = None, /, **query: object) -> str:
    """Return the address of `path`, or of `name` below it. Empty parameters are left out."""
    address = quote(path, "/:") + ("" if name is None else "/" + quote(name, ":"))
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{address}?{given}" if given else address


def link_in(request: Request, path: str, name: str | None = None, /, **query: object) -> str:
    """Return an address as `link` does, which stays in the space that a member is viewing."""
    is_private = getattr(request.state, "space", None) == "private"
    return link(path, name, **query | {"scope": "private" if is_private else None})


def day_of(at: int | None) -> date:
    """Return the local date of a time."""
    return date.fromisoformat(local_time(at, "%Y-%m-%d"))


def parameter(request: Request, name: str) -> str | None:
    """Return a query parameter without surrounding space, or None if it is empty."""
    return request.query_params.get(name, "").strip() or None


def number(given: object, default: int) -> int:
    """Parse a whole number from a query parameter or a form field. Raises UserError."""
    if given is None:
        return default
    if not (str(given).isascii() and str(given).isdigit() and len(str(given)) < 10):
        raise UserError(f"{str(given)[:40]!r} is not a number.")
    return int(str(given))


def find_or_404(history: History, id: str) -> tuple[SessionRow, TurnRow | None]:
    """Return the session and turn that an id names, or answer 404."""
    try:
        return find(history, id)
    except UserError:
        problem = f"No one session or turn has the id {id[:100]!r}. It may have been forgotten."
        raise HTTPException(404, problem) from None


def project_choices(projects: Iterable[str | None]) -> list[Choice]:
    """Return projects as options, labelled with their short names where those are unique."""
    distinct = sorted(filter(None, set(projects)), key=lambda each: project_label(each).lower())
    labels = {project: project_label(project) for project in distinct}
    uses = Counter(labels.values())
    return [Choice(each, label if uses[label] == 1 else each) for each, label in labels.items()]


def filter_choices(history: History) -> dict[str, list[Choice]]:
    """Return the options of the project and agent filters."""
    pairs = history.agents_and_projects()
    projects = project_choices(project for _, project in pairs if names_a_project(project))
    if not all(names_a_project(project) for _, project in pairs):
        projects.append(Choice(NO_PROJECT, "No project"))
    return {
        "projects": projects,
        "agents": [Choice(agent, agent) for agent in sorted({agent for agent, _ in pairs})],
    }
