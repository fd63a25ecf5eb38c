"""Parses the steps of an Antigravity conversation into turns."""

import re
from bisect import bisect_left
from dataclasses import dataclass, field
from typing import Any

from pipeline.kinds import Kind
from pipeline.model import Rewind, Session
from pipeline.text import digest
from sources.antigravity.indexes import Indexes
from sources.lines import Record
from sources.recorder import SHAPE_ERRORS, Recorder
from sources.tailer import Parser
from sources.values import (
    decode_arguments,
    from_rfc3339,
    mapping,
    mcp_name,
    natural_or_none,
    sequence,
)

_REQUEST = re.compile(r"\s*<USER_REQUEST>(.*)</USER_REQUEST>", re.DOTALL)
_AFTER_REQUEST = re.compile(r"^<(?:ADDITIONAL_METADATA|USER_SETTINGS_CHANGE)>", re.MULTILINE)
_MESSAGE = re.compile(
    r"^<SYSTEM_MESSAGE>\s*(?:\[Message\] [^\n]*?\bsender=(\S+) [^\n]*?\bcontent=)?", re.MULTILINE
)
_CONVERSATION = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_TIMES = re.compile(r"\A(?:(?:Created|Completed) At: .*\n?)+")
_TASK = re.compile(r"background task with task id: (\S+)")
# Only where the output has not yet begun, since that may say anything.
_FAILURE = re.compile(
    r"(?:Task id .* with result:)?\s*"
    r"(?:The c|C)ommand (?:exited|failed) with (?:exit )?code:? -?[1-9]"
)
_BOOKKEEPING = ("CONVERSATION_HISTORY", "EPHEMERAL_MESSAGE")
_RESULTS = ("GENERIC", "ERROR_MESSAGE")  # older versions have a type for each tool
_MAX_TASKS = 32
# The shortened transcript keeps at least this much of a text's start, and of its end.
_HEAD, _TAIL = 512, 128


@dataclass(slots=True)
class _State:
    """What the parser saves between batches."""

    live: list[tuple[int, int]] = field(default_factory=list)  # highest index so far, first key
    prompt: int = 0  # the last one's key
    opening: tuple[int, int] | None = None  # the first prompt's digest and time
    sender: str | None = None  # of the message that began a sub-agent
    has_begun: bool = False
    unanswered: list[int] = field(default_factory=list)  # calls
    called_at: int = 0  # the index of their step
    tasks: dict[str, int] = field(default_factory=dict)  # calls that run on, by their task's digest


