"""Turns the records of a Claude Code transcript into changes."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from pipeline.kinds import Kind
from pipeline.model import Effect, Inherit, Rewind, Session
from pipeline.text import digest
from sources.claude_code import embedded, progress, wording
from sources.claude_code.prompt_queue import OPERATIONS, PromptQueue
from sources.claude_code.wording import local_text, unwrap
from sources.lines import Record
from sources.recorder import Recorder
from sources.tailer import Parser
from sources.values import (
    block_texts,
    count_images,
    from_rfc3339,
    mapping,
    output_text,
    text_or_none,
)

_SIDE_QUESTION = "aside_question-"
_SIDE_QUESTION_MARK = "This is a side question"
_UNKEPT_BLOCKS = ("document", "fallback", "redacted_thinking", "tool_reference", "tool_result")
_MAX_REMEMBERED = 16  # of caveats, and of calls that wait for the person
_MAX_TIP = 64
_MAX_BLOCKS = 64  # of a reply, which may still be written again
_BOOKKEEPING = (  # prefixes
    "agent-", "api-request", "atis-latch", "attribution-snapshot", "call-started", "cost-state",
    "file-history-", "last-prompt", "mode", "permission-mode", "pr-link", "progress",
    "tag", "tools-used",
)  # fmt: skip


@dataclass(slots=True)
class _State:
    """What the parser saves between batches."""

    # Rewinds. A prompt that hangs where an earlier prompt hung takes that one's place.
    tip: list[str] = field(default_factory=list)  # the last turn's record, and those since
    next_prompt: dict[str, int] = field(default_factory=dict)  # record -> the prompt after it
    prompts: list[int] = field(default_factory=list)  # those not undone, in order
    undone: list[int] = field(default_factory=list)  # the others
    rewound_to: int | None = None
    # The reply being written: its id, and each block's (identity, length, digest, key).
    reply: str = ""
    blocks: list[tuple[str, int, int, int]] = field(default_factory=list)
    copied_from: str | None = None
    has_own_reply: bool = False
    has_cwd: bool = False
    has_custom_title: bool = False
    is_warmup: bool = False
    caveats: list[str] = field(default_factory=list)  # records that later commands may hang on
    queue: PromptQueue = field(default_factory=PromptQueue)
    questions: list[int] = field(default_factory=list)  # the digests of those calls' ids
    plan_call: int | None = None  # the digest of the last such call's id
    plan: int | None = None  # the digest of the last plan
    subagent_calls: list[int] = field(default_factory=list)  # see `progress.add_work`


class RecordParser(Parser):
    """Turns Claude Code's records into changes."""

    state: _State

    def __init__(self, session: Session, out: Recorder, saved: dict[str, Any]) -> None:
        super().__init__(session, out)
        self.state = _State(**saved)
        self.state.queue = PromptQueue.load(saved.get("queue", {}))
        self.is_subagent = session.relation == "subagent"
        self.is_side_question = self.is_subagent and session.native_id.startswith(_SIDE_QUESTION)
        self.last_uuid: str | None = None
        self.live_prompts, self.undone = set(self.state.prompts), set(self.state.undone)

    def resume(self, reread: Callable[[int], Iterator[Record]]) -> None:
        self.state.queue.resume(reread)

    def feed(self, record: Record) -> None:
        kind = record.get("type")
        self.out.written_by(record.get("version"))
        if kind in ("custom-title", "ai-title", "summary"):
            self._title(record)
            return
        uuid = text_or_none(record.get("uuid"))
        self.out.positional = uuid is None
        if record.get("isSidechain") and not self.is_subagent:
            return  # the oldest versions interleave a sub-agent's records with its parent's
        if uuid:
            self._follow_chain(uuid, record.get("parentUuid"))
        if kind not in ("user", "assistant", "attachment", "system"):
            if kind == "queue-operation":
                self._queue_operation(record)
            elif kind == "progress" and progress.is_only_copy(record, self.path):
                self._read_metadata(record)
                progress.add_work(record, self.out, self.state.subagent_calls)
            elif not str(kind).startswith(_BOOKKEEPING):
                self.out.unknown(kind)
            return
        uuid = uuid or f"{self.session.own_id}/{self.offset}"
        self._read_metadata(record)
        if kind == "assistant":
            self._assistant(uuid, record)
        elif kind == "user":
            self._user(uuid, record)
        elif kind == "attachment":
            self._attachment(uuid, record)
        elif record.get("subtype") in ("local_command", "compact_boundary"):
            content = record.get("content") or ""
            text = local_text(content)
            is_request = content.startswith("<command-") and wording.is_request(text)
            self.out.add(digest(uuid), "user" if is_request else "context", text)

    def _queue_operation(self, record: Record) -> None:
        operation = record.get("operation")
        if operation not in OPERATIONS:
            self.out.unknown(f"queue-operation/{operation}")
            return
        if record.get("content") and not isinstance(record["content"], str | list):
            self.out.unknown("queue-operation/content")
        self.state.queue.apply(record, self.offset)

    def _add_queued(self) -> None:
        """Add the prompts that the model has been given, and that only the queue records."""
        out = self.out
        at, positional = out.at, out.positional
        for entry, text in self.state.queue.take_given(at):
            key = digest(f"queue/{entry.at or self.session.own_id}/{entry.number}")
            is_context = wording.is_machine_text(text) or wording.is_for_the_cli(text)
            out.at, out.positional = entry.at or at, not entry.at
            out.add(key, "context" if is_context else "user", text)
        out.at, out.positional = at, positional

    def _title(self, record: Record) -> None:
        state = self.state
        if title := text_or_none(record.get("customTitle")):
            self.session.title, state.has_custom_title = title, True
        elif not state.has_custom_title:
            title = text_or_none(record.get("aiTitle")) or self._summary(record)
            self.session.title = title or self.session.title

    def _summary(self, record: Record) -> str | None:
        """Return an old `summary` record's text, if its leaf shows that it is this session's."""
        leaf = _short_id(str(record.get("leafUuid")))
        is_ours = leaf in self.state.tip or self._prompt_after(leaf) is not None
        return text_or_none(record.get("summary")) if is_ours else None

    def _read_metadata(self, record: Record) -> None:
        """Take the time, place and lineage that every conversation record carries."""
        out, state, session = self.out, self.state, self.session
        out.at = from_rfc3339(record.get("timestamp"))
        out.branch = text_or_none(record.get("gitBranch"))
        if not state.has_cwd and (cwd := text_or_none(record.get("cwd"))):
            session.cwd, state.has_cwd = cwd, True
        owner = text_or_none(record.get("sessionId"))
        if self.is_subagent:
            session.parent = session.host or owner or session.parent
            return
        origin = record.get("requestSessionId")
        if "forkedFrom" in record:
            origin = mapping(record["forkedFrom"]).get("sessionId") or origin
        out.inherited = isinstance(origin, str) and origin not in ("", session.native_id)
        if out.inherited:
            self._inherit_from(origin)
        elif owner != session.native_id:
            state.copied_from = owner or state.copied_from
        elif state.copied_from:  # older forks keep the parent's id on their copies
            self._inherit_from(state.copied_from)

    def _inherit_from(self, parent: str | None) -> None:
        self.session.parent, self.session.relation = parent, "fork"
        self.state.copied_from = None
        if not self.state.has_own_reply:  # else this is an old copy, written again
            self.out.changes.append(Inherit())

    def _follow_chain(self, uuid: str, parent_uuid: Any) -> None:
        """Move the tip to this record, and detect a branch from an earlier one."""
        state = self.state
        record = _short_id(uuid)
        follows_on = parent_uuid and parent_uuid == self.last_uuid  # nearly always: saves a hash
        self.last_uuid = uuid
        if not follows_on and (parent := _short_id(str(parent_uuid))) not in state.tip:
            state.tip = [parent] if parent_uuid else []
            state.rewound_to = self._prompt_after(parent)
        state.next_prompt.pop(record, None)  # a reused uuid now means this record
        state.tip.append(record)
        del state.tip[1:-_MAX_TIP]

    def _prompt_after(self, record: str) -> int | None:
        prompt = self.state.next_prompt.get(record)
        return prompt if prompt in self.live_prompts else None

    def _start_tip(self) -> None:
        del self.state.tip[:-1]
        self.state.rewound_to = None

    def _prompt(self, key: int, kind: Kind, text: str, record: Record) -> None:
        state = self.state
        state.is_warmup = self.is_subagent and text == "Warmup" and not state.prompts
        if not state.is_warmup:
            self._begin_exchange(key, record)
            self.out.add(key, kind, text)

    def _begin_exchange(self, key: int, record: Record) -> None:
        """Register the typed turn `key`, which may undo others and may be undone later."""
        state = self.state
        if key not in self.live_prompts and key not in self.undone:  # compaction can repeat records
            starts_over = mapping(record.get("turnPosition")).get("turnIndex") == 1
            if starts_over and state.prompts and len(state.tip) == 1:
                state.rewound_to = state.prompts[0]
            if state.rewound_to is not None:
                self._rewind(state.rewound_to)
            parents = [each for each in state.tip[:-1] if each not in state.caveats]
            state.next_prompt.update(dict.fromkeys(parents, key))
            state.prompts.append(key)
            self.live_prompts.add(key)
        state.reply = ""  # some gateways give every reply the same id
        self._start_tip()

    def _rewind(self, prompt: int) -> None:
        state = self.state
        while prompt in self.live_prompts:
            last = state.prompts.pop()
            state.undone.append(last)
            self.live_prompts.remove(last)
            self.undone.add(last)
        self.out.changes.append(Rewind(prompt))

    def _user(self, uuid: str, record: Record) -> None:
        texts = []
        images = 0
        for number, block in self._blocks(record["message"]["content"]):
            if (form := block.get("type")) == "tool_result":
                self._tool_result(digest(f"{uuid}/{number}"), block, record)
            elif form == "image":
                images += 1
            elif form == "text" and isinstance(block.get("text"), str):
                texts.append(block["text"])
            elif form == "text":
                self.out.skip()
            else:
                self._other_block(form)
                texts += block_texts(block)
        if texts or images:
            is_injected = record.get("isMeta") or record.get("isCompactSummary")
            if self.state.queue.entries and not is_injected:
                if not (text := "\n".join(texts)).startswith(wording.INTERRUPTION):
                    self.state.queue.note_prompt(text, self.out.at)
                self._add_queued()
            if self.is_side_question and any(_SIDE_QUESTION_MARK in text for text in texts):
                self.out.changes.append(Inherit())  # what precedes a `/btw` question is a copy
            self._input(uuid, texts, record, not is_injected and _is_human(record))
            self.out.add_images(digest(uuid), images)

    def _other_block(self, form: Any) -> None:
        """Count a block as drift, unless it is of a kind that is known and not kept."""
        if not str(form).endswith(_UNKEPT_BLOCKS):
            self.out.unknown(f"block/{form}")

    def _blocks(self, content: Any) -> list[tuple[int, Record]]:
        """Return a message's blocks with their indexes, leaving out those that are malformed."""
        if isinstance(content, str):
            return [(0, {"type": "text", "text": content})]
        if not isinstance(content, list):
            raise TypeError("content")
        blocks = []
        for number, block in enumerate(content):
            if isinstance(block, dict):
                blocks.append((number, block))
            else:
                self.out.skip()
        return blocks

    def _tool_result(self, key: int, block: Record, record: Record) -> None:
        state, out = self.state, self.out
        self._start_tip()
        if state.is_warmup:
            return
        text, call_id = output_text(block.get("content")), block.get("tool_use_id")
        failed = bool(block.get("is_error"))
        out.add_result(key, call_id, text, failed)
        said = []
        if failed:
            said = embedded.feedback(text)
        elif state.questions and (call := digest(str(call_id))) in state.questions:
            state.questions.remove(call)
            said = embedded.answers(text, record.get("toolUseResult"))
            if not said and "answers" not in mapping(record.get("toolUseResult")):
                out.unknown("tool_result/answers")
        elif state.plan_call is not None and digest(str(call_id)) == state.plan_call:
            state.plan_call = None
            # The call may have named only the plan's file, or the plan was edited since.
            if (plan := embedded.approved_plan(text)) and digest(plan) != state.plan:
                state.plan = digest(plan)
                out.add_embedded(key, "assistant", plan)
        for part, words in enumerate(said):
            out.add_embedded(key, "user", words, part)

    def _attachment(self, uuid: str, record: Record) -> None:
        attachment = record["attachment"]
        kind = attachment.get("type")
        if kind == "queued_command":
            self.state.queue.note_attachment("\n".join(block_texts(attachment["prompt"])))
            is_prompt = attachment.get("commandMode", "prompt") == "prompt"
            typed = is_prompt and _is_human(attachment) and not attachment.get("isMeta")
            self._input(uuid, block_texts(attachment["prompt"]), record, typed)
            self.out.add_images(digest(uuid), count_images(attachment["prompt"]))
        elif kind in ("hook_success", "hook_additional_context"):
            self.out.add(digest(uuid), "context", "\n".join(block_texts(attachment.get("content"))))

    def _input(self, uuid: str, texts: list[str], record: Record, from_person: bool) -> None:
        """Separate what the person typed from what travels under their role."""
        key, out = digest(uuid), self.out
        typed = []
        other = []
        notices: list[str] = []
        runs_shell = False
        is_request = False
        for text in filter(None, map(unwrap, texts)):
            if text.startswith(wording.CAVEATS):
                self.state.caveats.append(_short_id(uuid))
                del self.state.caveats[:-_MAX_REMEMBERED]
            if from_person and text.startswith("<command-message>"):
                typed.append(local_text(text))
            elif from_person and not text.startswith(wording.NOT_SAID):
                (notices if wording.is_notice(text) else typed).append(text)
            elif from_person and text.startswith("<command-name>"):
                is_request = len(texts) == 1 and wording.is_request(local_text(text))
                other.append(local_text(text))
            elif text.startswith("<bash-input>"):
                runs_shell = True
                out.note_command(uuid, local_text(text).removeprefix("!"))
                other.append(local_text(text))
            elif text.startswith("<bash-std"):
                other.append(out.output(record.get("parentUuid"), local_text(text)))
            elif not text.startswith("<local-command-caveat>"):
                other.append(local_text(text))
        context_key = digest(f"{key}/context")
        if typed:
            self._prompt(key, "user", "\n".join(typed), record)
            other = notices + other
        elif notices:
            self._prompt(key, "context", "\n".join(notices), record)
        elif runs_shell or is_request:
            self._begin_exchange(context_key, record)
        out.add(context_key, "user" if is_request else "context", "\n".join(other))

    def _assistant(self, uuid: str, record: Record) -> None:
        self._start_tip()
        message = record["message"]
        content = message["content"]
        if self.is_subagent and self._is_greeting(record):
            self.state.is_warmup = True
        if self.state.is_warmup:
            return
        if self.state.queue.entries:
            self._add_queued()
        if message.get("model") == "<synthetic>" or record.get("isApiErrorMessage"):
            if record.get("isApiErrorMessage"):
                self.out.add(digest(uuid), "context", output_text(content))
            return
        if not (self.out.inherited or self.state.copied_from):
            self.state.has_own_reply = True
        if (reply := str(message.get("id") or uuid)) != self.state.reply:
            self.state.reply, self.state.blocks = reply, []
        for number, block in self._blocks(content):
            key = digest(f"{uuid}/{number}")
            if (form := block.get("type")) in ("text", "thinking"):
                kind: Kind = "assistant" if form == "text" else "thinking"
                if isinstance(text := block.get(form), str):
                    identity = f"{form}/{record.get('apiBlockIndex')}"
                    self.out.add(self._block_key(key, identity, text), kind, text)
                else:
                    self.out.skip()
            elif form in ("tool_use", "server_tool_use"):
                self._tool_call(self._block_key(key, str(block.get("id", key)), ""), block)
            else:
                self._other_block(form)

    def _is_greeting(self, record: Record) -> bool:
        """Return whether a sub-agent opens with words that answer nothing, as a warm-up may."""
        if self.offset or record.get("parentUuid", "") is not None:
            return False
        return bool(self.session.host and block_texts(record["message"]["content"]))

    def _tool_call(self, key: int, block: Record) -> None:
        state, out = self.state, self.out
        call_id, tool = block.get("id"), text_or_none(block.get("name"))
        if tool is None:
            out.unknown("tool_use/unnamed")
            out.skip()
            return
        count = len(out.changes)
        out.add_call(key, call_id, tool, block.get("input"))
        if self.is_side_question:  # it runs no tools, so the effects are its parent's
            out.changes[count:] = [c for c in out.changes[count:] if not isinstance(c, Effect)]
        if tool not in embedded.SPEAKING_TOOLS:
            return
        messages = embedded.messages_in_call(tool, block.get("input"))
        for part, text in enumerate(messages):
            out.add_embedded(key, "assistant", text, part)
        if tool == embedded.QUESTION_TOOL:
            state.questions.append(digest(str(call_id)))
            del state.questions[:-_MAX_REMEMBERED]
        elif tool in embedded.PLAN_TOOLS:
            state.plan_call = digest(str(call_id))
            state.plan = digest(messages[0]) if messages else None

    def _block_key(self, key: int, identity: str, text: str) -> int:
        """Return a block's key.

        Some versions write a block again as it grows, and each copy takes the key of the first.
        """
        blocks = self.state.blocks
        for number, (known, length, start, first_key) in enumerate(blocks):
            if known == identity and digest(text[:length]) == start:
                key = first_key
                del blocks[number]
                break
        blocks.append((identity, len(text), digest(text), key))
        del blocks[:-_MAX_BLOCKS]
        return key


def _short_id(uuid: str) -> str:
    return f"{digest(uuid) >> 15:x}"


def _is_human(record: Record) -> bool:
    return mapping(record.get("origin")).get("kind") in (None, "human")
