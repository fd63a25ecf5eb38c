"""A call's name and arguments are cut from its text exactly, or not at all."""

import json
import random

import pytest

from pipeline.calls import cut_call, layout_after, layout_of
from pipeline.quotations import without_pastes
from sources.values import call_text

KEY = "[REDACTED:private-key]"


def redacted(arguments, span, marker=KEY):
    """Return a call's arguments once a span of its text is replaced, or None if they are lost."""
    old = call_text("tool", arguments)
    new = old.replace(span, marker)
    assert new != old
    call = cut_call(new, layout_after(layout_of("tool", arguments), old, new))
    return call and call.arguments


@pytest.mark.parametrize(
    "arguments",
    [
        None,
        {},
        "",
        "a\nb: c",
        [1, "two\n"],
        False,
        {"command": "cat <<EOF\npath: a\nEOF\n", "path": "b"},
        {"a": "1", "b": 1, "c": "null", "d": None, "e": 1.5e30, "f": {"g": ["\r\n\0é\u2028"]}},
        {"": "", "a: b": "c: d", "e\nf": "\n", "g:": " h"},
    ],
    ids=json.dumps,
)
@pytest.mark.parametrize("tool", ["Bash", "", "two\nlines"])
def test_any_call_is_read_back_exactly(tool, arguments):
    assert cut_call(call_text(tool, arguments), layout_of(tool, arguments)) == (tool, arguments)


@pytest.mark.parametrize("layout", ["", "n", "os", "os3s", "os:9s", "vss", "x", 7, b"oss"])
def test_a_layout_that_does_not_fit_gives_no_call(layout):
    assert cut_call("tool\na: 1\nb: 2", layout) is None


def test_a_redaction_of_several_lines_keeps_the_other_arguments():
    arguments = {"old": "x\ny\nnew: z", "new": "x\ny", "all": True}
    assert redacted(arguments, "x\ny") == {"old": f"{KEY}\nnew: z", "new": KEY, "all": True}


def test_a_redaction_across_two_arguments_leaves_no_structure():
    assert redacted({"a": "one\nb: 1", "b": "two"}, "1\nb: tw") is None
    assert redacted({"a": "one", "b": "two: 2"}, "b: two") is None


def test_redacted_json_keeps_its_shape_where_it_can():
    assert redacted({"a": {"pin": 1234, "b": "1234"}}, "1234") == {"a": {"pin": KEY, "b": KEY}}
    assert redacted({"a": ["b", "c"]}, 'c"]') == {"a": f'["b", "{KEY}'}


def test_very_deep_json_stays_text():
    deep = "[" * 300 + "]" * 300
    assert cut_call(f"tool\na: {deep}", "oj").arguments == {"a": deep}


def test_no_redaction_moves_text_from_one_argument_to_another():
    rng = random.Random(0)
    for _ in range(5000):
        arguments = {
            key: "".join(rng.choices([key.upper(), "\n", "\nb: ", "\nc: "], k=4)) for key in "abc"
        }
        new = old = call_text("tool", arguments)
        for _ in range(2):
            start = rng.randrange(len(new))
            new = f"{new[:start]}#{new[start + rng.randint(1, 8) :]}"
        if call := cut_call(new, layout_after(layout_of("tool", arguments), old, new)):
            assert list(call.arguments) == ["a", "b", "c"]
            for key, value in call.arguments.items():
                assert set(value) & set("ABC") <= {key.upper()}


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("cut", [None, -12])
def test_a_pasted_call_loses_its_arguments_with_its_text(indent, cut):
    turn = {"ref": "njwv_cjd6fwwb", "kind": "tool_call", "text": "Bash\ncommand: quokka"}
    turn |= {"at": None, "failed": False, "tool": "Bash"}
    turn["arguments"] = {"command": "quokka and some more words"}
    said = without_pastes(f"Look: {json.dumps(turn, indent=indent)[:cut]}\nWhy?")
    assert "quokka" not in said
    assert said.endswith("\nWhy?")
