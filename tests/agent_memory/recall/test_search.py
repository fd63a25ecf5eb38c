"""Tests what a search matches, how it filters, and how it ranks."""

import os
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from agent_memory.core.errors import UserError
from agent_memory.recall.service import Filters, SearchService
from tests.support import START, Conversation, configure, ingest, owner_store, run, search, snippets
from tests.systems import require_model_libraries

TEXTS = [
    "The bug is in parseHttpHeader, which drops folded lines.",
    "Call foo_bar() before the loop.",
    "The foo is next to the bar.",
    "We compile the C++ bindings separately.",
    "The C parser is fine.",
    "Port it to C# later.",
    "Look at src/cart/totals.py for the rounding.",
    "The cart totals come from the src folder.",
    "请修复购物车的缓存失效问题",
    "原因是重启redis后键名前缀变了",
    "請求書の消費税が二重に計算されています",
    "배송비를 무료로 바꿔 주세요",
    "यह हिन्दी में लिखा है",
    "The café was renamed.",
    "To be or not to be",
    "before\0the byte and afterwards",
]


@pytest.fixture
def varied(home):
    """One session for each of `TEXTS`."""
    for number, text in enumerate(TEXTS):
        Conversation(home, f"s{number}").say(text)
    ingest()


@pytest.mark.parametrize(
    ("query", "first"),
    [
        ("parseHttpHeader", 0),
        ("parse http header", 0),
        ("parse_http_header", 0),
        ("foo_bar()", 1),
        ("fooBar", 1),
        ("C++", 3),
        ("c#", 5),
        ("src/cart/totals.py", 6),
        ("totals.py", 6),
        ('"cart totals come"', 7),
        ("缓存", 8),
        ("购物车为什么失效", 8),
        ("redis", 9),
        ("消費税", 10),
        ("배송비", 11),
        ("\u1107\u1162\u1109\u1169\u11bc", 11),  # decomposed, as macOS may give it
        ("हिन्दी", 12),
        ("cafe", 13),
        ("to be or not", 14),
        ("afterwards", 15),
        ("Which lines does the bug drop?", 0),
    ],
)
def test_each_kind_of_query_finds_its_message_first(varied, query, first):
    assert search(query)[0].session.native_id == f"s{first}"


def test_cpp_is_not_c(varied):
    assert snippets("C++") == [TEXTS[3]]


def test_a_quoted_phrase_is_required_and_in_order(varied):
    assert snippets('"next to the bar" loop') == [TEXTS[2]]
    assert snippets('"bar the to next"') == []


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=150)
@given(st.text(st.sampled_from("\"'()*:^-+{}\\\0\ud800 aNOTEAR缓“”_")) | st.text())
def test_no_query_is_a_syntax_error(varied, query):
    assert len(search(query)) <= 10


def test_a_query_past_the_limit_is_refused(varied):
    with pytest.raises(UserError, match="limit is 10,000"):
        search("word " * 2001)


def test_only_messages_are_searched(home):
    talk = Conversation(home, "one").say("spoken").think("pondered")
    talk.call("Bash", {"command": "typed"}, "printed")
    ingest()
    assert snippets("spoken pondered typed printed") == ["spoken"]


@pytest.fixture
def crowded(home):
    """One weak match that every filter can single out from behind many strong ones."""
    for number in range(130):
        Conversation(home, f"loud{number}").say("deploy deploy deploy")
    quiet = Conversation(home, "quiet", "/home/dev/blog", START + timedelta(days=40), "fix/x")
    quiet.say("hello", "a long answer that mentions deploy once among many other words")


@pytest.mark.parametrize(
    "filters",
    [
        {"project": "blog"},
        {"project": "/home/dev/blog"},
        {"branch": "fix/x"},
        {"role": "assistant"},
        {"session": "qui"},
        {"since": "2026-04"},
        {"since": "2026-04-10", "until": "2026-04-12", "agent": "claude"},
    ],
)
def test_filters_apply_before_the_cut(crowded, filters):
    ingest()
    assert [hit.session.native_id for hit in search("deploy", limit=1, **filters)] == ["quiet"]


def test_filters_apply_to_meaning_too(crowded, model):
    run("ingest")
    for mode in ("hybrid", "semantic"):
        hits = search("shipping to production", mode, project="blog", role="assistant")
        assert [(hit.session.native_id, hit.kind) for hit in hits] == [("quiet", "assistant")]
        assert len(search("shipping to production", mode, limit=1000)) == 132


