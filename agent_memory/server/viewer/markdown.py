"""Renders Markdown without losing any of its words.

Standard Markdown drops a table's extra cells, a list's own numbers and whatever is nested deeply,
and it takes parts of paths, globs and code for markup. The rules here keep all of those.
"""

import re
from functools import cache
from html import escape
from typing import Any, Protocol

from markdown_it import MarkdownIt
from markdown_it.renderer import RendererHTML
from markdown_it.rules_block import StateBlock
from markdown_it.rules_block.table import getLine, table
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

MAX_TABLE_CELLS = 10_000
MAX_NESTING = 20

_SAFE_LINK = re.compile(r"https?://|mailto:", re.IGNORECASE)
_CODE_OR_PIPE = re.compile(r"\\.|(?<!`)(`{1,3})(?!`).+?(?<!`)\1(?!`)|\|")
_PATH_OR_CODE = re.compile(
    r"""__+ | (?<=[/\\.])_               # src/__init__.py, docs/_build
      | \\\\ | \\(?![*`\[\]|<>\#])       # \\host\.config
      | \*\*/\*(?!\*) | (?<=/)\*\*/      # **/*.ts, src/**/test
      | (?<![*\w])\*(?=\.\w) | (?<=/)\*(?!\*)  # *.py, src/*
      | (?<=[A-Za-z0-9])\*(?=[A-Za-z0-9])  # 60*60*24
      | (?<=[A-Za-z0-9\]])\[(?![^\[\]]*\]\(https?:)  # handlers[name](event)
    """,
    re.VERBOSE,
)


class TextRenderer(Protocol):
    """Renders the text and the code that Markdown holds, as HTML."""

    def marked(self, text: str) -> str: ...
    def code(self, text: str, language: str) -> str: ...
    def patch(self, text: str, language: str) -> str: ...


def render_markdown(text: str, renderer: TextRenderer) -> str | None:
    """Return the HTML of a text, or None if it is nested too deeply to be shown whole."""
    lines = text.splitlines()
    cells = len(lines) * max((line.count("|") for line in lines), default=0)
    parser = _parser(cells <= MAX_TABLE_CELLS)
    tokens = parser.parse(text)
    if any(token.level >= MAX_NESTING - 1 for token in tokens):
        return None
    return str(parser.renderer.render(tokens, parser.options, {"renderer": renderer}))


@cache
def _parser(tables: bool) -> MarkdownIt:
    parser = MarkdownIt("js-default", {"breaks": True, "maxNesting": MAX_NESTING})
    # A definition of a link is invisible, and may be repeated at no cost to its writer.
    parser.disable(["reference", "entity"])
    parser.inline.ruler.before("escape", "path", _path_or_code)
    parser.block.ruler.at("table", _whole_table, {"alt": ["paragraph", "reference"]})
    if not tables:
        parser.disable("table")
    parser.validateLink = lambda url: True  # type: ignore[method-assign]  # `_link` decides
    parser.normalizeLink = parser.normalizeLinkText = str  # type: ignore[method-assign,assignment]
    for name, rule in {
        "text": _text, "code_inline": _inline_code, "fence": _fence, "code_block": _fence,
        "link_open": _link, "image": _image, "th_open": _cell, "td_open": _cell,
        "list_item_open": _list_item,
    }.items():  # fmt: skip
        parser.add_render_rule(name, rule)
    return parser


def _path_or_code(state: StateInline, silent: bool) -> bool:
    """Take Markdown's signs as text where they are part of a path, or of unquoted code."""
    found = _PATH_OR_CODE.match(state.src, state.pos, state.posMax)
    if found:
        state.pending += "" if silent else found[0]
        state.pos = found.end()
    return bool(found)


def _whole_table(state: StateBlock, start: int, end: int, silent: bool) -> bool:
    """Parse a table as usual, and then fill the cells of its body again, losing nothing."""
    first = len(state.tokens)
    if not table(state, start, end, silent):
        return False
    rows: dict[int, list[Token]] = {}
    for token in state.tokens[first:]:
        if token.type == "inline" and token.map and token.map[0] > start:
            rows.setdefault(token.map[0], []).append(token)
    for line, cells in rows.items():
        for cell, text in zip(cells, _split_row(getLine(state, line), len(cells)), strict=True):
            cell.content = text
    return True


def _split_row(row: str, columns: int) -> list[str]:
    """Split a row at the pipes that are not in code. The last cell takes any extra ones."""
    row = row.strip().removeprefix("|")
    pipes = [found.start() for found in _CODE_OR_PIPE.finditer(row) if found[0] == "|"]
    end = pipes.pop() if pipes and pipes[-1] == len(row) - 1 else len(row)
    pipes = pipes[: columns - 1]
    spans = zip([-1, *pipes], [*pipes, end], strict=True)
    cells = [row[before + 1 : after].strip().replace("\\|", "|") for before, after in spans]
    return cells + [""] * (columns - len(cells))


def _text(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    return str(env["renderer"].marked(tokens[at].content))


def _inline_code(self: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    return f"<code>{_text(self, tokens, at, options, env)}</code>"


def _fence(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    """Render a block of code, below whatever follows its opening fence."""
    about, renderer = tokens[at].info.strip(), env["renderer"]
    language = "".join(about.split()[:1])
    is_diff = language in ("diff", "patch") and "*** " not in tokens[at].content
    block = (renderer.patch if is_diff else renderer.code)(tokens[at].content, language)
    caption = f'<span class="caption">{renderer.marked(about)}</span>' if about else ""
    return f"{caption}{block}"


def _link(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    """Render a link. One to a file or to this server leads nowhere, but shows its target."""
    url = str(tokens[at].attrs["href"])
    title = escape(f"{url} {tokens[at].attrs.get('title', '')}".strip())
    if _SAFE_LINK.match(url):
        return f'<a href="{escape(url)}" title="{title}" rel="noreferrer nofollow">'
    return f'<a title="{title}">'


def _image(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    image = tokens[at]
    parts = (image.content, image.attrs["src"], image.attrs.get("title"))
    about = env["renderer"].marked(" ".join(str(part) for part in parts if part))
    return f'<span class="muted">[image: {about}]</span>'


def _list_item(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    """Render an item with the number that it was written with, to which the text may refer."""
    return f'<li value="{escape(tokens[at].info)}">' if tokens[at].info else "<li>"


def _cell(_: RendererHTML, tokens: list[Token], at: int, options: Any, env: Any) -> str:
    """Render a table cell, aligned by a class: the content security policy allows no `style`."""
    side = str(tokens[at].attrs.get("style", "")).removeprefix("text-align:")
    return f'<{tokens[at].tag} class="{side}">' if side else f"<{tokens[at].tag}>"
