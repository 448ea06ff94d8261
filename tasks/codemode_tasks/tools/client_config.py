"""Read the MCP servers in a config file of Claude, Cursor, Gemini CLI, VS Code or Windsurf."""

import io
import os
import re
import shlex
import shutil
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pyjson5
from dotenv import dotenv_values
from pydantic import AliasChoices, BaseModel, ConfigDict, Field

from codemode_tasks.errors import SuiteError, at, suggestion
from codemode_tasks.redaction import (
    SOUNDS_SECRET,
    Redactor,
    credentials_in,
    keys_in_command,
    shown_url,
    shown_word,
)
from codemode_tasks.user_files import read_text, validate

MAX_BYTES = 50_000_000
_SLOT = re.compile(r"\$\{([^${}]+)\}")
_SLOT_OR_BARE_NAME = re.compile(rf"{_SLOT.pattern}|\$([A-Za-z_]\w*)")
_GEMINI_KEYS = {"httpUrl", "includeTools", "excludeTools", "trust", "authProviderType"}


@dataclass(frozen=True, kw_only=True)
class Server:
    name: str
    command: list[str]
    url: str | None
    is_sse: bool | None
    """Whether it has the older transport, or None if the config doesn't say."""
    include: list[str] | None
    """The only tools that the client offers."""
    exclude: list[str]
    cwd: Path
    env: dict[str, str]
    headers: dict[str, str]
    secrets: list[str]
    """What the command or the URL holds that must not be shown."""
    credentials: list[str]
    """The values of the slots that surely hold one."""

    @property
    def shown(self) -> str:
        address = shown_url(self.url) if self.url else shlex.join(map(shown_word, self.command[1:]))
        return Redactor.of_keys(self.secrets).hide(address)


class _Entry(BaseModel):
    """A server's entry. Clients have many more keys, for their own screens and permissions."""

    model_config = ConfigDict(coerce_numbers_to_str=True)

    type: str | None = None
    command: str | None = None
    args: list[str] = []
    cwd: str | None = None
    env: dict[str, bool | str | None] = {}
    env_file: str | None = Field(default=None, alias="envFile")
    url: str | None = Field(default=None, validation_alias=AliasChoices("url", "serverUrl"))
    http_url: str | None = Field(default=None, alias="httpUrl")
    headers: dict[str, str] = {}
    headers_helper: str | None = Field(default=None, alias="headersHelper")
    auth_provider: str | None = Field(default=None, alias="authProviderType")
    include_tools: list[str] | None = Field(default=None, alias="includeTools")
    exclude_tools: list[str] = Field(default=[], alias="excludeTools")
    disabled_tools: list[str] = Field(default=[], alias="disabledTools")


def is_client_config(path: Path) -> bool:
    """Whether its name or its keys are a config's, so that a broken one is still reported as a config."""
    if re.fullmatch(r"\.?mcp\.jsonc?|mcp_config\.json|claude_desktop_config\.json|\.claude\.json", path.name):
        return True
    if path.suffix.lower() not in (".json", ".jsonc", ".code-workspace") or path.stat().st_size > MAX_BYTES:
        return False
    text = path.read_bytes()
    has_servers = re.search(rb'"servers"\s*:\s*\{', text) and re.search(rb'"(command|url)"\s*:', text)
    return bool(has_servers or re.search(rb'"mcpServers"\s*:\s*\{', text))


def read_servers(path: Path, picked: Sequence[str] | None = None) -> list[Server]:
    """The picked servers, or else the enabled ones. Only those need their variables."""
    section = _section(_parsed(path))
    entries = section.get("mcpServers") or section.get("servers") or {}
    if isinstance(entries, dict):
        entries = entries | _of_this_project(section)
    if not isinstance(entries, dict) or not entries:
        raise SuiteError(
            f"{path} has no MCP servers. They belong under `mcpServers`, or `servers` in VS Code."
            + " Those of a project are read only in that project's folder." * ("projects" in section)
        )
    for name in picked or ():
        if name not in entries:
            raise SuiteError(f"{path.name} has no server {name!r}. {suggestion(name, entries)}")
    off = set() if picked else _switched_off(path, section, entries)
    enabled = [name for name in entries if name not in off]
    if not (picked or enabled):
        raise SuiteError(f"Every server of {path.name} is disabled. Name those to use under `servers`.")
    servers, has_bare_names = [], _is_of_gemini_cli(path, section, entries)
    for name in dict.fromkeys(picked or enabled):
        place = f"{path.name}, server {name}"
        entry = validate(_Entry, entries[name], place)
        with at(place):
            servers.append(_server(name, entry, _Variables(path, section.get("inputs"), has_bare_names)))
    return servers


