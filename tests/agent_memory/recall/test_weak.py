"""Tests that a search says when nothing matches, corrects a typo, and ranks whole sessions."""

import pytest

from agent_memory.recall.service import Filters, SearchService
from tests.support import Conversation, call_tool, ingest, owner_store, run, search, snippets

FOREIGN = "rotate the kubernetes ingress certificate before the cache warms up"
TOPICS = ["invoice", "refund", "coupon", "basket", "shipping", "receipt"]


def results(query, mode="keyword", **filters):
    with owner_store() as store:
        return SearchService(store).search(query, Filters(**filters), mode)


@pytest.fixture
def shop(home):
    for topic in TOPICS:
        Conversation(home, topic).say(
            f"Why is the {topic} page slow?", f"The {topic} cache was cleared on every request."
        )
    Conversation(home, "lock", cwd="/home/dev/bank").say("The scheduler has a deadlock.")
    ingest()


def test_a_topic_that_was_never_discussed_is_said_first_and_gets_three_guesses(shop):
    found = results(FOREIGN)
    assert (found.weak, len(found.hits)) == (True, len(TOPICS))
    for text in (call_tool("search", query=FOREIGN), run("search", FOREIGN).stdout):
        assert text.startswith("Nothing matches well.")
        assert text.count("was cleared") == 3


@pytest.mark.parametrize("query", ["cache", "what made the refund page slow", '"every request" x'])
def test_a_topic_that_was_discussed_is_not_weak(shop, query):
    assert not results(query).weak
    assert "guesses" not in call_tool("search", query=query)


def test_meaning_tells_a_paraphrase_from_another_subject(shop, model, home):
    run("ingest")
    assert not results("discount voucher screen is sluggish", "hybrid").weak
    assert results(FOREIGN, "hybrid").weak
    assert results(FOREIGN, "hybrid").notice is None
    Conversation(home, "new").say(*(f"A later remark, number {n}." for n in range(13)))
    ingest()
    assert results(FOREIGN, "hybrid").notice.startswith("50% of the history is not embedded yet")


def test_a_memory_that_matches_is_enough_but_one_that_shares_a_word_is_not(shop):
    run("memory", "add", "Wait until the cache is full.")
    assert results(FOREIGN).weak
    run("memory", "add", "Rotate the Kubernetes ingress certificate in May.")
    assert not results(FOREIGN).weak


@pytest.mark.parametrize("typo", ["dedlock", "deadlcok", "deadllock", "Deadlick"])
def test_a_typo_is_corrected_by_keyword_and_the_reader_is_told(shop, typo):
    assert snippets(typo) == ["The scheduler has a deadlock."]
    said = f'Searched for "deadlock" in place of "{typo.lower()}".'
    assert call_tool("search", query=typo).startswith(said)


def test_a_correction_is_a_word_of_the_history_and_not_just_one_with_its_stem(shop):
    assert results("deadlocjed").corrections == {}
    assert results("deadlocjs").corrections == {"deadlocjs": "deadlocks"}


def test_a_correction_never_comes_from_outside_the_filters(shop):
    found = results("dedlock", project="shop")
    assert (found.hits, found.corrections) == ([], {})


def test_a_short_or_quoted_word_is_not_swapped_for_a_neighbour(shop):
    assert snippets("pace") == snippets('"dedlock"') == []


def test_a_long_query_is_searched_by_its_rarest_terms_wherever_they_are(shop):
    filler = " ".join(f"word{number}" for number in range(200))
    [first, *_] = search(f'It says "cache was cleared" {filler} scheduler deadlock')
    assert first.session.native_id == "lock"


def test_narration_ranks_below_a_finding(shop, home):
    Conversation(home, "one").say("Go on.", "Now let me check the retry limit and the retry delay.")
    Conversation(home, "two").say(
        "Go on.", "The retry limit was far too low for large uploads on slow links."
    )
    ingest()
    assert search("retry limit")[0].session.native_id == "two"


