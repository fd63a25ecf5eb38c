"""`ingest`: captures new turns, uploads what is shared, and embeds; once, or until stopped."""

from collections import Counter
from typing import NamedTuple

import anyio

from agent_memory.app import team_upload
from agent_memory.app.stores import open_store
from agent_memory.core.config import Config
from agent_memory.core.errors import UserError
from agent_memory.core.home import Home
from agent_memory.core.paths import has_team
from agent_memory.ingest.logs import start_logging
from agent_memory.ingest.single_pass import IngestPass, Observer
from agent_memory.store.privacy import OWNER
from pipeline.capture import IngestStats
from pipeline.embedding.model import ModelUnavailableError
from sinks.errors import DamagedError


class Upload(NamedTuple):
    """What was sent to the team server, by kind, or why nothing was."""

    sent: Counter[str]
    problem: str | None = None


class PassResult(NamedTuple):
    """What each stage of a pass did."""

    captured: IngestStats
    upload: Upload
    embedded: int


class PassObserver(Observer):
    """Hears as each stage of a pass starts or ends. This base class ignores it all."""

    def capture_ended(self, stats: IngestStats) -> None:
        """Every new turn is stored, and keyword search finds it."""

    def upload_started(self) -> None:
        """This machine is in a team, and is about to call its server."""

    def upload_ended(self, upload: Upload) -> None:
        """The upload has succeeded or failed, or there is no team."""

    def model_unavailable(self, error: ModelUnavailableError) -> None:
        """Embedding was skipped, and the next pass will try it again."""

    def library_missing(self, reason: str) -> None:
        """Embedding was skipped, as it always is on this system."""


def run_pass(
    home: Home, config: Config, observer: PassObserver, with_embedding: bool
) -> PassResult:
    """Capture, upload and embed, in that order."""
    return PassResult(
        captured=capture(home, config, observer),
        upload=upload(home, config, observer),
        embedded=embed(home, config, observer) if with_embedding else 0,
    )


def capture(home: Home, config: Config, observer: PassObserver) -> IngestStats:
    """Store everything that the agents have written so far."""
    stats = anyio.run(new_pass(home, config, observer).capture)
    observer.capture_ended(stats)
    return stats


def upload(home: Home, config: Config, observer: PassObserver) -> Upload:
    """Replicate with the team server. A failure is returned, as the next upload makes up for it."""
    if has_team(str(home.folder)):
        observer.upload_started()
    try:
        result = Upload(team_upload.replicate_once(home, config))
    except (UserError, DamagedError) as error:
        result = Upload(Counter(), problem=str(error))
    observer.upload_ended(result)
    return result


def embed(home: Home, config: Config, observer: PassObserver) -> int:
    """Embed the messages and memories that wait for it, and return how many there were."""
    if missing := config.embedding.missing_library:
        observer.library_missing(missing)
    if not config.embedding.is_on:
        return 0
    from agent_memory.recall.service import SearchService  # slow to import

    try:
        messages = anyio.run(new_pass(home, config, observer).embed)
        with open_store(home, config, OWNER) as store:
            return messages + SearchService(store).embed_memories()
    except ModelUnavailableError as error:
        observer.model_unavailable(error)
        return 0


def watch(home: Home, with_embedding: bool) -> None:
    """Capture, upload and embed as the agents write, until the process is told to stop."""
    # A single pass starts sooner without these.
    from agent_memory.app.hook_context.note_server import keep_serving_notes
    from agent_memory.ingest import watcher

    home.create()
    start_logging(home)
    watcher.watch(home, with_embedding, _rescan, team_upload.keep_replicating, keep_serving_notes)


def new_pass(home: Home, config: Config, observer: Observer | None = None) -> IngestPass:
    """Return a pass whose stages can be awaited, for a caller that has an event loop."""
    return IngestPass(home, config, observer or Observer(), rescan=_rescan)


def _rescan(home: Home, config: Config) -> None:
    from agent_memory.app.rescan import rescan_after_upgrade  # slow to import, and seldom needed

    rescan_after_upgrade(home, config)
