"""The HTTP routes of FastAPI, Flask and Express. A prefix counts if the same file gives it."""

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
    name: str
    call: Node
    handler: Node


def routes(calls: list[Node], mounts: list[Node]) -> Iterator[Route]:
    prefixes = _prefixes(mounts)
    for call in calls:
        for method, router, path, handler in (_python if call.type == "call" else _express)(call):
            prefix = prefixes.get(router, "")
            whole = prefix + path if path != "/" or call.type == "call" else prefix
            yield Route(f"{method} {whole or '/'}", call, handler)


def pattern_of(path: str) -> str:
    """The same for `/items/{id}`, `/items/:key/` and `/items/<int:id>`."""
    return _PARAMETER.sub("{}", path).rstrip("/")


def text_of(node: Node | None) -> str:
    return (node.text or b"").decode(errors="replace") if node else ""


def _python(call: Node) -> Iterator[tuple[str, str, str, Node]]:
    function, (positional, named) = call.child_by_field_name("function"), _arguments(call)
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


def _express(call: Node) -> Iterator[tuple[str, str, str, Node]]:
    function, (arguments, _) = call.child_by_field_name("function"), _arguments(call)
    router, path, handler = _field(function, "object"), None, call
    while router and router.type == "call_expression" and path is None:  # .route(path).get(…)
        link = _field(router, "function")
        if text_of(_field(link, "property")) == "route":
            path = _path(next(iter(_arguments(router)[0]), None))
        router, handler = _field(link, "object"), _field(call, "arguments") or call
    if path is None and arguments:
        path, arguments = _path(arguments[0]), arguments[1:]
    if path is None or not arguments or arguments[-1].type in ("object", "string"):
        return
    # A client's `http.post("/items", item)` has the same shape.
    takes_request = len(_children(_field(arguments[-1], "parameters"))) > 1
    if _ROUTER.search(text_of(router)) or (arguments[-1].type in _FUNCTIONS and takes_request):
        yield text_of(_field(function, "property")).upper(), text_of(router), path, handler


def _prefixes(mounts: list[Node]) -> dict[str, str]:
    """By the name of each router."""
    prefixes: dict[str, str] = {}
    for call in mounts:
        positional, named = _arguments(call)
        if call.type != "call":  # app.use("/items", router)
            given, routers = next(iter(positional), None), positional[1:]
        else:
            assigned = _field(call.parent, "left")
            given = named.get("prefix") or named.get("url_prefix")
            routers = [assigned] if assigned else positional[:1]
        if prefix := _path(given):
            for router in map(text_of, routers):
                # Flask's takes the place of the blueprint's own.
                own = "" if "url_prefix" in named else prefixes.get(router, "")
                prefixes[router] = prefix.rstrip("/") + own
    return prefixes


def _arguments(call: Node) -> tuple[list[Node], dict[str, Node | None]]:
    given = _children(call.child_by_field_name("arguments"))
    named = [each for each in given if each.type == "keyword_argument"]
    by_name = {text_of(_field(each, "name")): _field(each, "value") for each in named}
    return [each for each in given if each not in named], by_name


def _path(node: Node | None) -> str | None:
    if not node or node.type not in ("string", "template_string"):
        return None
    path = text_of(node).removeprefix("r").strip("'\"`")
    return path if path[:1] in ("", "/", "*") and "${" not in path else None


def _field(node: Node | None, name: str) -> Node | None:
    return node.child_by_field_name(name) if node else None


def _children(node: Node | None) -> list[Node]:
    return [child for child in node.named_children if not child.is_extra] if node else []
