"""A digest of Python source that ignores comments, docstrings, messages and formatting."""

import ast
from collections.abc import Iterator
from importlib.util import resolve_name

from lucflow.core.files import compute_fingerprint


def _has_no_effect(node: ast.AST) -> bool:
    """Match a docstring, a TYPE_CHECKING block, a log call, or an error's class or factory."""
    match node:
        case ast.Expr(ast.Constant()) | ast.If(ast.Name("TYPE_CHECKING"), orelse=[]):
            return True
        case ast.Expr(ast.Call(ast.Attribute(ast.Name("log")))):
            return True
        case ast.FunctionDef(returns=ast.Name(name)) | ast.ClassDef(bases=[ast.Name(name)]):
            return name.endswith("Error")
    return False


def _iter_tokens(node: ast.AST, imports: list[ast.Import | ast.ImportFrom]) -> Iterator[str]:
    """Serialise the syntax tree under `node`, and append its import statements to `imports`."""
    yield type(node).__name__
    match node:
        case ast.Raise(ast.Call(error)):
            yield from _iter_tokens(error, imports)
            return
        case ast.Constant(value):
            yield ascii(value)
            return
        case ast.Import() | ast.ImportFrom():
            imports.append(node)
    for name, field in ast.iter_fields(node):
        # A field that a later Python adds is empty in code that an earlier one can run.
        if field is not None and field != []:
            yield name
            for child in field if isinstance(field, list) else [field]:
                if not isinstance(child, ast.AST):
                    yield ascii(child)
                elif not _has_no_effect(child):
                    yield from _iter_tokens(child, imports)
    yield "end"


def parse_source(source: bytes, package: str) -> tuple[str, list[str]]:
    """Return the digest of `source`, and the modules that it may import."""
    statements: list[ast.Import | ast.ImportFrom] = []
    code = " ".join(_iter_tokens(ast.parse(source), statements))
    imports = set()
    for node in statements:
        if isinstance(node, ast.ImportFrom):
            origin = resolve_name("." * node.level + (node.module or ""), package)
            imports |= {origin, *(f"{origin}.{alias.name}" for alias in node.names)}
        else:
            imports |= {alias.name for alias in node.names}
    return compute_fingerprint(code), sorted(imports)
