"""Codex: a thread is one or more rollout files, which may be archived or compressed."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import orjson
import zstandard

from pipeline.model import Batch, Kind, Rewind, Session, digest
from pipeline.protocols import Transcript
from sources.files import base_folder, walk
from sources.lines import Record, parse_line, read_lines
from sources.recorder import Recorder
from sources.tailer import Parser, first_record, tail
from sources.values import (
    block_texts,
    count_images,
    from_rfc3339,
    mapping,
    output_text,
    text_or_none,
)

_ROLLOUT = re.compile(r"rollout-(?:\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-)?([^_]+?)(_.+?)?\.jsonl(\.zst)?")
_FAILURE = re.compile(r'(exited with code|Exit code:|"exit_code":) ?-?[1-9]|\AScript failed')
_IDE_CONTEXT = re.compile(
    r"\A\s*# (Context from my IDE setup|Files mentioned by the user):"
    r".*?## My request for Codex:\s*",
    re.DOTALL,
)
_CALLS = ("function_call", "custom_tool_call", "local_shell_call", "web_search_call")


class Codex:
    runtime = "codex"
    version = 1
    variables = ("CODEX_HOME",)

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._bases = [base_folder(environ, "CODEX_HOME", ".codex"), *extra]
        self._threads: dict[str, tuple[str, ...]] = {}

    def roots(self) -> list[Path]:
        return [base / name for base in self._bases for name in ("sessions", "archived_sessions")]

    def indexes(self) -> list[Path]:
        return [base / "session_index.jsonl" for base in self._bases]

    def discover(self) -> Iterator[Transcript]:
        unreadable: list[Transcript] = []
        rollouts: dict[str, dict[str, str]] = defaultdict(dict)
        for root in self.roots():
            for path in walk(root, 4, unreadable):
                if name := _ROLLOUT.fullmatch(os.path.basename(path)):
                    # A plain file sorts before its compressed twin, and wins.
                    rollouts[name[1]].setdefault(name[2] or "", path)
        # Further files are named for a time-ordered id, so this is the order of writing.
        self._threads = {
            thread: tuple(files[suffix] for suffix in sorted(files))
            for thread, files in rollouts.items()
        }
        titles = self._titles(unreadable)
        yield from unreadable
        for thread, files in self._threads.items():
            yield Transcript(thread, files[-1], files, revision=titles.get(thread, ""))

    def _titles(self, unreadable: list[Transcript]) -> dict[str, str]:
        titles = {}
        for index in self.indexes():
            try:
                with suppress(FileNotFoundError, NotADirectoryError), index.open("rb") as file:
                    for line, _ in read_lines(file):
                        for entry in parse_line(line, Counter()):
                            titles[str(entry.get("id"))] = str(entry.get("thread_name") or "")
            except OSError as error:
                unreadable.append(Transcript(str(index), str(index), error=error))
        return titles

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        session = Session(self.runtime, transcript.native_id, title=transcript.revision or None)
        inherited = self._inherited(transcript.files[0], {transcript.native_id})
        paths = [*inherited, *transcript.files]
        return tail(paths, state, lambda out, saved: _Parser(session, out, saved, inherited))

    def _inherited(self, first_file: str, seen: set[str]) -> dict[str, int]:
        """A fork copies nothing: these are its ancestors' files, with the ordinals to stop at."""
        header = first_record(first_file)
        meta = mapping(header.get("payload"))
        parent, end = text_or_none(meta.get("forked_from_id")), _base_ordinal(meta)
        if parent is None or end is None or parent in seen or parent not in self._threads:
            return {}
        files = self._threads[parent]
        ends: dict[str, int] = {}
        # A parent that cannot be read is reported on its own account.
        with suppress(OSError, zstandard.ZstdError):
            for path in reversed(files):
                start = first_record(path)
                if str(start.get("timestamp")) <= str(header.get("timestamp")) or path == files[0]:
                    ends = {path: end, **ends}
                    end = min(end, _base_ordinal(mapping(start.get("payload"))) or end)
            earlier = self._inherited(files[0], seen | {parent})
            return {path: min(end, stop) for path, stop in earlier.items()} | ends
        return {}


