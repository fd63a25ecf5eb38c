"""A note taker on the Claude Agent SDK, recorded for Agent Memory. It may write files here.

pip install claude-agent-sdk
ANTHROPIC_API_KEY=... python with_claude_agent_sdk.py "Note in todo.md that the lease ends in May."
"""

import asyncio
import sys
import uuid

from agent_memory_recorder import Recorder
from claude_agent_sdk import (
    AssistantMessage,
    ClaudeAgentOptions,
    ResultMessage,
    TextBlock,
    ThinkingBlock,
    ToolResultBlock,
    ToolUseBlock,
    UserMessage,
    query,
)

AGENT = "note-taker"
OPTIONS = ClaudeAgentOptions(
    system_prompt="Keep the user's notes in Markdown files.",
    tools=["Read", "Write", "Edit"],
    permission_mode="acceptEdits",
    # The SDK runs Claude Code, whose own transcript would be captured too, as a second copy.
    extra_args={"no-session-persistence": None},
)


def record(message: AssistantMessage | UserMessage, session: str) -> None:
    """Record each block of an SDK message. A sub-agent's messages go to a session of their own."""
    if subagent := message.parent_tool_use_id:
        recorder = Recorder(AGENT, subagent, parent=session)
    else:
        recorder = Recorder(AGENT, session)
    # The app records the prompt itself. Other text under the user's role is Claude Code's.
    is_reply = isinstance(message, AssistantMessage) and not message.error
    say = recorder.assistant if is_reply else recorder.context
    content = message.content
    for block in [TextBlock(content)] if isinstance(content, str) else content:
        if isinstance(block, TextBlock):
            say(block.text)
        elif isinstance(block, ThinkingBlock):
            recorder.thinking(block.thinking)
        elif isinstance(block, ToolUseBlock):
            recorder.tool_call(block.id, block.name, block.input)
        elif isinstance(block, ToolResultBlock):
            recorder.tool_result(block.tool_use_id, output_of(block), failed=bool(block.is_error))


def output_of(result: ToolResultBlock) -> str | None:
    """Return a tool result as text, with a placeholder for each part that is not text."""
    if not isinstance(result.content, list):
        return result.content
    return "\n".join(part.get("text", f"[{part.get('type')}]") for part in result.content)


async def main(prompt: str) -> None:
    session = uuid.uuid4().hex
    Recorder(AGENT, session).user(prompt)
    async for message in query(prompt=prompt, options=OPTIONS):
        if isinstance(message, AssistantMessage | UserMessage):
            record(message, session)
        elif isinstance(message, ResultMessage):
            print(message.result)


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Note in todo.md that the lease ends in May."))
