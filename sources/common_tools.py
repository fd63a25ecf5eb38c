"""Describes the operations that most agents have a tool for, so that a call can change agents."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, NamedTuple

from pipeline.calls import ToolCall

# The values that each takes are: a command; a path; a path and its content; a path, old and new.
OperationKind = Literal["run", "read", "write", "edit"]


class Operation(NamedTuple):
    """What a call did, in no agent's words."""

    kind: OperationKind
    values: tuple[str, ...]


# An agent's tool for each operation: its name, and then the argument for each value.
ToolTable = Mapping[OperationKind, tuple[str, ...]]

# With one of these, a call did more than the operation says, or read only a part of its file.
_CHANGES_MEANING = (
    "allow_multiple", "end_line", "limit", "offset", "replace_all", "replaceAll", "start_line",
    "view_range",
)  # fmt: skip


def as_operation(call: ToolCall, tables: Iterable[ToolTable]) -> Operation | None:
    """Return what a call did, if it is of a tool in one of the tables."""
    given: dict[str, Any] = call.arguments if isinstance(call.arguments, dict) else {}
    if any(map(given.get, _CHANGES_MEANING)):
        return None
    for table in tables:
        for kind, (tool, *names) in table.items():
            if tool == call.tool and all(isinstance(given.get(name), str) for name in names):
                return Operation(kind, tuple(given[name] for name in names))
    return None


def as_call(operation: Operation, table: ToolTable) -> ToolCall | None:
    """Return the call for an operation, if the table has a tool for it."""
    if operation.kind not in table:
        return None
    tool, *names = table[operation.kind]
    return ToolCall(tool, dict(zip(names, operation.values, strict=True)))
