"""Encodes a mock reply as the events that each vendor's API would stream."""

import json
from dataclasses import dataclass, field
from uuid import uuid4


@dataclass(frozen=True)
class Reply:
    """One reply of the model: text, or a call of a tool."""

    text: str = ""
    tool: str = ""
    arguments: dict | str = ""  # text, for a tool that takes code
    context_tokens: int = 50  # how full the model says that its context is
    id: str = field(default_factory=lambda: uuid4().hex)


def call(tool, **arguments):
    """Return a reply that calls a tool."""
    return Reply(tool=tool, arguments=arguments)


def anthropic(reply):
    """Return the events of Anthropic's Messages API."""
    usage = {"input_tokens": reply.context_tokens, "output_tokens": 1}
    if reply.tool:
        block = {"type": "tool_use", "id": f"toolu_{reply.id}", "name": reply.tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(reply.arguments)}
    else:
        block = {"type": "text", "text": ""}
        delta = {"type": "text_delta", "text": reply.text}
    message = {"id": f"msg_{reply.id}", "type": "message", "role": "assistant", "model": "mock"}
    ending = {"stop_reason": "tool_use" if reply.tool else "end_turn"}
    return [
        {"type": "message_start", "message": message | {"content": [], "usage": usage}},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": usage},
        {"type": "message_stop"},
    ]


def openai_responses(reply):
    """Return the events of OpenAI's Responses API."""
    if reply.tool:
        named = {"call_id": f"call_{reply.id}", "name": reply.tool}
        item = {"type": "custom_tool_call", "input": reply.arguments} | named
        if isinstance(reply.arguments, dict):
            item = {"type": "function_call", "arguments": json.dumps(reply.arguments)} | named
    else:
        content = [{"type": "output_text", "text": reply.text}]
        item = {"type": "message", "role": "assistant", "content": content}
    tokens = reply.context_tokens
    usage = {"input_tokens": tokens, "output_tokens": 1, "total_tokens": tokens + 1}
    response = {"id": f"resp_{reply.id}"}
    return [
        {"type": "response.created", "response": response},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response | {"usage": usage}},
    ]


def openai_chat(reply):
    """Return the events of OpenAI's Chat Completions API."""
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        tool_call = {"index": 0, "id": f"call_{reply.id}", "type": "function", "function": function}
        delta = {"tool_calls": [tool_call]}
        ending = "tool_calls"
    else:
        delta = {"content": reply.text}
        ending = "stop"
    tokens = reply.context_tokens
    usage = {"prompt_tokens": tokens, "completion_tokens": 1, "total_tokens": tokens + 1}
    chunk = {"id": reply.id, "object": "chat.completion.chunk", "created": 1, "model": "mock"}
    return [
        chunk | {"choices": [{"index": 0, "delta": {"role": "assistant"} | delta}]},
        chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": ending}], "usage": usage},
        "[DONE]",
    ]


def gemini(reply):
    """Return the single event of Gemini's API."""
    tool_call = {"functionCall": {"name": reply.tool, "args": reply.arguments}}
    content = {"role": "model", "parts": [tool_call if reply.tool else {"text": reply.text}]}
    usage = {"promptTokenCount": reply.context_tokens, "candidatesTokenCount": 1}
    return [{"candidates": [{"content": content, "finishReason": "STOP"}], "usageMetadata": usage}]


# The encoder for each endpoint, by the last word of the request's path.
STREAMED = {
    "messages": anthropic,
    "responses": openai_responses,
    "completions": openai_chat,
    "streamGenerateContent": gemini,
}
