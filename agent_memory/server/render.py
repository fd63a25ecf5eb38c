"""Pages, from the templates beside this file. Whatever is put into one is escaped."""

import shlex

from jinja2 import Environment, PackageLoader, StrictUndefined
from starlette.requests import Request
from starlette.responses import HTMLResponse

from agent_memory.accounts.principal import OWNER
from agent_memory.core.text import counted, one_line, printable
from agent_memory.core.times import duration, local_time, rfc3339
from agent_memory.server.assets import asset
from pipeline.projects import project_name

TEMPLATES = Environment(
    loader=PackageLoader("agent_memory.server"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
for _filter in (counted, duration, local_time, one_line, printable, project_name, rfc3339):
    TEMPLATES.filters[_filter.__name__] = _filter
TEMPLATES.filters["shell_word"] = shlex.quote
TEMPLATES.globals["asset"] = asset


def render(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    """Templates are also given `request`, and `csrf`, which is empty unless it is signed in.

    For a team's member, `member` is their name and `space` says which space is shown.
    """
    shared = {
        "request": request,
        "csrf": getattr(request.state, "csrf", None) or "",
        "member": getattr(request.state, "visitor", OWNER).name,
        "space": getattr(request.state, "space", None),
    }
    return HTMLResponse(TEMPLATES.get_template(template).render(shared | context), status)
