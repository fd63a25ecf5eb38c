"""Tells whether a tool call ran one of our own tools or commands, whose results are quotations."""

import re
from collections.abc import Iterator
from functools import cache, lru_cache
from typing import TYPE_CHECKING, Any

from sources.effects import COMMAND_KEYS, command_line, is_shell
from sources.shell import programs_run, source_of, walk
from sources.values import decode_arguments

if TYPE_CHECKING:
    from tree_sitter import Language

# Each agent joins the server's name to the tool's in its own way, and some add where it is from.
_TOOL = re.compile(
    r"(?:mcp[-_]+)?(?:user-|project-\d+-.+-|plugin[-_]agent[-_]memory[-_]|claude_ai_)?"
    r"agent[-_ ]memory(?:__[a-z_]+|[-_./:](?:code|fetch|memory|replay|search|sync|work))",
    re.IGNORECASE,
)
_PROGRAM = re.compile(r"agent[-_]memory(?:-pipeline)?(?:\.__main__|[@=].*)?")
# The commands that quote or name what is stored.
_QUOTING = frozenset({
    "blame", "code", "doctor", "export", "forget", "handoff", "memory", "projects", "recap",
    "replay", "search", "sessions", "status", "sync", "team", "welcome", "work",
})  # fmt: skip
_TYPED_KEYS = (*COMMAND_KEYS, "chars")  # the last is input for a shell that is already running
_SCRIPT_TOOLS = ("exec", "execute")  # they run JavaScript, which calls other tools
_SUBSCRIPT = re.compile(r"""\[["']([^"']*)["']\]""")


@lru_cache(maxsize=256)
def is_own_tool(name: str) -> bool:
    """Return whether a name is one of our MCP tools, in any agent's spelling."""
    return bool(_TOOL.fullmatch(name))


def is_own_command(command: str) -> bool:
    """Return whether a shell command runs one of our commands that quote what is stored."""
    if not _names_us(command):
        return False
    for program, *arguments in programs_run(command):
        if _PROGRAM.fullmatch(program):
            name = next((word for word in arguments if not word.startswith("-")), "")
            if name in _QUOTING or name.startswith("$"):  # a variable could be any of them
                return True
    return False


def is_own_call(tool: str, arguments: Any) -> bool:
    """Return whether a call runs one of our tools or commands, directly or from a script."""
    if is_own_tool(tool):
        return True
    if isinstance(arguments, str):
        arguments = decode_arguments(arguments) if _names_us(arguments) else None
    given = arguments if isinstance(arguments, dict) else {"code": arguments}
    if command := next(filter(None, map(given.get, _TYPED_KEYS)), None):
        return is_own_command(command_line(command))
    code = command_line(given.get("code"))
    if not _names_us(code):
        return False
    if tool in _SCRIPT_TOOLS and any(_own_calls_in_script(code)):
        return True
    return is_shell(tool) and is_own_command(code)


def _names_us(text: str) -> bool:
    """Return whether the text has our name. This quick test spares nearly every call a parse."""
    return "agent-memory" in text or "agent_memory" in text


def _own_calls_in_script(code: str) -> Iterator[bool]:
    """Yield whether each tool call and each `cmd: "..."` in a script is ours."""
    for node in walk(_javascript(), code):
        if node.type == "call_expression" and (function := node.child_by_field_name("function")):
            if function.end_byte - function.start_byte < 200:  # else it is a chain of calls
                name = _SUBSCRIPT.sub(r".\1", source_of(function))
                yield is_own_tool(name.removeprefix("tools."))
        elif node.type == "pair":
            key, value = node.named_children[0], node.named_children[-1]
            if source_of(key).strip("\"'") in _TYPED_KEYS:
                yield is_own_command(command_line(_literal(source_of(value))))


def _literal(source: str) -> Any:
    """Return the value of a string or of a list of strings."""
    if source.startswith(("'", "`")):
        return source[1:-1].replace("\\n", "\n").replace("\\" + source[0], source[0])
    return decode_arguments(source)


@cache
def _javascript() -> "Language":
    import tree_sitter_javascript
    from tree_sitter import Language

    return Language(tree_sitter_javascript.language())
