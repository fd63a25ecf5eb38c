"""Finds what a script did in code mode, where one `exec` call runs commands and applies patches."""

import re
from contextlib import suppress

from pipeline.model import Effect
from sources.effects import command_line, effects_of, effects_of_command
from sources.lines import Record
from sources.values import text_or_none

_STRING = r"""(?:"(?:[^"\\]|\\.)*+"|'(?:[^'\\]|\\.)*+'|`(?:[^`\\]|\\.)*+`)"""
_COMMAND = re.compile(
    r"tools\.(?:exec_command|shell_command)\(\s*\{"
    rf"""(?:{_STRING}|[^"'`{{}}]){{0,400}}?(?<!\w)["']?(?:cmd|command)["']?\s*"""
    rf"(?::\s*(?P<value>{_STRING}|\w+)\s*)?[,}}]",
    re.DOTALL,
)
_CONSTANT = re.compile(rf"\b(?:const|let|var)\s+(\w+)\s*=\s*({_STRING})\s*[;\n]", re.DOTALL)
_ESCAPE = re.compile(r"\\(u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|.)", re.DOTALL)
_CONTROLS = {"n": "\n", "r": "\r", "t": "\t", "\n": ""}


def item_effects(script: int, item: Record) -> list[Effect]:
    """Return the effects of a command, an MCP call or a patch, as those of the call `script`."""
    failed = item.get("status") in ("failed", "declined") or bool(item.get("exit_code"))
    failed = failed or item.get("success") is False
    if item["type"] == "CommandExecution":
        return effects_of_command(script, command_line(item["command"]), failed)
    if item["type"] in ("McpToolCall", "mcp_tool_call_end"):
        call = item.get("invocation", item)
        return effects_of(script, f"{call['server']}__{call['tool']}", call.get("arguments"))
    changes = item.get("changes", {})
    moved_to = [text_or_none(change.get("move_path")) for change in changes.values()]
    return [Effect(script, "edit", path, failed) for path in (*changes, *moved_to) if path]


def command_effects(key: int, script: str) -> list[Effect]:
    """Return the effects of the commands that a script spells out."""
    commands = commands_in(script)
    return [
        effect for each in commands for effect in effects_of(key, "exec_command", {"cmd": each})
    ]


def commands_in(script: str) -> list[str]:
    """Return the commands that a script spells out. It may compute others."""
    commands = []
    constants: dict[str, str] | None = None
    for call in _COMMAND.finditer(script):
        literal = call["value"] or "cmd"  # as in `{cmd}`
        if literal[0] not in "\"'`":
            constants = dict(_CONSTANT.findall(script)) if constants is None else constants
            literal = constants.get(literal, "")
        commands.append(_value_of(literal))
    return commands


def strings_in(script: str) -> list[str]:
    """Return the value of each string that a script spells out."""
    literals = re.findall(rf"(String\.raw)?({_STRING})", script, re.DOTALL)
    return [literal[1:-1] if is_raw else _value_of(literal) for is_raw, literal in literals]


def _value_of(literal: str) -> str:
    with suppress(UnicodeError):  # half of a surrogate pair
        text = _ESCAPE.sub(_unescape, literal[1:-1])
        return text.encode("utf-16", "surrogatepass").decode("utf-16")
    return ""


def _unescape(escape: re.Match[str]) -> str:
    code = escape[1]
    return chr(int(code[1:], 16)) if len(code) > 1 else _CONTROLS.get(code, code)