@pytest.mark.parametrize(
    ("filters", "message"),
    [
        ({"project": "shpo"}, "No captured project matches 'shpo'. The latest: blog, shop"),
        ({"agent": "emacs"}, "Choose from antigravity-cli, claude-code, codex"),
        ({"since": "soon"}, "is not a time"),
        ({"since": "2026-05", "until": "2026-04"}, "the earlier one comes first"),
    ],
)
def test_a_mistaken_filter_is_an_error_rather_than_no_hits(crowded, filters, message):
    ingest()
    with pytest.raises(UserError, match=message):
        search("deploy", **filters)


def test_a_limit_gives_that_many_hits_however_many_copies_there_are(home):
    original = Conversation(home, "original").say(*(f"needle {n}" for n in range(120)))
    for number in range(3):
        original.fork(f"fork{number}")
    ingest()
    hits = search("needle", limit=110)
    assert len({hit.snippet for hit in hits}) == len(hits) == 110
    assert {hit.session.native_id for hit in hits} == {"original"}


def test_copies_show_once_even_if_the_parent_was_never_captured(home):
    original = Conversation(home, "original").say("needle", "reply")
    original.fork("left"), original.fork("right")
    original.path.unlink()
    ingest()
    assert snippets("needle") == ["needle"]


def test_an_abandoned_turn_is_labelled_and_ranks_lower(home):
    talk = Conversation(home, "one").say("hello", "hi")
    before = talk.last
    talk.say("use redis")
    talk.last = before
    talk.say("use redis, but only as a cache")
    ingest()
    assert [hit.abandoned for hit in search("redis")] == [False, True]


def test_a_snippet_shows_the_match_deep_in_a_long_message(home):
    filler = "Nothing of interest is said here. " * 200
    Conversation(home, "one").say(f"{filler}We retried the migrations twice. {filler}")
    ingest()
    with owner_store() as opened:
        results = SearchService(opened).search("retry migration", Filters(), "keyword")
    [hit] = results.hits
    assert hit.snippet.startswith("…We retried the migrations")
    assert len(hit.snippet) < 260
    assert results.highlight.findall(hit.snippet) == ["retried", "migrations"]


def test_meaning_finds_an_answer_that_shares_no_word(home, model):
    Conversation(home, "a").say("Make the footer links grey.", "They are grey now.")
    Conversation(home, "b").say("Customers were billed twice for one purchase.", "Fixed.")
    Conversation(home, "c").say("Upgrade the compiler.", "It is on the latest release.")
    run("ingest")
    assert search("duplicate payment charge") == []
    assert search("duplicate payment charge", "hybrid")[0].session.native_id == "b"


def test_readers_never_import_torch(home, model):
    Conversation(home, "a").say("Make the footer links grey.")
    run("ingest")
    done = run("search", "footer", "--json", env=environment_with(PYTHONPROFILEIMPORTTIME="1"))
    assert '"mode": "hybrid"' in done.stdout
    assert "onnxruntime" in done.stderr
    assert "torch" not in done.stderr


def test_with_no_model_search_uses_keywords_and_says_so(home, offline):
    require_model_libraries()
    Conversation(home, "a").say("Make the footer links grey.")
    assert "is unavailable" in run("ingest").stderr
    done = run("search", "footer", "--json")
    assert '"mode": "keyword"' in done.stdout
    assert "footer links" in done.stdout
    assert "used keywords" in done.stderr


def test_embedding_can_be_turned_off(home, offline):
    configure("embedding.enabled = false")
    Conversation(home, "a").say("Make the footer links grey.")
    assert run("ingest").stderr == ""
    assert "off in config.toml" in run("search", "footer").stderr


def environment_with(**variables):
    """Return this process's environment with more variables."""
    return os.environ | variables


def test_a_time_in_the_question_is_a_preference_even_from_far_down(home):
    for number in range(110):
        Conversation(home, f"loud{number}").say("deploy deploy", "deploy deploy")
    Conversation(home, "quiet", start=START + timedelta(days=40)).say("a first deploy went out")
    ingest()
    hits = search("the deploy in April 2026")
    assert hits[0].session.native_id == "quiet"
    assert len(hits) == 10


def test_one_long_session_does_not_fill_the_top(home):
    Conversation(home, "long").say(*(f"the needle, number {n}" for n in range(60)))
    Conversation(home, "short").say("the needle, just once", "the needle, and again")
    ingest()
    order = [hit.session.native_id for hit in search("needle", limit=100)]
    assert len(order) == 62
    assert "short" in order[:15]


def test_a_made_up_name_is_first_however_far_its_meaning(home, model):
    for number, subject in enumerate(["zebra", "quota", "zip codes", "box plots", "dots"] * 3):
        Conversation(home, f"s{number}").say(f"Tell me about {subject}?", f"{subject} " * 30)
    Conversation(home, "named").say("Rotate the logs weekly. " * 15 + "Call the job zqotabox.")
    run("ingest")
    assert search("zqotabox", "hybrid")[0].session.native_id == "named"
