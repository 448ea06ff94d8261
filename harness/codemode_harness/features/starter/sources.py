"""Turns the files that a user gives to `harness init` into a suite's keys."""

import os
import re
import shlex
import shutil
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from codemode_harness.errors import UsageError
from codemode_tasks.errors import suggestion
from codemode_tasks.suites.yaml_file import parse_yaml
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.reading import FORMATS
from codemode_tasks.tools.client_config import is_client_config
from codemode_tasks.user_files import check_file

_LARGEST_SPEC = 20_000_000
_OPENAPI_VERSION = re.compile(rb"""(?m)(^\W*|")(openapi|swagger)["']?\s*:\s*["']?\d\.\d""")


def data_keys(files: Sequence[Path], settings: Sequence[str], folder: Path) -> dict[str, Any]:
    """The suite's key for these files: `database` for one SQLite file with no settings, or else `tables`."""
    tables: dict[str, dict[str, Any]] = {}
    for file in files:
        check_file(file)
        kind = FORMATS.get(file.suffix.lower())
        if kind is None:
            raise UsageError(
                f"{file.name} is of no known format. Give .py, {', '.join(FORMATS)} files, "
                "an MCP client's config or an OpenAPI spec."
            )
        if kind == "SQLite" and len(files) == 1 and not settings:
            return {"database": _relative(file, folder)}
        for name in _tables_in(file) if kind == "SQLite" else [_table_name(file)]:
            if name.casefold() in map(str.casefold, tables):
                raise UsageError(f"Two files would make the table {name!r}. Rename one, or leave it out.")
            tables[name] = {"path": _relative(file, folder)}
    for setting in settings:
        _apply(setting, tables)
    entries = {name: entry if len(entry) > 1 else entry["path"] for name, entry in tables.items()}
    return {"tables": entries} if entries else {}


@dataclass(frozen=True)
class Given:
    """What a user gives to `harness init`."""

    files: Sequence[Path] = ()
    mcp: Sequence[str] = ()
    settings: Sequence[str] = ()
    interpreter: Path | None = None
    url: str | None = None
    tasks: int | None = None
    seed: int | None = None

    @property
    def typed(self) -> list[str]:
        """The words that go into the suite as they were typed."""
        return [*" ".join(self.mcp).split(), self.url or ""]


def source_kind(file: Path) -> str | None:
    """The key under `tools` that takes this file. None: it may be data."""
    check_file(file)
    if file.suffix.lower() == ".py":
        return "python"
    if is_client_config(file):
        return "config"
    if file.suffix.lower() in (".json", ".yaml", ".yml") and file.stat().st_size <= _LARGEST_SPEC:
        return "openapi" if _OPENAPI_VERSION.search(file.read_bytes()) else None
    return None


def tool_keys(given: Given, folder: Path) -> dict[str, Any]:
    kinds = [(file, kind) for file in given.files if (kind := source_kind(file))]
    apis = sum(kind == "openapi" for _, kind in kinds)
    if apis > 1 or bool(apis) != bool(given.url):
        raise UsageError(
            "Give one OpenAPI file, with the --url at which it runs. Add more in the suite file."
        )
    if given.interpreter and not any(kind == "python" for _, kind in kinds):
        raise UsageError("--interpreter goes with a .py file of tools. Give one, or drop the flag.")
    extras: dict[str, dict[str, Any]] = {"openapi": {"url": given.url}}
    if given.interpreter:
        python = _relative(Path(shutil.which(given.interpreter) or given.interpreter), folder)
        extras["python"] = {"interpreter": python}
    sources = [{kind: _relative(file, folder), **extras.get(kind, {})} for file, kind in kinds]
    sources += [{"mcp": _server(mcp, folder)} for mcp in given.mcp]
    return {"tools": sources[0] if len(sources) == 1 else sources} if sources else {}


def _server(mcp: str, folder: Path) -> dict[str, Any]:
    if re.match(r"https?://", mcp):
        return {"url": mcp}
    try:
        words = shlex.split(mcp)
    except ValueError as error:
        raise UsageError(f"--mcp can't be read: {error}. Check its quotes.") from None
    if not words:
        raise UsageError("--mcp is empty. Give a URL, or a command such as 'python server.py'.")
    return {"command": [_as_seen_from(folder, word) for word in words]}


def _as_seen_from(folder: Path, word: str) -> str:
    """Rewrite a relative path in an MCP command, since the server will start in the suite's folder."""
    is_file = os.path.isfile(word)  # noqa: PTH113 (unlike Path's, it accepts an over-long argument)
    if not is_file or Path(word).is_absolute():
        return word
    path = _relative(Path(word), folder)
    return f"./{path}" if "/" in word and "/" not in path else path


def _tables_in(file: Path) -> list[str]:
    with closing(Database.open(file)) as database:
        return database.names


def _table_name(file: Path) -> str:
    name = re.sub(r"\W+", "_", file.stem).strip("_").lower()
    return name if name[:1].isalpha() and not name.startswith("sqlite_") else f"table_{name}"


def _relative(file: Path, folder: Path) -> str:
    path = Path(os.path.relpath(file.parent.resolve() / file.name, folder.resolve())).as_posix()
    return f"./{path}" if path.startswith("~") else path


def _apply(setting: str, tables: dict[str, dict[str, Any]]) -> None:
    parsed = parse_yaml(setting, "--set")
    if not isinstance(parsed, dict) or not tables:
        raise UsageError("--set goes with table files, and is written like --set 'orders.header_row: 3'.")
    for target, value in parsed.items():
        table, _, key = target.rpartition(".")
        if not table and len(tables) == 1:
            [table] = tables
        if table not in tables:
            raise UsageError(
                f"--set {setting!r} must start with a table and a dot. {suggestion(table, tables)}"
            )
        tables[table][key] = value
