"""Codex: a thread is one or more rollout files, which may be archived or compressed."""

import os
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import zstandard

from pipeline.kinds import Kind
from pipeline.model import Batch, Effect, Rewind, Session
from pipeline.protocols import Transcript
from pipeline.text import digest
from sources.effects import command_line, effects_of, effects_of_command
from sources.files import base_folder, records_in, walk
from sources.lines import Record
from sources.recorder import Recorder
from sources.tailer import Parser, first_record, tail
from sources.values import (
    block_texts,
    count_images,
    decode_arguments,
    from_rfc3339,
    mapping,
    natural_or_none,
    output_text,
    sequence,
    text_or_none,
)

_ROLLOUT = re.compile(  # the thread's id, then a further file's own
    r"rollout-(?:\d{4}-\d\d-\d\dT\d\d-\d\d-\d\d-)?([^_]+?)(?:_(.+?))?\.jsonl(\.zst)?"
)
_FAILURE = re.compile(r'xit(ed with code| code:|_code":) ?-?[1-9]')
_IDE_CONTEXT = re.compile(
    r"\A\s*# (Context from my IDE setup|Files mentioned by the user):"
    r".*?## My request for Codex:\s*",
    re.DOTALL,
)
_CIPHERTEXT = re.compile(r"[\w+/=-]{32,}", re.ASCII)
_CALLS = (
    "function_call",
    "custom_tool_call",
    "local_shell_call",
    "tool_search_call",
    "web_search_call",
)
_OUTPUTS = ("function_call_output", "custom_tool_call_output", "local_shell_call_output")
# Prefixes of the kinds of record, event, item and response item that add nothing to a replay.
_BOOKKEEPING = (
    "additional_tools", "agent_reasoning", "Collab", "collab_", "compaction", "context_compacted",
    "ContextCompaction", "entered_review", "exec_command_", "exited_review", "ghost_snapshot",
    "Image", "inter_agent_", "mcp_tool_", "patch_apply_", "Reasoning",
    "SubAgentActivity", "task_", "thread_", "token_", "tool_search_output", "turn_", "web_search_",
    "WebSearch", "world_state",
)  # fmt: skip
# A shorter id, such as a migration's `item-1` or `rollout-4`, is a count that recurs elsewhere.
_MIN_UNIQUE_ID = 16


class Codex:
    """The source for Codex's rollout files."""

    runtime = "codex"
    version = 2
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
        return tail(paths, state, lambda out, saved: _Parser(session, out, saved, inherited))

    def resume(self, transcript: Transcript) -> list[list[str]]:
        is_archived = Path(transcript.path).parent.name == "archived_sessions"
        verbs = ("unarchive", "resume") if is_archived else ("resume",)
        return [["codex", verb, transcript.native_id] for verb in verbs]

    def _inherited(self, own: Sequence[str]) -> dict[str, int]:
        """Return the files of a fork's ancestors, each with the ordinal to stop at.

        A fork copies nothing, so its history is read from those files.
        """
        ends: dict[str, int] = {}
        rollout, end = _history_base(mapping(first_record(own[0], "payload").get("payload")))
        # An ancestor that cannot be read is reported on its own account.
        with suppress(OSError, zstandard.ZstdError):
            while (path := self._rollouts.get(rollout)) and path not in (*own, *ends):
                if not (header := first_record(path, "payload")):
                    break
                ends[path] = end
                rollout, end = _history_base(mapping(header.get("payload")))
        return dict(reversed(ends.items()))


def _history_base(meta: Record) -> tuple[str, int]:
    """Return the id of the file that this one continues, and the ordinal at which it does."""
    base = mapping(meta.get("history_base"))
    return str(base.get("thread_id")), natural_or_none(base.get("end_ordinal_exclusive")) or 0


def _is_unique(native_id: Any) -> bool:
    return isinstance(native_id, str) and len(native_id) >= _MIN_UNIQUE_ID


