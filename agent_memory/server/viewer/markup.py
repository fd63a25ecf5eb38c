"""Renders stored text as HTML. Nothing in the text becomes a tag, an image or a script link."""

import difflib
import re
import time
from collections.abc import Iterator, Sequence
from functools import cache
from html import escape
from itertools import cycle, groupby, islice, takewhile
from os.path import splitext
from typing import Any

from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, get_all_lexers
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String

from agent_memory.core.text import escape_controls, without_colour
from agent_memory.server.viewer.markdown import render_markdown

MAX_RICH_CHARS = 20_000  # of one text; the rest of it is shown plain
MAX_LEXED_LINE = 500  # characters; some lexers take the square of a line's length
MAX_COMPARED_LINES = 1_000  # on each side, between the first difference and the last
MAX_MARKS = 200
CPU_SECONDS = 1.0  # for one page, after which the rest of it is plain
CONTEXT_LINES = 3

# Not all that Pygments has, since one regular expression that runs away cannot be stopped.
LANGUAGES = (
    "bash", "c", "cpp", "csharp", "css", "diff", "docker", "go", "html", "ini", "java",
    "javascript", "json", "jsx", "kotlin", "lua", "php", "python", "ruby", "rust", "sql", "swift",
    "toml", "tsx", "typescript", "xml", "yaml",
)  # fmt: skip
_SUBSTITUTE_LEXERS = {"c": "csharp", "cpp": "csharp"}  # their own lexers run away on blank lines
_STYLES = {
    Comment: "comment", Keyword: "keyword", Operator.Word: "keyword", String: "string",
    Number: "number", Keyword.Constant: "number", Name.Builtin: "number", Name.Function: "name",
    Name.Class: "name", Name.Tag: "name", Name.Decorator: "name", Generic.Inserted: "string",
    Generic.Deleted: "keyword",
}  # fmt: skip
_LINE_KINDS = {"+": "added", "-": "removed", " ": "same", "": "aside"}
_FENCE = re.compile(r"(?<![^\s…])`{3,}[\w+#-]*(?: |(?=…?$))")
_HEADING_OR_BOLD_CODE = re.compile(r"(?<![^\s…])(?:#{2,6} |\*\*(`[^`]+`:?)\*\*)")
_BLANK_LINES = re.compile(r"(\n{2,})")
_LAID_OUT = re.compile(r"^(?:[ \t]+(?![-*] |\d+\. )\S|```|@@ )", re.MULTILINE)
_CODE_OR_BOLD = re.compile(r"(?<!`)`([^`]+)`(?!`)|(?<![^\s…(])\*\*(\w[^*`]*)(?<! )\*\*")
_ARGUMENT_NAME = re.compile(r"^\w+:(?= )", re.MULTILINE)
_PATCH_HEADING = re.compile(r"\*\*\* |@@|\+\+\+ |--- |diff |index ")


