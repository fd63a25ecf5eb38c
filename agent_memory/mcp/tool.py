"""The definition of an MCP tool, the context that it runs in, and helpers for its schema."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from agent_memory.core.errors import UserError
from agent_memory.store.caller import Caller

if TYPE_CHECKING:
    from agent_memory.store.context import StoreContext

Arguments = dict[str, Any]

MAX_REPLY_BYTES = 49_000  # Claude Code moves a reply of 50,000 characters to a file
_CUT = "\nThis reply was too long, and is cut here. Ask for less."
_TYPES = {"string": str, "integer": int, "boolean": bool, "array": list, "object": dict}
_PLAIN_KEYWORDS = {
    "type",
    "description",
    "default",
    "enum",
    "minimum",
    "maximum",
    "items",
    "properties",
    "required",
}


class ToolCall(NamedTuple):
    """A client's call of a tool."""

    name: str
    arguments: Arguments
    meta: Mapping[str, object] | None = None
    roots: Sequence[str] = ()  # the folders that the client says it has open


class Reply(NamedTuple):
    """What a call is answered with."""

    text: str
    is_error: bool


@dataclass(frozen=True)
class ToolContext:
    """The store and the caller for one tool call."""

    store: "StoreContext"
    caller: Caller
    seen: dict[str, int] = field(default_factory=dict)  # versions that this client has read, by id
    sees_memory: bool = True  # a remote client may have been granted work alone


@dataclass(frozen=True)
class Tool:
    """An MCP tool: its JSON schema, and the function that answers it with text."""

    name: str
    description: str
    parameters: dict[str, dict[str, Any]]
    run: Callable[[ToolContext, Arguments], str]
    required: tuple[str, ...] = ()
    read_only: bool = False
    destructive: bool = False  # some call deletes or replaces something
    synonyms: Mapping[str, str] = field(default_factory=dict)  # unlisted names of parameters
    may_be_empty: tuple[str, ...] = ()  # arguments in which "" means something
    checks_itself: bool = False  # `run` validates the arguments, and has its own errors

    @property
    def schema(self) -> dict[str, Any]:
        required = {"required": list(self.required)} if self.required else {}
        return {"type": "object", "properties": self.parameters, **required}

    @property
    def listing(self) -> dict[str, Any]:
        """The tool as JSON, as `tools/list` gives it."""
        hints = {"readOnlyHint": True} if self.read_only else {"destructiveHint": self.destructive}
        return {
            "name": self.name,
            "description": self.description,
            "inputSchema": self.schema,
            "annotations": hints | {"openWorldHint": False},
        }

    def validate(self, given: Arguments) -> Arguments:
        """Validate the arguments against the schema, and return those that are not empty."""
        if self.checks_itself:
            return given
        # Models often fill an option that they do not want with null or "".
        arguments = {
            self.synonyms.get(name, name): value
            for name, value in given.items()
            if value is not None and (value != "" or name in self.may_be_empty)
        }
        if unknown := sorted(arguments.keys() - self.parameters.keys()):
            raise UserError(
                f"No argument {unknown[0][:40]!r}. There are: {', '.join(self.parameters)}."
            )
        if plainly_fits(arguments, self.schema):
            return arguments
        from jsonschema import Draft202012Validator  # it takes 4 MB, and most servers never need it
        from jsonschema.exceptions import best_match

        if error := best_match(Draft202012Validator(self.schema).iter_errors(arguments)):
            raise UserError(": ".join([*map(str, error.path), error.message[-200:]]))
        return arguments


def plainly_fits(value: Any, schema: Mapping[str, Any]) -> bool:
    """Return whether a value is surely valid. If not, jsonschema decides, and says why."""
    if not (
        schema.keys() <= _PLAIN_KEYWORDS and type(value) is _TYPES.get(str(schema.get("type")))
    ):
        return False
    if value not in schema.get("enum", [value]):
        return False
    if isinstance(value, int):
        return bool(schema.get("minimum", value) <= value <= schema.get("maximum", value))
    if isinstance(value, list):
        return all(plainly_fits(each, schema.get("items", {})) for each in value)
    if isinstance(value, dict):
        properties = schema.get("properties", {})
        return value.keys() >= set(schema.get("required", ())) and all(
            plainly_fits(each, properties.get(name, {})) for name, each in value.items()
        )
    return True


def within_limit(reply: str) -> str:
    """Return a reply, cut to MAX_REPLY_BYTES. Tools page their replies, so this is rarely met."""
    encoded = reply.encode(errors="replace")
    if len(encoded) <= MAX_REPLY_BYTES:
        return reply
    return encoded[: MAX_REPLY_BYTES - len(_CUT)].decode(errors="ignore") + _CUT


def required_arguments(arguments: Arguments, verb: str, *names: str) -> list[Any]:
    """Return the values of the arguments that a command or action needs, or raise UserError."""
    if missing := [name for name in names if name not in arguments]:
        raise UserError(f"`{verb}` needs {' and '.join(missing)}.")
    return [arguments[name] for name in names]


def text(description: str | None = None) -> dict[str, Any]:
    """Return the JSON schema of a string."""
    return {"type": "string"} | ({"description": description} if description else {})


def texts(description: str | None = None) -> dict[str, Any]:
    """Return the JSON schema of a list of strings."""
    return text(description) | {"type": "array", "items": text()}
