"""Build the toolset that a suite's `tools`, `reset` and `state` describe."""

import os
import re
import shutil
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from codemode_tasks.errors import SuiteError
from codemode_tasks.redaction import credentials_in, credentials_in_command
from codemode_tasks.suites.spec import HookSpec, SuiteSpec, ToolsSpec, hook_name
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.tools import table_toolset
from codemode_tasks.tool import Toolset
from codemode_tasks.tools.client_config import Server, read_servers
from codemode_tasks.tools.composite import CombinedToolset, IsolatedToolset
from codemode_tasks.tools.processes import CommandHook
from codemode_tasks.tools.python.toolset import PythonFile, PythonHook, PythonToolset

Builtins = Mapping[str, Callable[[Database], Toolset]]
"""What builds each demonstration toolset that `builtin:` may name."""

_SLOT = re.compile(r"\$\{(\w+)\}")
_RUNNERS = re.compile(r"python[\d.]*|uvx?|npx|node|bunx?|deno|pipx|docker|podman|run|exec|sh|bash")


def build_toolset(
    spec: SuiteSpec, folder: Path, database: Database | None, builtins: Builtins | None = None
) -> Toolset:
    """The suite's sources and hooks as one toolset, which isn't started yet."""
    build = partial(_one_copy, spec, folder, database, builtins or {})
    return IsolatedToolset(build) if spec.parallel == "isolated" else build()


def interpreter_of_checks(spec: SuiteSpec, folder: Path) -> str | None:
    """The first environment that the suite names, since its checks are the user's code too."""
    return _find_interpreter(next(filter(None, (one.interpreter for one in spec.sources)), None), folder)


def files_named(spec: SuiteSpec, folder: Path) -> Iterator[str]:
    """The words of the tools and hooks that may name a file of their code."""
    for source in spec.sources:
        yield from filter(None, [source.python, source.openapi])
        yield from (source.mcp.command or [])[1:] if source.mcp else ()
        for server in _servers(source, folder):
            # Only scripts: a server's other files are often its data, which episodes change.
            yield from (str(server.cwd / word) for word in server.command if _is_script(word))
    for hook in spec.hooks:
        if isinstance(hook, HookSpec):
            yield from filter(_is_script, hook.command or [str(hook.python).rpartition(":")[0]])


def configured_commands(spec: SuiteSpec, folder: Path) -> Iterator[str]:
    """What the config files start, without their keys, which may be renewed in the middle of a run."""
    for source in spec.sources:
        for server in _servers(source, folder):
            yield f"{server.name} {server.shown}"


def source_credentials(spec: SuiteSpec, folder: Path) -> Iterator[str]:
    """The credentials of every source and hook, in all of the suite's toolsets."""
    for one in (spec, *map(spec.with_toolset, spec.toolsets)):
        for source in one.sources:
            yield from _credentials_of(None, source.url, source.headers)
            if mcp := source.mcp:
                yield from _credentials_of(mcp.command, mcp.url, mcp.env, mcp.headers)
            for server in _servers(source, folder):
                yield from server.credentials
                yield from _credentials_of(server.command, server.url, server.env, server.headers)
        for hook in one.hooks:
            yield from _credentials_of(hook.command, None) if isinstance(hook, HookSpec) else ()


@dataclass
class _Process:
    """The Python files of one folder and one interpreter, which may import each other and so run together."""

    folder: Path
    interpreter: str | None
    files: list[PythonFile] = field(default_factory=list)
    hooks: list[PythonHook] = field(default_factory=list)


def _one_copy(spec: SuiteSpec, folder: Path, database: Database | None, builtins: Builtins) -> Toolset:
    parts: list[Toolset | _Process] = []
    overlaps = spec.parallel is True
    for source in spec.sources:
        if source.python is not None:
            path = _path(source.python, folder)
            process = _process_in(path.parent, _find_interpreter(source.interpreter, folder), parts)
            process.files.append(PythonFile(path, source.name or path.stem, source.context))
        elif source.builtin is not None:
            parts.append(_builtin_toolset(source.builtin, spec, database, builtins))
        elif source.openapi is not None:
            parts.append(_openapi_toolset(source, folder, overlaps=overlaps))
        else:
            parts += _mcp_toolsets(source, folder, overlaps=overlaps)
    hooks = {hook_name(hook): hook for hook in spec.hooks if isinstance(hook, HookSpec)}
    for name, hook in hooks.items():
        if hook.command:
            parts.append(CommandHook(name, hook.command, folder, prints_json=hook == spec.state))
        else:
            _add_python_hook(name, hook, folder, parts)
    members = [
        PythonToolset(*part.files, hooks=part.hooks, interpreter=part.interpreter, overlaps=overlaps)
        if isinstance(part, _Process)
        else part
        for part in parts
    ]
    return members[0] if len(members) == len(spec.sources) == 1 else CombinedToolset(members)


def _find_interpreter(given: str | None, folder: Path) -> str | None:
    """The Python that is named by a path from the suite's folder, an environment's folder, or the PATH."""
    if given is None:
        return None
    # Links aren't followed, since an environment's Python is a link to one that lacks its packages.
    path = _path(given, folder)
    found = shutil.which(path / "bin" / "python" if path.is_dir() else path)
    if not (found := found or ("/" not in given and shutil.which(given)) or None):
        raise SuiteError(
            f"the `interpreter` {given} isn't there, or can't be run. "
            "Give its path from the suite file, such as .venv/bin/python."
        )
    return str(found)


