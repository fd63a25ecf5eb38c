"""Reads the changes to files that a shell command shows. Nothing is executed or expanded."""

import os
import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

from sources.changes.patches import TextChange, patch_changes
from sources.changes.python_scripts import python_changes
from sources.shell import bash, programs_in, source_of, walk, word_of

if TYPE_CHECKING:
    from tree_sitter import Node

# A command that changes a file contains one of these, so the others need not be read.
SIGNS_OF_A_CHANGE = ("> ", ">>", "<<", "sed ", "perl ", "tee ", "mv ", "cp ", "rm ", "write")

_IN_PLACE = re.compile(r"-[a-zA-Z0-9]*i.*|--in-place.*")
_SCRIPT_OPTION = re.compile(r"-[a-zA-Z0-9]*e|--expression")
_SUBSTITUTION = re.compile(
    r"(?<![A-Za-z])s([/|#@,:!~%])((?:\\.|(?!\1).)*+)\1((?:\\.|(?!\1).)*+)\1", re.S
)
_INSERTION = re.compile(r"(?:^|[/\d$]) ?[aic](?:\\\n?| )(.+)", re.DOTALL)
_ANCHOR = re.compile(r"^\^|\$$|\\[b<>]")
_ESCAPE = re.compile(r"\\(.)", re.DOTALL)
_CONTROLS = {"n": "\n", "t": "\t"}
_WRITING = (">", ">>", ">|", "&>", "&>>")


def command_changes(command: str) -> Iterator[TextChange]:
    """Yield the changes, in order. A path that the shell would compute is left empty."""
    folder = ""
    for node in walk(bash(), command):
        name = node.child_by_field_name("name") if node.type == "command" else None
        if not name:
            continue
        words = [word_of(name), *map(word_of, node.children_by_field_name("argument"))]
        programs = list(programs_in(words))
        if words[0] == "cd" and len(words) > 1:
            folder = os.path.join(folder, words[-1])
        given = _input_of(node)
        changes = [each for program in programs for each in _program_changes(program, given)]
        changes += [TextChange(path, new=_output_of(node)) for path in _files_written(node)]
        for change in changes:
            if not change.path.startswith("/dev/"):
                yield change._replace(
                    path=_within(folder, change.path), moved_from=_within(folder, change.moved_from)
                )


def _within(folder: str, path: str) -> str:
    joined = path if path.startswith("~") else os.path.join(folder, path)
    return "" if not path or re.search(r"[$`*]|\{\}", joined) else joined


def _program_changes(words: list[str], given: str) -> Iterator[TextChange]:
    """Yield what a program changes, from its arguments and the text `given` to it as input."""
    operands = [word for word in words[1:] if not word.startswith("-")]
    match [words[0], *operands]:
        case ["sed" | "gsed" | "perl", *_] if any(map(_IN_PLACE.fullmatch, words[1:])):
            yield from _stream_edits(words[1:])
        case ["tee", *paths]:
            yield from (TextChange(path, new=given) for path in paths)
        case ["git", "mv", *sources, target] | ["mv", *sources, target]:
            for source in sources:
                yield TextChange(_destination(source, target, len(sources)), moved_from=source)
        case ["cp", *sources, target]:
            yield from (TextChange(_destination(each, target, len(sources))) for each in sources)
        case ["git", "rm", *paths] | ["rm", *paths] if "--cached" not in words:
            yield from map(TextChange, paths)
        case ["git", "apply", *_] | ["patch" | "apply_patch", *_] if "--check" not in words:
            yield from patch_changes(given or "\n".join(operands))
        case [program, *_] if program.startswith("python"):
            yield from python_changes(operands[0] if "-c" in words and operands else given)


def _destination(source: str, target: str, count: int) -> str:
    """Return the path that a file gets when it is moved or copied, perhaps into a folder."""
    name = os.path.basename(source.rstrip("/"))
    loses_suffix = os.path.splitext(name)[1] and not os.path.splitext(target)[1]
    is_folder = count > 1 or target.endswith("/") or loses_suffix
    return os.path.join(target, name) if is_folder else target


def _stream_edits(arguments: list[str]) -> Iterator[TextChange]:
    """Yield the changes of `sed -i` or `perl -i`, taking each pattern for plain text."""
    scripts = []
    operands = []
    for option, word in zip(["", *arguments], arguments, strict=False):
        if _SCRIPT_OPTION.fullmatch(option):
            scripts.append(word)
        elif word and not word.startswith("-") and not (option == "-i" and word[0] == "."):
            operands.append(word)  # on macOS, `-i` is followed by a backup's suffix
    if not scripts:
        scripts, operands = operands[:1], operands[1:]
    texts = []
    for script in scripts:
        found = [(_ANCHOR.sub("", old), new) for _, old, new in _SUBSTITUTION.findall(script)]
        texts += found or [("", new) for new in _INSERTION.findall(script)]
    for path in operands or [""]:
        for old, new in texts or [("", "")]:
            yield TextChange(path, _unescape(old), _unescape(new))


def _unescape(text: str) -> str:
    return _ESCAPE.sub(lambda escape: _CONTROLS.get(escape[1], escape[1]), text)


def _redirections(command: "Node") -> list["Node"]:
    """Return a command's redirections. The grammar gives those of `a && b > c` to the list."""
    found = command.children_by_field_name("redirect")
    node = command
    while node.parent and node.parent.type in ("list", "pipeline") and not node.next_sibling:
        node = node.parent
    if node.parent and node.parent.type == "redirected_statement":
        found += node.parent.children_by_field_name("redirect")
    return found + [inner for each in found for inner in each.children_by_field_name("redirect")]


def _files_written(command: "Node") -> Iterator[str]:
    for redirection in _redirections(command):
        destination = redirection.child_by_field_name("destination")
        if destination and any(child.type in _WRITING for child in redirection.children):
            yield word_of(destination)


def _input_of(command: "Node") -> str:
    """Return the text that a command is given by a here-document or a pipe, if that is shown."""
    for redirection in _redirections(command):
        if redirection.type == "heredoc_redirect":
            return _document(redirection)
    pipeline = command.parent
    if not pipeline or pipeline.type != "pipeline":
        return ""
    if before := command.prev_named_sibling:
        return _output_of(before) if before.type == "command" else ""
    return _document(pipeline.parent) if pipeline.parent else ""  # as in `cat <<END | tee`


def _document(redirection: "Node") -> str:
    """Return a here-document's text. The grammar's own body lacks one that starts with `\\`."""
    parts = {child.type: source_of(child) for child in redirection.children}
    if "heredoc_start" not in parts:
        return ""
    _, _, rest = source_of(redirection).partition("\n")
    body = rest.removesuffix(parts.get("heredoc_end", ""))
    is_quoted = re.search(r"""['"\\]""", parts["heredoc_start"])
    return body if is_quoted else re.sub(r"\\([$`\\])", r"\1", body)


def _output_of(command: "Node") -> str:
    """Return what a command prints, if its own text shows that."""
    name = command.child_by_field_name("name")
    words = list(map(word_of, command.children_by_field_name("argument")))
    match [word_of(name) if name else "", *words]:
        case ["cat"] | ["cat", "-"]:
            return _input_of(command)
        case ["echo", "-e", *texts]:
            return _unescape(" ".join(texts))
        case ["echo", "-n", *texts] | ["echo", *texts]:
            return " ".join(texts)
        case ["printf", "%s\\n" | "%s", *texts]:
            return "\n".join(texts)
        case ["printf", text]:
            return _unescape(text)
    return ""
