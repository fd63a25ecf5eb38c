"""Memories as the person sees them: read, edit, pin, delete, and go back to an earlier version."""

from itertools import groupby

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from agent_memory.core.errors import UserError
from agent_memory.memory.markdown import front_matter
from agent_memory.memory.model import TYPES, Memory, names_a_memory
from agent_memory.memory.service import Memories, Metadata
from agent_memory.server.viewer.access import caller, with_store
from agent_memory.server.viewer.pages import (
    Choice,
    link_in,
    number,
    parameter,
    project_choices,
    show,
)
from agent_memory.store.context import StoreContext

MEMORIES_PER_PAGE = 100
VERSIONS_PER_PAGE = 20


@with_store
def listing(request: Request, store: StoreContext) -> Response:
    memories = Memories(store, caller(request))
    living, deleted = memories.under(), memories.under(deleted=True)
    project, kind = parameter(request, "project"), parameter(request, "type")
    found = [
        memory
        for memory in (deleted if kind == "deleted" else living)
        if project in (None, memory.project) and kind in (None, "deleted", memory.type)
    ]
    found.sort(key=lambda memory: (memory.project, not memory.pinned, -memory.at))
    skip = number(parameter(request, "skip"), 0)
    shown = found[skip : skip + MEMORIES_PER_PAGE]
    return show(
        request,
        store,
        "memories.html",
        groups=[(name, list(those)) for name, those in groupby(shown, lambda m: m.project)],
        standings=memories.standings(shown),
        pages=(skip, MEMORIES_PER_PAGE, len(found)),
        is_empty=not (living or deleted),
        projects=project_choices(memory.project for memory in (*living, *deleted)),
        types=[Choice(each, each.capitalize()) for each in (*TYPES, "deleted")],
    )


@with_store
def read(request: Request, store: StoreContext) -> Response:
    memories, memory = _opened(request, store)
    latest = memories.version(memory.id, memory.version)
    fields, body = front_matter(latest.text)
    return show(
        request,
        store,
        "memory.html",
        memory=memory,
        fields=fields,
        body=body,
        cited=[each.target for each in latest.links if each.relation == "cites"],
        linked=[
            (each.relation, other)
            for each in latest.links
            if each.relation != "cites" and (other := memories.lookup(each.target))
        ],
        standing=memories.standings([memory])[memory.id],
    )


@with_store
def history(request: Request, store: StoreContext) -> Response:
    memories, memory = _opened(request, store)
    versions, skip = memories.history(memory.id), number(parameter(request, "skip"), 0)
    changes = list(zip(versions, [None, *versions], strict=False))[::-1]
    return show(
        request,
        store,
        "memory_history.html",
        memory=memory,
        changes=changes[skip : skip + VERSIONS_PER_PAGE],
        latest=versions[-1],
        pages=(skip, VERSIONS_PER_PAGE, len(changes)),
    )


@with_store
def editor(request: Request, store: StoreContext) -> Response:
    memories, memory = _opened(request, store)
    reading = memories.read(memory.id)
    return _editor(request, store, reading.memory, reading.text, reading.memory.type)


@with_store
def save(request: Request, store: StoreContext) -> Response:
    """Whatever goes wrong, the text that was typed comes back in the form."""
    memories, form, id = (
        Memories(store, caller(request)),
        request.state.form,
        request.path_params["id"],
    )
    if "text" not in form or "version" not in form:
        raise HTTPException(400, "A form needs `text` and `version` to change a memory.")
    text, base = str(form["text"]), number(form["version"], 0)
    kind = next((each for each in TYPES if each == form.get("type")), None)
    try:
        # A type that was left as it was gives way to one in the front matter.
        facts = Metadata(None if kind == memories.version(id, base).type else kind)
        memories.edit(id, lambda _: text, facts, expected=base)
    except UserError as error:
        memory = memories.lookup(id)
        if memory and error.code == "version_conflict":
            missed = memories.version(id, base).text, memories.version(id, memory.version).text
            return _editor(request, store, memory, text, kind, 409, missed=missed)
        problem = str(error) if memory else "This memory was removed meanwhile. Copy your text."
        unchanged = memory and memory._replace(version=base)
        return _editor(request, store, unchanged, text, kind, 400, problem=problem)
    return RedirectResponse(link_in(request, "/memory", id), 303)


@with_store
def change(request: Request, store: StoreContext) -> Response:
    (memories, memory), form = _opened(request, store), request.state.form
    version = number(form.get("version"), memory.version)
    match form.get("action"):
        case "pin" | "unpin" if request.state.visitor.member:
            raise HTTPException(403, "A pin is one machine's. Run `agent-memory memory pin` there.")
        case "pin" | "unpin" as action:
            memories.pin(memory.id, action == "pin", expected=version)
        case "delete":
            memories.delete(memory.id, expected=version)
        case "restore":
            memories.restore(memory.id, version)
        case _:
            raise HTTPException(400, "The action is pin, unpin, delete or restore.")
    return RedirectResponse(link_in(request, "/memory", memory.id), 303)


def _opened(request: Request, store: StoreContext) -> tuple[Memories, Memory]:
    memories = Memories(store, caller(request))
    id = request.path_params["id"]
    if names_a_memory(id) and (memory := memories.lookup(id, deleted=True)):
        return memories, memory
    raise HTTPException(404, "No memory has that id. It may have been forgotten.")


def _editor(
    request: Request,
    store: StoreContext,
    memory: Memory | None,
    text: str,
    kind: str | None,
    status: int = 200,
    **trouble: object,
) -> Response:
    shown = {"memory": memory, "text": text, "kind": kind, "types": TYPES, **trouble}
    return show(request, store, "memory_editor.html", status, **shown)
