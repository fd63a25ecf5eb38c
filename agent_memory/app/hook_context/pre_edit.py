"""The note before an edit: there is a risk or a lesson on this file."""

from pathlib import Path

from agent_memory.app.stores import open_store
from agent_memory.code.knowledge import Known, knowledge_on
from agent_memory.code.service import Anchors
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.core.text import one_line, to_json
from agent_memory.store.privacy import agent_in
from pipeline.projects import checkout_of
from pipeline.refs import QUOTATION_NOTICE
from pipeline.text import storable

MAX_QUOTED = 3

_WARNINGS = ("risk", "lesson")
_REMARKS = {"changed": " (the code has changed since)", "ambiguous": " (it may be elsewhere)"}


def edit_note(directory: str, session: str, file: str) -> str:
    """One line. The file may be in another repository than the session."""
    config = load_config((home := Home()).config)
    with open_store(home, config, agent_in(directory, session)) as store:
        if not (config.notes.before_edit and (root := checkout_of(file))):
            return ""
        caller, path = store.caller(root, None, None), str(Path(file).relative_to(root))
        if caller.directory != storable(root):  # the file is sealed from this session
            return ""
        with Anchors(store, caller) as anchors:
            known = knowledge_on(anchors, anchors.near([path]))
    warnings = {each.target.id: each for each in known if _is_a_warning(each)}
    if not warnings:
        return ""
    quoted = "; ".join(map(_said, list(warnings.values())[:MAX_QUOTED]))
    more = f"; and {len(warnings) - MAX_QUOTED} more" * (len(warnings) > MAX_QUOTED)
    how = "agent-memory's `code` `recall` has all that is attached"
    return f"{QUOTATION_NOTICE} " + one_line(f"on {path}, {quoted}{more}. {how}.")


def _is_a_warning(known: Known) -> bool:
    return known.target.type in _WARNINGS and not known.target.is_past and known.state != "gone"


def _said(known: Known) -> str:
    about = f" about {name}" if (name := known.on.symbol.name) else ""
    remark = _REMARKS.get(known.state, "")
    source = f" from teammate {known.target.author}" * bool(known.target.author)
    return (
        f"a {known.target.type}{source}{about}{remark}: {to_json(one_line(known.target.summary))}"
    )
