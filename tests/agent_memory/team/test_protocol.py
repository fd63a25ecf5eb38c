"""Pins the field names of the team server's replies, which members on other versions read."""

from tests.agent_memory.team.task_member import on_sqlite
from tests.agent_memory.team.test_reading import SHOP, conversation_on, edit, share_and_upload


@on_sqlite
def test_replies_keep_the_field_names_of_the_protocol(server):
    ana = server.machine("ana")
    cart = conversation_on(ana, "cart-1")
    cart.say("Round the cart totals", "Totals now round half to even.")
    edit(cart, "src/cart.py").say("thanks")
    share_and_upload(server, ana)
    with server.machine("ben").team() as team:
        results = team.ask("search", {"query": "even", "mode": "keyword"}, 30)["found"]["team"]
        [listed] = team.ask("sessions", {}, 30)["found"]["team"]
        [blamed] = team.ask("blame", {"path_ending": "cart.py"}, 30)["found"]["team"]
        page = team.ask("replay", {"id": "cart-1"}, 30)
        [summary] = team.ask("last_sessions", {"project": SHOP, "limit": 1}, 30)["sessions"]
    assert set(results) == {
        "mode",
        "perfect",
        "model",
        "cosines",
        "terms_held",
        "corrections",
        "unembedded",
        "sessions",
        "hits",
        "weak",
        "suggestion",
    }
    assert results["cosines"] == [0, 0]
    [hit] = results["hits"]
    assert set(hit) == {
        "ref",
        "kind",
        "at",
        "score",
        "abandoned",
        "inherited",
        "snippet",
        "session",
        "said",
        "evidence",
        "use",
        "question",
        "from_parent",
    }
    assert hit["evidence"] == [1, 0, None]
    assert (listed["shown_as"], listed["messages"]) == ("Round the cart totals", 3)
    [change] = blamed["changes"]
    assert set(change) == {
        "request",
        "ref",
        "at",
        "abandoned",
        "edits",
        "paths",
        "answers",
        "from_parent",
    }
    _ref, _at, request = change["request"]
    assert request == "Round the cart totals"
    assert set(page["page"]) == {"title", "messages", "earlier", "later", "cursor", "from_parent"}
    assert page["focus"] is None
    assert [text for _position, _label, text, _max_bytes in summary["said"]] == [
        "Round the cart totals",
        "src/cart.py",  # no reply reports on this edit
    ]
