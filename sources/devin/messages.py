"""Parses one of Devin's chat messages into turns."""

from pipeline.text import digest
from sources.devin.forest import Node, extensions
from sources.lines import Record
from sources.recorder import Recorder
from sources.values import block_texts, count_images, mapping, output_text, sequence

_KEEP_ALIVE = "continue"  # Devin sends it to keep the model's cache warm


def add_message(node: Node, message: Record, out: Recorder) -> None:
    """Add a message's turns to `out`."""
    key, role, content = digest(node.message_id), message.get("role"), message.get("content")
    if not isinstance(content, str | list | None):
        out.skip()
    text = "\n".join(block_texts(content))
    attached = len(sequence(message.get("images")))
    if node.summarized_from is not None:
        out.add_compaction(key, text)
    elif node.is_typed:
        # The content may be an expanded skill, or begin with an image's path.
        typed = block_texts(extensions(message).get("chisel/acp-content-blocks"))
        out.add(key, "user", "\n".join(typed) or text)
        if isinstance(content, list) and content and not (typed or text or count_images(content)):
            out.skip()
        out.add_images(key, attached + count_images(content))
    elif role == "assistant":
        _add_reply(key, text, message, out)
    elif role == "tool":
        outcome = mapping(extensions(message).get("chisel/tool_result_meta"))
        failed = outcome.get("success") is False
        out.add_result(key, message.get("tool_call_id"), output_text(content), failed)
        out.add_images(key, attached)
    elif _is_context(role, text):
        out.add(key, "context", text)
    elif role not in ("system", "user"):
        out.unknown(role)


def _is_context(role: object, text: str) -> bool:
    """Return whether to keep a message that nothing shows was typed."""
    if role == "user":
        return text.strip() != _KEEP_ALIVE
    return role == "system" and text.startswith("[Response interrupted")


def _add_reply(key: int, text: str, message: Record, out: Recorder) -> None:
    thinking = message.get("thinking")
    thought = thinking.get("thinking") if isinstance(thinking, dict) else thinking
    out.add(digest(f"{key}/thinking"), "thinking", thought)
    out.add(key, "assistant", text)
    for number, call in enumerate(message.get("tool_calls") or ()):
        if isinstance(call, dict):
            call_key = digest(f"{key}/call/{number}")
            named = mapping(call.get("function")) or call  # OpenAI's layout, or Devin's own
            out.add_call(call_key, call.get("id"), named.get("name"), named.get("arguments"))
        else:
            out.skip()
