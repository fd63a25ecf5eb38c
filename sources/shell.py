"""Finds the programs that a shell command runs. Nothing is executed or expanded."""

import re
from collections.abc import Iterator
from functools import cache
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from tree_sitter import Language, Node

MAX_NESTING = 8  # of `sh -c` within `ssh` and the like


class _Launcher(NamedTuple):
    """A program that runs the command which follows its own arguments."""

    options_with_values: str = ""
    operands: int = 0
    uses_shell: bool = False  # it joins the command's words and gives them to a shell


_UV = _Launcher(
    "--from --with --with-editable --with-requirements --python -p --project --directory"
    " --package --extra --group --env-file --index --index-url"
)
_CONDA = _Launcher("-n --name -p --prefix --cwd")
_CONTAINER = _Launcher(
    "-e --env --env-file -u --user -w --workdir -v --volume --name -p", operands=1
)
_LAUNCHERS = {
    **dict.fromkeys(("builtin", "command", "nohup", "setsid", "unbuffer"), _Launcher()),
    **dict.fromkeys(("hatch run", "pdm run", "pipenv run", "pixi run", "poetry run"), _Launcher()),
    **dict.fromkeys(("uv run", "uv tool run", "uvx"), _UV),
    **dict.fromkeys(("conda run", "mamba run", "micromamba run"), _CONDA),
    **dict.fromkeys(("docker exec", "docker run", "docker compose exec"), _CONTAINER),
    **dict.fromkeys(("podman exec", "podman run"), _CONTAINER),
    **dict.fromkeys(("doas", "sudo"), _Launcher("-u --user -g --group -D --chdir")),
    **dict.fromkeys(("gtimeout", "timeout"), _Launcher("-s --signal -k --kill-after", operands=1)),
    "env": _Launcher("-u --unset -C --chdir"),
    "eval": _Launcher(uses_shell=True),
    "exec": _Launcher("-a"),
    "nice": _Launcher("-n"),
    "pipx run": _Launcher("--spec --python"),
    "ssh": _Launcher("-i -p -o -l -F -J", operands=1, uses_shell=True),
    "stdbuf": _Launcher("-i -o -e"),
    "time": _Launcher("-f -o"),
    "watch": _Launcher("-n --interval", uses_shell=True),
    "xargs": _Launcher("-I -n -P -d -L -a -s"),
}
_SHELLS = frozenset({"bash", "dash", "fish", "ksh", "powershell", "pwsh", "sh", "zsh"})
_SCRIPT_OPTION = re.compile(r"-[a-z]*c[a-z]*|-Command")
_PYTHON = re.compile(r"py|(?:python|pypy)[\d.]*")
_ASSIGNMENT = re.compile(r"\w+=")
_ESCAPED = re.compile(r"\\(.)")
_ESCAPED_IN_STRING = re.compile(r'\\([$`"\\])')
_VARIABLE = re.compile(r"\$\{?(\w+)\}?")
_LOOKED_UP = re.compile(r"(?:\$\(|`)(?:which|command -v) (\S+)[)`]")


def programs_run(command: str, nesting: int = 0) -> Iterator[list[str]]:
    """Yield each program's name, without its folder, and then its arguments.

    It sees through launchers such as `env`, `uvx` and `bash -c`. `python -m` yields the module.
    """
    if nesting > MAX_NESTING:
        return
    variables: dict[str, str] = {}
    for node in walk(bash(), command):
        if node.type == "variable_assignment":
            name, *value = node.named_children
            variables[source_of(name)] = "".join(map(word_of, value))
        elif node.type == "command" and (first := node.child_by_field_name("name")):
            program = word_of(first)
            variable = _VARIABLE.fullmatch(program)
            words = (variable and variables.get(variable[1], "").split()) or [program]
            words += map(word_of, node.children_by_field_name("argument"))
            for launched in programs_in(words, nesting):
                yield launched
                if launched[0] in _SHELLS:
                    yield from programs_run(_here_document(node), nesting + 1)


def walk(language: "Language", source: str) -> Iterator["Node"]:
    """Yield the named nodes of a syntax tree, in the order of the source."""
    from tree_sitter import Parser  # most passes parse nothing

    waiting = [Parser(language).parse(source.encode(errors="replace")).root_node]
    while waiting:
        node = waiting.pop()
        yield node
        waiting += reversed(node.named_children)


def source_of(node: "Node") -> str:
    return (node.text or b"").decode(errors="replace")


@cache
def bash() -> "Language":
    """Return the grammar of shell commands."""
    import tree_sitter_bash
    from tree_sitter import Language

    return Language(tree_sitter_bash.language())


def word_of(node: "Node") -> str:
    """Return a word without its quotes."""
    if node.type in ("command_name", "concatenation"):
        return "".join(map(word_of, node.children))
    written = source_of(node)
    if node.type == "raw_string":
        return written[1:-1]
    if node.type == "string":
        return _ESCAPED_IN_STRING.sub(r"\1", written[1:-1])
    return _ESCAPED.sub(r"\1", written) if node.type == "word" else written


def _here_document(command: "Node") -> str:
    """Return the text that `<<` gives to a command, if any."""
    redirect = command.next_named_sibling
    if not redirect or redirect.type != "heredoc_redirect":
        return ""
    return "".join(source_of(each) for each in redirect.children if each.type == "heredoc_body")


def programs_in(words: list[str], nesting: int = 0) -> Iterator[list[str]]:
    """Yield the program that some words name, and then any that it launches."""
    if not words or nesting > MAX_NESTING:
        return
    looked_up = _LOOKED_UP.fullmatch(words[0])
    program = (looked_up[1] if looked_up else words[0]).rpartition("/")[2].removesuffix(".exe")
    arguments = words[1:]
    yield [program, *arguments]
    if program in _SHELLS:
        options = (n for n, word in enumerate(arguments[:-1]) if _SCRIPT_OPTION.fullmatch(word))
        if (place := next(options, None)) is not None:
            yield from programs_run(arguments[place + 1], nesting + 1)
    elif _PYTHON.fullmatch(program):
        yield from programs_in(_command_after(_Launcher("-W -X"), arguments), nesting + 1)
    elif program == "find" and "-exec" in arguments:
        yield from programs_in(arguments[arguments.index("-exec") + 1 :], nesting + 1)
    for length in range(3):
        if launcher := _LAUNCHERS.get(" ".join([program, *arguments[:length]])):
            rest = _command_after(launcher, arguments[length:])
            if launcher.uses_shell:
                yield from programs_run(" ".join(rest), nesting + 1)
            else:
                yield from programs_in(rest, nesting + 1)
            return


def _command_after(launcher: _Launcher, arguments: list[str]) -> list[str]:
    """Return the command that follows a launcher's own arguments."""
    with_values = launcher.options_with_values.split()
    operands = launcher.operands
    place = 0
    while place < len(arguments):
        word = arguments[place]
        if word in with_values:
            place += 1
        elif not (word.startswith("-") or _ASSIGNMENT.match(word)):
            if not operands:
                break
            operands -= 1
        place += 1
    return arguments[place:]
