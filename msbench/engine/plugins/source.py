"""What a Python file means and what it may load, read without running it."""

import ast
from dataclasses import dataclass
from functools import lru_cache

from msbench.engine.study import digest

_IMPORTERS = {"import_module", "__import__", "run_module"}
_BROWSERS = {"iter_modules", "walk_packages"}
_FILE_FINDERS = {"__file__", "resources", "get_data"}


@dataclass(frozen=True)
class Source:
    """`meaning` is a hash that comments, docstrings and layout leave alone.

    `imports` are dotted names, with leading dots if relative; the last part may be an attribute.
    `texts` are the strings that may name files beside this one.
    """

    meaning: str
    imports: frozenset[str] = frozenset()
    computes_imports: bool = False
    texts: frozenset[str] = frozenset()


class _WithoutInert(ast.NodeTransformer):
    def visit_Expr(self, node: ast.Expr) -> ast.AST | None:
        return None if isinstance(node.value, ast.Constant) else self.generic_visit(node)

    def visit_If(self, node: ast.If) -> ast.AST | list[ast.stmt]:
        self.generic_visit(node)
        is_main = isinstance(node.test, ast.Compare) and (
            ast.unparse(node.test) == "__name__ == '__main__'"
        )
        return node.orelse if is_main else node


def _fields(node: object) -> object:
    """Like `ast.dump`, less the empty fields, which differ between versions of Python."""
    if isinstance(node, ast.AST):
        fields = {k: _fields(v) for k, v in ast.iter_fields(node) if v is not None and v != []}
        return type(node).__name__, fields
    return [*map(_fields, node)] if isinstance(node, list) else node


def _name(node: ast.AST) -> str:
    return getattr(node, "id", None) or getattr(node, "attr", "")


@lru_cache(4096)
def read_source(content: bytes) -> Source:
    try:
        tree = _WithoutInert().visit(ast.parse(content))
        meaning = digest(repr(_fields(tree)).encode())
    except (SyntaxError, ValueError, RecursionError):  # Importing it, if anything does, says why.
        return Source(digest(content))
    nodes = list(ast.walk(tree))
    names = set(map(_name, nodes))
    imports: set[str] = set()
    computes_imports = not names.isdisjoint(_BROWSERS)
    for node in nodes:
        match node:
            case ast.Import(aliases):
                imports.update(alias.name for alias in aliases)
            case ast.ImportFrom(module, aliases, level):
                package = "." * level + (f"{module}." if module else "")
                imports.update(package + alias.name for alias in aliases)
                names.update((module or "").split("."))
            case ast.Call(function, [ast.Constant(str(module)), *_]) if (
                _name(function) in _IMPORTERS
            ):
                imports.add(module)
            case ast.Call(function) if _name(function) in _IMPORTERS:
                computes_imports = True
    texts = {n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)}
    if names.isdisjoint(_FILE_FINDERS):
        texts = {text for text in texts if text.endswith(".py")}
    return Source(meaning, frozenset(imports), computes_imports, frozenset(texts))
