"""The files beside a Python file that it imports, found without running it."""

import ast
from collections.abc import Iterator
from pathlib import Path


def with_local_imports(script: Path) -> list[Path]:
    """The script and the files in its folder that it imports. Importing a package brings all its files."""
    files = [script]
    for file in files:
        for name in _imported(file) if file.suffix == ".py" else ():
            found = [script.with_name(f"{name}.py"), *sorted(script.with_name(name).rglob("*.py"))]
            files += [one for one in found if one.is_file() and one not in files]
    return files


def _imported(file: Path) -> Iterator[str]:
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return  # The fault is reported later, when the tools are loaded.
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            yield node.module.partition(".")[0]
