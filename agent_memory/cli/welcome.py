"""The `welcome` command: a first run, from an empty store to a search."""

import shlex
import shutil
import sys

import anyio
import click

from agent_memory.app import demo
from agent_memory.app.history import open_history
from agent_memory.app.status import status_report
from agent_memory.app.stores import open_store
from agent_memory.cli import options
from agent_memory.cli.ingest import capture, embed
from agent_memory.cli.options import load_settings
from agent_memory.cli.search import show_hits
from agent_memory.cli.status import show_agents
from agent_memory.cli.terminal import show, style_line, tell
from agent_memory.core.home import Home
from agent_memory.core.query import parse_query
from agent_memory.core.text import one_line
from agent_memory.recall.service import Filters
from agent_memory.store.context import StoreContext
from agent_memory.store.privacy import OWNER

_QUERY_WORDS = 6


@click.command()
@options.no_embed
def welcome(no_embed: bool) -> None:
    """Capture your history and try a first search.

    If no agent's history is found, this searches a small demo history in a separate store.
    """
    home, config = load_settings()
    capture(home, config)
    store = options.current_store()
    command = "agent-memory" if shutil.which("agent-memory") else shlex.quote(sys.argv[0])
    setup = f"{command} setup"  # never for the demo's store
    if question := _latest_subject(store):
        show_agents(status_report(store))
    else:
        home = Home(home.folder / "demo")
        anyio.run(demo.load_demo, home)
        if not home.models.is_symlink():  # one copy of the model will do for both stores
            Home().models.mkdir(exist_ok=True)
            home.models.symlink_to("../models")
        store = open_store(home, config, OWNER)
        question = demo.QUESTION
        command = f"AGENT_MEMORY_HOME={shlex.quote(str(home.folder))} {command}"
        show("No agent's history was found, so this is a small demo history, in a separate store.")
    history = open_history(store, local=True)
    results = history.search(question, Filters(), "keyword", limit=3)
    show("", style_line(f"$ agent-memory search {shlex.quote(question)}", bold=True), "")
    show_hits(results, history)
    suggestions = ["search YOUR QUESTION", *(f"replay {hit.ref}" for hit in results.hits[:1])]
    suggestions.append("serve --open")
    lines = [*(f"{command} {each}" for each in suggestions), setup]
    show("Next:", *(f"  {one_line(line)}" for line in lines), "")
    if missing := config.embedding.missing_library:
        tell(f"Keyword search is ready. {missing}.")
    elif not no_embed and config.embedding.enabled:
        tell("Keyword search is ready. Now embedding, to search by meaning too; Ctrl-C is safe.")
        if embed(home, config):
            tell("Search by meaning is ready.")


def _latest_subject(store: StoreContext) -> str | None:
    """Return the first significant words of the latest session's title, to use as a first query."""
    history = open_history(store, local=True)
    latest = history.recent(Filters(), 1) or history.recent(Filters(), 1, subagents=True)
    if not latest:
        return None
    title = latest[0].title
    return " ".join(parse_query(title, store.clock()).typed[:_QUERY_WORDS]) or title
