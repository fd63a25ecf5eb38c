"""Finds Codex's threads, and the files that each is read from."""

import os
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import zstandard

from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sources import restore_marks
from sources.codex.rollouts import RolloutParser, history_base
from sources.codex.wording import WORDING, is_machine_prompt
from sources.files import base_folder, records_in, walk
from sources.tailer import first_record, tail
from sources.values import (
    mapping,
    text_or_none,
)

_ROLLOUT = re.compile(  # the thread's id, then a further file's own
    r"rollout-(?:\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-)?([^_]+?)(?:_(.+?))?\.jsonl(\.zst)?"
)


class Codex:
    """The source for Codex's rollout files."""

    runtime = "codex"
    version = 3
    variables = ("CODEX_HOME",)

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._bases = [base_folder(environ, "CODEX_HOME", ".codex"), *extra]
        self._rollouts: dict[str, str] = {}  # paths, by the id that a `history_base` gives

    def roots(self) -> list[Path]:
        return [base / name for base in self._bases for name in ("sessions", "archived_sessions")]

    def indexes(self) -> list[Path]:
        return [base / "session_index.jsonl" for base in self._bases]

    def discover(self) -> Iterator[Transcript]:
        unreadable: list[Transcript] = []
        threads: dict[str, dict[str, str]] = defaultdict(dict)
        for root in self.roots():
            for path in walk(root, 4, unreadable):
                if name := _ROLLOUT.fullmatch(os.path.basename(path)):
                    # A plain file sorts before its compressed twin, and wins.
                    threads[name[1]].setdefault(name[2] or "", path)
        self._rollouts = {
            further or thread: path
            for thread, files in threads.items()
            for further, path in files.items()
        }
        titles = self._titles(unreadable)
        yield from unreadable
        for thread, files in threads.items():
            # Further files are named for a time-ordered id, so this is the order of writing.
            paths = tuple(files[further] for further in sorted(files))
            yield Transcript(thread, paths[-1], paths, revision=titles.get(thread, ""))

    def _titles(self, unreadable: list[Transcript]) -> dict[str, str]:
        titles = {}
        for index in self.indexes():
            try:
                with suppress(FileNotFoundError, NotADirectoryError):
                    for entry in records_in(index):
                        titles[str(entry.get("id"))] = text_or_none(entry.get("thread_name")) or ""
            except OSError as error:
                unreadable.append(Transcript(str(index), str(index), error=error))
        return titles

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        session = Session(self.runtime, transcript.native_id, title=transcript.revision or None)
        inherited = self._inherited(transcript.files)
        paths = [*inherited, *transcript.files]
        return tail(paths, state, lambda out, saved: RolloutParser(session, out, saved, inherited))

    def recover(self, call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
        """Return the agent's messages in a stored call, and the person's in its stored result."""
        return WORDING.recover(call, result, failed)

    def reclassify(self, text: str) -> bool:
        """Return whether a stored `user` turn is really machine text."""
        return is_machine_prompt(text)

    def resume(self, transcript: Transcript) -> list[list[str]]:
        is_archived = Path(transcript.path).parent.name == "archived_sessions"
        verbs = ("unarchive", "resume") if is_archived else ("resume",)
        return [["codex", verb, transcript.native_id] for verb in verbs]

    def _inherited(self, own: Sequence[str]) -> dict[str, int]:
        """Return the files of a fork's ancestors, each with the ordinal to stop at.

        A fork copies nothing, so its history is read from those files.
        """
        ends: dict[str, int] = {}
        first = first_record(own[0], "payload")
        rollout, end = history_base(mapping(first.get("payload")))
        # An ancestor that cannot be read is reported on its own account.
        with suppress(OSError, zstandard.ZstdError):
            while (path := self._rollouts.get(rollout)) and path not in (*own, *ends):
                if not (header := first_record(path, "payload")):
                    break
                is_newer = str(header.get("timestamp")) > str(first.get("timestamp"))
                if restore_marks.FIELD in header and is_newer:  # the ordinal is another file's
                    break
                ends[path] = end
                rollout, end = history_base(mapping(header.get("payload")))
        return dict(reversed(ends.items()))