class Typesetter:
    """Renders Markdown, code and diffs for one page, marking what the pattern `found` matches.

    Once the page has used `CPU_SECONDS`, the rest is rendered as plain text.
    """

    def __init__(self, found: re.Pattern[str] | None = None) -> None:
        self.found = found
        self._deadline = time.thread_time() + CPU_SECONDS

    def markdown(self, text: str) -> Markup:
        """Render a reply. What comes after `MAX_RICH_CHARS` is shown as plain text."""
        text = _readable(text)
        end = 0 if self._is_out_of_time else _end_of_rich_part(text)
        rich, rest = text[:end], text[end:]
        html = render_markdown(rich, self)
        if html is None:
            return self.verbatim(text)
        return Markup(html) + (self.verbatim(rest) if rest else "")

    def verbatim(self, text: str) -> Markup:
        """Render a text exactly as it was typed. A paragraph of code gets a fixed-width font."""
        html = (
            f"<samp>{self.marked(part)}</samp>" if _LAID_OUT.search(part) else self.marked(part)
            for part in _BLANK_LINES.split(escape_controls(text))
        )
        return Markup(f'<p class="verbatim">{"".join(html)}</p>')

    def typed_excerpt(self, text: str) -> Markup:
        """Render a line cut from a prompt, as it was typed but for the fences around code."""
        return self.marked(_FENCE.sub("", escape_controls(text)))

    def excerpt(self, text: str) -> Markup:
        """Render a line cut from Markdown, in which only code and bold text still make sense."""
        text = _HEADING_OR_BOLD_CODE.sub(r"\1", _FENCE.sub("", _readable(text)))
        parts = _CODE_OR_BOLD.split(text)
        forms = cycle(map(Markup, ("{}", "<code>{}</code>", "<b>{}</b>")))
        return Markup().join(
            form.format(self.marked(part)) for part, form in zip(parts, forms, strict=False) if part
        )

    def marked(self, text: str) -> Markup:
        """Render plain text, with the search's matches marked."""
        return Markup(self._escape_and_mark(text))

    def code(self, text: str, language: str = "") -> Markup:
        """Render a block of code. `language` is a language's name or a file's path."""
        lines = self._highlight_syntax(_readable(text).rstrip().split("\n"), language)
        return Markup("<pre><code>" + "\n".join(lines) + "</code></pre>")

    def numbered(self, text: str, language: str, first: int) -> Markup:
        """Render lines of a file, each after its number."""
        lines = self._highlight_syntax(_readable(text).split("\n"), language)
        rows = (
            f'<span class="line"><i>{n}</i>{line}</span>' for n, line in enumerate(lines, first)
        )
        return Markup(f'<pre class="diff"><code>{"".join(rows)}</code></pre>')

    def arguments(self, text: str) -> Markup:
        """Render a tool call's lines of `name: value`."""
        html = self._escape_and_mark(_readable(text).rstrip())
        html = _ARGUMENT_NAME.sub(r'<span class="muted">\g<0></span>', html)
        return Markup(f"<pre><code>{html}</code></pre>")

    def difference(self, old: str, new: str, language: str = "") -> Markup:
        """Render the changes from one text to another."""
        before, after = _readable(old).splitlines(), _readable(new).splitlines()
        return self._diff_html(list(_diff_lines(before, after, self._is_out_of_time)), language)

    def patch(self, text: str, language: str = "") -> Markup:
        """Render a unified diff, or one in the format of `apply_patch`."""
        rows = [
            ("", line) if _PATCH_HEADING.match(line) or line[:1] not in "+- " else _split_sign(line)
            for line in _readable(text).rstrip().split("\n")
            if line not in ("*** Begin Patch", "*** End Patch")
        ]
        return self._diff_html(rows, language)

    def _diff_html(self, rows: Sequence[tuple[str, str]], language: str) -> Markup:
        """Render rows of a sign and a line. A heading has no sign.

        The old and the new text are each highlighted on their own.
        """
        old, new = (
            iter(
                self._highlight_syntax(
                    [line for sign, line in rows if sign in (side, " ")], language
                )
            )
            for side in "-+"
        )
        html = []
        for sign, line in rows:
            if sign == " ":
                next(old)
            shown = next(old if sign == "-" else new) if sign else self._escape_and_mark(line)
            html.append(f'<span class="line {_LINE_KINDS[sign]}"><i>{sign}</i>{shown}\n</span>')
        return Markup(f'<pre class="diff"><code>{"".join(html)}</code></pre>')

    def _highlight_syntax(self, lines: list[str], language: str) -> list[str]:
        """Return the HTML of each line."""
        source = "\n".join(lines)
        fits = len(source) <= MAX_RICH_CHARS and all(len(line) <= MAX_LEXED_LINE for line in lines)
        if fits and not self._is_out_of_time and (lexer := _lexer(language)):
            tokens = takewhile(lambda _: not self._is_out_of_time, lexer.get_tokens(source + "\n"))
            runs = groupby(tokens, lambda token: _style(token[0]))
            html = "".join(
                self._style_span("".join(text for _, text in run), style) for style, run in runs
            )
            coloured = html.split("\n")
            if len(coloured) > len(lines):  # the lexer got to the final newline
                return coloured[: len(lines)]
        return self._escape_and_mark(source).split("\n") if lines else []

    def _style_span(self, text: str, style: str) -> str:
        lines = self._escape_and_mark(text).split("\n")
        return "\n".join(
            f'<span class="{style}">{line}</span>' if style and line else line for line in lines
        )

    def _escape_and_mark(self, text: str) -> str:
        """Escape text and mark its matches. No mark spans lines, so each line stands alone."""
        parts: list[str] = []
        end = 0
        for match in islice(self.found.finditer(text), MAX_MARKS) if self.found else ():
            inner = escape(match[0]).replace("\n", "</mark>\n<mark>")
            parts += [escape(text[end : match.start()]), f"<mark>{inner}</mark>"]
            end = match.end()
        return "".join([*parts, escape(text[end:])])

    @property
    def _is_out_of_time(self) -> bool:
        return time.thread_time() > self._deadline


def _readable(text: str) -> str:
    return escape_controls(without_colour(text))


def _end_of_rich_part(text: str) -> int:
    if len(text) <= MAX_RICH_CHARS:
        return len(text)
    return text.rfind("\n", 0, MAX_RICH_CHARS) + 1


@cache
def _style(kind: Any) -> str:
    return next((_STYLES[each] for each in reversed(kind.split()) if each in _STYLES), "")


def _split_sign(line: str) -> tuple[str, str]:
    return line[:1] or " ", line[1:]


def _diff_lines(
    before: list[str], after: list[str], is_out_of_time: bool
) -> Iterator[tuple[str, str]]:
    """Yield a diff's rows. If comparing would take too long, all lines count as replaced."""
    head = _common_prefix_length(before, after)
    tail = _common_prefix_length(before[head:][::-1], after[head:][::-1])
    start, end = max(0, head - CONTEXT_LINES), max(0, tail - CONTEXT_LINES)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if is_out_of_time or max(len(before), len(after)) > MAX_COMPARED_LINES:
        yield from (("-", line) for line in before)
        yield from (("+", line) for line in after)
        return
    for line in islice(difflib.unified_diff(before, after, n=CONTEXT_LINES), 3, None):
        yield ("", "⋯") if line.startswith("@@") else _split_sign(line)


def _common_prefix_length(one: list[str], other: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _lexer(language: str) -> Lexer | None:
    name = _names().get(language.lower()) or _names().get("*" + splitext(language.lower())[1])
    return find_lexer_class_by_name(name)(stripnl=False) if name else None


@cache
def _names() -> dict[str, str]:
    """Return each language's lexer name, by its aliases and by its file patterns."""
    return {
        spelling: _SUBSTITUTE_LEXERS.get(aliases[0], aliases[0])
        for _, aliases, patterns, _ in get_all_lexers(plugins=False)
        if aliases and aliases[0] in LANGUAGES
        for spelling in (*aliases, *patterns)
    }
