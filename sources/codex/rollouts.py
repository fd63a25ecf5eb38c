"""Parses the records of Codex's rollout files into turns."""

import os
import re
from dataclasses import dataclass, field
from typing import Any

from pipeline.kinds import Kind
from pipeline.model import Rewind, Session
from pipeline.text import digest
from sources.codex.scripts import command_effects, item_effects
from sources.codex.wording import (
    WORDING,
    is_imported_reply,
    is_machine_prompt,
    repeated_text,
    typed_text,
)
from sources.dialogue import Dialogue
from sources.lines import Record
from sources.recorder import Recorder
from sources.tailer import Parser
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

_FAILURE = re.compile(r'xit(ed with code| code:|_code":) ?-?[1-9]')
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
_IMPORTED_TURN = "external-import-"  # begins the id of a turn that was copied from another agent


def history_base(meta: Record) -> tuple[str, int]:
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
    open_calls: dict[str, str] = field(default_factory=dict)  # see `Dialogue`
    is_review: bool = False  # the thread only judges another's requests for approval
    plan: int = 0  # the digest of the last one proposed
    goal: int = 0  # the digest of its objective
    goal_may_echo: bool = False  # no prompt has come since the person set it
    agent_sets_goal: bool = False  # this turn has called `create_goal`
    last_prompt: int = 0  # its digest


