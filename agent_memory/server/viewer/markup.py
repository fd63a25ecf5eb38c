"""Stored text as HTML. Nothing in it becomes a tag, an image or a link that could run."""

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
_STAND_INS = {"c": "csharp", "cpp": "csharp"}  # their own lexers do, on a page of blank lines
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
    """For one page. `found` is what a search matched, which is marked."""

    def __init__(self, found: re.Pattern[str] | None = None) -> None:
        self.found = found
        self._deadline = time.thread_time() + CPU_SECONDS

    def markdown(self, text: str) -> Markup:
        text = printable(text)
        end = 0 if self._is_spent else _end_of_rich_part(text)
        rich, rest = text[:end], text[end:]
        lines = rich.splitlines()
        cells = len(lines) * max((line.count("|") for line in lines), default=0)
        html = _parser(cells <= MAX_TABLE_CELLS).render(rich, {"typesetter": self})
        return Markup(html + f'<p class="verbatim">{self._escaped(rest)}</p>' * bool(rest))

    def excerpt(self, text: str) -> Markup:
        """A line cut out of some Markdown, of which only code and bold text still make sense."""
        parts = _CODE_OR_BOLD.split(printable(text))
        forms = cycle(map(Markup, ("{}", "<code>{}</code>", "<b>{}</b>")))
        return Markup().join(
            form.format(self.marked(part)) for part, form in zip(parts, forms, strict=False) if part
        )

    def marked(self, text: str) -> Markup:
        return Markup(self._escaped(text))

    def code(self, text: str, language: str = "") -> Markup:
        """`language` is a name, or a file's path."""
        lines = self._coloured(printable(text).rstrip().split("\n"), language)
        return Markup("<pre><code>" + "\n".join(lines) + "</code></pre>")

    def arguments(self, text: str) -> Markup:
        """A tool call's lines of `name: value`."""
        html = self._escaped(printable(text).rstrip())
        html = _ARGUMENT_NAME.sub(r'<span class="muted">\g<0></span>', html)
        return Markup(f"<pre><code>{html}</code></pre>")

    def difference(self, old: str, new: str, language: str = "") -> Markup:
        before, after = printable(old).splitlines(), printable(new).splitlines()
        return self._lines(list(_compared(before, after, self._is_spent)), language)

    def patch(self, text: str, language: str = "") -> Markup:
        """A unified diff, or one in the format of `apply_patch`."""
        rows = [
            ("", line) if _PATCH_HEADING.match(line) or line[:1] not in "+- " else _signed(line)
            for line in printable(text).rstrip().split("\n")
            if line not in ("*** Begin Patch", "*** End Patch")
        ]
        return self._lines(rows, language)

    def _lines(self, rows: Sequence[tuple[str, str]], language: str) -> Markup:
        """Each has a sign, or none if it is a heading. Each side is coloured on its own."""
        old, new = (
            iter(self._coloured([line for sign, line in rows if sign in (side, " ")], language))
            for side in "-+"
        )
        html = []
        for sign, line in rows:
            if sign == " ":
                next(old)
            shown = next(old if sign == "-" else new) if sign else self._escaped(line)
            html.append(f'<span class="line {_LINE_KINDS[sign]}"><i>{sign}</i>{shown}\n</span>')
        return Markup(f'<pre class="diff"><code>{"".join(html)}</code></pre>')

    def _coloured(self, lines: list[str], language: str) -> list[str]:
        """The HTML of each line."""
        source = "\n".join(lines)
        fits = len(source) <= MAX_RICH_CHARS and all(len(line) <= MAX_LEXED_LINE for line in lines)
        if fits and not self._is_spent and (lexer := _lexer(language)):
            tokens = takewhile(lambda _: not self._is_spent, lexer.get_tokens(source + "\n"))
            runs = groupby(tokens, lambda token: _style(token[0]))
            html = "".join(self._styled("".join(t for _, t in run), style) for style, run in runs)
            if len(coloured := html.split("\n")) > len(lines):  # it got to the final newline
                return coloured[: len(lines)]
        return self._escaped(source).split("\n") if lines else []

    def _styled(self, text: str, style: str) -> str:
        lines = self._escaped(text).split("\n")
        return "\n".join(f'<span class="{style}">{x}</span>' if style and x else x for x in lines)

    def _escaped(self, text: str) -> str:
        """No mark spans lines, so each line can stand alone."""
        parts, end = list[str](), 0
        for match in islice(self.found.finditer(text), MAX_MARKS) if self.found else ():
            inner = escape(match[0]).replace("\n", "</mark>\n<mark>")
            parts += [escape(text[end : match.start()]), f"<mark>{inner}</mark>"]
            end = match.end()
        return "".join([*parts, escape(text[end:])])

    @property
    def _is_spent(self) -> bool:
        return time.thread_time() > self._deadline


def _end_of_rich_part(text: str) -> int:
    if len(text) <= MAX_RICH_CHARS:
        return len(text)
    return text.rfind("\n", 0, MAX_RICH_CHARS) + 1


@cache
def _style(kind: Any) -> str:
    return next((_STYLES[each] for each in reversed(kind.split()) if each in _STYLES), "")


def _signed(line: str) -> tuple[str, str]:
    return line[:1] or " ", line[1:]


def _compared(before: list[str], after: list[str], in_haste: bool) -> Iterator[tuple[str, str]]:
    head = _shared_lines(before, after)
    tail = _shared_lines(before[head:][::-1], after[head:][::-1])
    start, end = max(0, head - CONTEXT_LINES), max(0, tail - CONTEXT_LINES)
    before, after = before[start : len(before) - end], after[start : len(after) - end]
    if in_haste or max(len(before), len(after)) > MAX_COMPARED_LINES:
        yield from (("-", line) for line in before)
        yield from (("+", line) for line in after)
        return
    for line in islice(difflib.unified_diff(before, after, n=CONTEXT_LINES), 3, None):
        yield ("", "⋯") if line.startswith("@@") else _signed(line)


def _shared_lines(one: list[str], other: list[str]) -> int:
    differing = (n for n, (a, b) in enumerate(zip(one, other, strict=False)) if a != b)
    return next(differing, min(len(one), len(other)))


def _lexer(language: str) -> Lexer | None:
    name = _names().get(language.lower()) or _names().get("*" + splitext(language.lower())[1])
    return find_lexer_class_by_name(name)(stripnl=False) if name else None


@cache
def _names() -> dict[str, str]:
    """Each language, by its other names and by its files' patterns."""
    return {
        spelling: _STAND_INS.get(aliases[0], aliases[0])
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
    """One to a file or to this server leads nowhere, but still shows where it pointed."""
    url = str(tokens[at].attrs["href"])
    if _SAFE_LINK.match(url):
        return f'<a href="{escape(url)}" title="{escape(url)}" rel="noreferrer nofollow">'
    return f'<a title="{escape(url)}">'


def _image(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    about = f"{tokens[at].content} {tokens[at].attrs['src']}".strip()
    return f'<span class="muted">[image: {escape(about[:200])}]</span>'


def _cell(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    """By a class, as the content security policy allows no `style`."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">' if side else f"<{tokens[at].tag}>"
