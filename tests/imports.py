"""The project's own Python files that a stage can import, at the top or inside a function."""

import ast
from pathlib import Path

ROOT = Path(__file__).parent.parent


def imported_files(path, found=None):
    found = set() if found is None else found
    if path in found or not (ROOT / path).is_file():
        return found
    found.add(path)
    for node in ast.walk(ast.parse((ROOT / path).read_text("utf-8"))):
        if isinstance(node, ast.Import | ast.ImportFrom):
            package = [node.module] if isinstance(node, ast.ImportFrom) else []
            for name in [*package, *(".".join([*package, alias.name]) for alias in node.names)]:
                imported_files(name.replace(".", "/") + ".py", found)
    return found
