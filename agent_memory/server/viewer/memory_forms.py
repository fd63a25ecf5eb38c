"""The viewer's forms that write, edit, pin, delete and restore memories, and resolve conflicts.

A refused form gets its own page back, with the reason and all that was typed.
"""

from typing import NamedTuple

from starlette.datastructures import FormData
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response

from agent_memory.app import work
from agent_memory.app.memory import MemoryAccess
from agent_memory.core.errors import UserError
from agent_memory.memory.model import TYPES, Memory, Type
from agent_memory.server.errors import explain
from agent_memory.server.viewer.access import member_request, with_store
from agent_memory.server.viewer.memory import (
    VERSIONS_PER_PAGE,
    changes_after,
    find,
    lookup,
    open_for,
    show_memory,
    show_tab,
)
from agent_memory.server.viewer.pages import link_in, number, parameter, project_choices
from agent_memory.store.context import StoreContext
from agent_memory.team.server.shares import shared_by_caller


class EditorFields(NamedTuple):
    """What the editor's form holds."""

    text: str = ""
    type: Type | None = None
    version: int = 0  # that the text began from
    project: str = ""
    name: str = ""  # only for a new memory

    @classmethod
    def of(cls, form: FormData, required: tuple[str, ...]) -> "EditorFields":
        if missing := [name for name in required if name not in form]:
            raise HTTPException(400, f"This form needs the field `{missing[0]}`.")
        return cls(
            text=str(form.get("text", "")),
            type=next((each for each in TYPES if each == form.get("type")), None),
            version=number(form.get("version"), 0),
            project=str(form.get("project", "")),
            name=str(form.get("name", "")).strip(),
        )


@with_store
def new(request: Request, store: StoreContext) -> Response:
    """Show the form for a new memory or, when it is posted, save it."""
    with open_for(request, store) as access:
        if request.method != "POST":
            typed = EditorFields(project=parameter(request, "project") or "")
            return _show_editor(request, access, None, typed)
        typed = EditorFields.of(request.state.form, required=("text", "project"))
        try:
            result = access.add(typed.project, typed.name, typed.text, typed.type)
        except UserError as error:
            status, problem = explain(error, store.home)
            return _show_editor(request, access, None, typed, status, problem=problem)
    return _saved(request, result.memory)


@with_store
def editor(request: Request, store: StoreContext) -> Response:
    """Show the form for editing a memory, with the team's latest text."""
    with open_for(request, store) as access:
        memory = find(request, access)
        text = access.memories.version(memory.id, memory.version).text
        typed = EditorFields(text, memory.type, memory.version)
        return _show_editor(request, access, memory, typed)


@with_store
def save(request: Request, store: StoreContext) -> Response:
    """Save the editor's form."""
    form = request.state.form
    typed = EditorFields.of(form, required=("text", "version"))
    with open_for(request, store) as access:
        try:
            result = access.save_revision(
                request.path_params["id"], typed.text, typed.type, typed.version, _seen(form)
            )
        except UserError as error:
            return _show_refused_edit(request, access, typed, error)
    return _saved(request, result.memory)


@with_store
def change(request: Request, store: StoreContext) -> Response:
    """Pin, unpin, delete or restore a memory, or resolve its conflict, as `action` says."""
    form = request.state.form
    with open_for(request, store) as access:
        memory = find(request, access)
        version = number(form.get("version"), memory.version)
        is_restore = form.get("action") == "restore"
        expected = number(form.get("latest"), memory.version) if is_restore else version
        try:
            memory = _apply(request, access, memory, version, expected)
        except UserError as error:
            status, problem = explain(error, store.home)
            memory = find(request, access)
            missed = changes_after(access, memory, expected)[-VERSIONS_PER_PAGE:]
            return show_memory(
                request,
                access,
                memory,
                409 if missed else status,
                problem=problem,
                missed=missed,
                restoring=version if is_restore else None,
            )
    return RedirectResponse(link_in(request, "/memory", memory.id), 303)


def _apply(
    request: Request, access: MemoryAccess, memory: Memory, version: int, expected: int
) -> Memory:
    """Carry out the form's action, and return the memory to show next."""
    form = request.state.form
    match form.get("action"):
        case "pin" | "unpin" if request.state.principal.member:
            advice = "A pin is one machine's. Run `agent-memory memory pin` there."
            raise UserError(advice, "forbidden")
        case "pin" | "unpin" as action:
            return access.pin(memory.id, action == "pin", expected).memory
        case "delete":
            return access.delete(memory.id, expected).memory
        case "restore":
            return access.restore(memory.id, version, expected).memory
        case "keep_mine" | "take_theirs" as action:
            access.check_seen(memory, expected, _seen(form))
            resolve = access.keep_mine if action == "keep_mine" else access.take_theirs
            return resolve(memory).memory
    raise UserError("The action is pin, unpin, delete, restore, keep_mine or take_theirs.")


def _show_refused_edit(
    request: Request, access: MemoryAccess, typed: EditorFields, error: UserError
) -> Response:
    """Show the editor again, with any change that was made since it was opened."""
    memory = lookup(request, access)
    if not memory:
        problem = "This memory was removed meanwhile, for good. You can save yours as a new one."
        return _show_editor(request, access, None, typed, 404, problem=problem)
    status, problem = explain(error, access.memories.store.home)
    missed = changes_after(access, memory, typed.version)
    if not missed:
        return _show_editor(request, access, memory, typed, status, problem=problem)
    _, base = missed[0]
    has_chosen_type = typed.type and base and typed.type != base.type
    typed = typed._replace(
        version=memory.version, type=typed.type if has_chosen_type else memory.type
    )
    return _show_editor(request, access, memory, typed, 409, missed=missed[-VERSIONS_PER_PAGE:])


def _show_editor(
    request: Request,
    access: MemoryAccess,
    memory: Memory | None,
    typed: EditorFields,
    status: int = 200,
    **refusal: object,
) -> Response:
    projects = [] if memory else [typed.project, *_projects(request, access.memories.store)]
    context = {"typed": typed, "types": TYPES, "projects": project_choices(projects), **refusal}
    return show_tab(request, access, memory, "memory_editor.html", status, **context)


def _projects(request: Request, store: StoreContext) -> list[str | None]:
    """Return the projects that a member shares, or for the owner all that the store knows."""
    if call := member_request(request):
        return list(shared_by_caller(call, request.state.space))
    with store.reading() as history:
        return [*work.projects(store), *(project for _, project in history.agents_and_projects())]


def _seen(form: FormData) -> list[str]:
    """Return the stamps of the conflicting texts that the form's page showed."""
    return str(form.get("seen", "")).split()


def _saved(request: Request, memory: Memory) -> Response:
    """Redirect to a memory. The fragment tells `forms.js` to drop its copy of the text."""
    return RedirectResponse(f"{link_in(request, '/memory', memory.id)}#saved", 303)