def _parsed(path: Path) -> Any:
    text = read_text(path, MAX_BYTES)
    try:
        return pyjson5.decode(text)
    except pyjson5.Json5Exception as error:
        # The library's own message may quote the file, which holds keys.
        near = re.search(r"near (\d+)", error.message or "")
        line = f" near line {text.count(chr(10), 0, int(near[1])) + 1}" if near else ""
        raise SuiteError(
            f"{path.name} isn't valid JSON{line}. Check its commas, quotes and brackets."
        ) from None


def _settings(path: Path) -> Any:
    """A file beside the config, or None if it is missing or broken, since its client would pass over it."""
    with suppress(SuiteError, OSError):
        return _parsed(path) if path.is_file() else None
    return None


def _is_of_gemini_cli(path: Path, config: Mapping[str, Any], entries: Mapping[str, Any]) -> bool:
    """Whether it is Gemini CLI's, which fills a bare $NAME. For others that is text, or left to a shell."""
    is_named_so = path.name in ("settings.json", "gemini-extension.json") and "mcpServers" in config
    keys = {key for entry in entries.values() if isinstance(entry, dict) for key in entry}
    return is_named_so or path.absolute().parent.name == ".gemini" or bool(keys & _GEMINI_KEYS)


def _section(config: Any) -> Mapping[str, Any]:
    """The part that holds the servers: the whole, or VS Code's `mcp` setting."""
    if not isinstance(config, dict):
        return {}
    settings = config.get("settings", config)
    if "mcpServers" not in config and isinstance(_dig(settings, "mcp"), dict):
        return dict(settings["mcp"])
    return config


def _of_this_project(config: Mapping[str, Any]) -> dict[str, Any]:
    """A project's own servers, which Claude Code keeps in the user's file, under that project's folder."""
    folder = str(Path.cwd())
    try:
        return {name: {"cwd": folder} | one for name, one in config["projects"][folder]["mcpServers"].items()}
    except (KeyError, TypeError, AttributeError):
        return {}


def _workspace(path: Path) -> Path:
    folder = path.absolute().parent
    if folder == Path.home() / ".gemini":
        return Path.cwd()  # A user's own settings hold wherever the client is started.
    return folder.parent if folder.name in (".vscode", ".cursor", ".gemini", ".windsurf") else folder


def _server(name: str, entry: _Entry, variables: "_Variables") -> Server:
    address = entry.http_url or entry.url
    if bool(entry.command) == bool(address):
        raise SuiteError("give it either a `command` or a `url`.")
    if entry.headers_helper:
        raise SuiteError(
            "its `headersHelper` is a shell command, which the harness doesn't run. Leave the server out "
            "with `servers`, and add it to `tools` as {mcp: {url: ..., headers: ...}}."
        )
    if entry.auth_provider not in (None, "dynamic_discovery"):
        raise SuiteError(
            "its `authProviderType` needs a sign-in, which the harness doesn't do. Leave the server out "
            "with `servers`, and add it to `tools` as {mcp: {url: ..., headers: ...}}."
        )
    fill, workspace = variables.fill, variables.workspace
    env = _env_file(workspace / fill(entry.env_file)) if entry.env_file else {}
    for key, value in entry.env.items():
        if value is not None:
            env[key] = fill(value) if isinstance(value, str) else str(value).lower()
    cwd = workspace / Path(fill(entry.cwd or ".")).expanduser()
    if not cwd.is_dir():
        raise SuiteError(f"its `cwd`, {cwd}, isn't a folder.")
    words = [*_program(fill(entry.command), cwd, env), *map(fill, entry.args)] if entry.command else []
    url = fill(address) if address else None
    return Server(
        name=name,
        command=words,
        url=url,
        is_sse=_is_sse(entry, url or ""),
        # Gemini CLI lets arguments follow a name, in brackets.
        include=entry.include_tools and [tool.partition("(")[0] for tool in entry.include_tools],
        exclude=[*entry.exclude_tools, *entry.disabled_tools],
        cwd=cwd,
        env=env,
        headers={key: fill(value) for key, value in entry.headers.items()},
        secrets=[*variables.secrets, *keys_in_command(words)],
        credentials=variables.credentials,
    )


def _is_sse(entry: _Entry, url: str) -> bool | None:
    if entry.type or not entry.url or entry.http_url:
        return entry.type == "sse" and not entry.http_url
    return True if re.match(r"[^?#]*/sse/?([?#]|$)", url) else None


def _program(command: str, cwd: Path, env: Mapping[str, str]) -> list[str]:
    command = os.path.expanduser(command)  # noqa: PTH111 (Path would drop a leading ./)
    if command in ("python", "python3"):
        # As for the client, it is the one on the PATH, and not the harness's own.
        return [shutil.which(command, path=env.get("PATH")) or command]
    # Cursor takes a whole command line here.
    if " " in command and not (cwd / command).exists():
        with suppress(ValueError):
            return shlex.split(command) or [command]
    return [command]


