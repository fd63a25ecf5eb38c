"""Finds the HTTP routes of FastAPI, Flask and Express. Only a prefix in the same file counts."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from tree_sitter import Node

METHODS = ("GET", "POST", "PUT", "PATCH", "DELETE", "HEAD", "OPTIONS", "ALL", "WEBSOCKET")
# True of every file that defines a route, and far quicker than parsing.
MAY_HAVE_ROUTES = re.compile(
    rb"\.(?:%b|\w*route|add_url_rule)\(\s*(?:\w+\s*=\s*)?r?[\"'`][/*\"'`]"
    % "|".join(METHODS).lower().encode()
)

_ANY_METHOD = ("route", "api_route", "add_url_rule", "add_api_route")
_PARAMETER = re.compile(r"\{[^}]*\}|<[^>]*>|:\w+\??")
_ROUTER = re.compile(r"(?:app|router|routes?|server)\d*$|^r$", re.IGNORECASE)
_FUNCTIONS = ("arrow_function", "function_expression")


class Route(NamedTuple):
    """A route's name, such as `GET /items`, with the call that declares it and its handler."""

    name: str
    call: Node
    handler: Node


class _Arguments(NamedTuple):
    """The arguments of a call."""

    positional: list[Node]
    named: dict[str, Node | None]


def routes(calls: list[Node], mounts: list[Node]) -> Iterator[Route]:
    """Yield the routes that these calls declare. `mounts` are calls that may give a prefix."""
    prefixes = _prefixes(mounts)
    for call in calls:
        is_python = call.type == "call"
        declared = _python_routes(call) if is_python else _express_routes(call)
        for method, router, path, handler in declared:
            prefix = prefixes.get(router, "")
            full_path = prefix + path if is_python or path != "/" else prefix
            yield Route(f"{method} {full_path or '/'}", call, handler)


def pattern_of(path: str) -> str:
    """Normalize a path, so that `/items/{id}`, `/items/:key/` and `/items/<int:id>` are equal."""
    return _PARAMETER.sub("{}", path).rstrip("/")


def text_of(node: Node | None) -> str:
    """Return a node's source text, or "" if there is no node."""
    return (node.text or b"").decode(errors="replace") if node else ""


def _python_routes(call: Node) -> Iterator[tuple[str, str, str, Node]]:
    """Yield the method, router, path and handler of each route in a FastAPI or Flask call."""
    function = call.child_by_field_name("function")
    positional, named = _arguments(call)
    verb = text_of(_field(function, "attribute"))
    path = _path(next(iter(positional), None) or named.get("path") or named.get("rule"))
    if verb in _ANY_METHOD:
        methods = re.findall(r"""["'](\w+)["']""", text_of(named.get("methods"))) or ["GET"]
    else:
        methods = [verb]
    decorated = call.parent.parent if call.parent and call.parent.type == "decorator" else None
    for method in map(str.upper, methods):
        if path is not None and method in METHODS:
            handler = _field(decorated, "definition") or call
            yield method, text_of(_field(function, "object")), path, handler


def _express_routes(call: Node) -> Iterator[tuple[str, str, str, Node]]:
    """Yield the method, router, path and handler of the route in an Express call."""
    function = call.child_by_field_name("function")
    arguments = _arguments(call).positional
    router = _field(function, "object")
    path = None
    handler = call
    while router and router.type == "call_expression" and path is None:  # .route(path).get(…)
        link = _field(router, "function")
        if text_of(_field(link, "property")) == "route":
            path = _path(next(iter(_arguments(router).positional), None))
        router = _field(link, "object")
        handler = _field(call, "arguments") or call
    if path is None and arguments:
        path = _path(arguments.pop(0))
    if path is None or not arguments or arguments[-1].type in ("object", "string"):
        return
    # A client's `http.post("/items", item)` has the same shape.
    takes_request = len(_children(_field(arguments[-1], "parameters"))) > 1
    if _ROUTER.search(text_of(router)) or (arguments[-1].type in _FUNCTIONS and takes_request):
        yield text_of(_field(function, "property")).upper(), text_of(router), path, handler


def _prefixes(mounts: list[Node]) -> dict[str, str]:
    """Return each router's path prefix, by the router's name."""
    prefixes: dict[str, str] = {}
    for call in mounts:
        positional, named = _arguments(call)
        if call.type != "call":  # app.use("/items", router)
            prefix_node = next(iter(positional), None)
            routers = positional[1:]
        else:
            assigned = _field(call.parent, "left")
            prefix_node = named.get("prefix") or named.get("url_prefix")
            routers = [assigned] if assigned else positional[:1]
        if prefix := _path(prefix_node):
            for router in map(text_of, routers):
                # Flask's `url_prefix` replaces the blueprint's own.
                own = "" if "url_prefix" in named else prefixes.get(router, "")
                prefixes[router] = prefix.rstrip("/") + own
    return prefixes


def _arguments(call: Node) -> _Arguments:
    arguments = _children(call.child_by_field_name("arguments"))
    keywords = [each for each in arguments if each.type == "keyword_argument"]
    return _Arguments(
        positional=[each for each in arguments if each not in keywords],
        named={text_of(_field(each, "name")): _field(each, "value") for each in keywords},
    )


def _path(node: Node | None) -> str | None:
    if not node or node.type not in ("string", "template_string"):
        return None
    path = text_of(node).removeprefix("r").strip("'\"`")
    return path if path[:1] in ("", "/", "*") and "${" not in path else None


def _field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def _children(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra] if node else []
