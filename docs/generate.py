"""Writes the reference pages for the commands and the MCP tools. `make docs` runs it."""

import inspect
from collections.abc import Iterator
from pathlib import Path

import click

from agent_memory.cli.main import SECTIONS, app
from agent_memory.mcp.profiles import PROFILES
from agent_memory.mcp.tool import Tool

REFERENCE = Path(__file__).parent / "reference"
NOTICE = "<!-- `make docs` writes this page from the code. Change the code, and not the page. -->"


def pages() -> dict[Path, str]:
    """Return the text that each generated page should have."""
    return {
        REFERENCE / "commands.md": _join(_commands_page()),
        REFERENCE / "mcp-tools.md": _join(_tools_page()),
    }


def all_commands() -> Iterator[click.Context]:
    """Yield a context for every command and subcommand, in the order of `--help`."""
    root = click.Context(app, info_name="agent-memory", **app.context_settings)
    yield from _subcommands(root)


def _subcommands(parent: click.Context) -> Iterator[click.Context]:
    if not isinstance(parent.command, click.Group):
        return
    for name in parent.command.list_commands(parent):
        command = parent.command.get_command(parent, name)
        if command and not command.hidden:
            context = click.Context(command, info_name=name, parent=parent)
            yield context
            yield from _subcommands(context)


def _commands_page() -> Iterator[str]:
    yield "# Commands"
    yield NOTICE
    yield (
        "This page has the same text as `agent-memory COMMAND --help`. [Public interface]"
        "(interface.md) has\nthe exit statuses, and what each command prints with `--json`."
    )
    yield "\n".join(
        f"- **{heading}:** " + ", ".join(f"[`{name}`](#{name})" for name in names)
        for heading, names in SECTIONS.items()
    )
    for context in all_commands():
        yield from _command_section(context)


def _command_section(context: click.Context) -> Iterator[str]:
    command = context.command
    names = _names(context)
    yield f"{'#' * (len(names) + 1)} {' '.join(names)}"
    usage = " ".join(["agent-memory", *names, *command.collect_usage_pieces(context)])
    yield f"```\n{usage}\n```"
    for paragraph in inspect.cleandoc(command.help or "").split("\n\n"):
        # Click leaves a paragraph that starts with a backspace character as it is.
        yield f"```{paragraph[1:]}\n```" if paragraph.startswith("\b") else paragraph
    options = [parameter for parameter in command.params if isinstance(parameter, click.Option)]
    records = [option.get_help_record(context) for option in options]
    rows = [[f"`{flags}`", text.replace("  [", " [")] for flags, text in filter(None, records)]
    if rows:
        yield _table(["Option", "What it does"], rows)


def _names(context: click.Context) -> list[str]:
    """Return the words that name a command, such as `["team", "key", "list"]`."""
    return [*_names(context.parent), context.info_name or ""] if context.parent else []


def _tools_page() -> Iterator[str]:
    yield "# MCP tools"
    yield NOTICE
    yield (
        "These are the tools of `agent-memory mcp`, with the descriptions that an agent is given."
        " They are\nshort because every session pays for them in tokens."
        " [Public interface](interface.md#mcp) says how\nreplies and refusals work, and"
        " [web assistants](../guide/web-assistants.md#what-a-client-can-do) get\na slightly"
        " different set."
    )
    rows = [
        [f"`{profile}`", ", ".join(f"[`{tool.name}`](#{tool.name})" for tool in tools)]
        for profile, tools in PROFILES.items()
    ]
    yield _table(["Profile", "Tools"], rows)
    for tool in PROFILES["coding"]:
        yield from _tool_section(tool)


def _tool_section(tool: Tool) -> Iterator[str]:
    yield f"## {tool.name}"
    yield tool.description
    if tool.read_only:
        yield "This tool is marked as read-only."
    rows = [
        [
            f"`{name}` (required)" if name in tool.required else f"`{name}`",
            _type(schema),
            schema.get("description", ""),
        ]
        for name, schema in tool.parameters.items()
    ]
    yield _table(["Argument", "Type", "Description"], rows)


def _type(schema: dict) -> str:
    """Describe the values that a JSON schema allows."""
    if "enum" in schema:
        return ", ".join(f"`{value}`" for value in schema["enum"])
    item_type = schema.get("items", {}).get("type")
    return f"array of {item_type}s" if isinstance(item_type, str) else schema["type"]


def _table(headings: list[str], rows: list[list[str]]) -> str:
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(
        "| " + " | ".join(cell.replace("|", "\\|") for cell in line) + " |" for line in lines
    )


def _join(blocks: Iterator[str]) -> str:
    return "\n\n".join(blocks) + "\n"


if __name__ == "__main__":
    for path, text in pages().items():
        path.write_text(text, "utf-8")
