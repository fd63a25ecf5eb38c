"""The viewer's pages for listing, reading, editing, pinning, deleting and restoring memories."""

from contextlib import AbstractContextManager
from itertools import groupby

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from agent_memory.app.memory import MemoryAccess, open_memory
from agent_memory.core.errors import UserError
from agent_memory.memory.markdown import front_matter
from agent_memory.memory.model import TYPES, Memory, names_a_memory
from agent_memory.memory.service import Memories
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
    """Show a page of memories, grouped by project, with the pinned ones first."""
    memories = Memories(store, caller(request))
    living = memories.under()
    deleted = memories.under(deleted=True)
    project = parameter(request, "project")
    kind = parameter(request, "type")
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
        groups=[(name, list(group)) for name, group in groupby(shown, lambda m: m.project)],
        link_statuses=memories.link_statuses(shown),
        pages=(skip, MEMORIES_PER_PAGE, len(found)),
        is_empty=not (living or deleted),
        projects=project_choices(memory.project for memory in (*living, *deleted)),
        types=[Choice(each, each.capitalize()) for each in (*TYPES, "deleted")],
    )


@with_store
def read(request: Request, store: StoreContext) -> Response:
    """Show one memory with its links."""
    memories = Memories(store, caller(request))
    memory = _find(request, memories)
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
        link_status=memories.link_statuses([memory])[memory.id],
    )


@with_store
def history(request: Request, store: StoreContext) -> Response:
    """Show a page of a memory's versions, newest first, each with the one before it."""
    memories = Memories(store, caller(request))
    memory = _find(request, memories)
    versions = memories.history(memory.id)
    skip = number(parameter(request, "skip"), 0)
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
    """Show the form for editing a memory, with the team's latest text."""
    with _open_memory(request, store) as access:
        content = access.memories.read(_find(request, access.memories).id)
    return _show_editor(request, store, content.memory, content.text, content.memory.type)


@with_store
def save(request: Request, store: StoreContext) -> Response:
    """Save the editor's form. If that is refused, show the form again with the typed text."""
    form = request.state.form
    id = request.path_params["id"]
    if "text" not in form or "version" not in form:
        raise HTTPException(400, "A form needs `text` and `version` to change a memory.")
    text = str(form["text"])
    base = number(form["version"], 0)
    kind = next((each for each in TYPES if each == form.get("type")), None)
    with _open_memory(request, store) as access:
        try:
            access.save_revision(id, text, kind, base)
        except UserError as error:
            memories = access.memories
            memory = memories.lookup(id)
            if memory and error.code == "version_conflict":
                missed = memories.version(id, base).text, memories.version(id, memory.version).text
                return _show_editor(request, store, memory, text, kind, 409, missed=missed)
            problem = str(error) if memory else "This memory was removed meanwhile. Copy your text."
            unchanged = memory and memory._replace(version=base)
            return _show_editor(request, store, unchanged, text, kind, 400, problem=problem)
    return RedirectResponse(link_in(request, "/memory", id), 303)


@with_store
def change(request: Request, store: StoreContext) -> Response:
    """Pin, unpin, delete or restore a memory, as the form's `action` says."""
    form = request.state.form
    with _open_memory(request, store) as access:
        memory = _find(request, access.memories)
        version = number(form.get("version"), memory.version)
        match form.get("action"):
            case "pin" | "unpin" if request.state.principal.member:
                advice = "A pin is one machine's. Run `agent-memory memory pin` there."
                raise HTTPException(403, advice)
            case "pin" | "unpin" as action:
                access.pin(memory.id, action == "pin", expected=version)
            case "delete":
                access.delete(memory.id, expected=version)
            case "restore":
                access.restore(memory.id, version)
            case _:
                raise HTTPException(400, "The action is pin, unpin, delete or restore.")
    return RedirectResponse(link_in(request, "/memory", memory.id), 303)


def _open_memory(request: Request, store: StoreContext) -> AbstractContextManager[MemoryAccess]:
    return open_memory(store, lambda: caller(request))


def _find(request: Request, memories: Memories) -> Memory:
    """Return the memory that the address names, even if it is deleted, or raise a 404."""
    id = request.path_params["id"]
    memory = memories.lookup(id, deleted=True) if names_a_memory(id) else None
    if not memory:
        raise HTTPException(404, "No memory has that id. It may have been forgotten.")
    return memory


def _show_editor(
    request: Request,
    store: StoreContext,
    memory: Memory | None,
    text: str,
    kind: str | None,
    status: int = 200,
    **details: object,
) -> Response:
    shown = {"memory": memory, "text": text, "kind": kind, "types": TYPES, **details}
    return show(request, store, "memory_editor.html", status, **shown)
