"""Parses OpenCode's messages into turns."""

import re
from collections import Counter
from typing import Any

from pipeline.kinds import Kind
from pipeline.text import digest
from sources.dialogue import Dialogue
from sources.lines import Record
from sources.opencode.history import Message
from sources.opencode.wording import WORDING
from sources.own_calls import is_own_tool
from sources.recorder import SHAPE_ERRORS, Recorder
from sources.values import IMAGE, block_texts, count_image_files, mapping, sequence

_BOOKKEEPING = (
    "agent-switched", "idle", "location-switched", "model-switched", "skill", "synthetic", "system",
)  # fmt: skip
_TEXTS: dict[str, Kind] = {"text": "assistant", "reasoning": "thinking"}
_ENDED = ("completed", "error")

_SHELL_NOTICE = "The following tool was executed by the user"
_SUBAGENT_NOTICE = "You are a subagent spawned by another session.\n"
_PRUNED = "[Old tool result content cleared]"
_LOST_ATTACHMENT = re.compile(r"^\[Attachment unavailable after migration: .*\]$\n{0,2}", re.M)
_ATTACHED_FILE = re.compile(r'(?:\A|\n\n)<file name="[^\n]*">\n')
_OPENING = 32  # characters


class Parser:
    """Turns a session's messages into changes. It takes them in order, in V2's shape."""

    def __init__(self, out: Recorder, subagent_id: str | None) -> None:
        self._out = out
        self._dialogue = Dialogue(WORDING, out, {})
        self._subagent_id = subagent_id
        self._seen: Counter[str] = Counter()
        self._follows_shell_notice = False

    def add(self, message: Message) -> None:
        data = message.data
        is_shell = self._follows_shell_notice
        self._follows_shell_notice = False
        if message.type == "user":
            self._add_prompt(data)
        elif message.type == "assistant":
            self._add_reply([*message.parts, *(data.get("content") or ())], data, is_shell)
        elif message.type == "compaction":
            if data.get("status") != "running" and (summary := data.get("summary")):
                self._out.add_compaction(self._key("context", summary), summary)
        elif message.type == "shell":
            if data.get("status") != "running":
                self._add_shell(data["command"], mapping(data.get("output")).get("output", ""))
        elif message.type == "synthetic":
            self._follows_shell_notice = data.get("text") == _SHELL_NOTICE
        elif message.type not in _BOOKKEEPING:
            self._out.unknown(message.type)

    def _key(self, kind: Kind, mark: Any) -> int:
        """Return a key from a turn's time, kind and opening.

        Forks change ids, and the upgrade drops those of parts, but both keep times. Sessions that
        run side by side may share a millisecond, so a few bits of the turn's opening go in too: not
        so many that the key of a forgotten turn would give it away.
        """
        opening = digest(str(mark).strip()[:_OPENING]) & 0xFFFF
        name = f"opencode/{self._subagent_id or ''}/{self._out.at}/{kind}/{opening}"
        self._seen[name] += 1
        return digest(f"{name}/{self._seen[name]}")

    def _add(self, kind: Kind, text: Any) -> None:
        self._out.add(self._key(kind, text), kind, text)

    def _add_prompt(self, data: Record) -> None:
        if "text" not in data and not data.get("files"):
            raise KeyError("text")
        text = _LOST_ATTACHMENT.sub("", data.get("text") or "")
        if self._subagent_id:
            text = text.removeprefix(_SUBAGENT_NOTICE)
        if text.endswith("\n</file>"):
            text = _ATTACHED_FILE.split(text, 1)[0]
        key = self._key("user", text)
        self._out.add(key, "user", text.strip("\n"))
        self._out.add_images(key, count_image_files(data.get("files"), "mime"))

    def _add_reply(self, content: list[Any], data: Record, is_shell: bool) -> None:
        is_complete = mapping(data.get("time")).get("completed")
        for item in content:
            try:
                if item["type"] == "tool":
                    self._add_tool(item, is_shell)
                elif item["type"] not in _TEXTS:
                    self._out.unknown(item["type"])
                # Text that may still be growing has no key until its opening is complete.
                elif is_complete or item is not content[-1] or len(item["text"].strip()) > _OPENING:
                    self._add(_TEXTS[item["type"]], item["text"])
            except SHAPE_ERRORS as error:
                self._out.skip(error)
        if error_text := mapping(data.get("error")).get("message"):
            self._add("context", error_text)

    def _add_tool(self, item: Record, is_shell: bool) -> None:
        out = self._out
        call_id = item.get("id")
        state = item["state"]
        status, metadata = state.get("status"), mapping(state.get("metadata"))
        if is_shell:
            if status in _ENDED:
                self._add_shell(state["input"]["command"], _output(state))
            return
        if status in ("pending", "streaming"):  # its arguments are still to come
            return
        key = self._key("tool_call", call_id)
        self._dialogue.add_call(key, call_id, item["name"], state.get("input"))
        for inner in sequence(metadata.get("toolCalls")):  # a script's calls, as `server.tool`
            if is_own_tool(str(mapping(inner).get("tool"))):
                out.note_call(call_id, is_own=True)
        key = self._key("tool_result", call_id)
        # The upgrade blanks old output, which must not replace what we have kept of it.
        if status in _ENDED and (text := _output(state)) != _PRUNED:
            if metadata.get("exit"):  # so it was not rejected
                out.add_result(key, call_id, text, failed=True)
            else:
                self._dialogue.add_result(key, call_id, text, status == "error")

    def _add_shell(self, command: str, output: str) -> None:
        key = self._key("context", command)
        self._out.note_command(key, command)
        self._out.add(key, "context", f"!{command}\n{self._out.output(key, output)}")


def _output(state: Record) -> str:
    content = state.get("content")
    texts = block_texts(content) + block_texts(mapping(state.get("error")).get("message"))
    return "\n".join(filter(None, texts + [IMAGE] * count_image_files(content, "mime")))