class RolloutParser(Parser):
    """Turns Codex's records into changes."""

    state: _State

    def __init__(
        self, session: Session, out: Recorder, saved: dict[str, Any], inherited: dict[str, int]
    ) -> None:
        super().__init__(session, out)
        self.state = _State(**saved) if saved else _State(scope=session.native_id)
        self.inherited = inherited
        self.ordinal = 0
        self.dialogue = Dialogue(WORDING, out, self.state.open_calls)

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
            out.add_compaction(self._key("context"), payload.get("message"))

    def feed_restored(self, record: Record) -> None:
        end = self.inherited.get(self.path)
        ordinal = natural_or_none(record.get("ordinal")) or 0
        self.out.inherited = end is not None
        is_parents = 0 < ordinal < self.state.own_from if end is None else ordinal >= end
        if not is_parents:
            super().feed_restored(record)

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
            _, end = history_base(meta)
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
        internal = mapping(meta.get("source")).get("internal")
        roles = (meta.get("thread_source"), mapping(spawned).get("other"), internal)
        state.is_review = any(str(role).startswith("guardian") for role in roles)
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
            self.state.agent_sets_goal = False
        elif form == "item_completed":
            self._item(event["item"])
        elif form == "agent_message":
            self._message("assistant", event["message"])
        elif form == "user_message":
            images = sequence(event.get("images")) + sequence(event.get("local_images"))
            if event.get("kind") in (None, "plain"):
                self._message("user", self._prompt_text(event["message"]), len(images))
        elif form == "thread_rolled_back":
            undone = natural_or_none(event["num_turns"]) or 0
            self._rewind(max(0, len(self.state.prompts) - undone))
        elif form == "turn_aborted":
            self._add("context", "[Turn interrupted]")
        elif form == "task_complete" and event.get("error"):
            self._add("context", mapping(event["error"]).get("message"))
        elif form == "error":
            self.out.add(self._key("error"), "context", event["message"])
        elif form == "thread_goal_updated":
            self._goal(mapping(event.get("goal")).get("objective") or "")
        elif form in ("patch_apply_end", "mcp_tool_call_end") and self.state.script:
            self.out.changes += item_effects(self.state.script, event)
        else:
            self._count_if_unknown(form)

    def _goal(self, objective: str) -> None:
        """Add a goal when it is set. Codex writes it again with each change of its status."""
        state, goal = self.state, digest(objective.strip())
        if goal not in (state.goal, state.last_prompt):
            is_typed = not state.agent_sets_goal and not state.is_review
            self.out.add(self._key("goal"), "user" if is_typed else "context", objective)
            state.goal_may_echo = is_typed
        state.goal = goal

    def _prompt_text(self, content: Any) -> str:
        """Return the text of a prompt's content, and count what is of an unknown shape."""
        texts = block_texts(content)
        blocks = content if isinstance(content, list) else [content]
        if not texts and not all(map(_is_attachment, blocks)):
            self.out.skip()
        return "\n".join(texts)

    def _item(self, item: Record) -> None:
        form, native_id = item.get("type"), item.get("id")
        if form in ("UserMessage", "AgentMessage"):
            content = item["content"]
            if not isinstance(content, str | list):
                raise TypeError("content")
            kind: Kind = "user" if form == "UserMessage" else "assistant"
            text = self._prompt_text(content) if kind == "user" else "".join(block_texts(content))
            self._message(kind, text, count_images(content), item)
        elif form == "Plan":
            self._add("assistant", item.get("text"), native_id)
            self.state.plan = digest(str(item.get("text")).strip())
        elif form == "HookPrompt":
            self._add("context", "\n".join(block_texts(item.get("fragments"))), native_id)
        elif form == "CommandExecution" and item.get("source") == "user_shell":
            command, output = item["command"][-1], item.get("aggregated_output") or ""
            self.out.note_command(native_id, command)
            self._add("context", f"!{command}\n{self.out.output(native_id, output)}", native_id)
        elif form not in ("CommandExecution", "FileChange", "McpToolCall"):
            self._count_if_unknown(form)
        elif self.state.script:
            self.out.changes += item_effects(self.state.script, item)

    def _message(self, kind: Kind, text: str, images: int = 0, item: Record | None = None) -> None:
        state, out = self.state, self.out
        # Some versions write a message as an item and as a legacy event, one after the other.
        said = digest(kind + text)
        if said == state.last_message and bool(item) != state.last_was_item:
            state.last_message = 0
            return
        state.last_message, state.last_was_item = said, bool(item)
        key = self._key(kind, item and item.get("id"))
        is_copy = state.is_review or state.scope.startswith(_IMPORTED_TURN)
        if kind == "assistant":
            out.add(key, "context" if is_copy or is_imported_reply(text) else kind, text)
            return
        before = len(out.changes)
        typed = typed_text(text)
        state.last_prompt = digest(repeated_text(typed))
        is_copy |= state.last_prompt == state.plan
        is_copy |= state.goal_may_echo and state.last_prompt == state.goal
        state.goal_may_echo = False
        if is_copy or is_machine_prompt(typed) or not typed:
            out.add(key, "context", text)
        else:
            out.add(key, kind, typed)
        out.add_images(key, images)
        if (first := out.first_key_since(before)) is not None:
            state.prompts.append((self.ordinal, first))

    def _call(self, form: str, item: Record) -> None:
        state = self.state
        key = self._key("tool_call", item.get("id"))
        name = item.get("name")
        if not name and form in ("function_call", "custom_tool_call"):
            raise KeyError("name")
        name = "__".join(filter(None, (item.get("namespace"), name or form)))
        arguments = _arguments(item)
        self.dialogue.add_call(key, item.get("call_id"), name, arguments)
        if name != "wait":  # which only lets a script run on
            state.script = key if name == "exec" else 0
        script = arguments if name == "exec" and isinstance(arguments, str) else ""
        state.agent_sets_goal |= name == "create_goal" or "tools.create_goal(" in script
        if script and not self.ordinal:  # a legacy file has no other record of its commands
            self.out.changes += command_effects(key, script)

    def _response_item(self, form: Any, item: Record) -> None:
        native_id = item.get("id")
        if form == "reasoning":
            texts = block_texts(item.get("summary")) + block_texts(item.get("content"))
            self._add("thinking", "\n\n".join(texts), native_id)
        elif form in _CALLS:
            self._call(form, item)
        elif form in _OUTPUTS:
            output = item["output"]
            text = output_text(output.get("content") if isinstance(output, dict) else output)
            failed = text.startswith("Script failed") or bool(_FAILURE.search(text, 0, 200))
            key = self._key("tool_result", native_id)
            self.dialogue.add_result(key, item.get("call_id"), text, failed)
        elif form == "agent_message":  # a sub-agent's task, or its answer
            self._add("context", "".join(map(_readable, item["content"])), native_id)
        else:
            self._count_if_unknown(form)


def _is_attachment(block: Any) -> bool:
    form = str(mapping(block).get("type")).lower()
    return any(word in form for word in ("image", "audio", "skill", "mention"))


def _arguments(call: Record) -> Any:
    arguments = call.get("arguments")
    return decode_arguments(arguments) if arguments else call.get("input") or call.get("action")


def _readable(block: Record) -> str:
    """Return a block's text.

    A task sits in `encrypted_content`, which only some services really encrypt.
    """
    payload = str(block.get("encrypted_content") or "")
    return str(block.get("text") or ("[encrypted]" if _CIPHERTEXT.fullmatch(payload) else payload))
