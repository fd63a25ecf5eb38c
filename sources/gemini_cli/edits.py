"""Follows the edits that Gemini makes to the model's context, and keeps what was really said.

Messages that Gemini drops or rewrites for its own ends stay as they were. Where it writes the
history out again under new ids, as compaction does, the copies are passed over.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

from pipeline.model import Rewind, Session
from pipeline.text import digest
from sources.gemini_cli import messages
from sources.lines import Record
from sources.recorder import SHAPE_ERRORS, Recorder
from sources.tailer import Parser
from sources.values import block_texts, from_rfc3339, sequence, text_or_none

_SUMMARY_TAG = "<state_snapshot>"
_SUMMARY_ACCEPTED = "Got it. Thanks for the additional context!"

_Role = Literal["prompt", "answer", "other"]


@dataclass(slots=True)
class _State:
    """What the parser saves between batches."""

    # The messages in the model's context, in order: each one's role, and its first turn's key.
    context: dict[str, tuple[_Role, int | None]] = field(default_factory=dict)
    is_reopened: bool = False  # by a resume, an import or a compaction, with no message since
    waiting: tuple[int, str] | None = None  # the offset and name of a prompt or a summary
    is_copying: bool = False
    is_subagent: bool = False


class EditParser(Parser):
    """Turns Gemini's messages, and its edits to them, into changes."""

    state: _State

    def __init__(self, session: Session, out: Recorder, saved: dict[str, Any]) -> None:
        super().__init__(session, out)
        self.state = _State(**saved)
        self.waiting: Record | None = None
        # Whether a prompt in the context may be a copy, with no turn of its own.
        self.has_copies = any(
            role == "prompt" and key is None for role, key in self.state.context.values()
        )

    def resume(self, reread: Callable[[int], Iterator[Record]]) -> None:
        if self.state.waiting:
            offset, name = self.state.waiting
            found = (record for record in reread(offset) if _short_id(record.get("id")) == name)
            self.waiting = next(found, self.waiting)

    def feed(self, record: Record) -> None:
        state = self.state
        if waiting := self.waiting:
            self.waiting = state.waiting = None
            self._message(waiting, is_summary=_accepts_summary(record))
        if "$set" in record:
            self._describe(record["$set"])
            if "sessionId" in record["$set"]:
                state.is_reopened, state.is_copying = True, False
        elif "$patch" in record:
            self._remove(set(map(_short_id, sequence(record["$patch"].get("removeIds")))))
        elif "$rewindTo" in record:
            self._rewind(_short_id(record["$rewindTo"]))
        elif "sessionId" in record:
            self._describe(record)
        elif state.is_reopened and record.get("type") == "user" and not state.is_copying:
            # A summary is known only by the next line. Gemini writes one after a prompt at once.
            self.waiting, state.waiting = record, (self.offset, _short_id(record.get("id")))
        else:
            self._message(record)

    def _describe(self, fields: Record) -> None:
        session, state = self.session, self.state
        if fields.get("kind") == "subagent":
            session.relation, state.is_subagent = "subagent", True
        if not state.is_subagent:  # whose summary is its result
            session.title = text_or_none(fields.get("summary")) or session.title
        if "messages" in fields:
            self._replace([each for _, each in self.out.objects(list(fields["messages"]))])

    def _replace(self, listed: list[Record]) -> None:
        """Apply a complete list of messages, as older versions write it."""
        for message, following in zip(listed, [*listed[1:], {}], strict=False):
            if _short_id(message.get("id")) not in self.state.context:
                try:
                    self._message(message, is_summary=_accepts_summary(following))
                except SHAPE_ERRORS as error:
                    self.out.skip(error)
        self._remove(self.state.context.keys() - {_short_id(each.get("id")) for each in listed})

    def _message(self, message: Record, is_summary: bool = False) -> None:
        out, state, kind = self.out, self.state, message.get("type")
        id = text_or_none(message.get("id"))  # which an imported copy keeps
        key = digest(id or f"{self.session.own_id}/{self.offset}/{len(state.context)}")
        name, before = _short_id(id or key), len(out.changes)
        out.at, out.positional = from_rfc3339(message.get("timestamp")), id is None
        role: _Role = "other"
        if kind == "user":
            role = self._input(key, message, is_summary, is_new=name not in state.context)
        elif kind == "gemini":
            role = self._reply(key, message)
        elif kind in ("error", "warning"):
            out.add(key, "context", "\n".join(block_texts(message.get("content"))))
        elif kind == "info":
            state.is_reopened |= str(id).startswith("import-")
        else:
            out.unknown(kind)
        _, first_key = state.context.get(name, (role, None))
        state.context[name] = role, first_key or out.first_key_since(before)
        self.has_copies |= state.context[name] == ("prompt", None)

    def _input(self, key: int, message: Record, is_summary: bool, is_new: bool) -> _Role:
        state, text = self.state, messages.text_of(message["content"])
        if text.startswith(messages.SESSION_CONTEXT):
            # It opens the history, so one in the middle of a run opens a copy of that.
            state.is_copying |= is_new and self._holds("prompt") and not state.is_reopened
            return "other"
        state.is_reopened = False
        if is_summary or text.startswith(_SUMMARY_TAG):
            if not state.is_copying:
                self.out.add_compaction(key, text)
            self._expect_copies()
            return "other"
        if not state.is_copying:
            messages.add_input(key, message, self.out)
        return "prompt" if messages.is_prompt(message) else "other"

    def _reply(self, key: int, message: Record) -> _Role:
        state = self.state
        if _accepts_summary(message):
            self._expect_copies()  # even if the summary's line is damaged
            return "other"
        if "thoughts" in message or isinstance(message.get("content"), str):  # never a copy
            state.is_copying = False
        if not state.is_copying:
            messages.add_reply(key, message, self.out)
            result = messages.task_result(message) if state.is_subagent else None
            if result and not self._holds("answer"):
                self.out.add(digest(f"{key}/result"), "assistant", result)
        return "answer" if messages.is_answer(message) else "other"

    def _expect_copies(self) -> None:
        """Treat the messages after a summary as copies, if their originals were seen.

        A file that opens with a summary has no other copy of the turns that follow.
        """
        self.state.is_copying = self._holds("prompt") or self._holds("answer")

    def _holds(self, role: _Role) -> bool:
        return any(each == role for each, _ in self.state.context.values())

    def _remove(self, names: set[str]) -> None:
        if names and self.has_copies:
            self._pass_keys_to_copies(names)
        for name in names:
            self.state.context.pop(name, None)
        self.state.is_copying = False

    def _pass_keys_to_copies(self, removed: set[str]) -> None:
        """Give the latest prompts' keys to their copies, for a later rewind."""
        context = self.state.context
        prompts = [(name, key) for name, (role, key) in context.items() if role == "prompt"]
        originals = [key for name, key in prompts if name in removed]
        copies = [name for name, key in prompts if name not in removed and key is None]
        for copy, key in zip(reversed(copies), reversed(originals), strict=False):
            context[copy] = "prompt", key
        self.has_copies = any(context[copy][1] is None for copy in copies)

    def _rewind(self, name: str) -> None:
        """Drop the context from a message on, and record a rewind if an answer goes with it.

        Gemini also rolls back a turn that failed. Only the person undoes one with an answer.
        """
        context = self.state.context
        if name in context:
            dropped = []
            while name in context:
                dropped.append(context.popitem()[1])
            dropped.reverse()
            first_key = next((key for _, key in dropped if key), None)
            if first_key and any(role == "answer" for role, _ in dropped):
                self.out.changes.append(Rewind(first_key))


def _accepts_summary(record: Record) -> bool:
    content = record.get("content")
    is_canned = record.get("type") == "gemini" and isinstance(content, list)
    return is_canned and messages.text_of(content) == _SUMMARY_ACCEPTED


def _short_id(id: Any) -> str:
    return f"{digest(str(id)) >> 15:x}"
