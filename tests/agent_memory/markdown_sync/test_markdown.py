"""Parsing Markdown into front matter and sections."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from agent_memory.markdown_sync.entries import sections
from agent_memory.memory.markdown import front_matter, summary

BODY = "Use pnpm.\n\n---\n\nNote: never npm.\n"


@pytest.mark.parametrize(
    "opening",
    [
        "",
        "---\n---\n",
        "---\nname: tools\n---\n\n",
        "\ufeff---\r\nname: tools\r\n---\r\n",
        "\n\n--- \nname: tools\n\n# a comment\ntags:\n- a\n- b\n...\n",
        "---\nname: [unclosed\n\t: what\n---\n",
        "---\ndescription: a: b: c\nName: tools\n---\n",
        "---\n{{{\n---\n",
        "---\nname = 'tools'\n---\n",
        "---\nname: tools\n--\n",
        "---\nname: tools\n",
        "---\nname: tools\ntags:\n- a\nmore:\n  b: c\n\n",
        "name: tools\ntype: user\n---\n",
    ],
)
@pytest.mark.parametrize("body", [BODY, f"# Tools\n{BODY}", "- Use pnpm.\n", "Why: speed.\n"])
def test_front_matter_in_any_state_leaves_the_same_text(opening, body):
    assert front_matter(opening + body)[1] == body


@pytest.mark.parametrize(
    "text", ["---\nProse between rules.\n---\nMore.\n", "Note: a heading\n---\nText.\n", "---\n"]
)
def test_text_that_only_looks_like_front_matter_is_kept(text):
    assert front_matter(text) == ({}, text)


def test_fields_are_read_even_from_what_yaml_refuses():
    text = "---\ndescription: Deploys: never on Friday\ntype: 'risk'\n---\nBody"
    assert front_matter(text)[0] == {"description": "Deploys: never on Friday", "type": "risk"}
    assert summary(text) == "Deploys: never on Friday"


@given(
    st.lists(st.sampled_from(["---", "a: b", "a:", "- c", " d", "", "# e", "[", "f: &x *x", "G"]))
)
def test_what_follows_front_matter_is_always_the_end_of_the_text(lines):
    text = "\n".join(lines)
    assert text.endswith(front_matter(text)[1])


def test_a_section_runs_to_the_next_real_heading():
    fenced = (
        "```sh\n# a comment\n```\n\n~~~\n## nor this\n~~~\n\n    # indented\n\n> # quoted\n#tag"
    )
    deploy = "Deploy\n------\nBy tag.\n### Prod\nSlow."
    text = f"Intro.\n\n# Shop\n\n## Build ##\n{fenced}\n\n---\n\n{deploy}"
    assert list(sections(text)) == [
        ("", "Intro."),
        ("Shop › Build", fenced),
        ("Shop › Deploy", "By tag."),
        ("Shop › Deploy › Prod", "Slow."),
    ]


def test_a_bare_heading_is_kept_only_if_it_states_something():
    text = "# Rules\n## Open questions\n## Never deploy on a Friday\n"
    assert list(sections(text)) == [("Rules", "Never deploy on a Friday")]


def test_a_paragraph_with_a_rule_close_under_it_is_text():
    assert list(sections("# A\nOne line,\nand another.\n---\nMore.")) == [
        ("A", "One line,\nand another.\n---\nMore.")
    ]