def test_a_session_about_the_whole_query_beats_one_with_an_equal_message(shop, home):
    Conversation(home, "about").say("The upload fails.", "Ok.", "Ok.", "Ok.", "Add a backoff.")
    Conversation(home, "aside").say("Ok.", "Ok.", "Ok.", "Ok.", "Add a backoff.")
    ingest()
    hits = [hit for hit in search("upload backoff") if "backoff" in hit.snippet]
    assert [hit.session.native_id for hit in hits] == ["about", "aside"]


def test_the_session_that_made_a_commit_beats_those_that_quote_its_subject(shop, home):
    subject = "Keep the basket after a login"
    commit = {"command": f"git add -A && git commit -m '{subject}'"}
    made = Conversation(home, "made").say(
        "People lose their basket at login, and we should keep it for them."
    )
    made.call("Bash", commit, "1 file changed")
    failed = Conversation(home, "failed").say("Keep the basket at login.")
    failed.call("Bash", commit, "Exit code 1", True)
    quoted = Conversation(home, "quoted").say(f"The log says: {subject}.")
    quoted.call("Bash", {"command": f"git log --grep '{subject}'"}, f"commit 1a2b3c4 {subject}")
    ingest()
    assert search(subject)[0].session.native_id == "made"
    assert search("basket login keep")[0].session.native_id != "made"
    assert not results(subject).weak


def test_a_commit_is_found_behind_many_later_outputs_that_quote_it(shop, home):
    subject = "Address the review feedback"
    made = Conversation(home, "made").say("Rename it, as the review asks.")
    made.call("Bash", {"command": f"git commit -m '{subject}'"}, "1 file changed")
    later = Conversation(home, "later").say(f"{subject}, please.")
    for number in range(15):
        later.call("Bash", {"command": f"git log -{number}"}, f"commit 1a2b3c4 {subject}")
    ingest()
    assert search(subject)[0].session.native_id == "made"


def test_the_session_that_made_a_commit_is_found_though_it_said_none_of_its_words(shop, home):
    subject = "Clear the invoice cache less often"
    made = Conversation(home, "made").say("Commit this.")
    made.call("Bash", {"command": f"git commit -m '{subject}'"}, "1 file changed")
    ingest()
    assert (search(subject)[0].session.native_id, snippets(subject)[0]) == ("made", "Commit this.")
    assert [hit.session.native_id for hit in results(subject, project="bank").hits] == []


def test_a_session_that_ends_on_the_subject_beats_one_that_moved_on(shop, home):
    said = "The upload now retries with a backoff."
    Conversation(home, "ends").say("Go.", "Ok.", "Go.", said)
    Conversation(home, "moved").say("Go.", said, "Go.", "Ok.")
    ingest()
    first, second = search("upload backoff")
    assert (first.session.native_id, first.score > second.score) == ("ends", True)


def test_a_sessions_opening_prompt_beats_the_same_words_later_on(shop, home):
    said = "Make the upload retry with a backoff."
    Conversation(home, "opens").say(said, "Ok.", "Go.", "Ok.")
    Conversation(home, "aside").say("Go.", "Ok.", said, "Ok.")
    ingest()
    first, second = search("upload backoff")
    assert (first.session.native_id, first.score > second.score) == ("opens", True)


@pytest.mark.parametrize(
    ("query", "is_weak"),
    [
        ("walnut pewter lantern orchard gravel", True),
        ("walnut pewter lantern", False),
        ("amber walnut pewter birch", False),
    ],
)
def test_many_words_scattered_over_a_long_message_are_no_good_match(home, query, is_weak):
    filler = " ".join(f"word{number}" for number in range(300))
    parts = ["gravel", "orchard", "lantern", "amber walnut pewter birch"]
    remarks = (f"Remark number {number}." for number in range(400))
    Conversation(home, "long").say(f" {filler} ".join(parts), *remarks)
    ingest()
    assert results(query).weak is is_weak
