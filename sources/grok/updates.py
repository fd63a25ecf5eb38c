"""Parses Grok's `updates.jsonl` into turns."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pipeline.kinds import COMPACTED, Kind
from pipeline.model import Rewind, Session
from pipeline.text import digest
from sources.dialogue import Dialogue
from sources.grok.streams import Stream, Streamed, Streams, chunk_of, params_of, streamed_kind
from sources.grok.wording import WORDING
from sources.lines import Record
from sources.recorder import Recorder
from sources.tailer import Parser
from sources.values import (
    IMAGE,
    as_text,
    block_texts,
    from_epoch,
    from_rfc3339,
    mapping,
    natural_or_none,
    sequence,
    text_or_none,
)

_BOOKKEEPING = (
    "auto_compact_completed", "available_commands_update", "background_tasks",
    "current_mode_update", "hook_execution", "plan", "subagent_finished", "task_backgrounded",
    "task_completed",
)  # fmt: skip


@dataclass(slots=True)
class _State:
    """What the parser saves between batches."""

    streams: dict[Streamed, Stream] = field(default_factory=dict)
    counts: dict[str, int] = field(default_factory=dict)
    # The live prompts: each one's number, and the key of the first turn that it led to.
    prompts: list[tuple[int, int]] = field(default_factory=list)
    next_prompt: int = 0
    unanchored: list[int] = field(default_factory=list)  # prompts that have led to no turn yet
    has_prompt_numbers: bool = False
    has_own_events: bool = False
    open_calls: dict[str, str] = field(default_factory=dict)  # see `Dialogue`


class UpdateParser(Parser):
    """Turns Grok's session updates into changes."""

    state: _State

    def __init__(
        self, session: Session, out: Recorder, saved: dict[str, Any], summary: Record
    ) -> None:
        super().__init__(session, out)
        self.state = _State(**saved)
        self.streams = Streams(out, self.state.streams)
        self.state.streams = self.streams.open
        self.dialogue = Dialogue(WORDING, out, self.state.open_calls)
        self.scope = session.native_id
        self.created_at = from_rfc3339(summary.get("created_at"))
        out.branch = text_or_none(summary.get("head_branch"))
        out.positional = True

    def resume(self, reread: Callable[[int], Iterator[Record]]) -> None:
        self.streams.resume(reread)

    def flush(self) -> None:
        self.streams.flush()

    def feed(self, record: Record) -> None:
        params = params_of(record)
        meta, state = mapping(params.get("_meta")), self.state
        self._read_metadata(record, meta)
        before = len(self.out.changes)
        self._update(params["update"], meta)
        if state.unanchored and (key := self.out.first_key_since(before)) is not None:
            state.prompts += [(number, key) for number in state.unanchored]
            state.unanchored.clear()

    def _update(self, update: Record, meta: Record) -> None:
        form, name = update["sessionUpdate"], streamed_kind(update)
        if name and _is_malformed(update):
            self.out.skip()
        if name == "user":
            self._user_chunk(update)
        elif name:
            self.streams.close("user")
            self._add_chunk(name, name, str(meta.get("streamStartMs")), update)
        elif form == "tool_call":
            self.streams.close()
            self._call(update)
        elif form == "tool_call_update":
            self._result(update)
        elif form == "turn_completed":
            self.streams.close()
        elif form == "rewind_marker":
            self.streams.close()
            self._rewind(natural_or_none(update["target_prompt_index"]))
        elif form == "compaction_checkpoint":
            self.out.add(self._key("compaction"), "context", COMPACTED)
        elif form == "subagent_spawned":
            if not self.out.inherited:
                self.session.subagents += block_texts(update["child_session_id"])
        elif form not in _BOOKKEEPING:
            self.out.unknown(form)

    def _read_metadata(self, record: Record, meta: Record) -> None:
        out, state = self.out, self.state
        at = from_epoch(meta.get("agentTimestampMs"))
        out.at = at or from_epoch(record.get("timestamp"), 1000) or self.created_at
        event = text_or_none(meta.get("eventId"))
        # A fork's copies keep their event's id and time, and so get their origin's keys.
        self.scope = f"{event}/{at}" if event and at else self.session.native_id
        if event and event.startswith(self.session.native_id):
            state.has_own_events = True
        out.inherited = event is not None and not state.has_own_events

    def _key(self, kind: str) -> int:
        number = self.state.counts[kind] = self.state.counts.get(kind, 0) + 1
        return digest(f"{self.scope}/{kind}/{number}")

    def _add_chunk(self, name: Streamed, kind: Kind, group: str, update: Record) -> None:
        if not self.streams.continues(name, group):
            stream = Stream(
                group=group,
                offset=self.offset,
                key=self._key(name),
                kind=kind,
                at=self.out.at,
                inherited=self.out.inherited,
            )
            self.streams.begin(name, stream)
        self.streams.extend(name, chunk_of(update))

    def _user_chunk(self, update: Record) -> None:
        state, streams = self.state, self.streams
        meta, content = mapping(update.get("_meta")), mapping(update.get("content"))
        number = natural_or_none(meta.get("promptIndex"))
        state.has_prompt_numbers |= number is not None
        is_local = mapping(content.get("_meta")).get("bash_command") or meta.get("hostTurn")
        kind: Kind = "context" if is_local or meta.get("hideFromScrollback") else "user"
        group = f"{number}/{kind}"
        stands_alone = is_local or (number is None and state.has_prompt_numbers)

        streams.close("assistant", "thinking")
        if stands_alone or meta.get("interjection"):
            streams.close()
        if number is not None:
            self._count_prompt(number)
        elif not (state.has_prompt_numbers or meta.get("hostTurn") or "user" in streams.open):
            self._count_prompt(state.next_prompt)  # in old logs, every run of chunks is one
        self._add_chunk("user", kind, group, update)
        if content.get("type") == "image":
            self.out.add(self._key("image"), "context", IMAGE)
        if stands_alone:
            streams.close()

    def _count_prompt(self, number: int) -> None:
        if number + 1 != self.state.next_prompt:  # else this is more of the last one
            self.state.unanchored.append(number)
            self.state.next_prompt = number + 1

    def _rewind(self, target: int | None) -> None:
        state = self.state
        if target is None or target >= state.next_prompt:
            return
        first_undone = None
        while state.prompts and state.prompts[-1][0] >= target:
            _, first_undone = state.prompts.pop()
        if first_undone is not None:
            self.out.changes.append(Rewind(first_undone))
        state.unanchored = [number for number in state.unanchored if number < target]
        state.next_prompt = target

    def _call(self, update: Record) -> None:
        tool = mapping(mapping(update.get("_meta")).get("x.ai/tool"))
        name, arguments = tool.get("name") or update.get("title"), update.get("rawInput")
        if name == "use_tool" and "tool_name" in mapping(arguments):
            name, arguments = mapping(arguments)["tool_name"], mapping(arguments).get("tool_input")
        self.dialogue.add_call(self._key("tool_call"), update.get("toolCallId"), name, arguments)
        self._result(update)

    def _result(self, update: Record) -> None:
        status = update.get("status")
        if status in ("completed", "failed"):
            exit_code = mapping(update.get("rawOutput")).get("exit_code")
            failed = status == "failed" or bool(exit_code)
            key = self._key("tool_result")
            self.dialogue.add_result(key, update.get("toolCallId"), _result_text(update), failed)


def _is_malformed(update: Record) -> bool:
    content = update.get("content")
    return not isinstance(content, dict) or not isinstance(content.get("text", ""), str)


def _result_text(update: Record) -> str:
    texts = []
    for block in map(mapping, sequence(update.get("content"))):
        content = mapping(block.get("content"))
        if block.get("type") == "diff":
            texts.append(f"Edited {block.get('path')}")
        else:
            texts += [IMAGE] if content.get("type") == "image" else block_texts(content)
    return "\n".join(texts) if texts else _raw_text(update.get("rawOutput") or "")


def _raw_text(output: Any) -> str:
    if isinstance(output, dict):
        output = output.get("output_for_prompt", output.get("output", output))
    if isinstance(output, dict) and len(output) == 1:  # MCP: {"OkayOutput": ...}
        [output] = output.values()
    if isinstance(output, list) and all(byte in range(256) for byte in output):
        return bytes(output).decode(errors="replace")  # as numbers, no secret would be seen
    return as_text(output)
