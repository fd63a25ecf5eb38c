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

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.token import Token
from markupsafe import Markup
from pygments.lexer import Lexer
from pygments.lexers import find_lexer_class_by_name, get_all_lexers
from pygments.token import Comment, Generic, Keyword, Name, Number, Operator, String

from agent_memory.core.text import printable

MAX_RICH_CHARS = 20_000  # of one text; the rest of it is shown plain
MAX_LEXED_LINE = 500  # characters; some lexers take the square of a line's length
MAX_COMPARED_LINES = 1_000  # on each side, between the first difference and the last
MAX_TABLE_CELLS = 10_000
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
_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_CODE_OR_BOLD = re.compile(r"(?<!`)`([^`]+)`(?!`)|(?<!\S)\*\*(\w[^*`]*)\*\*")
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
        """Render a message. What comes after `MAX_RICH_CHARS` is shown as plain text."""
        text = printable(text)
        end = 0 if self._is_out_of_time else _end_of_rich_part(text)
        rich, rest = text[:end], text[end:]
        lines = rich.splitlines()
        cells = len(lines) * max((line.count("|") for line in lines), default=0)
        html = _parser(cells <= MAX_TABLE_CELLS).render(rich, {"typesetter": self})
        if rest:
            html += f'<p class="verbatim">{self._escape_and_mark(rest)}</p>'
        return Markup(html)

    def excerpt(self, text: str) -> Markup:
        """Render a line cut from Markdown, in which only code and bold text still make sense."""
        parts = _CODE_OR_BOLD.split(printable(text))
        forms = cycle(map(Markup, ("{}", "<code>{}</code>", "<b>{}</b>")))
        return Markup().join(
            form.format(self.marked(part)) for part, form in zip(parts, forms, strict=False) if part
        )

    def marked(self, text: str) -> Markup:
        """Render plain text, with the search's matches marked."""
        return Markup(self._escape_and_mark(text))

    def code(self, text: str, language: str = "") -> Markup:
        """Render a block of code. `language` is a language's name or a file's path."""
        lines = self._highlight_syntax(printable(text).rstrip().split("\n"), language)
        return Markup("<pre><code>" + "\n".join(lines) + "</code></pre>")

    def numbered(self, text: str, language: str, first: int) -> Markup:
        """Render lines of a file, each after its number."""
        lines = self._highlight_syntax(printable(text).split("\n"), language)
        rows = (
            f'<span class="line"><i>{n}</i>{line}</span>' for n, line in enumerate(lines, first)
        )
        return Markup(f'<pre class="diff"><code>{"".join(rows)}</code></pre>')

    def arguments(self, text: str) -> Markup:
        """Render a tool call's lines of `name: value`."""
        html = self._escape_and_mark(printable(text).rstrip())
        html = _ARGUMENT_NAME.sub(r'<span class="muted">\g<0></span>', html)
        return Markup(f"<pre><code>{html}</code></pre>")

    def difference(self, old: str, new: str, language: str = "") -> Markup:
        """Render the changes from one text to another."""
        before, after = printable(old).splitlines(), printable(new).splitlines()
        return self._diff_html(list(_diff_lines(before, after, self._is_out_of_time)), language)

    def patch(self, text: str, language: str = "") -> Markup:
        """Render a unified diff, or one in the format of `apply_patch`."""
        rows = [
            ("", line) if _PATCH_HEADING.match(line) or line[:1] not in "+- " else _split_sign(line)
            for line in printable(text).rstrip().split("\n")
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


@cache
def _parser(tables: bool) -> MarkdownIt:
    # A definition of a link is invisible, and may be repeated at no cost to its writer.
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": 20}).disable("reference")
    if not tables:
        parser.disable("table")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # `_link` decides
    for name, rule in {
        "text": _text, "code_inline": _inline_code, "fence": _fence, "code_block": _fence,
        "link_open": _link, "image": _image, "th_open": _cell, "td_open": _cell,
    }.items():  # fmt: skip
        parser.add_render_rule(name, rule)
    return parser


def _text(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    return str(env["typesetter"].marked(tokens[at].content))


def _inline_code(self: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    return f"<code>{_text(self, tokens, at, options, env)}</code>"


def _fence(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    language, typesetter = "".join(tokens[at].info.split()[:1]), env["typesetter"]
    show = typesetter.patch if language in ("diff", "patch") else typesetter.code
    return str(show(tokens[at].content, language))


def _link(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    """Render a link. One to a file or to this server leads nowhere, but shows its target."""
    url = str(tokens[at].attrs["href"])
    if _SAFE_LINK.match(url):
        return f'<a href="{escape(url)}" title="{escape(url)}" rel="noreferrer nofollow">'
    return f'<a title="{escape(url)}">'


def _image(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    about = f"{tokens[at].content} {tokens[at].attrs['src']}".strip()
    return f'<span class="muted">[image: {escape(about[:200])}]</span>'


def _cell(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    """Render a table cell, aligned by a class: the content security policy allows no `style`."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">' if side else f"<{tokens[at].tag}>"
