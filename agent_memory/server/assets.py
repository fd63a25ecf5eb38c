"""The stylesheets and scripts. A browser keeps them, so that no page waits for them twice."""

from pathlib import Path

from starlette.responses import Response
from starlette.staticfiles import StaticFiles
from starlette.types import Scope

from pipeline.text import digest

STATIC_PATH = "/static"

_FOLDER = Path(__file__).parent / "static"
_CONTENTS = [file.read_bytes() for file in sorted(_FOLDER.iterdir())]
_VERSION = f"v={digest(repr(_CONTENTS)):x}"


def asset(name: str) -> str:
    """An address that changes with the files, so an upgrade is seen at once."""
    return f"{STATIC_PATH}/{name}?{_VERSION}"


class Assets(StaticFiles):
    def __init__(self) -> None:
        super().__init__(directory=_FOLDER)

    async def get_response(self, path: str, scope: Scope) -> Response:
        response = await super().get_response(path, scope)
        if scope["query_string"] == _VERSION.encode():
            response.headers["Cache-Control"] = "max-age=31536000, immutable"
        return response
