"""Finds Grok's sessions, and reads what their `summary.json` says about them."""

import glob
import os
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from pathlib import Path
from urllib.parse import unquote

from pipeline.model import Batch, Session
from pipeline.protocols import Transcript
from sources.files import base_folder, read_json_object, size_of, walk
from sources.grok.updates import UpdateParser
from sources.grok.wording import WORDING
from sources.lines import Record
from sources.tailer import tail
from sources.values import block_texts, directory_or_none, mapping, text_or_none


class Grok:
    """The source for Grok's session folders."""

    runtime = "grok"
    version = 3
    variables = ("GROK_HOME",)

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._bases = [base_folder(environ, "GROK_HOME", ".grok"), *extra]

    def roots(self) -> list[Path]:
        return [base / "sessions" for base in self._bases]

    def indexes(self) -> list[Path]:
        return []

    def discover(self) -> Iterator[Transcript]:
        unreadable: list[Transcript] = []
        copies = defaultdict(list)
        for root in self.roots():
            for path in walk(root, 2, unreadable):
                folder, name = os.path.split(path)
                if name == "updates.jsonl":
                    copies[os.path.basename(folder)].append(path)
        yield from unreadable
        for native_id, logs in copies.items():
            # While a session moves to another group, both copies exist.
            log = max(logs, key=size_of) if len(logs) > 1 else logs[0]
            summary = os.path.join(os.path.dirname(log), "summary.json")
            yield Transcript(native_id, log, (log, summary))

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        log, summary_path = transcript.files
        summary = read_json_object(summary_path)
        session = self._session(transcript.native_id, Path(log).parent.parent, summary)
        return tail([log], state, lambda out, saved: UpdateParser(session, out, saved, summary))

    def recover(self, call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
        """Return the agent's messages in a stored call, and the person's in its stored result."""
        return WORDING.recover(call, result, failed)

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["grok", "--resume", transcript.native_id]]

    def _session(self, native_id: str, group: Path, summary: Record) -> Session:
        session = Session(self.runtime, native_id)
        session.cwd = text_or_none(mapping(summary.get("info")).get("cwd")) or _group_cwd(group)
        session.title = text_or_none(
            summary.get("generated_title") or summary.get("session_summary")
        )
        session.remote = next(iter(block_texts(summary.get("git_remotes"))), None)
        session.parent = text_or_none(summary.get("parent_session_id"))
        if str(summary.get("session_kind")).startswith("subagent"):
            session.relation = "subagent"
            links = group.glob(f"*/subagents/{glob.escape(native_id)}/meta.json")
            session.parent = session.parent or next((link.parts[-4] for link in links), None)
        elif session.parent:
            session.relation = "fork"
        return session


def _group_cwd(group: Path) -> str | None:
    if cwd := directory_or_none(unquote(group.name)):
        return cwd
    try:
        return (group / ".cwd").read_text("utf-8", "replace").strip() or None
    except OSError:
        return None
