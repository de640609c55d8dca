"""Hashes a Python file and lists what it may load, without running it."""

import ast
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from msbench.engine.study import digest

_IMPORT_FUNCTIONS = {"import_module", "__import__", "run_module"}
_MODULE_LISTERS = {"iter_modules", "walk_packages"}
_FILE_FINDERS = {"__file__", "resources", "get_data"}


class ParsedModule(NamedTuple):
    """`digest` ignores comments, docstrings, layout and the `__main__` block.

    `imports` are dotted names, with leading dots if relative; the last part may be an attribute.
    `file_names` are the strings that may name files near this one.
    """

    digest: str
    imports: frozenset[str] = frozenset()
    computes_imports: bool = False
    file_names: Sequence[str] = ()


class _StripDocstringsAndMain(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        return node.orelse if ast.unparse(node.test) == "__name__ == '__main__'" else node


def _fields(node: object) -> object:
    """Like `ast.dump`, less the empty fields, which differ between versions of Python."""
    if isinstance(node, ast.AST):
        fields = {k: _fields(v) for k, v in ast.iter_fields(node) if v is not None and v != []}
        if not fields.get("is_lazy"):  # Python 3.15 gives every import this field.
            fields.pop("is_lazy", None)
        return type(node).__name__, fields
    return [*map(_fields, node)] if isinstance(node, list) else node


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


@lru_cache(4096)
def parse_module(content: bytes) -> ParsedModule:
    try:
        tree = _StripDocstringsAndMain().visit(ast.parse(content))
        hashed = digest(repr(_fields(tree)).encode())
    except (SyntaxError, ValueError, RecursionError):  # Importing the module will report the error.
        return ParsedModule(digest(content))
    names = set(map(_name, ast.walk(tree)))
    imports, strings = set[str](), set[str]()
    computes_imports = not names.isdisjoint(_MODULE_LISTERS)
    for node in ast.walk(tree):
        match node:
            case ast.Import(aliases):
                imports.update(alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                package = "." * level + (f"{module}." if module else "")
                imports.update(package + alias.name for alias in aliases)
                names.update((module or "").split("."))
            case ast.Call(call, [ast.Constant(str(name)), *_]) if _name(call) in _IMPORT_FUNCTIONS:
                imports.add(name)
            case ast.Call(call) if _name(call) in _IMPORT_FUNCTIONS:
                computes_imports = True
            case ast.Constant(str(string)) if string.strip("./"):
                strings.add(string)
    if names.isdisjoint(_FILE_FINDERS):  # Such a module can still run a Python file by its path.
        strings = {string for string in strings if string.endswith(".py")}
    return ParsedModule(hashed, frozenset(imports), computes_imports, sorted(strings))