@dataclass(slots=True)
class _State:
    """What the parser saves between batches."""

    header_seen_in: int = 0  # the digest of the path
    has_header: bool = False
    branch: str | None = None
    own_from: int = 0  # a sub-agent's lines below this ordinal are its parent's
    scope: str = ""  # the turn id, else the thread id: what keys are counted within
    counts: dict[str, int] = field(default_factory=dict)
    prompts: list[tuple[int, int]] = field(default_factory=list)  # the live ones: ordinal, key
    last_message: int = 0  # its digest, if no duplicate has followed it yet
    last_was_item: bool = False
    script: int = 0  # in code mode, the key of the call whose commands and patches follow as items


class _Parser(Parser):
    """Turns Codex's records into changes."""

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
            self._count_if_unknown(kind)
            return
        out, state = self.out, self.state
        payload = record["payload"]
        form = payload.get("type")
        if form in ("token_count", "agent_reasoning", "message"):
            return  # messages are taken from the events, where nothing is injected
        self.ordinal = natural_or_none(record.get("ordinal")) or 0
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

    def _count_if_unknown(self, kind: Any) -> None:
        if not str(kind).startswith(_BOOKKEEPING):
            self.out.unknown(kind)

    def _header(self, meta: Record) -> None:
        state = self.state
        file = digest(os.fsencode(self.path))
        if file == state.header_seen_in:
            self._enter_scope(meta.get("id"))  # a parent's header, copied along with its lines
            return
        state.header_seen_in = file
        self.out.written_by(meta.get("cli_version"))
        state.branch = text_or_none(mapping(meta.get("git")).get("branch"))
        if self.out.inherited:
            self._enter_scope(meta.get("id"))
        elif state.has_header:  # a rewind; one to the very start names no base
            _, end = _history_base(meta)
            self._rewind(sum(ordinal < end for ordinal, _ in state.prompts))
            state.own_from = min(state.own_from, end)
        else:
            self._describe(meta)

    def _describe(self, meta: Record) -> None:
        state, session = self.state, self.session
        session.cwd = text_or_none(meta.get("cwd"))
        session.remote = text_or_none(mapping(meta.get("git")).get("repository_url"))
        spawned = mapping(meta.get("source")).get("subagent")
        spawner = mapping(mapping(spawned).get("thread_spawn")).get("parent_thread_id")
        spawner = text_or_none(meta.get("parent_thread_id") or spawner)
        origin = text_or_none(meta.get("forked_from_id"))
        session.parent = spawner or origin
        session.relation = "subagent" if spawner or spawned else "fork" if origin else None
        state.has_header = True
        state.own_from = natural_or_none(meta.get("subagent_history_start_ordinal")) or 0
        # A legacy fork begins with copies, which must be counted as their origin counts them.
        self._enter_scope(origin if origin and "history_base" not in meta else session.native_id)

    def _enter_scope(self, scope: Any) -> None:
        if text_or_none(scope) and scope != self.state.scope:
            self.state.scope, self.state.counts = scope, {}

    def _key(self, kind: str, native_id: Any = None) -> int:
        state = self.state
        self.out.positional = not _is_unique(native_id)
        if self.out.positional:
            native_id = state.counts[kind] = state.counts.get(kind, 0) + 1
        return digest(f"{state.scope}/{kind}/{native_id}")

    def _add(self, kind: Kind, text: Any, native_id: Any = None) -> None:
        self.out.add(self._key(kind, native_id), kind, text)

    def _rewind(self, prompts_kept: int) -> None:
        if undone := self.state.prompts[prompts_kept:]:
            self.out.changes.append(Rewind(undone[0][1]))
            del self.state.prompts[prompts_kept:]

    def _event(self, form: Any, event: Record) -> None:
        if form == "task_started" and _is_unique(event.get("turn_id")):
            self._enter_scope(event["turn_id"])
        elif form == "item_completed":
            self._item(event["item"])
        elif form == "agent_message":
            self._message("assistant", event["message"])
        elif form == "user_message":
            images = sequence(event.get("images")) + sequence(event.get("local_images"))
            if event.get("kind") in (None, "plain"):
                self._message("user", event["message"], len(images))
        elif form == "thread_rolled_back":
            undone = natural_or_none(event["num_turns"]) or 0
            self._rewind(max(0, len(self.state.prompts) - undone))
        elif form == "turn_aborted":
            self._add("context", "[Turn interrupted]")
        elif form == "task_complete" and event.get("error"):
            self._add("context", mapping(event["error"]).get("message"))
        else:
            self._count_if_unknown(form)

    def _item(self, item: Record) -> None:
        form, native_id = item.get("type"), item.get("id")
        if form in ("UserMessage", "AgentMessage"):
            content = item["content"]
            if not isinstance(content, str | list):
                raise TypeError("content")
            kind: Kind = "user" if form == "UserMessage" else "assistant"
            text = ("\n" if kind == "user" else "").join(block_texts(content))
            self._message(kind, text, count_images(content), item)
        elif form == "Plan":
            self._add("assistant", item.get("text"), native_id)
        elif form == "HookPrompt":
            self._add("context", "\n".join(block_texts(item.get("fragments"))), native_id)
        elif form == "CommandExecution" and item.get("source") == "user_shell":
            command, output = item["command"][-1], item.get("aggregated_output") or ""
            self.out.note_command(native_id, command)
            self._add("context", f"!{command}\n{self.out.output(native_id, output)}", native_id)
        elif form not in ("CommandExecution", "FileChange", "McpToolCall"):
            self._count_if_unknown(form)
        elif self.state.script:
            self.out.changes += _effects(self.state.script, item)

    def _message(self, kind: Kind, text: str, images: int = 0, item: Record | None = None) -> None:
        state, out = self.state, self.out
        # Some versions write a message as an item and as a legacy event, one after the other.
        said = digest(kind + text)
        if said == state.last_message and bool(item) != state.last_was_item:
            state.last_message = 0
            return
        state.last_message, state.last_was_item = said, bool(item)
        key = self._key(kind, item and item.get("id"))
        if kind == "assistant":
            out.add(key, kind, text)
            return
        before = len(out.changes)
        out.add(key, kind, _IDE_CONTEXT.sub("", text))
        out.add_images(key, images)
        if (first := out.first_key_since(before)) is not None:
            state.prompts.append((self.ordinal, first))

    def _response_item(self, form: Any, item: Record) -> None:
        native_id = item.get("id")
        if form == "reasoning":
            texts = block_texts(item.get("summary")) + block_texts(item.get("content"))
            self._add("thinking", "\n\n".join(texts), native_id)
        elif form in _CALLS:
            name = "__".join(filter(None, (item.get("namespace"), item.get("name") or form)))
            key = self._key("tool_call", native_id)
            self.out.add_call(key, item.get("call_id"), name, _arguments(item))
            if name != "wait":  # which only lets a script run on
                self.state.script = key if name == "exec" else 0
        elif form in _OUTPUTS:
            output = item["output"]
            text = output_text(output.get("content") if isinstance(output, dict) else output)
            failed = text.startswith("Script failed") or bool(_FAILURE.search(text, 0, 200))
            key = self._key("tool_result", native_id)
            self.out.add_result(key, item.get("call_id"), text, failed)
        elif form == "agent_message":  # a sub-agent's task, or its answer
            self._add("context", "".join(map(_readable, item["content"])), native_id)
        else:
            self._count_if_unknown(form)


def _effects(script: int, item: Record) -> list[Effect]:
    failed = item.get("status") in ("failed", "declined") or bool(item.get("exit_code"))
    if item["type"] == "CommandExecution":
        return effects_of_command(script, command_line(item["command"]), failed)
    if item["type"] == "McpToolCall":
        return effects_of(script, f"{item['server']}__{item['tool']}", item.get("arguments"))
    moved_to = [text_or_none(change.get("move_path")) for change in item["changes"].values()]
    return [Effect(script, "edit", path, failed) for path in (*item["changes"], *moved_to) if path]


def _arguments(call: Record) -> Any:
    arguments = call.get("arguments")
    return decode_arguments(arguments) if arguments else call.get("input") or call.get("action")


def _readable(block: Record) -> str:
    """Return a block's text.

    A task sits in `encrypted_content`, which only some services really encrypt.
    """
    payload = str(block.get("encrypted_content") or "")
    return str(block.get("text") or ("[encrypted]" if _CIPHERTEXT.fullmatch(payload) else payload))
