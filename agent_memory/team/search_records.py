"""Results as they travel from a team server: each pair of functions is there and back."""

import re
from dataclasses import asdict

from agent_memory.recall.blame import BlamedRequest, BlamedSession
from agent_memory.recall.prompts import Prompt
from agent_memory.recall.reader import ListedSession
from agent_memory.recall.replay import Page, Texts
from agent_memory.recall.search import Evidence, Hit, Results
from agent_memory.recall.snippets import Matched
from agent_memory.team.protocol import Json
from sinks.copies import SessionCopy, session_from, session_json

_OF_HIT = ("ref", "kind", "at", "score", "abandoned", "inherited")
_OF_RESULTS = ("mode", "perfect", "model", "cosines", "terms_held")
_OF_PAGE = ("title", "messages", "earlier", "later", "cursor")


def results_json(results: Results) -> Json:
    sessions = {hit.session.name: hit.session for hit in results.hits}
    return {
        **{name: getattr(results, name) for name in _OF_RESULTS},
        "sessions": {name: session_json(session) for name, session in sessions.items()},
        "hits": [
            {name: getattr(hit, name) for name in (*_OF_HIT, "snippet", "said")}
            | {"session": hit.session.name, "evidence": list(hit.evidence)}
            for hit in results.hits
        ],
    }


def results_from(data: Json, highlight: re.Pattern[str]) -> Results:
    sessions = {name: session_from(each) for name, each in data["sessions"].items()}
    hits = [
        Hit(
            **{name: hit[name] for name in _OF_HIT},
            session=sessions[hit["session"]],
            matched=Matched(hit["snippet"], None),
            said=tuple(hit["said"]),
            evidence=Evidence(*hit["evidence"]),
        )
        for hit in data["hits"]
    ]
    return Results(hits=hits, highlight=highlight, **{name: data[name] for name in _OF_RESULTS})


def listed_json(listed: ListedSession) -> Json:
    return session_json(listed.session) | {"shown_as": listed.title, "messages": listed.messages}


def listed_from(data: Json) -> ListedSession:
    session = session_from(data)  # by its whole id, as a shorter one may be unique only there
    return ListedSession(session, session.name, data["shown_as"], data["messages"])


def blamed_json(blamed: BlamedSession) -> Json:
    changes = [
        asdict(each) | {"request": each.request and list(each.request)} for each in blamed.changes
    ]
    return session_json(blamed.session) | {"changes": changes}


def blamed_from(data: Json) -> BlamedSession:
    changes = [
        BlamedRequest(**each | {"request": each["request"] and Prompt(*each["request"])})
        for each in data["changes"]
    ]
    return BlamedSession(session := session_from(data), session.name, changes)


def page_json(page: Page) -> Json:
    """Without the turns' texts, which may be too many for one reply."""
    facts = {name: getattr(page, name) for name in _OF_PAGE}
    focus = page.focus and page.focus.ref
    return SessionCopy(page.session, page.turns).as_json() | {"page": facts, "focus": focus}


def page_from(data: Json, texts: Texts) -> Page:
    session, turns, _ = SessionCopy.from_json(data)
    focus = next((turn for turn in turns if turn.ref == data["focus"]), None)
    return Page(session, list(turns), focus, texts, **{n: data["page"][n] for n in _OF_PAGE})