class StepParser(Parser):
    """Turns steps into changes, and pairs each result with its call by their order."""

    state: _State

    def __init__(
        self, session: Session, out: Recorder, saved: Record, indexes: Indexes, is_shortened: bool
    ) -> None:
        super().__init__(session, out)
        self.state = _State(**saved)
        self.indexes = indexes
        self.is_shortened = is_shortened
        self.index: int | None = None
        self.live_keys = {key for _, key in self.state.live}

    def flush(self) -> None:
        state, session, indexes = self.state, self.session, self.indexes
        entry = indexes.entry(session.native_id)
        session.title, session.parent = entry.title, state.sender or entry.parent
        if session.parent:
            is_delegated = state.sender or entry.is_nested or not state.prompt
            session.relation = "subagent" if is_delegated else "fork"
        typed_in = indexes.typed_in(*state.opening) if state.opening else None
        session.cwd = entry.cwd or typed_in or indexes.entry(session.parent).cwd

    def feed(self, record: Record) -> None:
        out, state = self.out, self.state
        out.at = from_rfc3339(record.get("created_at"))
        self.index = natural_or_none(record.get("step_index"))
        before = len(out.changes)
        self._step(record)
        if record.get("type") == "CHECKPOINT" and not state.live:
            return  # the steps that it was put ahead of have lower indexes, and undo nothing
        if self.index is not None and (key := out.first_key_since(before)) is not None:
            # A late step has a lower index than the last. The highest keeps the list in order.
            highest = max(self.index, state.live[-1][0]) if state.live else self.index
            state.live.append((highest, key))
            self.live_keys.add(key)

    def _step(self, step: Record) -> None:
        source, form = step.get("source"), step.get("type")
        if form == "USER_INPUT" and source == "USER_EXPLICIT":
            self._prompt(_typed(step["content"]))
        elif form == "PLANNER_RESPONSE":
            self._response(step)
        elif form == "SYSTEM_MESSAGE":
            self._message(step.get("content") or "")
        elif form in _BOOKKEEPING:
            return
        elif form == "ERROR_MESSAGE" and self.state.unanswered:
            self._result(step)
        elif form == "CHECKPOINT":
            self.state.has_begun = True
            summary = _content(step).strip()
            self.out.add_compaction(self._key("context", summary), summary)
        elif form in ("ERROR_MESSAGE", "USER_INPUT"):
            self._add("context", _content(step))
        elif source == "MODEL":
            self._result(step)
        else:
            self.out.unknown(form)

    def _key(self, kind: str, text: str) -> int:
        """Return a key from a step's time and text.

        Nothing else identifies a step, or links a fork's copy to it.
        """
        out, state = self.out, self.state
        if out.at is None:  # then there is no telling a fork from a stranger
            scope: object = self.session.native_id
        else:
            scope = "" if kind == "user" else state.prompt or self.session.native_id
        # A file may have lost its beginning, and with it the prompt that these first followed.
        out.positional = not (out.at and (kind == "user" or state.prompt or state.sender))
        return digest(f"{scope}/{self.index}/{out.at}/{kind}/{text[:_HEAD]}/{text[-_TAIL:]}")

    def _add(self, kind: Kind, text: str) -> None:
        text = text.strip()
        self.out.add(self._key(kind, text), kind, text)

    def _prompt(self, text: str) -> None:
        state, key = self.state, self._key("user", text)
        if self.index is not None and key not in self.live_keys:
            self._rewind(self.index)
        if not state.has_begun:
            state.opening = digest(text), self.out.at or 0
        state.prompt, state.has_begun, state.unanswered = key, True, []
        self.out.add(key, "user", text)

    def _rewind(self, to: int) -> None:
        live = self.state.live
        if (first := bisect_left(live, to, key=lambda step: step[0])) < len(live):
            self.live_keys.difference_update(key for _, key in live[first:])
            self.out.changes.append(Rewind(live[first][1]))
            del live[first:]

    def _response(self, step: Record) -> None:
        state = self.state
        state.has_begun, state.unanswered, state.called_at = True, [], self.index or 0
        self._add("thinking", step.get("thinking") or "")
        self._add("assistant", step.get("content") or "")
        for number, call in enumerate(sequence(step.get("tool_calls"))):
            key = self._key("tool_call", f"{number}/{mapping(call).get('name')}")
            state.unanswered.append(key)  # even a mangled call has its place among the results
            try:
                self.out.add_call(key, key, *self._tool(call))
            except SHAPE_ERRORS as error:
                self.out.skip(error)

    def _tool(self, call: Record) -> tuple[str, Any]:
        """Return a call's name and arguments. An MCP tool goes by its own name."""
        name, arguments = call["name"], call.get("args")
        if self.is_shortened and isinstance(arguments, dict):
            arguments = {key: decode_arguments(value) for key, value in arguments.items()}
        if name == "call_mcp_tool" and "ToolName" in (given := mapping(arguments)):
            name = mcp_name(given.get("ServerName"), given["ToolName"])
            arguments = decode_arguments(given.get("Arguments"))
        return name, arguments

    def _result(self, step: Record) -> None:
        state, text = self.state, _content(step)
        is_late = self.index is not None and self.index < state.called_at
        call = state.unanswered.pop(0) if state.unanswered and not is_late else None
        if call and step.get("status") == "RUNNING" and (task := _TASK.search(text)):
            state.tasks[str(digest(task[1]))] = call
            state.tasks = dict(list(state.tasks.items())[-_MAX_TASKS:])
            self._add("context", self.out.output(call, text))  # the result comes as a message
            return
        if not (call or is_late or step.get("type") in _RESULTS):
            self.out.unknown(step.get("type"))  # it answers no call, so it may be a reply renamed
        is_error = step.get("status") == "ERROR" or step.get("type") == "ERROR_MESSAGE"
        self._add_result(call, text, is_error or bool(step.get("exit_code")))

    def _add_result(self, call: int | None, text: str, is_error: bool = False) -> None:
        failed = is_error or bool(_FAILURE.match(text))
        self.out.add_result(self._key("tool_result", text), call, text, failed)

    def _message(self, content: str) -> None:
        state, sender = self.state, ""
        if header := _MESSAGE.search(content):
            sender = header[1] or ""
            content = content[header.end() :].rstrip().removesuffix("</SYSTEM_MESSAGE>").rstrip()
        is_from_another = _CONVERSATION.fullmatch(sender) and sender != self.session.native_id
        if is_from_another and not state.has_begun:
            state.sender, state.has_begun = sender, True
        if call := state.tasks.get(str(digest(sender))):
            self._add_result(call, content)
        else:
            self._add("context", content)


def _typed(content: str) -> str:
    if request := _REQUEST.match(content):
        return request[1].strip()
    return _AFTER_REQUEST.split(content)[0].strip().removeprefix("<USER_REQUEST>").strip()


def _content(step: Record) -> str:
    return _TIMES.sub("", step.get("content") or step.get("error") or "").strip()
