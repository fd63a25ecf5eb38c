"""Finds the GitHub issues and pull requests that a tool call fetches.

An item is named `github.com/owner/repo#12`, or `#12` in the repository of the current directory.
Hooks use this module, so it imports little.
"""

import re

_ITEM = re.compile(
    r"(?<![\w.-])(?:(?:www\.)?github\.com/|(?:api\.github\.com/)?/?repos/)"
    r"([\w.-]+/[\w.-]+)/(?:issues|pulls?)/(\d{1,9})(?:/comments)?/?(?![\w/]|\.\w)",
    re.IGNORECASE,
)
_STEPS = re.compile(r"&&|[;|\n]")
_VIEW = re.compile(r"\bgh +(?:issue|pr) +view\b(.*)")
_DOWNLOAD = re.compile(r"\b(?:curl|wget|gh +api)\b")
_WRITE = re.compile(
    r"\s(?:-X|--request|--method)[ =]*(?!GET)[A-Z]"
    r"|\s(?:-d|--data|--(?:raw-)?field|--input)\b|\bapi\b.*\s-[fF]\s"
)
_REPOSITORY = re.compile(r"""\s(?:-R|--repo)[ =]*["']?(?:\S*github\.com/)?([\w.-]+/[\w.-]+)""")
_WEB_TOOL = re.compile(r"web_?fetch|fetch$|read_?url", re.IGNORECASE)
_GITHUB_TOOL = re.compile(
    r"github.*(?:(?:get|fetch)_(?:issue|pull_request|pr)(?:_comments)?|(?:issue|pull_request)_read)$",
    re.IGNORECASE,
)
_NUMBER_KEYS = ("issue_number", "issueNumber", "pull_number", "pullNumber", "pr_number")
_ADDRESS_KEYS = ("url", "Url", "prompt")


def fetched_by_command(command: str) -> list[str]:
    """Return the items that a shell command reads with `gh`, `curl` or `wget`."""
    if "gh " not in command and "github" not in command:
        return []
    found = []
    for step in _STEPS.split(command):
        if view := _VIEW.search(step):
            found += _named_in(step) or _viewed(view[1])
        elif _DOWNLOAD.search(step) and not _WRITE.search(step):
            found += _named_in(step)
    return found


def fetched_by_tool(tool: str, arguments: dict[str, object]) -> list[str]:
    """Return the items that a web fetch or a tool of a GitHub MCP server reads."""
    if _WEB_TOOL.search(tool):
        return _named_in(str(next(filter(None, map(arguments.get, _ADDRESS_KEYS)), "")))
    if _GITHUB_TOOL.search(tool) and arguments.get("method") in (None, "get", "get_comments"):
        number = next(filter(None, map(arguments.get, _NUMBER_KEYS)), None)
        repository = "/".join(str(arguments[key]) for key in ("owner", "repo") if key in arguments)
        return _named_in(f"github.com/{repository}/issues/{number}")
    return []


def in_project(item: str, project: str | None) -> str:
    """Return an item's full name, taking a bare `#12` to be in the project."""
    return f"{project}{item}" if item.startswith("#") else item


def _named_in(text: str) -> list[str]:
    return [f"github.com/{name.lower()}#{int(number)}" for name, number in _ITEM.findall(text)]


def _viewed(arguments: str) -> list[str]:
    words = [word.strip("\"'#") for word in arguments.split()]
    number = next((word for word in words if word.isascii() and word.isdigit()), None)
    if number is None or "--web" in words or "-w" in words:
        return []
    named = _REPOSITORY.search(arguments)
    return _named_in(f"github.com/{named[1]}/issues/{number}") if named else [f"#{number}"]
