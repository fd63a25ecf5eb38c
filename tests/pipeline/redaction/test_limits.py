"""What redaction must not do: take a mention of a tag for the tag, or hang on a pattern."""

import pytest

from pipeline.redaction import Redactor
from tests.support import Conversation, ingest, turns

redact = Redactor().redact

SLOW_PATTERN = r"(?:a|a)+\d|ACME-\d+|begin\n\w+\nend"
SLOW_LINE = "a" * 60


@pytest.mark.parametrize(
    "text",
    [
        "Put it in `<private>` tags.\nMore.",
        "Write `<private>some text</private>` to hide it.",
        "Open with `<private>` and close with `</private>`.",
        "Anything between <private> and </private> goes.",
        "The <private> tag hides things.\nMore.",
        'if "<private>" in text and "</private>" in text:',
        "The log says `user <private> logged in`. Why?",
        "```\nuser <private> logged in\n```\nWhy?",
    ],
)
def test_mention_of_the_private_tag_deletes_nothing(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "template",
    [
        "`<private>` hides § like so",
        "run `pay --to § now` please",
        "```\nsalary = §\n```",
        "`a`§`b`",
        'say "§" now',
    ],
)
def test_private_span_goes_beside_or_among_backticks(template):
    redacted = redact(template.replace("§", "<private>a lot</private>"))
    assert redacted == template.replace("§", "[REDACTED:private]")


def test_unclosed_tag_hides_the_rest_of_a_prompt_but_not_of_a_file_or_a_reply(home):
    mention = "user <private> logged in\nthe end"
    talk = Conversation(home, "one").say("hello <private> from me", mention)
    talk.call("Read", {}, mention).call("Read", {}, "top\n<private>\ncut short")
    ingest()
    assert [turn["text"] for turn in turns("one") if turn["kind"] != "tool_call"] == [
        "hello [REDACTED:private]",
        mention,
        mention,
        "top\n[REDACTED:private]",
    ]


def test_slow_pattern_costs_only_the_line_that_it_cannot_decide(caplog):
    text = f"first ACME-1\n{SLOW_LINE}\nbegin\nmiddle\nend\nlast"
    assert Redactor([SLOW_PATTERN]).redact(text) == (
        "first [REDACTED:custom]\n[REDACTED:slow-pattern]\n[REDACTED:custom]\nlast"
    )
    assert "privacy.patterns" in caplog.text


def test_pattern_with_nested_repetition_loses_no_ordinary_text():
    redactor = Redactor([r"(\w+\s?)+@example\.org"])
    sentence = "make the importer stop retrying when the server is away for a while!"
    assert redactor.redact(f"{sentence} ana@example.org") == f"{sentence} [REDACTED:custom]"


@pytest.mark.parametrize(
    ("pattern", "text"),
    [(r"(?<=id )\w+", "id §"), (r"(?i)(É)\1\w+", "a §"), (r"(?x) é \S++ \Z", "a §")],
)
def test_python_syntax_works_in_a_pattern(pattern, text):
    assert Redactor([pattern]).redact(text.replace("§", "ééx")) == text.replace(
        "§", "[REDACTED:custom]"
    )
