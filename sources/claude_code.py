"""Claude Code: a JSONL file per session or sub-agent, under `projects/`."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Generator, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pipeline.kinds import Kind
from pipeline.model import Batch, Inherit, Rewind, Session
from pipeline.protocols import Transcript
from pipeline.text import digest
from sources.files import base_folder, walk
from sources.lines import Record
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

_SUBAGENT = "agent-"
_SIDE_REQUESTS = ("agent-acompact-", "agent-aprompt_suggestion-")
# An earlier transcript of a session, which Claude Code renamed instead of overwriting it.
_SET_ASIDE = re.compile(r"\.orphaned-.*\.jsonl\Z|\.jsonl\.superseded-.*")
_WRAPPER = r"<(ide_opened_file|ide_selection|system-reminder)>.*?</\1>"
_LEADING_WRAPPER = re.compile(rf"\s*{_WRAPPER}\s*", re.DOTALL)
_REMINDER = "<system-reminder>"
_COMMAND_PART = re.compile(r"<(command-name|command-args|bash-input)>(.*?)</\1>", re.DOTALL)
_LOCAL_TAG = re.compile(r"</?(local-command|bash)-std(out|err)>")
_INJECTED = (
    "<local-command-",
    "<bash-stdout>",
    "<bash-stderr>",
    "<task-notification>",
    "<teammate-message",
    "<user-prompt-submit-hook>",
    "[Request interrupted",
)
_NOT_SAID = ("<command-name>", "<bash-input>", *_INJECTED)
_MAX_TIP = 64
_MAX_BLOCKS = 64  # of a reply, which may still be written again
_BOOKKEEPING = (  # prefixes
    "agent-", "api-request", "atis-latch", "attribution-snapshot", "call-started", "cost-state",
    "file-history-", "last-prompt", "mode", "permission-mode", "pr-link", "progress",
    "queue-operation", "tag", "tools-used",
)  # fmt: skip


class ClaudeCode:
    """The source for Claude Code's transcripts."""

    runtime = "claude-code"
    version = 2
    variables = ("CLAUDE_CONFIG_DIR",)

    def __init__(self, environ: Mapping[str, str], extra: Sequence[Path] = ()) -> None:
        self._bases = [base_folder(environ, "CLAUDE_CONFIG_DIR", ".claude"), *extra]

    def roots(self) -> list[Path]:
        return [base / "projects" for base in self._bases]

    def indexes(self) -> list[Path]:
        return []

    def discover(self) -> Iterator[Transcript]:
        unreadable: list[Transcript] = []
        files = defaultdict(list)
        for root in self.roots():
            for path in walk(root, 6, unreadable):
                *folders, name = path[len(str(root)) + 1 :].split(os.sep)
                name = _SET_ASIDE.sub(".jsonl", name)
                in_place = folders[1:] in ([], ["sessions"]) or name.startswith(_SUBAGENT)
                is_side_file = not folders or name.startswith((".", *_SIDE_REQUESTS))
                if in_place and name.endswith(".jsonl") and not is_side_file:
                    files[name.removesuffix(".jsonl").removeprefix(_SUBAGENT)].append(path)
        yield from unreadable
        for native_id, paths in files.items():
            paths.sort(key=_is_current)
            yield Transcript(native_id, paths[-1], tuple(paths))

    def read(self, transcript: Transcript, state: bytes | None) -> Generator[Batch]:
        session = Session(self.runtime, transcript.native_id)
        if os.path.basename(transcript.path).startswith(_SUBAGENT):
            session.relation = "subagent"
        files = transcript.files
        paths = sorted(files, key=_reading_order) if len(files) > 1 else files
        return tail(paths, state, lambda out, saved: _Parser(session, out, saved))

    def resume(self, transcript: Transcript) -> list[list[str]]:
        return [["claude", "--resume", transcript.native_id]]


def _is_current(path: str) -> bool:
    return not _SET_ASIDE.search(os.path.basename(path))


def _reading_order(path: str) -> tuple[bool, float]:
    """Put set-aside copies first, since they no longer grow, and otherwise the oldest first."""
    started_at = from_rfc3339(first_record(path, "timestamp").get("timestamp"))
    return _is_current(path), started_at or math.inf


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


