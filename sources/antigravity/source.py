"""Finds Antigravity's conversations, and chooses which of its two transcripts to read."""

import os
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import closing
from pathlib import Path

from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sources.antigravity.indexes import Indexes
from sources.antigravity.steps import StepParser
from sources.files import home_folder, subfolders
from sources.lines import Record
from sources.recorder import Recorder
from sources.tailer import first_record, tail

_FULL = "/.system_generated/logs/transcript_full.jsonl"
_SHORTENED = "/.system_generated/logs/transcript.jsonl"
_FROM_FULL = b"full:"  # begins the saved state


class Antigravity:
    """The source for Antigravity CLI's conversations."""

    runtime = "antigravity-cli"
    version = 3
    variables = ()

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._bases = [home_folder(environ) / ".gemini/antigravity-cli", *extra]
        self._indexes = Indexes(self._bases)

    def roots(self) -> list[Path]:
        return [base / "brain" for base in self._bases]

    def indexes(self) -> list[Path]:
        return self._indexes.files()

    def discover(self) -> Iterator[Transcript]:
        unreadable = self._indexes.refresh()
        found: dict[str, Transcript] = {}
        for root in self.roots():
            for folder in subfolders(root, unreadable):
                native_id, files = os.path.basename(folder), (folder + _FULL, folder + _SHORTENED)
                if native_id not in found and (path := next(filter(_may_exist, files), None)):
                    revision = self._indexes.revision(native_id)
                    found[native_id] = Transcript(native_id, path, files, revision)
        yield from unreadable
        yield from found.values()

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        full, shortened = transcript.files
        # Once the full one is being read, going back would cut the stored turns short.
        has_read_full = state is not None and state.startswith(_FROM_FULL)
        is_shortened = not has_read_full and _is_blank(full) and _may_exist(shortened)
        path = shortened if is_shortened else full

        def parser(out: Recorder, saved: Record) -> StepParser:
            session = Session(self.runtime, transcript.native_id)
            return StepParser(session, out, saved, self._indexes, is_shortened)

        with closing(tail([path], state and state.removeprefix(_FROM_FULL), parser)) as batches:
            for batch in batches:
                # A file that a compaction has replaced goes on from the stored turns.
                if batch.restart and first_record(path, "type").get("type") == "CHECKPOINT":
                    batch.restart = False
                if batch.state and batch.census.records and not is_shortened:
                    batch.state = _FROM_FULL + batch.state
                yield batch

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["agy", "--conversation", transcript.native_id]]


def _may_exist(path: str) -> bool:
    """Return whether a file may exist. An inaccessible one does, so that reading it reports why."""
    try:
        os.stat(path)
    except OSError as error:
        return not isinstance(error, FileNotFoundError | NotADirectoryError)
    return True


def _is_blank(path: str) -> bool:
    return not _may_exist(path) or not os.path.getsize(path)