def _credentials_of(
    command: Sequence[str] | None, url: str | None, *settings: dict[str, str]
) -> Iterator[str]:
    yield from credentials_in_command(command or ())
    # A toolset that isn't used needn't have its variables.
    for given in ({"url": url or ""}, *settings):
        for name, text in given.items():
            slots = {slot: os.environ.get(slot, "") for slot in _SLOT.findall(text)}
            yield from credentials_in(slots, by_looks=False)
            yield from credentials_in({name: _SLOT.sub(lambda slot: os.environ.get(slot[1], ""), text)})


def _servers(source: ToolsSpec, folder: Path) -> list[Server]:
    return read_servers(_path(source.config, folder), source.servers) if source.config else []


def _is_script(word: str) -> bool:
    return word.endswith((".py", ".js", ".mjs", ".ts", ".sh", ".sql"))


def _path(given: str, folder: Path) -> Path:
    return (folder / Path(given).expanduser()).absolute()


def _process_in(folder: Path, interpreter: str | None, parts: list[Toolset | _Process]) -> _Process:
    for part in parts:
        if isinstance(part, _Process) and (part.folder, part.interpreter) == (folder.resolve(), interpreter):
            return part
    parts.append(process := _Process(folder.resolve(), interpreter))
    return process


def _add_python_hook(name: str, hook: HookSpec, folder: Path, parts: list[Toolset | _Process]) -> None:
    file, _, function = str(hook.python).rpartition(":")
    path, interpreter = _path(file, folder), _find_interpreter(hook.interpreter, folder)
    fitting = [one for one in parts if isinstance(one, _Process) and interpreter in (None, one.interpreter)]
    own = [one for one in fitting if path.resolve() in (file.path.resolve() for file in one.files)]
    nearest = own or [one for one in fitting if one.folder == path.parent.resolve()] or fitting
    if len(nearest) > 1:
        raise SuiteError(
            f"the hook {name} could run beside any of {len(nearest)} sources, which don't share a process. "
            "Put it in the file whose state it needs, or give it that source's `interpreter`."
        )
    process = nearest[0] if nearest else _process_in(path.parent, interpreter, parts)
    process.hooks.append(PythonHook(path, name, function))


def _builtin_toolset(name: str, spec: SuiteSpec, database: Database | None, builtins: Builtins) -> Toolset:
    if database is None:
        raise SuiteError("the built-in tools need data: add `database:` or `tables:`, or your own `tools:`")
    return table_toolset(database, spec.hidden_fields) if name == "tables" else builtins[name](database)


def _openapi_toolset(source: ToolsSpec, folder: Path, *, overlaps: bool) -> Toolset:
    from codemode_tasks.tools.openapi import OpenApiToolset  # Its library is slow to load.

    path, headers = _path(str(source.openapi), folder), _all_filled(source.headers)
    url = _filled(str(source.url))
    return OpenApiToolset(path, url, source.name or path.stem, headers, overlaps=overlaps)


def _mcp_toolsets(source: ToolsSpec, folder: Path, *, overlaps: bool) -> Iterator[Toolset]:
    from codemode_tasks.tools.mcp import McpToolset  # Its library is slow to load.

    if mcp := source.mcp:
        yield McpToolset(
            command=mcp.command,
            url=mcp.url,
            cwd=folder,
            env=_all_filled(mcp.env),
            headers=_all_filled(mcp.headers),
            name=source.name or _name_of(mcp.command or ()),
            called=source.name,
            overlaps=overlaps,
        )
        return
    path = _path(str(source.config), folder)
    for server in read_servers(path, source.servers):
        yield McpToolset(
            command=server.command,
            url=server.url,
            cwd=server.cwd,
            env=server.env,
            headers=server.headers,
            name=f"{source.name}_{server.name}" if source.name else server.name,
            called=f"{server.name} of {path.name}",
            secrets=server.secrets,
            is_sse=server.is_sse,
            include=server.include,
            exclude=server.exclude,
            overlaps=overlaps,
        )


def _name_of(command: Sequence[str]) -> str | None:
    """A server's name from its command: `git` for `uvx mcp-server-git`. None: the server is asked."""
    for word in command:
        if not word.startswith("-") and not _RUNNERS.fullmatch(Path(word).name):
            stem = re.sub(r"(?<=.)[@=:].*|\.\w+$", "", Path(word).name)
            return re.sub(r"^(mcp[-_])?(server[-_])?|([-_]mcp)?([-_]server)?$", "", stem) or None
    return None


def _all_filled(settings: dict[str, str]) -> dict[str, str]:
    return {key: _filled(text) for key, text in settings.items()}


def _filled(text: str) -> str:
    def value(slot: re.Match[str]) -> str:
        if slot[1] not in os.environ:
            raise SuiteError(f"{slot[0]} isn't set. Run: export {slot[1]}=...")
        return os.environ[slot[1]]

    return _SLOT.sub(value, text)
