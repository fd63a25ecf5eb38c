"""The `save_conversation` tool of the remote MCP endpoint."""

from functools import partial

from agent_memory.app.save_conversation import (
    Message,
    SessionWriter,
    save_conversation,
    write_locally,
)
from agent_memory.core.text import format_count
from agent_memory.mcp.tool import Arguments, Tool, ToolContext, text

MAX_MESSAGES = 2000


def save(write: SessionWriter, context: ToolContext, arguments: Arguments) -> str:
    """Run the tool. `write` stores the session, locally or in a team member's own space."""
    saved = save_conversation(
        context.store,
        write,
        agent=str(context.caller.agent),
        messages=[Message(each["role"], each["text"]) for each in arguments["messages"]],
        title=arguments.get("title", ""),
        id=arguments.get("id"),
    )
    return (
        f"Saved, with {format_count(saved.new_messages, 'new message')}."
        f' To add to it later, call this again with id="{saved.session}".'
    )


SAVE_CONVERSATION = Tool(
    name="save_conversation",
    description=(
        "Save this conversation to the user's history, where their coding agents can find it. Call"
        " it only when the user asks you to. Give every message so far, in order and word for word."
        " Secrets are removed, and saving again adds only what is new."
    ),
    parameters={
        "messages": {
            "type": "array",
            "minItems": 1,
            "maxItems": MAX_MESSAGES,
            "items": {
                "type": "object",
                "properties": {"role": text() | {"enum": ["user", "assistant"]}, "text": text()},
                "required": ["role", "text"],
            },
        },
        "title": text("A title of a few words."),
        "id": text("The id that an earlier save of this conversation gave, if any."),
    },
    run=partial(save, write_locally),
    required=("messages",),
)