def _env_file(path: Path) -> dict[str, str]:
    values = dotenv_values(stream=io.StringIO(read_text(path, MAX_BYTES)), interpolate=False)
    return {key: value for key, value in values.items() if value is not None}


class _Variables:
    """Fills the clients' ${...} slots, and remembers the values that may be secret."""

    def __init__(self, config: Path, inputs: Any, has_bare_names: bool) -> None:
        self.workspace = workspace = _workspace(config)
        self._slot = _SLOT_OR_BARE_NAME if has_bare_names else _SLOT
        self.secrets: list[str] = []
        self.credentials: list[str] = []
        listed = inputs if isinstance(inputs, list) else []
        self._inputs = {str(one.get("id")): one for one in listed if isinstance(one, dict)}
        self._known = {
            "workspaceFolder": str(workspace),
            "workspaceRoot": str(workspace),
            "workspaceFolderBasename": workspace.name,
            "workspacePath": str(Path.cwd()),
            "extensionPath": str(config.absolute().parent),
            "userHome": str(Path.home()),
            "pathSeparator": os.sep,
            "/": os.sep,
        }

    def fill(self, text: str) -> str:
        return self._slot.sub(self._value, text)

    def _value(self, slot: re.Match[str]) -> str:
        if (given := slot[1] or slot[2]) in self._known:
            return self._known[given]
        if not slot[1] and not given.isupper() and given not in os.environ:
            return slot[0]  # As in a password.
        if given.startswith("file:"):
            path = self.workspace / Path(given.removeprefix("file:")).expanduser()
            text = read_text(path, MAX_BYTES).strip()
            self.secrets.append(text)
            self.credentials.append(text)
            return text
        if given.startswith("input:"):
            # VS Code asks for these, and keeps them where nothing else can read them.
            asked = self._inputs.get(given.removeprefix("input:"), {})
            name = re.sub(r"\W", "_", given.removeprefix("input:")).upper()
            default, is_secret = asked.get("default"), asked.get("password")
        elif named := re.fullmatch(r"(?:env:)?(\w+)(?::-(.*))?", given):
            name, default, is_secret = named[1], named[2], False
        else:
            raise SuiteError(f"only its editor can fill {slot[0]}. Write the value, or use ${{env:NAME}}.")
        value = os.environ.get(name, str(self.workspace) if name == "CLAUDE_PROJECT_DIR" else None)
        if not value and default is not None:
            value = str(default)
        if value is None:
            raise SuiteError(
                f"{slot[0]} isn't set. Run `export {name}=...`, or leave the server out with `servers`."
            )
        if is_secret or SOUNDS_SECRET.search(name):
            self.secrets.append(value)
        self.credentials += [value] if is_secret else credentials_in({name: value}, by_looks=False)
        return value


def _switched_off(path: Path, config: Mapping[str, Any], entries: Mapping[str, Any]) -> set[str]:
    """The servers that the client has disabled."""
    off = {
        name
        for name, entry in entries.items()
        if _dig(entry, "disabled") in (True, "true") or _dig(entry, "enabled") in (False, "false")
    }
    return off | _by_claude_code(path, config) | _by_gemini_cli(path, config, entries)


def _by_claude_code(path: Path, config: Mapping[str, Any]) -> set[str]:
    settings, keys = [config, _dig(config, "projects", str(Path.cwd()))], ["disabledMcpServers"]
    if path.name == ".mcp.json":
        # A project shares this file, so each user's choices are kept in others.
        project, home = path.resolve().parent, Path.home()
        files = [home / ".claude/settings.json", *(project / ".claude").glob("settings*.json")]
        settings += [*map(_settings, files), _dig(_settings(home / ".claude.json"), "projects", str(project))]
        keys.append("disabledMcpjsonServers")
    return {name for one in settings for key in keys for name in _names(_dig(one, key))}


def _by_gemini_cli(path: Path, config: Mapping[str, Any], entries: Mapping[str, Any]) -> set[str]:
    allowed = set(map(_folded, _names(_dig(config, "mcp", "allowed") or config.get("allowMCPServers"))))
    excluded = set(map(_folded, _names(_dig(config, "mcp", "excluded") or config.get("excludeMCPServers"))))
    is_its_file = path.absolute().parent.name == ".gemini"
    switches = _settings(Path.home() / ".gemini/mcp-server-enablement.json") if is_its_file else None

    def is_off(name: str) -> bool:
        is_unlisted = bool(allowed) and name not in allowed
        return is_unlisted or name in excluded or _dig(switches, name, "enabled") is False

    return {name for name in entries if is_off(_folded(name))}


def _dig(value: Any, *keys: str) -> Any:
    """The value under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _folded(name: str) -> str:
    return name.lower().strip()


def _names(given: Any) -> set[str]:
    return set(map(str, given)) if isinstance(given, list) else {given} if isinstance(given, str) else set()
