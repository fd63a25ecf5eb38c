"""Grok: a folder per session, with the conversation in `updates.jsonl`, streamed in chunks."""

import glob
import json
import os
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal
from urllib.parse import unquote

from pipeline.model import Batch, Rewind, Session, Turn, digest
from pipeline.protocols import Transcript
from sources.files import base_folder, walk
from sources.lines import Record, parse_line
from sources.recorder import Recorder
from sources.tailer import Parser, tail
from sources.values import IMAGE, block_texts, from_epoch, from_rfc3339, mapping, text_or_none

Streamed = Literal["user", "assistant", "thinking"]

_CHUNKS: dict[str, Streamed] = {
    "user_message_chunk": "user",
    "agent_message_chunk": "assistant",
    "agent_thought_chunk": "thinking",
}
_INJECTED = re.compile(r"<(fork-context|resume-context)>.*?(</\1>|\Z)", re.DOTALL)
_USER_QUERY = re.compile(
    r"\A(The user sent a message while you were working:\s*)?<user_query>(.*)</user_query>",
    re.DOTALL,
)


class Grok:
    runtime = "grok"
    version = 1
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
            log = max(logs, key=_size) if len(logs) > 1 else logs[0]
            summary = os.path.join(os.path.dirname(log), "summary.json")
            yield Transcript(native_id, log, (log, summary))

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        log, summary_path = transcript.files
        summary = _document(Path(summary_path))
        session = self._session(transcript.native_id, Path(log).parent.parent, summary)
        return tail([log], state, lambda out, saved: _Parser(session, out, saved, summary))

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


def _size(path: str) -> int:
    try:
        return os.path.getsize(path)
    except OSError:
        return 0


def _document(path: Path) -> Record:
    """A side file that is missing or damaged costs only what it would have told us."""
    try:
        return next(iter(parse_line(path.read_bytes(), Counter())), {})
    except OSError:
        return {}


def _group_cwd(group: Path) -> str | None:
    if (cwd := unquote(group.name)).startswith("/"):
        return cwd
    try:
        return (group / ".cwd").read_text("utf-8", "replace").strip() or None
    except OSError:
        return None


@dataclass(slots=True)
class _Stream:
    """A turn that may get more chunks: where its text can be read again, and what it is."""

    offset: int
    chunks: int
    group: str  # a chunk joins the turn only if it has the same
    turn: dict[str, Any]  # the turn without its text
    is_fixed: bool  # by a `displayText`, which stands for the whole prompt


@dataclass(slots=True)
class _State:
    streams: dict[str, Any] = field(default_factory=dict)  # a _Stream by kind
    counts: dict[str, int] = field(default_factory=dict)
    prompts: list[tuple[int, int]] = field(default_factory=list)  # the live ones: number, key
    has_prompt_numbers: bool = False
    has_own_events: bool = False


