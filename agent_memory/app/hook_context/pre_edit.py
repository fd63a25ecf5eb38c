"""The context that a hook gives before an edit: the risks and lessons attached to the file."""

from pathlib import Path

from agent_memory.app.stores import open_store
from agent_memory.code.knowledge import AttachedKnowledge, knowledge_on
from agent_memory.code.service import Anchors
from agent_memory.core.config import load_config
from agent_memory.core.home import Home
from agent_memory.core.text import one_line, to_json
from agent_memory.store.privacy import agent_in
from pipeline.projects import checkout_of
from pipeline.refs import QUOTATION_NOTICE
from pipeline.text import storable

MAX_QUOTED = 3

_WARNING_TYPES = ("risk", "lesson")
_STATE_REMARKS = {
    "changed": " (the code has changed since)",
    "ambiguous": " (it may be elsewhere)",
    "unreadable": " (its file is not UTF-8, so it was not checked)",
}


def pre_edit_context(directory: str, session: str, file: str) -> str:
    """Return one line that quotes the file's risks and lessons, or "" if it has none.

    The file may be in another repository than the session.
    """
    home = Home()
    config = load_config(home.config)
    with open_store(home, config, agent_in(directory, session)) as store:
        root = checkout_of(file) if config.notes.before_edit else None
        if not root:
            return ""
        caller = store.caller(root, agent=None, session=None)
        if caller.directory != storable(root):  # the file is sealed from this session
            return ""
        path = str(Path(file).relative_to(root))
        with Anchors(store, caller) as anchors:
            knowledge = knowledge_on(anchors, anchors.in_files([path]))
    warnings = list({each.target.id: each for each in knowledge if _is_warning(each)}.values())
    if not warnings:
        return ""
    quoted = "; ".join(_describe(each) for each in warnings[:MAX_QUOTED])
    if len(warnings) > MAX_QUOTED:
        quoted += f"; and {len(warnings) - MAX_QUOTED} more"
    advice = "agent-memory's `code` `recall` has all that is attached"
    return f"{QUOTATION_NOTICE} " + one_line(f"on {path}, {quoted}. {advice}.")


def _is_warning(knowledge: AttachedKnowledge) -> bool:
    target = knowledge.target
    return target.type in _WARNING_TYPES and not target.is_outdated and knowledge.state != "gone"


def _describe(knowledge: AttachedKnowledge) -> str:
    target = knowledge.target
    name = knowledge.located.symbol.name
    source = f" from teammate {target.author}" if target.author else ""
    about = f" about {name}" if name else ""
    remark = _STATE_REMARKS.get(knowledge.state, "")
    return f"a {target.type}{source}{about}{remark}: {to_json(one_line(target.summary))}"
