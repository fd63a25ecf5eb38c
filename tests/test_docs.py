"""The manual matches the code, and its links lead somewhere."""

import re
from itertools import pairwise
from pathlib import Path

import click
import pytest
from markdown_it import MarkdownIt

from docs import generate

ROOT = Path(__file__).parent.parent
PAGES = sorted(
    [*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), *ROOT.glob("fixtures/**/README.md")]
)
PACKAGES = ("agent_memory", "pipeline", "sinks", "sources", "benchmarks")
MARKDOWN = MarkdownIt("commonmark").enable("table")


def inline_tokens(page):
    blocks = MARKDOWN.parse(page.read_text("utf-8"))
    return [token for block in blocks for token in block.children or []]


def anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    blocks = MARKDOWN.parse(page.read_text("utf-8"))
    headings = [
        inline.content for opening, inline in pairwise(blocks) if opening.type == "heading_open"
    ]
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_the_generated_reference_is_current():
    for path, text in generate.pages().items():
        assert path.read_text("utf-8") == text, "Run `make docs`."


def test_every_command_and_option_has_help():
    for context in generate.all_commands():
        assert context.command.help, context.command_path
        for parameter in context.command.params:
            if isinstance(parameter, click.Option) and not parameter.hidden:
                assert parameter.help, f"{context.command_path} {parameter.opts[0]}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links_lead_somewhere(page):
    links = [token.attrGet("href") or token.attrGet("src") for token in inline_tokens(page)]
    local = [link for link in links if link and "://" not in link]
    assert [link for link in local if not leads_somewhere(link, page)] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_the_source_files_that_a_page_names_exist(page):
    spans = [token.content for token in inline_tokens(page) if token.type == "code_inline"]
    folders = "|".join([*PACKAGES, "tests"])
    paths = [span for span in spans if re.fullmatch(rf"({folders})/[\w/.]*", span)]
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_pages_that_the_code_names_exist():
    files = [file for package in PACKAGES for file in (ROOT / package).rglob("*.py")]
    named = {page for file in files for page in re.findall(r"docs/[\w/-]+\.md", file.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []
