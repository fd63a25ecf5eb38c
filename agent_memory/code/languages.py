"""The languages whose symbols are read, each as a tree-sitter package and a query.

A query captures a definition as its kind, or as `@scope` if it only holds others, with its `@name`
and perhaps its `@owner`. If two patterns capture the same name, the first counts.
"""

from typing import NamedTuple


class Grammar(NamedTuple):
    """How to load one language's parser, and the query that finds its definitions."""

    name: str
    module: str
    query: str
    loader: str = "language"


_PYTHON = """
(function_definition name: (_) @name) @function
(class_definition name: (_) @name) @class
(module (expression_statement (assignment left: (identifier) @name) @variable))
(comment) @comment (string_content) @string (block) @block
(decorator (call function: (attribute)) @route)
(call function: (attribute attribute: (_) @_verb (#match? @_verb "^add_(url_rule|api_route)$"))
  ) @route
(call arguments: (_ (keyword_argument name: (_) @_key (#match? @_key "^(url_)?prefix$")))) @mount
"""

_FUNCTION = "[(arrow_function) (function_expression) (generator_function)]"
_ECMASCRIPT = f"""
(function_declaration name: (_) @name) @function
(generator_function_declaration name: (_) @name) @function
(method_definition name: (_) @name) @function
(class_declaration name: (_) @name) @class
(variable_declarator name: (identifier) @name value: {_FUNCTION} @function)
(variable_declarator name: (identifier) @name value: (class) @class)
(pair key: (property_identifier) @name value: {_FUNCTION} @function)
(assignment_expression
  left: (member_expression object: (_) @owner property: (_) @name) right: {_FUNCTION} @function)
(assignment_expression right: (class name: (_) @name) @class)
(program (_ (variable_declarator name: (identifier) @name) @variable))
(export_statement (_ (variable_declarator name: (identifier) @name) @variable))
(comment) @comment (string_fragment) @string
(call_expression function: (member_expression property: (_) @_verb
  (#match? @_verb "^(get|post|put|patch|delete|head|options|all)$"))) @route
(call_expression function: (member_expression property: (_) @_verb (#eq? @_verb "use"))) @mount
"""
_JAVASCRIPT = f"{_ECMASCRIPT} (field_definition property: (_) @name value: {_FUNCTION} @function)"
_TYPESCRIPT = f"""{_ECMASCRIPT}
(public_field_definition name: (_) @name value: {_FUNCTION} @function)
(abstract_method_signature name: (_) @name) @function
(interface_body (method_signature name: (_) @name) @function)
(abstract_class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @class
(type_alias_declaration name: (_) @name) @class
(enum_declaration name: (_) @name) @class
(internal_module name: (_) @name) @scope
"""

_GO = """
(function_declaration name: (_) @name) @function
(method_declaration receiver: (_ (_ type: (_) @owner)) name: (_) @name) @function
(method_elem name: (_) @name) @function
(type_spec name: (_) @name) @class
(type_alias name: (_) @name) @class
(source_file (const_declaration (const_spec name: (identifier) @name) @variable))
(source_file (var_declaration (var_spec name: (identifier) @name) @variable))
(source_file (var_declaration (_ (var_spec name: (identifier) @name) @variable)))
(comment) @comment [(interpreted_string_literal_content) (raw_string_literal_content)] @string
"""

_RUST = """
(function_item name: (_) @name) @function
(function_signature_item name: (_) @name) @function
(macro_definition name: (_) @name) @function
(struct_item name: (_) @name) @class
(enum_item name: (_) @name) @class
(union_item name: (_) @name) @class
(trait_item name: (_) @name) @class
(type_item name: (_) @name) @class
(const_item name: (_) @name) @variable
(static_item name: (_) @name) @variable
(impl_item type: (_) @name) @scope
(mod_item name: (_) @name) @scope
[(line_comment) (block_comment)] @comment (string_content) @string
"""

_JAVA = """
(method_declaration name: (_) @name) @function
(constructor_declaration name: (_) @name) @function
(class_declaration name: (_) @name) @class
(interface_declaration name: (_) @name) @class
(enum_declaration name: (_) @name) @class
(record_declaration name: (_) @name) @class
(annotation_type_declaration name: (_) @name) @class
(field_declaration (modifiers "static") declarator: (_ name: (_) @name) @variable)
[(line_comment) (block_comment)] @comment (string_fragment) @string
"""

_SUFFIXES = {
    Grammar("python", "tree_sitter_python", _PYTHON): "py pyi",
    Grammar("javascript", "tree_sitter_javascript", _JAVASCRIPT): "js jsx mjs cjs",
    Grammar("ts", "tree_sitter_typescript", _TYPESCRIPT, "language_typescript"): "ts mts cts",
    Grammar("tsx", "tree_sitter_typescript", _TYPESCRIPT, "language_tsx"): "tsx",
    Grammar("go", "tree_sitter_go", _GO): "go",
    Grammar("rust", "tree_sitter_rust", _RUST): "rs",
    Grammar("java", "tree_sitter_java", _JAVA): "java",
}
_GRAMMARS = {suffix: grammar for grammar, each in _SUFFIXES.items() for suffix in each.split()}
NAMES = "Python, JavaScript, TypeScript, Go, Rust and Java"


def grammar_of(path: str) -> Grammar | None:
    """Return the grammar for a file's suffix, or None if its language is not parsed."""
    _, dot, suffix = path.rpartition(".")
    return _GRAMMARS.get(suffix) if dot else None
