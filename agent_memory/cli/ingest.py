"""`ingest`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from agent_memory.cli.options import Json, settings
from agent_memory.cli.terminal import show, show_json, tell
from agent_memory.config import Config
from agent_memory.home import Home
from agent_memory.plain import counted

if TYPE_CHECKING:
    from pipeline.capture import Tally


def ingest(
    no_embed: Annotated[
        bool, Option("--no-embed", help="Stop once keyword search is ready.")
    ] = False,
    json: Json = False,
) -> None:
    """Capture what is new in every agent's sessions. Ctrl-C loses nothing."""
    home, config = settings()
    tally = capture(home, config)
    if not json:
        turns, sessions = counted(tally.turns, "new turn"), counted(tally.transcripts, "session")
        show(f"Stored {turns} from {sessions}." if tally.transcripts else "Nothing new.")
    embedded = 0 if no_embed else embed(home, config)
    if json:
        failures = [{"path": path, "error": error} for path, error in tally.failures]
        counts = {"sessions": tally.transcripts, "turns": tally.turns, "embedded": embedded}
        show_json(counts | {"failures": failures})
    elif embedded:
        show(f"Embedded {counted(embedded, 'message')}.")


def capture(home: Home, config: Config) -> "Tally":
    import anyio

    from agent_memory.cli.progress import Bars
    from agent_memory.ingest.once import Pass

    with Bars() as bars:
        tally = anyio.run(Pass(home, config, bars).capture)
    for path, error in tally.failures:
        tell(f"Could not read {path}: {error}")
    return tally


def embed(home: Home, config: Config) -> int:
    import anyio

    from agent_memory.cli.progress import Bars
    from agent_memory.ingest.once import Pass
    from pipeline.embedding.model import ModelUnavailableError

    try:
        with Bars() as bars:
            return anyio.run(Pass(home, config, bars).embed) if config.embedding.enabled else 0
    except ModelUnavailableError as error:
        tell(
            f"{error}\nSearch uses keywords meanwhile; the next `agent-memory ingest` tries again."
        )
        return 0
