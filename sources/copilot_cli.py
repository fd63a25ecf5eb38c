"""GitHub Copilot CLI: a log of events per session, which holds its sub-agents' events too."""

import os
import re
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.model import Batch, Inherit, Session
from pipeline.protocols import Transcript
from pipeline.text import digest, storable
from sources.copilot_wording import WORDING
from sources.dialogue import Dialogue
from sources.files import base_folder, walk
from sources.lines import Record
from sources.recorder import Recorder
from sources.subagents import is_short
from sources.tailer import Parser, tail
from sources.values import (
    IMAGE,
    block_texts,
    count_image_files,
    count_images,
    decode_arguments,
    directory_or_none,
    from_rfc3339,
    mapping,
    output_text,
    text_or_none,
)

_EVENTS = "events.jsonl"
_FORKED_FROM = re.compile(r'Forked from ".*?" \(([0-9a-f-]{36})\) as "', re.DOTALL)
_INJECTED_SOURCES = ("agent-", "skill-", "system")
_NOTICES = {  # the field that holds each one's text
    "session.compaction_complete": "summaryContent",
    "session.error": "message",
    "subagent.failed": "error",
    "system.notification": "content",
}
_BOOKKEEPING = (  # prefixes
    "abort", "assistant.fusion_", "assistant.turn_", "external_tool.", "hook.", "human_response.",
    "mcp.", "model.", "permission.", "session.auto", "session.binary_asset", "session.canvas.",
    "session.compaction_start", "session.completion_receipt", "session.context_cleared",
    "session.fusion_", "session.handoff", "session.mode", "session.permission", "session.plan_",
    "session.remote_", "session.request_", "session.schedule_", "session.session_limits_",
    "session.shutdown", "session.task_complete", "session.truncation", "session.usage_",
    "session.warning", "session.workspace_", "skill.", "subagent.", "system.message",
    "tool.execution_start", "tool_search.",
)  # fmt: skip


class CopilotCli:
    """The source for Copilot CLI's event logs."""

    runtime = "copilot-cli"
    version = 3
    variables = ("COPILOT_HOME",)

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._bases = [base_folder(environ, "COPILOT_HOME", ".copilot"), *extra]

    def roots(self) -> list[Path]:
        return [base / "session-state" for base in self._bases]

    def indexes(self) -> list[Path]:
        return []

    def discover(self) -> Iterator[Transcript]:
        unreadable: list[Transcript] = []
        in_folders: dict[str, Transcript] = {}
        flat: dict[str, Transcript] = {}
        for root in self.roots():
            for path in walk(root, 1, unreadable):
                name, _, within = path[len(str(root)) + 1 :].partition(os.sep)
                if name.startswith("."):
                    continue
                if within == _EVENTS:
                    workspace = path.removesuffix(_EVENTS) + "workspace.yaml"
                    in_folders.setdefault(name, Transcript(name, path, (path, workspace)))
                elif not within and name.endswith(".jsonl"):
                    native_id = name.removesuffix(".jsonl")
                    flat.setdefault(native_id, Transcript(native_id, path, (path,)))
        yield from unreadable
        yield from (flat | in_folders).values()

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        log, *workspace = transcript.files
        about = _side_yaml(workspace[0]) if workspace else {}
        session = Session(self.runtime, transcript.native_id, directory_or_none(about.get("cwd")))
        session.title = storable(text_or_none(about.get("name")) or "") or None
        return tail([log], state, lambda out, saved: _Parser(session, out, saved))

    def recover(self, call: str, result: str, failed: bool) -> tuple[list[str], list[str]]:
        """Return the agent's messages in a stored call, and the person's in its stored result."""
        return WORDING.recover(call, result, failed)

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["copilot", f"--resume={transcript.native_id}"]]


def _side_yaml(path: str) -> Record:
    """Return the mapping in a YAML metadata file, or an empty one if it is missing or damaged."""
    import yaml  # slow to import, and every command imports the sources

    try:
        return mapping(yaml.load(Path(path).read_bytes(), yaml.BaseLoader))
    # The last two come of an escape that is no character.
    except (OSError, yaml.YAMLError, RecursionError, OverflowError, ValueError):
        return {}