def _base_ordinal(meta: Record) -> int | None:
    ordinal = mapping(meta.get("history_base")).get("end_ordinal_exclusive")
    return ordinal if isinstance(ordinal, int) else None


@dataclass(slots=True)
class _State:
    header_seen_in: int = 0  # the digest of the path
    has_header: bool = False
    branch: str | None = None
    own_from: int = 0  # a sub-agent's lines below this ordinal are its parent's
    scope: str = ""  # the turn id, else the thread id: what keys are counted within
    counts: dict[str, int] = field(default_factory=dict)
    prompts: list[tuple[int, int]] = field(default_factory=list)  # the live ones: ordinal, key
    twin: int = 0  # the last message, as it would look in the other kind of event


class _Parser(Parser):
    state: _State

    def __init__(
        self, session: Session, out: Recorder, saved: dict[str, Any], inherited: dict[str, int]
    ) -> None:
        super().__init__(session, out)
        self.state = _State(**saved) if saved else _State(scope=session.native_id)
        self.inherited = inherited
        self.ordinal = 0

    def feed(self, record: Record) -> None:
        kind = record.get("type")
        if kind not in ("response_item", "event_msg", "session_meta", "compacted"):
            return
        out, state, payload = self.out, self.state, record["payload"]
        form = payload.get("type")
        if form in ("token_count", "message"):
            return  # messages are taken from the events, where nothing is injected
        self.ordinal = int(record.get("ordinal") or 0)
        out.inherited = self.path in self.inherited
        if out.inherited and self.ordinal >= self.inherited[self.path]:
            return
        if kind == "session_meta":
            self._header(payload)
            return
        if not out.inherited and 0 < self.ordinal < state.own_from:
            return
        out.at, out.branch = from_rfc3339(record.get("timestamp")), state.branch
        if kind == "event_msg":
            self._event(form, payload)
        elif kind == "response_item":
            self._response_item(form, payload)
        else:
            self._add("context", payload.get("message"))

    def _header(self, meta: Record) -> None:
        state, session = self.state, self.session
        if self.out.inherited:
            state.branch = text_or_none(mapping(meta.get("git")).get("branch"))
            self._enter(meta.get("id"))
            return
        file = digest(os.fsencode(self.path))
        if file == state.header_seen_in:
            self._enter(meta.get("id"))  # a parent's header, copied along with its lines
            return
        state.header_seen_in = file
        git = mapping(meta.get("git"))
        state.branch = text_or_none(git.get("branch"))
        if state.has_header:
            if (end := _base_ordinal(meta)) is not None:
                self._rewind(sum(ordinal < end for ordinal, _ in state.prompts))
                state.own_from = min(state.own_from, end)
            return
        state.has_header = True
        self._enter(session.native_id)
        session.cwd = text_or_none(meta.get("cwd"))
        session.remote = text_or_none(git.get("repository_url"))
        spawned = mapping(meta.get("source")).get("subagent")
        spawner = mapping(mapping(spawned).get("thread_spawn")).get("parent_thread_id")
        spawner = text_or_none(meta.get("parent_thread_id") or spawner)
        session.parent = spawner or text_or_none(meta.get("forked_from_id"))
        session.relation = "subagent" if spawner or spawned else "fork" if session.parent else None
        state.own_from = int(meta.get("subagent_history_start_ordinal") or 0)

    def _enter(self, scope: Any) -> None:
        if text_or_none(scope) and scope != self.state.scope:
            self.state.scope, self.state.counts = scope, {}

    def _key(self, kind: str, native_id: Any = None) -> int:
        state = self.state
        self.out.positional = not native_id
        if not native_id:
            native_id = state.counts[kind] = state.counts.get(kind, 0) + 1
        return digest(f"{state.scope}/{kind}/{native_id}")

    def _add(self, kind: Kind, text: Any, native_id: Any = None) -> None:
        self.out.add(self._key(kind, native_id), kind, text)

    def _rewind(self, prompts_kept: int) -> None:
        if undone := self.state.prompts[prompts_kept:]:
            self.out.changes.append(Rewind(undone[0][1]))
            del self.state.prompts[prompts_kept:]

    def _event(self, form: Any, event: Record) -> None:
        if form == "task_started":
            self._enter(event.get("turn_id"))
        elif form == "item_completed":
            self._item(event["item"])
        elif form == "agent_message":
            self._message("assistant", event["message"], None, 0)
        elif form == "user_message" and event.get("kind") in (None, "plain"):
            images = len(event.get("images") or ()) + len(event.get("local_images") or ())
            self._message("user", event["message"], None, images)
        elif form == "thread_rolled_back":
            self._rewind(max(0, len(self.state.prompts) - int(event["num_turns"])))
        elif form == "turn_aborted":
            self._add("context", "[Turn interrupted]")
        elif form == "task_complete" and event.get("error"):
            self._add("context", mapping(event["error"]).get("message"))

    def _item(self, item: Record) -> None:
        form, native_id = item.get("type"), item.get("id")
        if form in ("UserMessage", "AgentMessage"):
            content = item["content"]
            kind: Kind = "user" if form == "UserMessage" else "assistant"
            text = ("\n" if kind == "user" else "").join(block_texts(content))
            self._message(kind, text, native_id, count_images(content))
        elif form == "Plan":
            self._add("assistant", item.get("text"), native_id)
        elif form == "HookPrompt":
            self._add("context", "\n".join(block_texts(item.get("fragments"))), native_id)
        elif form == "CommandExecution" and item.get("source") == "user_shell":
            command, output = item["command"][-1], item.get("aggregated_output") or ""
            self._add("context", f"!{command}\n{output}", native_id)

    def _message(self, kind: Kind, text: str, native_id: Any, images: int) -> None:
        state = self.state
        # Some versions write a message as both kinds of event, one after the other.
        if state.twin == digest(f"{kind}/{bool(native_id)}/{text}"):
            state.twin = 0
            return
        state.twin = digest(f"{kind}/{not native_id}/{text}")
        key = self._key(kind, native_id)
        before = len(self.out.changes)
        self.out.add(key, kind, _IDE_CONTEXT.sub("", text) if kind == "user" else text)
        self.out.add_images(key, images)
        if kind == "user" and (added := self.out.changes[before:]):
            state.prompts.append((self.ordinal, added[0].key))  # type: ignore[union-attr]

    def _response_item(self, form: Any, item: Record) -> None:
        native_id = item.get("id")
        if form == "reasoning":
            texts = block_texts(item.get("summary")) + block_texts(item.get("content"))
            self._add("thinking", "\n\n".join(texts), native_id)
        elif form in _CALLS or form == "tool_search_call":
            name = "__".join(filter(None, (item.get("namespace"), item.get("name") or form)))
            key = self._key("tool_call", native_id)
            self.out.add_call(key, item.get("call_id"), name, _arguments(item))
        elif form in ("function_call_output", "custom_tool_call_output"):
            output = item["output"]
            text = output_text(output.get("content") if isinstance(output, dict) else output)
            failed = bool(_FAILURE.search(text, 0, 200))
            self.out.add_result(self._key("tool_result", native_id), item["call_id"], text, failed)
        elif form == "agent_message":  # a sub-agent's task, or its answer
            self._add("context", "".join(map(_readable, item["content"])), native_id)


def _arguments(call: Record) -> Any:
    arguments = call.get("arguments")
    if isinstance(arguments, str):
        with suppress(orjson.JSONDecodeError):
            return orjson.loads(arguments)
    return arguments or call.get("input") or call.get("action")


def _readable(block: Record) -> str:
    """A task sits in `encrypted_content`, which only some services really encrypt."""
    payload = str(block.get("encrypted_content") or "")
    return str(block.get("text") or (payload if " " in payload else "[encrypted]"))
