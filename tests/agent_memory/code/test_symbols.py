"""The symbols that are read from a file, and the files that are skipped."""

import codecs
from textwrap import dedent

import pytest

from agent_memory.code.symbols import MAX_FILE_BYTES, outline
from tests.agent_memory.code.repos import NOTIFY, SETTLE

SOURCES = {
    "a.py": (
        """
        LIMIT = 3
        class Ledger:
            @overload
            def settle(self, a: int): ...
            async def settle(self, a):
                total = 0
                def step(): pass
        """,
        "variable LIMIT, class Ledger, function Ledger.settle, function Ledger.settle.step",
    ),
    "a.js": (
        """
        const fs = require("fs");
        export const settle = async (a) => a;
        class Ledger { post() {} #undo = () => {} }
        const handlers = { open() {}, close: function () {} };
        Ledger.prototype.audit = function audit() {};
        exports.refund = () => {};
        module.exports = function create() {};
        """,
        "function settle, class Ledger, function Ledger.post, function Ledger.#undo,"
        " variable handlers, function handlers.open, function handlers.close,"
        " function Ledger.audit, function refund, function create",
    ),
    "a.ts": (
        """
        export interface Store { save(a: string): void }
        type Id = string;
        export function settle(a: string): void;
        export function settle(a: unknown) {}
        namespace Tax { export abstract class Rate<T> { abstract apply(): T } }
        """,
        "class Store, function Store.save, class Id, function settle, class Tax.Rate,"
        " function Tax.Rate.apply",
    ),
    "a.tsx": ("export const Row = (p: Props) => <tr>{p.name}</tr>;", "function Row"),
    "a.go": (
        """
        package shop
        const Limit = 3
        type Ledger[T any] struct{}
        func (l *Ledger[T]) Settle() {}
        func New() {}
        """,
        "variable Limit, class Ledger, function Ledger.Settle, function New",
    ),
    "a.rs": (
        """
        struct Ledger<T>(T);
        impl<T> Post for &mut shop::Ledger<T> { fn settle(&self) {} }
        trait Post { fn settle(&self); }
        mod tax { pub fn rate() {} }
        """,
        "class Ledger, function Ledger.settle, class Post, function Post.settle, function tax.rate",
    ),
    "A.java": (
        "class Ledger { Ledger() {} void settle() {} enum Side { DEBIT } }",
        "class Ledger, function Ledger.constructor, function Ledger.settle, class Ledger.Side",
    ),
}
ROUTES = {
    "fast.py": (
        """
        router = APIRouter(prefix="/items")
        @router.get("/{item_id}")
        def read(item_id): ...
        @router.post("")
        def create(): ...
        @mock.patch("shop.tax")
        def test(): ...
        app.include_router(router, prefix="/v1")
        """,
        ["GET /v1/items/{item_id}", "POST /v1/items"],
    ),
    "flask.py": (
        """
        bp = Blueprint("auth", __name__, url_prefix="/auth")
        @bp.route("/login", methods=("GET", "POST"))
        def login(): ...
        @app.route("/")
        def index(): ...
        app.add_url_rule("/about", view_func=about)
        """,
        ["GET /auth/login", "POST /auth/login", "GET /", "GET /about"],
    ),
    "express.js": (
        """
        app.get("/health", (req, res) => res.end());
        router.route("/:id").get(read).delete(auth, remove);
        router.post("/", create);
        app.use("/items", router);
        app.get("env");
        axios.post("/items", item);
        """,
        ["GET /health", "GET /items/:id", "DELETE /items/:id", "POST /items"],
    ),
}


def symbols(path, text):
    """Return the symbols in some source, without the one for the file itself."""
    return outline(path, text if isinstance(text, bytes) else dedent(text).encode()).symbols[1:]


@pytest.mark.parametrize("path", SOURCES)
def test_each_language_gives_its_symbols_under_their_owners(path):
    text, expected = SOURCES[path]
    assert ", ".join(f"{each.kind} {each.name}" for each in symbols(path, text)) == expected


@pytest.mark.parametrize("path", ROUTES)
def test_routes_have_their_methods_and_prefixes(path):
    text, expected = ROUTES[path]
    found = [each.name for each in symbols(path, text) if each.kind == "route"]
    assert sorted(found) == sorted(expected)


@pytest.mark.parametrize(
    ("path", "text"),
    [
        ("a.py", f"{SETTLE}\ndef broken(:\n    ]]\n\n{NOTIFY}"),
        ("a.py", f"{SETTLE}\ndef broken(a):\n    return call(a,\n\n{NOTIFY}"),
        ("a.py", f"{SETTLE}\n<<<<<<< HEAD\nx = [1\n=======\n>>>>>>> other\n{NOTIFY}"),
        ("a.js", "function settle() {}\nfunction broken( {\n  if (a {\n\nfunction notify() {}\n"),
        ("a.go", "package a\nfunc settle() {}\nfunc broken() {\n\tif {\n\nfunc notify() {}\n"),
    ],
)
def test_a_file_with_syntax_errors_gives_the_symbols_that_parse(path, text):
    found, problem = outline(path, text.encode())
    assert {"settle", "notify"} <= {each.name for each in found}
    assert problem == "it has syntax errors"


@pytest.mark.parametrize(
    ("content", "why"),
    [
        (b"def a(): pass\n\0", "binary"),
        (b"# Code generated by protoc. DO NOT EDIT.\ndef a(): pass\n", "generated"),
        (b"# @generated\ndef a(): pass\n", "generated"),
        ("def café(): pass\n".encode("latin-1"), "not UTF-8"),
        ("def a(): pass\n".encode("utf-16"), "not UTF-8"),
        (b"a=1;" * 2000, "minified"),
        (b"a = 1\n" * (MAX_FILE_BYTES // 5), "limit of 1 MiB"),
    ],
    ids=["binary", "marked", "tagged", "latin-1", "utf-16", "minified", "large"],
)
def test_a_skipped_file_says_why(content, why):
    found, problem = outline("a.py", content)
    assert not found
    assert why in problem


def test_a_byte_order_mark_and_windows_line_endings_make_no_difference():
    saved = codecs.BOM_UTF8 + SETTLE.replace("\n", "\r\n").encode()
    assert outline("a.py", saved) == outline("a.py", SETTLE.encode())


def test_bare_carriage_returns_end_lines():
    text = "def café():\n    return 'crème'\n" + NOTIFY
    assert outline("a.py", text.replace("\n", "\r").encode()) == outline("a.py", text.encode())


def test_layout_and_comments_are_no_change_but_indentation_that_matters_is():
    def digest(text):
        return symbols("a.py", text)[0].digest

    formatted = SETTLE.replace("(account, entries):", "(\n  account,\n  entries,\n):  # Why.")
    assert digest(formatted) == digest(SETTLE)
    assert digest(SETTLE.replace("    return", "        return")) != digest(SETTLE)


def test_a_secret_leaves_no_trace_in_a_fingerprint():
    one, other = (f'DB_PASSWORD = "{word}"\n'.encode() for word in ("hunter2-Xy7", "swordfish-9Q"))
    assert outline("a.py", one) == outline("a.py", other)