@dataclass(slots=True)
class _State:
    """What the parser saves between batches."""

    started_at: int | None = None
    has_cwd: bool = False
    branch: str | None = None
    thought: int = 0  # the digest of the last reasoning, which two events may hold
    parents: dict[str, str] = field(default_factory=dict)  # of each sub-agent
    open_calls: dict[str, str] = field(default_factory=dict)  # see `Dialogue`
    last_reply: int = 0  # its digest, until the next prompt


class _Parser(Parser):
    """Turns Copilot's events into changes, for a session and its sub-agents."""

    state: _State

    def __init__(self, session: Session, out: Recorder, saved: dict[str, Any]) -> None:
        super().__init__(session, out)
        self.state = _State(**saved)
        self.dialogue = Dialogue(WORDING, out, self.state.open_calls)
        out.branch = self.state.branch
        if self.state.has_cwd:  # the workspace's only stands in for one that the log has lost
            session.cwd = None

    def feed(self, record: Record) -> None:
        out, kind = self.out, record.get("type")
        if kind not in _NOTICES and str(kind).startswith(_BOOKKEEPING):
            return
        event = text_or_none(record.get("id"))  # which a fork's copy keeps
        key = digest(event or f"{self.session.native_id}/{self.offset}")
        out.at, out.positional = from_rfc3339(record.get("timestamp")), event is None
        data = record.get("data", {})
        if not (agent := text_or_none(record.get("agentId"))):
            self._own_event(key, kind, data)
        elif not self._is_copied():  # else the sub-agent belongs to the session that was forked
            with self.recording(self._subagent(agent, data)):
                self._event(key, kind, data, in_subagent=True)

    def _is_copied(self) -> bool:
        """Return whether the current event is a fork's copy.

        A fork says that it is one only after its copies, but they are older than its start.
        """
        at, started_at = self.out.at, self.state.started_at
        return bool(at and started_at and at < started_at)

    def _subagent(self, agent: str, data: Record) -> Session:
        """Return a sub-agent's session.

        Its first event is its task, which names the sender. That may be another sub-agent.
        """
        parents, host = self.state.parents, self.session.native_id
        if agent not in parents:
            sender = str(data.get("source")).removeprefix("agent-")
            parents[agent] = sender if sender in parents else host
        session = Session(self.session.agent, agent, parent=parents[agent], relation="subagent")
        if is_short(agent):
            session.host, session.has_namesakes = host, True
        return session

    def _own_event(self, key: int, kind: Any, data: Record) -> None:
        if kind == "session.start":
            self.out.written_by(data.get("copilotVersion"))
            self.state.started_at = from_rfc3339(data.get("startTime"))
        if kind in ("session.start", "session.resume"):
            self._read_context(mapping(data.get("context")))
        elif kind == "session.context_changed":
            self._read_context(data)
        elif kind == "session.info" and data.get("infoType") == "fork":
            if origin := _FORKED_FROM.match(data["message"]):
                self.session.parent, self.session.relation = origin[1], "fork"
                self.out.changes.append(Inherit())
        elif kind == "assistant.message" and text_or_none(data.get("parentToolCallId")):
            self._older_subagent_reply(key, data)
        else:
            self._event(key, kind, data, in_subagent=False)

    def _older_subagent_reply(self, key: int, data: Record) -> None:
        """Add the reply of a sub-agent that is marked only by the call that started it.

        Its tool calls stay in the parent's session, where its words are context. Both copies of
        the words have one key, so that forgetting either forgets both.
        """
        self._thought(digest(f"{key}/thinking"), data.get("reasoningText"))
        self.out.add(key, "context", data.get("content"))
        for number, call in self.out.objects(data.get("toolRequests")):
            self.out.add_call(digest(f"{key}/{number}"), *_request(call))
        if not self._is_copied():
            with self.recording(self._subagent(data["parentToolCallId"], data)):
                self.out.add(key, "assistant", data.get("content"))

    def _read_context(self, context: Record) -> None:
        state = self.state
        if cwd := directory_or_none(context.get("cwd")):
            self.out.branch = state.branch = text_or_none(context.get("branch"))
            if not state.has_cwd:
                self.session.cwd, state.has_cwd = cwd, True
                self.session.remote = _remote(context)

    def _event(self, key: int, kind: Any, data: Record, in_subagent: bool) -> None:
        if kind == "user.message":
            self._prompt(key, data, in_subagent)
        elif kind == "assistant.message":
            self._reply(key, data)
        elif kind == "assistant.reasoning":
            self._thought(key, data["content"])
        elif kind == "tool.user_requested":
            command = data["arguments"]["command"]
            self.out.note_command(data.get("toolCallId"), command)
            self.out.add(key, "context", "!" + command)
        elif kind == "tool.execution_complete":
            self._result(key, data)
        elif kind == "session.compaction_complete" and data.get(_NOTICES[kind]):
            self.out.add_compaction(key, data[_NOTICES[kind]])
        elif kind in _NOTICES:
            self.out.add(key, "context", data.get(_NOTICES[kind]))
        elif kind not in ("session.info", "session.context_changed"):
            self.out.unknown(kind)

    def _prompt(self, key: int, data: Record, in_subagent: bool) -> None:
        texts, source = block_texts(data["content"]), str(data.get("source"))
        if not texts and not count_images(data["content"]):
            raise TypeError("content")
        text = "\n".join(texts)
        self.state.last_reply = 0
        is_task = in_subagent and source.startswith("agent-")
        is_injected = (
            (source.startswith(_INJECTED_SOURCES) and not is_task)
            or data.get("isAutopilotContinuation")
            or text.startswith("<skill-context")
        )
        self.out.add(key, "context" if is_injected else "user", text)
        self.out.add_images(key, count_image_files(data.get("attachments"), "mimeType"))

    def _reply(self, key: int, data: Record) -> None:
        self._thought(digest(f"{key}/thinking"), data.get("reasoningText"))
        self.out.add(key, "assistant", data.get("content"))
        if text := text_or_none(data.get("content")):
            self.state.last_reply = digest(text.strip())
        for number, call in self.out.objects(data.get("toolRequests")):
            call_id, name, arguments = _request(call)
            summary = mapping(arguments).get("summary") if name == "task_complete" else None
            is_repeat = summary and digest(str(summary).strip()) == self.state.last_reply
            add_call = self.out.add_call if is_repeat else self.dialogue.add_call
            add_call(digest(f"{key}/{number}"), call_id, name, arguments)

    def _thought(self, key: int, text: Any) -> None:
        if text and (thought := digest(str(text))) != self.state.thought:
            self.state.thought = thought
            self.out.add(key, "thinking", text)

    def _result(self, key: int, data: Record) -> None:
        call_id, result = data.get("toolCallId"), mapping(data.get("result"))
        text = output_text(result.get("content") or mapping(data.get("error")).get("message"))
        image_count = count_image_files(result.get("binaryResultsForLlm"), "mimeType")
        text = "\n".join([text] + [IMAGE] * image_count)
        if data.get("isUserRequested"):
            self.out.add(key, "context", self.out.output(call_id, text))
        elif mapping(data.get("shellExecution")).get("exitCode"):  # so it was not rejected
            self.out.add_result(key, call_id, text, failed=True)
        else:
            self.dialogue.add_result(key, call_id, text, data.get("success") is False)


def _request(call: Record) -> tuple[Any, Any, Any]:
    """Return a tool request's id, name and arguments."""
    return call.get("toolCallId"), call.get("name"), decode_arguments(call.get("arguments"))


def _remote(context: Record) -> str | None:
    """Return the remote's URL, on GitHub only: elsewhere the repository's name is not its path."""
    host, name = context.get("repositoryHost"), context.get("repository")
    is_known = host and name and context.get("hostType") == "github"
    return f"https://{host}/{name}" if is_known else None
