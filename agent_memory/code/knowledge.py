"""What is known about some code: the knowledge attached to it, and who changed it."""

import os
import re
from collections.abc import Sequence
from typing import NamedTuple

from agent_memory.code import tables
from agent_memory.code.model import Located, Match, State, Symbol, is_id
from agent_memory.code.service import Anchors
from agent_memory.code.targets import Target, targets
from agent_memory.core.errors import UserError
from agent_memory.recall.blame import BlamedSession, blame
from agent_memory.recall.file_edits import Edit, edits_of
from sinks.history import History

MAX_SESSIONS = 5
MAX_EDITS_READ = 200
TELLING_CHARS = 25  # in a line of code that an edit is recognised by

_ORDER = ("risk", "lesson", "decision", "task", "claim", "note")


class Known(NamedTuple):
    """A memory or a task, and the code that it is attached to."""

    target: Target
    on: Located
    state: State  # since it was attached
    at: int


class Past(NamedTuple):
    blamed: BlamedSession
    is_sure: bool  # that it changed this code, and not just its file


class Recalled(NamedTuple):
    symbol: Symbol
    anchor: Located | None
    state: State
    notices: list[str]
    knowledge: list[Known]
    sessions: list[Past]


def anchor(
    anchors: Anchors,
    ref: str,
    attach: Sequence[str] = (),
    detach: Sequence[str] = (),
    same_as: str | None = None,
) -> Recalled:
    """Makes these changes to the anchor of some code, and describes it."""
    if detach and (attach or same_as):
        raise UserError("Detach in a call of its own. Nothing was changed.")
    if detach:
        ref = anchors.detach(ref, detach).anchor.id
    elif attach or same_as or not is_id(ref):
        ref = anchors.anchor(ref, attach, same_as).anchor.id
    return _described(anchors, *anchors.lookup(ref))


def recall(anchors: Anchors, ref: str) -> Recalled:
    """With the knowledge on what is inside that code, and on the class and file around it."""
    symbol, own = anchors.lookup(ref)
    if symbol.kind == "repository":
        related = anchors.near(None)
    elif symbol.kind == "file":  # with what it has lost
        related = anchors.near([symbol.path])
    elif own and not own[0].match.symbol:
        related = own
    else:
        related = touching(anchors, [symbol])
    recalled = _described(anchors, symbol, own)
    sessions = _past(anchors, symbol, own) if symbol.kind != "repository" else []
    return recalled._replace(knowledge=knowledge_on(anchors, related), sessions=sessions)


def _described(anchors: Anchors, symbol: Symbol, own: Sequence[Located]) -> Recalled:
    """Some code, with only what is attached to its own anchors."""
    knowledge, located = knowledge_on(anchors, own), next(iter(own), None)
    state = located.match.state(located.anchor.digest) if located else "current"
    if knowledge and state in ("current", "changed"):
        state = "changed" if any(each.state == "changed" for each in knowledge) else "current"
    return Recalled(symbol, located, state, _notices(anchors, symbol, located), knowledge, [])


def touching(anchors: Anchors, symbols: Sequence[Symbol]) -> list[Located]:
    """The anchors that are or may be at, in or around these."""

    def touches(match: Match) -> bool:
        places = [match.symbol] if match.symbol else match.candidates
        return any(
            place.overlaps(symbol) or (place.kind, place.path) == ("file", symbol.path)
            for place in places
            for symbol in symbols
        )

    near = anchors.near([symbol.path for symbol in symbols])
    return [each for each in near if touches(each.match)]


def knowledge_on(anchors: Anchors, located: Sequence[Located]) -> list[Known]:
    """Risks first, and last what is superseded or done."""
    by_id = {each.anchor.id: each for each in located}
    with anchors.store.knowledge.reading() as sql:
        attached = tables.attachments(sql, by_id)
        found = targets(anchors.store, anchors.caller, {each.target for each in attached})
    known: dict[object, Known] = {}
    for anchor, target, digest, *_, at in attached:
        if target in found:
            on = by_id[anchor]
            known.setdefault(
                (target, on.symbol), Known(found[target], on, on.match.state(digest), at)
            )
    return sorted(known.values(), key=lambda k: (k.target.is_past, _ORDER.index(k.target.type)))


def _notices(anchors: Anchors, symbol: Symbol, located: Located | None) -> list[str]:
    """What is missing that might have changed the answer."""
    checkout, notices = anchors.checkout, []
    if problem := checkout.outline(symbol.path).problem:
        notices.append(f"{symbol.path} cannot be read in full: {problem}.")
    commit = located and not located.match.symbol and located.anchor.sightings[0].commit
    if commit and not checkout.git.has(commit):
        notices.append(
            f"It was last seen at commit {commit[:12]}, which this clone lacks."
            " `git fetch`, with `--unshallow` in a shallow clone, may let it be followed."
        )
    return notices


def _past(anchors: Anchors, symbol: Symbol, own: Sequence[Located]) -> list[Past]:
    formerly = [each for located in own for each in located.formerly]
    with anchors.store.reading() as history:
        if not any(history.sessions()):
            return []
        paths = {symbol.path, *(each.path for each in formerly), *_former_paths(anchors, symbol)}
        found = (
            e for p in paths for e in edits_of(history, os.path.join(anchors.checkout.root, p))
        )
        edits = sorted(found, key=lambda edit: (edit.call.at, edit.call.position))
        sure = edits
        if symbol.kind != "file":
            sure = _showing(history, edits[-MAX_EDITS_READ:], _signs(anchors, symbol, formerly))
        sessions = {edit.session.id for edit in sure}
        others = [edit for edit in edits if edit.session.id not in sessions]
        past = [Past(each, True) for each in blame(history, sure, MAX_SESSIONS)]
        return past + [Past(e, False) for e in blame(history, others, MAX_SESSIONS - len(past))]


def _former_paths(anchors: Anchors, symbol: Symbol) -> list[str]:
    checkout, files = anchors.checkout, anchors.checkout.outline(symbol.path).symbols[:1]
    if not (files and checkout.git.head and (file := anchors.follower.committed_as(files[0]))):
        return []
    key = f"former paths {checkout.git.head} {file.path}"
    if (paths := checkout.cache.get(key)) is None:
        checkout.cache.put({key: (paths := checkout.git.former_paths(file.path))})
    return [file.path, *paths]


def _signs(anchors: Anchors, symbol: Symbol, formerly: list[Symbol]) -> re.Pattern[str]:
    """Its names, and the lines that nothing else in its file has."""
    names = {each.short_name.rpartition(" ")[2] for each in (symbol, *formerly)}
    signs = [rf"(?<![\w/]){re.escape(name)}(?![\w/])" for name in names]
    if symbol in anchors.checkout.outline(symbol.path).symbols:
        lines = (anchors.checkout.read(symbol.path) or b"").decode(errors="replace").split("\n")
        lines = [line.strip() for line in lines]
        start, end = symbol.first_line - 1, symbol.last_line
        own = set(lines[start:end][:100]) - {*lines[:start], *lines[end:]}
        signs += [re.escape(line) for line in own if len(line) >= TELLING_CHARS]
    return re.compile("|".join(signs))


def _showing(history: History, edits: list[Edit], signs: re.Pattern[str]) -> list[Edit]:
    texts = history.texts(edit.call for edit in edits)
    # A call's arguments are kept as JSON.
    plain = (text.replace("\\n", "\n").replace('\\"', '"') for _, text in texts)
    return [edit for edit, text in zip(edits, plain, strict=True) if signs.search(text)]
