"""Names the code behind a cached value, so that a change to that code computes the value again."""

import ast
import hashlib
from collections.abc import Callable, Iterator
from functools import cache
from importlib.metadata import version
from pathlib import Path

ROOT = Path(__file__).parents[2]
DOCUMENTED = ast.Module, ast.ClassDef, ast.FunctionDef


@cache
def code_version(module: str, *libraries: str) -> str:
    """A hash of the libraries' versions, and of a module of ours with the code that it imports.

    Comments, docstrings and layout do not count.
    """
    versions = [_library_version(name) for name in libraries]
    code = [_code_hash(path) for path in sorted(source_files(module, _computes_values))]
    return hashlib.sha256(repr((versions, code)).encode()).hexdigest()


def source_files(module: str, follow: Callable[[str], bool] = lambda _: True) -> set[Path]:
    """The files of a module of ours, and of those that it imports, also inside functions."""
    found: set[Path] = set()
    pending = [module]
    while pending:
        path = ROOT.joinpath(*pending.pop().split(".")).with_suffix(".py")
        if path not in found and path.is_file():
            found.add(path)
            pending += filter(follow, _imported_names(path))
    return found


def _computes_values(module: str) -> bool:
    """Apart from the groups, `core` only carries values about: records, files, threads, errors."""
    return module == "scenepipe.core.groups" or not module.startswith("scenepipe.core.")


_library_version = cache(version)


@cache
def _parsed(path: Path) -> ast.Module:
    return ast.parse(path.read_bytes())


@cache
def _code_hash(path: Path) -> str:
    tree = _parsed(path)
    for node in (tree, *_statements(tree)):
        if isinstance(node, DOCUMENTED) and ast.get_docstring(node):
            del node.body[0]
    return hashlib.sha256(ast.dump(tree, annotate_fields=False).encode()).hexdigest()


def _imported_names(path: Path) -> list[str]:
    """`from a import b` gives `a` and `a.b`: either may be a file."""
    names = []
    for node in _statements(_parsed(path)):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):  # ruff forbids relative imports.
            names += [f"{node.module}", *(f"{node.module}.{alias.name}" for alias in node.names)]
    return [name for name in names if name.startswith("scenepipe.")]


def _statements(node: ast.AST) -> Iterator[ast.AST]:
    """Those that can run. `ast.walk` would spend most of its time in expressions."""
    for child in ast.iter_child_nodes(node):
        for_types = isinstance(child, ast.If) and getattr(child.test, "id", "") == "TYPE_CHECKING"
        if not isinstance(child, ast.expr) and not for_types:
            yield child
            yield from _statements(child)
