"""A support bot on the OpenAI Agents SDK, recorded for Agent Memory.

pip install openai-agents
OPENAI_API_KEY=... python with_openai_agents.py "Where is order 42?"
"""

import asyncio
import json
import sys
import uuid

from agent_memory_recorder import Recorder
from agents import Agent, ItemHelpers, RunConfig, RunItem, Runner, function_tool


@function_tool
def find_order(number: int) -> str:
    """Look up an order by its number."""
    return f"Order {number} left the warehouse on Monday."


def record(item: RunItem, recorder: Recorder) -> None:
    """Record one item of a run as the matching kind of turn."""
    if item.type == "message_output_item":
        recorder.assistant(ItemHelpers.text_message_output(item))
    elif item.type == "reasoning_item":
        recorder.thinking("\n".join(part.text for part in item.raw_item.summary))
    elif item.type == "tool_call_item":
        call = item.to_input_item()  # a hosted tool has a type and an action instead
        arguments = call.get("arguments") or call.get("action")
        recorder.tool_call(item.call_id, item.tool_name or call["type"], parse_arguments(arguments))
    elif item.type == "tool_call_output_item":
        recorder.tool_result(item.call_id, item.output)
    elif item.type == "handoff_output_item":
        recorder.context(f"{item.source_agent.name} handed over to {item.target_agent.name}.")


def parse_arguments(arguments: object) -> object:
    """Parse a tool call's JSON arguments, or return them unchanged if they are not valid JSON."""
    try:
        return json.loads(arguments)
    except (TypeError, ValueError):
        return arguments


async def main(prompt: str) -> None:
    agent = Agent("Support", instructions="Help with orders.", tools=[find_order])
    recorder = Recorder("support-bot", session=uuid.uuid4().hex)
    recorder.user(prompt)
    # Streamed, so that each turn is recorded as it happens, even in a run that fails later.
    run = Runner.run_streamed(agent, prompt, run_config=RunConfig(tracing_disabled=True))
    async for event in run.stream_events():
        if event.type == "run_item_stream_event":
            record(event.item, recorder)
    print(run.final_output)


if __name__ == "__main__":
    asyncio.run(main(" ".join(sys.argv[1:]) or "Where is order 42?"))
