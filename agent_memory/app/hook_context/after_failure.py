"""Builds the context for an agent whose command failed as an earlier session's did."""

from agent_memory.app.stores import open_store
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.recall.tools.fixes import find_fix, in_project
from agent_memory.store.context import projects_at
from agent_memory.store.privacy import agent_in
from pipeline.text import storable


def after_failure_context(
    directory: str, own_session: str, command: str, errors: dict[str, str]
) -> str:
    """Return one line that says how a session of this project got past an error, or ""."""
    home = Home()
    config = load_config(home.config)
    if not config.notes.after_failure:
        return ""
    with (
        open_store(home, config, agent_in(directory, own_session)) as store,
        store.reading() as history,
    ):
        selection = in_project(history, set(projects_at(directory, history)), storable(own_session))
        fix = find_fix(history, selection, command, errors)
    if not fix:
        return ""
    from agent_memory.recall.tools.fix_note import fix_note  # it loads the sources

    return fix_note(fix)
