"""What a tool is, and what it is given."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jsonschema import Draft202012Validator
from jsonschema.exceptions import best_match

from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller
from agent_memory.store.context import StoreContext

Arguments = dict[str, Any]


@dataclass(frozen=True)
class ToolContext:
    """Where one call is answered."""

    store: StoreContext
    caller: Caller
    seen: dict[str, int] = field(default_factory=dict)  # versions that this client has read, by id
    sees_memory: bool = True  # a remote client may have been granted work alone


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    parameters: dict[str, dict[str, Any]]
    run: Callable[[ToolContext, Arguments], str]
    required: tuple[str, ...] = ()
    read_only: bool = False
    may_be_empty: tuple[str, ...] = ()  # arguments in which "" means something
    checks_itself: bool = False  # its arguments, with errors of its own

    @property
    def schema(self) -> dict[str, Any]:
        required = {"required": list(self.required)} if self.required else {}
        return {"type": "object", "properties": self.parameters, **required}

    def checked(self, given: Arguments) -> Arguments:
        if self.checks_itself:
            return given
        # Models often fill an option that they do not want with null or "".
        arguments = {
            name: value
            for name, value in given.items()
            if value is not None and (value != "" or name in self.may_be_empty)
        }
        if unknown := sorted(arguments.keys() - self.parameters.keys()):
            raise UserError(
                f"No argument {unknown[0][:40]!r}. There are: {', '.join(self.parameters)}."
            )
        if error := best_match(Draft202012Validator(self.schema).iter_errors(arguments)):
            raise UserError(": ".join([*map(str, error.path), error.message[-200:]]))
        return arguments


def needed(arguments: Arguments, verb: str, *names: str) -> list[Any]:
    """Those without which one of a tool's commands or actions cannot be done."""
    if missing := [name for name in names if name not in arguments]:
        raise UserError(f"`{verb}` needs {' and '.join(missing)}.")
    return [arguments[name] for name in names]


def text(description: str | None = None) -> dict[str, Any]:
    return {"type": "string"} | ({"description": description} if description else {})


def texts(description: str | None = None) -> dict[str, Any]:
    return text(description) | {"type": "array", "items": text()}
