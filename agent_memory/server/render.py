"""Renders pages from `templates/`, escaping every value, and serves the files in `static/`."""

import posixpath
import re
import shlex
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup, escape
from starlette.requests import Request
from starlette.responses import HTMLResponse, Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from agent_memory.accounts.credentials import new_secret
from agent_memory.core.text import format_count, one_line, printable
from agent_memory.core.times import duration, local_time, rfc3339
from pipeline.projects import names_a_project
from pipeline.text import digest
from pipeline.windows_paths import posix_path

STATIC_PATH = "/static"

_STATIC_FOLDER = Path(__file__).parent / "static"
_STATIC_CONTENTS = [file.read_bytes() for file in sorted(_STATIC_FOLDER.iterdir())]
_STATIC_VERSION = f"v={digest(repr(_STATIC_CONTENTS)):x}"


def asset(name: str) -> str:
    """Return a static file's address, which changes with the files so that an upgrade is seen."""
    return f"{STATIC_PATH}/{name}?{_STATIC_VERSION}"


def with_code(message: str) -> Markup:
    """Return one of our own messages as HTML, with what is between backticks as code."""
    return Markup(re.sub("`([^`]+)`", r"<code>\1</code>", escape(message)))


class Assets(StaticFiles):
    """Serves the stylesheets and scripts. A browser keeps them, so no page waits for them twice."""

    def __init__(self) -> None:
        super().__init__(directory=_STATIC_FOLDER)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        if scope["query_string"] == _STATIC_VERSION.encode():
            response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response


def project_label(project: str) -> str:
    """Return a project's short name. One that has no letter, such as `1`, gets its folder too."""
    if not names_a_project(project):
        return "No project"
    parts = posixpath.normpath(posix_path(project)).strip("/").split("/")
    named = [place for place, part in enumerate(parts) if any(map(str.isalpha, part))]
    return "/".join(parts[max(named, default=0) :])


TEMPLATES = Environment(
    loader=PackageLoader("agent_memory.server"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
for _filter in (format_count, duration, local_time, one_line, printable, project_label, rfc3339):
    TEMPLATES.filters[_filter.__name__] = _filter
TEMPLATES.filters["shell_word"] = shlex.quote
TEMPLATES.filters["with_code"] = with_code
TEMPLATES.globals["asset"] = asset
TEMPLATES.globals["new_form_id"] = new_secret


def render(request: Request, template: str, status: int = 200, **context: object) -> HTMLResponse:
    """Return a template as a page.

    Every template is also given `request`, and `csrf`, which is empty unless the browser is signed
    in. For a team's member, `member` is their name and `space` says which space is shown. A
    page that read the store has a `removal_stamp`.
    """
    shared = {
        "request": request,
        "csrf": request.state.csrf,
        "member": request.state.principal.name if request.state.principal else None,
        "space": getattr(request.state, "space", None),
        "removal_stamp": getattr(request.state, "removal_stamp", None),
    }
    return HTMLResponse(TEMPLATES.get_template(template).render(shared | context), status)
