"""Tests how the viewer renders Markdown, code, diffs and tool calls."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from agent_memory.recall.snippets import term_pattern
from agent_memory.server.viewer import markup
from agent_memory.server.viewer.calls import Part, read_call
from agent_memory.server.viewer.markup import Typesetter
from pipeline.calls import ToolCall
from sources.call_arguments import guess_call
from sources.values import call_text
from tests.pages import Html

MARKUP = (
    *"*_`|\\[]()<>#!&;:-+~=\"' \t\n", "**", "__", "\n\n", "    ", "\n```", "\n```diff\n",
    "\n> ", "> " * 25, "\n- ", "\n7. ", "\n3) ", "\n| a | b |\n|---|---|\n| ", " | ",
    "](", "![", ' "t")', "]: ", "<http://", "&copy;", "\n*** End Patch\n", "%41",
    "end of quotation",
)  # fmt: skip
WORD = re.compile(r"[^\W_]+")


def texts_of(characters):
    """Return a strategy for texts that are dense with what Markdown gives a meaning to."""
    return st.lists(st.sampled_from(MARKUP) | characters, max_size=40)


@pytest.fixture(params=["exact", "guessed"])
def as_call(request):
    """Makes a call as the viewer gets it, from a turn with structure and from one without."""
    if request.param == "exact":
        return ToolCall
    return lambda tool, arguments: guess_call(call_text(tool, arguments))


def markdown(text, *terms):
    """Render Markdown with the terms marked, and return the parsed HTML."""
    return Html(Typesetter(term_pattern(terms)).markdown(text))


@given(texts_of(st.text(st.characters(exclude_categories=["Cc", "Cf", "Cs"]))).map("".join))
def test_any_prompts_visible_text_is_what_is_stored(text):
    html = Typesetter(term_pattern(["a", "amp", "quotation"])).verbatim(text)
    assert "".join(Html(html).root.itertext()) == text


def test_a_prompts_hidden_characters_are_shown_as_escapes():
    assert Html(Typesetter().verbatim("\x1b[31ma\u202eb")).texts("p") == [r"\x1b[31ma\u202eb"]


@settings(max_examples=300)
@given(texts_of(st.none()))
def test_no_word_of_a_reply_is_dropped(pieces):
    text = "".join(piece or f"wörd{number}x" for number, piece in enumerate(pieces))
    root = markdown(text).root
    # A link's target is its tooltip, and the browser draws a list item's number.
    drawn = [each.get(name, "") for each in root.iter() for name in ("title", "value")]
    shown = " ".join(["".join(root.itertext()), *drawn])
    assert [word for word in WORD.findall(text) if word not in shown] == []


@pytest.mark.parametrize(
    "text",
    [
        "See src/__init__.py and docs/_build/_static_",
        "Match **/*.ts, **/*.js and src/**/a/**/b",
        "Not *.py or src/* or *.pyc",
        r"In C:\Users\_me\.config and \\host\share",
        "Write &amp; for &",
        "A day has 60*60*24 seconds",
        "Call handlers[name](event) or table[0][1](row)",
    ],
)
def test_a_path_in_a_reply_is_not_taken_for_markup(text):
    assert markdown(text).texts("p") == [text]


def test_a_link_may_follow_a_word_or_hold_brackets():
    page = markdown("As shown[1](https://a.example), in [rows[0]](https://b.example)")
    assert page.texts("a") == ["1", "rows[0]"]


def test_bold_text_may_start_or_end_like_a_path():
    page = markdown("**.env**, **src/** and **/etc/hosts**, with \\*stars\\*")
    assert page.texts("strong") == [".env", "src/", "/etc/hosts"]
    assert page.texts("p")[0].endswith("with *stars*")


def test_an_excerpt_shows_no_marks_of_headings_fences_or_bold_text():
    page = Html(Typesetter().excerpt("…**Done** ## Files **`a.py`** f(**a, **b) ```sh make ```…"))
    assert page.texts("root") == ["…Done Files a.py f(**a, **b) make …"]


def test_markdown_is_rendered_and_its_code_is_coloured():
    page = markdown("**Bold**\n\n| a |\n|--:|\n| 1 |\n\n```py\ndef f():\n    return 'x'\n```")
    assert page.texts("strong") == ["Bold"]
    assert [cell.attrib for cell in page.all("td")] == [{"class": "right"}]
    assert page.texts(".keyword") == ["def", "return"]
    assert "".join(page.all("pre")[0].itertext()) == "def f():\n    return 'x'"


@pytest.mark.parametrize(
    "url",
    [
        "javascript:alert(1)",
        "JaVaScRiPt:alert(1)",
        "java&#x73;cript:alert(1)",
        "data:text/html,x",
        "file:///etc/hosts",
        "//example.com",
        "/sign-out",
        "src/cart.py",
    ],
)
def test_only_links_to_the_web_are_live(url):
    page = markdown(f"[one]({url}) <{url}> [two](https://example.com/a?b=1&c=2)")
    live = [link.get("href") for link in page.all("a") if "href" in link.attrib]
    assert live == ["https://example.com/a?b=1&c=2"]
    assert page.texts("a")[0] == "one"


@pytest.mark.parametrize(
    "form", ["{}", "`{}`", "```html\n{}\n```", "```{}\nx\n```", "![{}](x.png)"]
)
def test_html_stays_text_wherever_it_is(form):
    page = markdown(
        form.format('"><script>alert(1)</script><img src=x onerror=alert(1)>'), "script"
    )
    elements = list(page.root.iter())
    assert {each.tag for each in elements} <= {"root", "p", "pre", "code", "span", "mark"}
    assert {name for each in elements for name in each.attrib} <= {"class"}


def test_a_calls_arguments_have_their_names_set_apart_and_stay_text():
    page = Html(Typesetter().arguments("url: <b>http://a</b>\nlimit: 5"))
    assert page.texts(".muted") == ["url:", "limit:"]
    assert "".join(page.root.itertext()) == "url: <b>http://a</b>\nlimit: 5"


def test_what_a_search_found_is_marked_in_prose_and_code():
    page = markdown("A cache & `cache`\n```python\ncache = 1\n```", "cache", "amp", "span")
    assert page.texts("mark") == ["cache"] * 3


def test_beyond_its_limit_a_text_is_plain_and_still_whole():
    page = markdown("**word**\n" * 4000)
    bold, [plain] = len(page.all("strong")), page.texts(".verbatim")
    assert bold <= markup.MAX_RICH_CHARS / len("**word**\n")
    assert bold + plain.count("**word**") == 4000


def test_a_page_that_has_used_its_time_goes_on_in_plain_text(monkeypatch):
    monkeypatch.setattr(markup, "CPU_SECONDS", -1)
    assert Typesetter().markdown("*<b>*") == '<p class="verbatim">*&lt;b&gt;*</p>'
    assert Typesetter().code("def f(): ...", "python") == "<pre><code>def f(): ...</code></pre>"


@pytest.mark.parametrize(
    "text",
    [
        "|a" * 200 + "\n" + "|-" * 200 + "\n" + "x\n" * 200,
        f"[a]: https://example.com/{'x' * 2000}\n\n" + "[a] " * 300,
    ],
    ids=["table", "references"],
)
def test_a_small_text_cannot_make_a_huge_page(text):
    assert len(Typesetter().markdown(text)) < 10 * len(text)


def test_a_difference_shows_the_changes_among_a_little_context():
    old = [f"x = {number}" for number in range(5000)]
    new = [*old[:2000], "x = '<b>'", *old[2001:]]
    page = Html(Typesetter().difference("\n".join(old), "\n".join(new), "/src/a.py"))
    assert page.texts(".removed") == ["-x = 2000"]
    assert page.texts(".added") == ["+x = '<b>'"]
    assert page.texts(".same") == [f"x = {n}" for n in (1997, 1998, 1999, 2001, 2002, 2003)]
    assert page.texts(".string") == ["'<b>'"]


@pytest.mark.parametrize(
    "arguments",
    [
        {"file_path": "/shop/a.py", "old_string": "a\nb: 1", "new_string": "c"},
        {"new_str": "c", "old_str": "a\nb: 1", "path": "/shop/a.py"},
        {"filePath": "/shop/a.py", "oldString": "a\nb: 1", "newString": "c"},
        {"TargetFile": "/shop/a.py", "TargetContent": "a\nb: 1", "ReplacementContent": "c"},
        {"file_path": "/shop/a.py", "edits": [{"old_string": "a\nb: 1", "new_string": "c"}]},
    ],
    ids=json.dumps,
)
def test_an_edit_is_read_as_a_change_however_its_agent_words_it(arguments, as_call):
    call = read_call(as_call("edit", arguments), "/shop")
    assert (call.summary, call.parts) == ("a.py", [Part("change", "c", "/shop/a.py", "a\nb: 1")])


def test_lines_of_edited_code_are_not_taken_for_arguments(as_call):
    old, new = "name: a\npath: /old\ntimeout: 5", "name: a\ncommand: go\ntimeout: 9\ncontent: x"
    arguments = {"file_path": "ci.yaml", "old_string": old, "new_string": new, "replace_all": False}
    assert read_call(as_call("Edit", arguments)).parts == [
        Part("change", new, "ci.yaml", old),
        Part("arguments", "replace_all: false"),
    ]
    written = read_call(as_call("Write", {"file_path": "ci.yaml", "content": new}))
    assert written.parts == [Part("change", new, "ci.yaml")]


def test_a_patch_and_a_command_are_shown_as_such(as_call):
    patch = "*** Begin Patch\n*** Update File: a.py\n@@\n-one\n+two\n*** End Patch"
    call = read_call(as_call("apply_patch", {"input": patch}))
    page = Html(Typesetter().patch(call.parts[0].text))
    assert (call.summary, page.texts(".removed"), page.texts(".added")) == (
        "a.py",
        ["-one"],
        ["+two"],
    )
    call = read_call(as_call("shell", {"command": ["bash", "-lc", "ls -l"], "timeout": 5}))
    assert call.parts == [Part("code", "ls -l", "bash"), Part("arguments", "timeout: 5")]


@pytest.mark.parametrize(
    "body", ["path: a.py\ncontent: x", "*** Begin Patch\n*** Add File: a.py\n+x\n*** End Patch"]
)
def test_a_heredoc_is_part_of_its_command(body, as_call):
    command = f"cat > notes <<EOF\n{body}\nEOF"
    assert read_call(as_call("Bash", {"command": command})).parts == [Part("code", command, "bash")]


def test_an_unknown_argument_is_not_part_of_the_command():
    call = read_call(ToolCall("Bash", {"command": "ls\ntimeout: 5", "sandbox": False}))
    assert call.parts == [
        Part("code", "ls\ntimeout: 5", "bash"),
        Part("arguments", "sandbox: false"),
    ]
