"""Checks the connection to the team server, on a machine that has joined one."""

from collections.abc import Iterator

from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.core.failures import EXPECTED_ERRORS, error_message
from agent_memory.core.home import Home
from agent_memory.core.paths import has_team
from agent_memory.core.text import format_count
from agent_memory.doctor.check import Check
from agent_memory.store.privacy import OWNER


def team_checks(home: Home, config: Config) -> Iterator[Check]:
    """Yield checks of the team settings, the server and the uploads. None if there is no team."""
    if not has_team(str(home.folder)):
        return
    from agent_memory.app.team import status

    try:
        with open_store(home, config, OWNER) as store:
            report = status(store)
    except EXPECTED_ERRORS as error:
        yield Check(
            "team", "settings", "failure", "they cannot be used", error_message(error, home)
        )
        return
    if not report["joined"]:
        return
    if report["reachable"]:
        yield Check("team", "server", "ok", f"{report['url']} knows you as {report['member']}")
    elif report["problem_code"] in ("unauthorized", "version_mismatch"):
        yield Check("team", "server", "failure", "it refuses this machine", report["problem"])
    else:
        fix = "Capture goes on, and what is shared is sent when it is back."
        yield Check("team", "server", "warning", report["problem"], fix)
    if refused := report["set_aside"]:
        detail = f"the server refuses {format_count(len(refused), 'session')}"
        yield Check("team", "upload", "warning", detail, "`agent-memory team status` says why.")