class _Parser(Parser):
    """Turns Claude Code's records into changes."""

    state: _State

    def __init__(self, session: Session, out: Recorder, saved: dict[str, Any]) -> None:
        super().__init__(session, out)
        self.state = _State(**saved)
        self.is_subagent = session.relation == "subagent"
        self.last_uuid: str | None = None
        self.live_prompts, self.undone = set(self.state.prompts), set(self.state.undone)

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
            if not str(kind).startswith(_BOOKKEEPING):
                self.out.unknown(kind)
            return
        uuid = uuid or f"{self.session.native_id}/{self.offset}"
        self._read_metadata(record)
        if kind == "assistant":
            self._assistant(uuid, record)
        elif kind == "user":
            self._user(uuid, record)
        elif kind == "attachment":
            self._attachment(uuid, record)
        elif record.get("subtype") in ("local_command", "compact_boundary"):
            self.out.add(digest(uuid), "context", _local_text(record.get("content") or ""))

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
            session.parent = owner or session.parent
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

    def _prompt(self, key: int, text: str, record: Record) -> None:
        state = self.state
        state.is_warmup = self.is_subagent and text == "Warmup" and not state.prompts
        if not state.is_warmup:
            self._begin_exchange(key, record)
            self.out.add(key, "user", text)

    def _begin_exchange(self, key: int, record: Record) -> None:
        """Register the typed turn `key`, which may undo others and may be undone later."""
        state = self.state
        if key not in self.live_prompts and key not in self.undone:  # compaction can repeat records
            starts_over = mapping(record.get("turnPosition")).get("turnIndex") == 1
            if starts_over and state.prompts and len(state.tip) == 1:
                state.rewound_to = state.prompts[0]
            if state.rewound_to is not None:
                self._rewind(state.rewound_to)
            state.next_prompt.update(dict.fromkeys(state.tip[:-1], key))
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
                self._tool_result(digest(f"{uuid}/{number}"), block)
            elif form == "image":
                images += 1
            elif form == "text" and isinstance(block.get("text"), str):
                texts.append(block["text"])
            elif form == "text":
                self.out.skip()
        if texts or images:
            is_injected = record.get("isMeta") or record.get("isCompactSummary")
            self._input(uuid, texts, record, not is_injected and _is_human(record))
            self.out.add_images(digest(uuid), images)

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

    def _tool_result(self, key: int, block: Record) -> None:
        self._start_tip()
        if not self.state.is_warmup:
            text = output_text(block.get("content"))
            self.out.add_result(key, block.get("tool_use_id"), text, bool(block.get("is_error")))

    def _attachment(self, uuid: str, record: Record) -> None:
        attachment = record["attachment"]
        kind = attachment.get("type")
        if kind == "queued_command":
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
        runs_shell = False
        for text in filter(None, map(_unwrap, texts)):
            if from_person and text.startswith("<command-message>"):
                typed.append(_local_text(text))
            elif from_person and not text.startswith(_NOT_SAID):
                typed.append(text)
            elif text.startswith("<bash-input>"):
                runs_shell = True
                out.note_command(uuid, _local_text(text).removeprefix("!"))
                other.append(_local_text(text))
            elif text.startswith("<bash-std"):
                other.append(out.output(record.get("parentUuid"), _local_text(text)))
            elif not text.startswith("<local-command-caveat>"):
                other.append(_local_text(text))
        context_key = digest(f"{key}/context")
        if typed:
            self._prompt(key, "\n".join(typed), record)
        elif runs_shell:
            self._begin_exchange(context_key, record)
        out.add(context_key, "context", "\n".join(other))

    def _assistant(self, uuid: str, record: Record) -> None:
        self._start_tip()
        message = record["message"]
        content = message["content"]
        if self.state.is_warmup:
            return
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
                key = self._block_key(key, str(block.get("id", key)), "")
                self.out.add_call(key, block.get("id"), block.get("name"), block.get("input"))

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


def _unwrap(text: str) -> str:
    """Drop the editor hints and reminders that surround a prompt."""
    start = 0
    while wrapper := _LEADING_WRAPPER.match(text, start):
        start = wrapper.end()
    text = text[start:].rstrip()
    while text.endswith("</system-reminder>") and (cut := text.rfind("\n" + _REMINDER)) >= 0:
        text = text[:cut].rstrip()
    return text


def _local_text(text: str) -> str:
    """Return a command as it was typed, or its output without the tags."""
    if not text.startswith(("<command-", "<bash-input>")):
        return _LOCAL_TAG.sub("", text)
    parts = dict(_COMMAND_PART.findall(text))
    if "bash-input" in parts:
        return "!" + str(parts["bash-input"])
    return f"{parts.get('command-name', '')} {parts.get('command-args', '')}".strip() or text
