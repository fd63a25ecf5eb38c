"""The viewer's pages that list and show memories. `memory_forms.py` has those that change them."""

from contextlib import AbstractContextManager
from itertools import groupby

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response

from agent_memory.app.memory import MemoryAccess, open_memory
from agent_memory.memory.markdown import front_matter
from agent_memory.memory.model import TYPES, Memory, Version, names_a_memory
from agent_memory.server.viewer.access import caller, with_store
from agent_memory.server.viewer.pages import Choice, number, parameter, project_choices, show
from agent_memory.store.context import StoreContext

MEMORIES_PER_PAGE = 100
VERSIONS_PER_PAGE = 20

Change = tuple[Version, Version | None]  # a version, and the one before it


@with_store
def listing(request: Request, store: StoreContext) -> Response:
    """Show a page of memories, grouped by project, with the pinned ones first."""
    with open_for(request, store) as access:
        memories = access.memories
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
        in_conflict=[memory for memory in (*living, *deleted) if memory.conflict],
        team_notice=access.notice,
        pages=(skip, MEMORIES_PER_PAGE, len(found)),
        is_empty=not (living or deleted),
        projects=project_choices(memory.project for memory in (*living, *deleted)),
        types=[Choice(each, each.capitalize()) for each in (*TYPES, "deleted")],
    )


@with_store
def read(request: Request, store: StoreContext) -> Response:
    """Show one memory with its links, or both sides of its conflict."""
    with open_for(request, store) as access:
        return show_memory(request, access, find(request, access))


@with_store
def history(request: Request, store: StoreContext) -> Response:
    """Show a page of a memory's versions, newest first, each with the one before it."""
    with open_for(request, store) as access:
        memory = find(request, access)
        changes = changes_after(access, memory, 0)[::-1]
        skip = number(parameter(request, "skip"), 0)
        return show_tab(
            request,
            access,
            memory,
            "memory_history.html",
            changes=changes[skip : skip + VERSIONS_PER_PAGE],
            latest=changes[0][0],
            pages=(skip, VERSIONS_PER_PAGE, len(changes)),
        )


def show_memory(
    request: Request, access: MemoryAccess, memory: Memory, status: int = 200, **refusal: object
) -> Response:
    """Render a memory's page. After a refused change, `refusal` has what to say about that."""
    memories = access.memories
    latest = memories.version(memory.id, memory.version)
    fields, body = front_matter(latest.text)
    return show_tab(
        request,
        access,
        memory,
        "memory.html",
        status,
        latest=latest,
        fields=fields,
        body=body,
        cited=[each.target for each in latest.links if each.relation == "cites"],
        linked=[
            (each.relation, other)
            for each in latest.links
            if each.relation != "cites" and (other := memories.lookup(each.target))
        ],
        link_status=memories.link_statuses([memory])[memory.id],
        stays_local=access.stays_local(memory),
        **refusal,
    )


def show_tab(
    request: Request,
    access: MemoryAccess,
    memory: Memory | None,
    template: str,
    status: int = 200,
    **context: object,
) -> Response:
    """Render a template that extends `memory_frame.html`. A new memory is None."""
    shared: dict[str, object] = {
        "memory": memory,
        "team_notice": access.notice,
        "others": access.view_conflicts(memory) if memory else [],
        "restored_name": memory and access.memories.name_if_taken(memory),
        "problem": None,
        "missed": [],
    }
    return show(request, access.memories.store, template, status, **shared | context)


def changes_after(access: MemoryAccess, memory: Memory, version: int) -> list[Change]:
    """Return a memory's changes after one of its versions, oldest first."""
    versions = access.memories.history(memory.id)
    return list(zip(versions, [None, *versions], strict=False))[version:]


def open_for(request: Request, store: StoreContext) -> AbstractContextManager[MemoryAccess]:
    """Fetch the team's memories, and open them for the signed-in person."""
    return open_memory(store, lambda: caller(request))


def lookup(request: Request, access: MemoryAccess) -> Memory | None:
    """Return the memory that the address names, even if it is deleted, or None."""
    id = request.path_params["id"]
    return access.memories.lookup(id, deleted=True) if names_a_memory(id) else None


def find(request: Request, access: MemoryAccess) -> Memory:
    """Return the memory that the address names, even if it is deleted, or raise a 404."""
    if memory := lookup(request, access):
        return memory
    raise HTTPException(404, "No memory has that id. It may have been forgotten.")