class _Parser(Parser):
    state: _State

    def __init__(
        self, session: Session, out: Recorder, saved: dict[str, Any], summary: Record
    ) -> None:
        super().__init__(session, out)
        self.state = _State(**saved)
        self.streams = self.state.streams = {
            kind: _Stream(**stream) for kind, stream in self.state.streams.items()
        }
        self.texts: dict[str, list[str]] = {}
        self.growing: dict[str, Turn] = {}  # already in this batch; `flush` gives them their text
        self.event: Any = None
        self.created_at = from_rfc3339(summary.get("created_at"))
        out.branch = text_or_none(summary.get("head_branch"))

    def resume(self, reread: Callable[[int], Iterator[Record]]) -> None:
        for kind, stream in self.streams.items():
            updates = (mapping(_params(record).get("update")) for record in reread(stream.offset))
            chunks = [
                text
                for update in updates
                if _CHUNKS.get(str(update.get("sessionUpdate"))) == kind
                and (text := _chunk_text(update)) is not None
            ]
            self.texts[kind] = chunks[len(chunks) - stream.chunks :]

    def flush(self) -> None:
        for kind, turn in self.growing.items():
            chunks = self.texts[kind][: 1 if self.streams[kind].is_fixed else None]
            turn.text = _clean("".join(chunks)) if kind == "user" else "".join(chunks)
            if not turn.text.strip():
                self.out.changes[:] = [change for change in self.out.changes if change is not turn]
        self.growing.clear()

    def _close(self, *kinds: str) -> None:
        if closing := [kind for kind in self.streams if kind in kinds or not kinds]:
            self.flush()
            for kind in closing:
                del self.streams[kind]

    def feed(self, record: Record) -> None:
        params = _params(record)
        update, meta = params["update"], mapping(params.get("_meta"))
        form = update["sessionUpdate"]
        self._place(record, meta)
        if form == "user_message_chunk":
            self._user_chunk(update)
        elif form in _CHUNKS:
            self._close("user")
            self._chunk(_CHUNKS[form], update, str(meta.get("streamStartMs")))
        elif form == "tool_call":
            self._close()
            self._call(update)
        elif form == "tool_call_update":
            self._result(update)
        elif form == "turn_completed":
            self._close()
        elif form == "rewind_marker":
            self._close()
            self._rewind(update["target_prompt_index"])
        elif form == "compaction_checkpoint":
            self.out.add(self._key("compaction"), "context", "Conversation compacted")
        elif form == "subagent_spawned" and not self.out.inherited:
            self.session.subagents.append(str(update["child_session_id"]))

    def _place(self, record: Record, meta: Record) -> None:
        out, state = self.out, self.state
        at = from_epoch(meta.get("agentTimestampMs"))
        out.at = at or from_epoch(record.get("timestamp"), 1000) or self.created_at
        event = text_or_none(meta.get("eventId"))
        # An event id restarts on resume, but with its time it is unique, and a fork keeps both.
        self.event = f"{event}/{at}" if event and at else None
        if event and event.startswith(self.session.native_id):
            state.has_own_events = True
        out.inherited = event is not None and not state.has_own_events

    def _key(self, kind: str) -> int:
        number = self.state.counts[kind] = self.state.counts.get(kind, 0) + 1
        self.out.positional = self.event is None
        return digest(f"{self.event or self.session.native_id}/{kind}/{number}")

    def _user_chunk(self, update: Record) -> None:
        state, content = self.state, update["content"]
        meta, content_meta = mapping(update.get("_meta")), mapping(content.get("_meta"))
        number = meta.get("promptIndex")
        state.has_prompt_numbers |= number is not None
        is_local = bool(content_meta.get("bash_command") or meta.get("hostTurn"))
        is_typed = not (is_local or meta.get("hideFromScrollback"))
        stands_alone = is_local or (number is None and state.has_prompt_numbers)
        if stands_alone or meta.get("interjection"):
            self._close()
        self._close("assistant", "thinking")
        turn = self._chunk("user", update, f"{number}/{is_typed}", is_typed)
        if content.get("type") == "image":
            turn = self.out.turn(self._key("image"), "context", IMAGE)
            self.out.changes.append(turn)
        if number is None and not state.has_prompt_numbers and "user" in self.streams:
            is_first_chunk = self.streams["user"].chunks == 1 and content.get("type") != "image"
            number = len(state.prompts) if is_first_chunk and not meta.get("hostTurn") else None
        if turn and number is not None and not (state.prompts and state.prompts[-1][0] == number):
            state.prompts.append((int(number), turn.key))
        if stands_alone:
            self._close()

    def _chunk(
        self, kind: Streamed, update: Record, group: str, spoken: bool = True
    ) -> Turn | None:
        """Add a chunk to the open turn of its kind, or open one."""
        text = _chunk_text(update)
        if text is None:
            return None
        stream = self.streams.get(kind)
        if stream is None or stream.group != group:
            self._close(kind)
            turn = self.out.turn(self._key(kind), kind if spoken else "context", "")
            is_fixed = "displayText" in mapping(update["content"].get("_meta"))
            fields = {name: getattr(turn, name) for name in Turn.__slots__}
            stream = self.streams[kind] = _Stream(self.offset, 0, group, fields, is_fixed)
            self.texts[kind] = []
        if kind not in self.growing:
            self.growing[kind] = Turn(**stream.turn)
            self.out.changes.append(self.growing[kind])
        stream.chunks += 1
        self.texts[kind].append(text)
        return self.growing[kind]

    def _rewind(self, target: int) -> None:
        prompts = self.state.prompts
        for index, (number, key) in enumerate(prompts):
            if number == target:
                self.out.changes.append(Rewind(key))
                del prompts[index:]
                return

    def _call(self, update: Record) -> None:
        tool = mapping(mapping(update.get("_meta")).get("x.ai/tool"))
        name, arguments = tool.get("name") or update.get("title"), update.get("rawInput")
        if name == "use_tool" and "tool_name" in mapping(arguments):
            name, arguments = mapping(arguments)["tool_name"], mapping(arguments).get("tool_input")
        self.out.add_call(self._key("tool_call"), update.get("toolCallId"), name, arguments)
        self._result(update)

    def _result(self, update: Record) -> None:
        status = update.get("status")
        if status in ("completed", "failed"):
            exit_code = mapping(update.get("rawOutput")).get("exit_code")
            failed = status == "failed" or bool(exit_code)
            key = self._key("tool_result")
            self.out.add_result(key, update.get("toolCallId"), _result_text(update), failed)


def _params(record: Record) -> Record:
    """The oldest lines have no envelope."""
    return mapping(record.get("params", record))


def _chunk_text(update: Record) -> str | None:
    content = mapping(update.get("content"))
    meta = mapping(content.get("_meta"))
    if command := text_or_none(meta.get("bash_command")):
        return "!" + command
    return text_or_none(meta.get("displayText")) or text_or_none(content.get("text"))


def _clean(prompt: str) -> str:
    prompt = _INJECTED.sub("", prompt).strip()
    wrapped = _USER_QUERY.match(prompt)
    return wrapped[2].strip() if wrapped else prompt


def _result_text(update: Record) -> str:
    texts = []
    for block in map(mapping, update.get("content") or ()):
        content = mapping(block.get("content"))
        if block.get("type") == "diff":
            texts.append(f"Edited {block.get('path')}")
        else:
            texts += [IMAGE] if content.get("type") == "image" else block_texts(content)
    if texts:
        return "\n".join(texts)
    raw = mapping(update.get("rawOutput"))
    output = raw.get("output_for_prompt", raw.get("output", raw))
    if isinstance(output, dict) and len(output) == 1:  # MCP: {"OkayOutput": ...}
        [output] = output.values()
    return output if isinstance(output, str) else json.dumps(output, ensure_ascii=False)
