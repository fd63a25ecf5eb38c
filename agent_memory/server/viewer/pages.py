"""What the viewer's pages share: links, filters, and how agents and times are shown."""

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
from agent_memory.server.render import render
from agent_memory.server.viewer.markup import Typesetter
from agent_memory.store.context import StoreContext
from pipeline.clock import DAY, MINUTE
from pipeline.projects import project_name
from pipeline.text import digest
from sinks.history import History, ref_of
from sinks.rows import SessionRow, TurnRow
from sources.registry import BUILT_IN
from sources.values import from_rfc3339

HUES = 12  # in the stylesheet
CUSTOM_HUES = 3  # after those of the built-in agents


class Choice(NamedTuple):
    value: str
    label: str


class View:
    """Templates have it as `view`."""

    def __init__(self, request: Request, store: StoreContext) -> None:
        self.request = request
        self.now = store.clock()
        self.state = store.state
        self.ref = ref_of
        self.link = partial(link_in, request)
        self.parsed = from_rfc3339

    def here(self, **changes: object) -> str:
        """This page's address with other parameters. Empty ones are left out."""
        return self.link(self.request.scope["path"], **{**self.request.query_params, **changes})

    def session(self, name: str, /, **query: object) -> str:
        return self.link("/sessions", name, **query)

    def hue(self, agent: str) -> str:
        """A class, which gives the agent the same colour everywhere."""
        is_known = agent in BUILT_IN
        number = BUILT_IN.index(agent) if is_known else len(BUILT_IN) + digest(agent) % CUSTOM_HUES
        return f"hue-{number % HUES}"

    def day(self, day: date) -> str:
        today = day_of(self.now)
        named = {0: "Today", 1: "Yesterday"}.get((today - day).days)
        return named or f"{day:%a} {day.day} {day:%b}" + f" {day.year}" * (day.year != today.year)

    def moment(self, at: int | None) -> str:
        return f"{self.day(day_of(at))}, {local_time(at, '%H:%M')}"

    def ago(self, at: int) -> str:
        if self.now - at >= 7 * DAY:
            return self.day(day_of(at))
        return "just now" if self.now - at < MINUTE else f"{duration(self.now - at)} ago"


def show(
    request: Request, store: StoreContext, template: str, status: int = 200, /, **context: object
) -> Response:
    shared: dict[str, object] = {"view": View(request, store), "typeset": Typesetter()}
    return render(request, template, status, **shared | context)


def link(path: str, name: str | None = None, /, **query: object) -> str:
    address = quote(path, "/:") + ("" if name is None else "/" + quote(name, ":"))
    given = urlencode({key: value for key, value in query.items() if value})
    return f"{address}?{given}" if given else address


def link_in(request: Request, path: str, name: str | None = None, /, **query: object) -> str:
    """It stays in the space that a member is looking at."""
    is_private = getattr(request.state, "space", None) == "private"
    return link(path, name, **query | {"scope": "private" * is_private})


def day_of(at: int | None) -> date:
    return date.fromisoformat(local_time(at, "%Y-%m-%d"))


def parameter(request: Request, name: str) -> str | None:
    return request.query_params.get(name, "").strip() or None


def number(given: object, default: int) -> int:
    """From an address or a form."""
    if given is None:
        return default
    if not (str(given).isascii() and str(given).isdigit() and len(str(given)) < 10):
        raise UserError(f"{str(given)[:40]!r} is not a number.")
    return int(str(given))


def located(history: History, id: str) -> tuple[SessionRow, TurnRow | None]:
    try:
        return find(history, id)
    except UserError:
        problem = f"No one session or turn has the id {id[:100]!r}. It may have been forgotten."
        raise HTTPException(404, problem) from None


def project_choices(projects: Iterable[str | None]) -> list[Choice]:
    """By their short names, but for those that share one."""
    distinct = sorted(filter(None, set(projects)), key=lambda each: project_name(each).lower())
    names = Counter(map(project_name, distinct))
    return [Choice(p, project_name(p) if names[project_name(p)] == 1 else p) for p in distinct]


def filter_choices(history: History) -> dict[str, list[Choice]]:
    pairs = history.agents_and_projects()
    return {
        "projects": project_choices(project for _, project in pairs),
        "agents": [Choice(agent, agent) for agent in sorted({agent for agent, _ in pairs})],
    }
