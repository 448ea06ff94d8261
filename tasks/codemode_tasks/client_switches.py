"""Which servers of an MCP config its client has been told to leave out."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any


def switched_off(
    path: Path, config: Mapping[str, Any], entries: Mapping[str, Any], read: Callable[[Path], Any]
) -> set[str]:
    """`read` parses a further file of settings, or gives None if there is none."""
    off = {
        name
        for name, entry in entries.items()
        if dig(entry, "disabled") in (True, "true") or dig(entry, "enabled") in (False, "false")
    }
    return off | _by_claude_code(path, config, read) | _by_gemini_cli(path, config, entries, read)


def dig(value: Any, *keys: str) -> Any:
    """The value under these keys, or None."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def _by_claude_code(path: Path, config: Mapping[str, Any], read: Callable[[Path], Any]) -> set[str]:
    settings, keys = [config, dig(config, "projects", str(Path.cwd()))], ["disabledMcpServers"]
    if path.name == ".mcp.json":
        # A project shares this file, so each user's choices are kept in others.
        project, home = path.resolve().parent, Path.home()
        files = [home / ".claude/settings.json", *(project / ".claude").glob("settings*.json")]
        settings += [*map(read, files), dig(read(home / ".claude.json"), "projects", str(project))]
        keys.append("disabledMcpjsonServers")
    return {name for one in settings for key in keys for name in _names(dig(one, key))}


def _by_gemini_cli(
    path: Path, config: Mapping[str, Any], entries: Mapping[str, Any], read: Callable[[Path], Any]
) -> set[str]:
    allowed = set(map(_folded, _names(dig(config, "mcp", "allowed") or config.get("allowMCPServers"))))
    excluded = set(map(_folded, _names(dig(config, "mcp", "excluded") or config.get("excludeMCPServers"))))
    is_its_file = path.absolute().parent.name == ".gemini"
    switches = read(Path.home() / ".gemini/mcp-server-enablement.json") if is_its_file else None

    def is_off(name: str) -> bool:
        is_unlisted = bool(allowed) and name not in allowed
        return is_unlisted or name in excluded or dig(switches, name, "enabled") is False

    return {name for name in entries if is_off(_folded(name))}


def _folded(name: str) -> str:
    return name.lower().strip()


def _names(given: Any) -> set[str]:
    return set(map(str, given)) if isinstance(given, list) else {given} if isinstance(given, str) else set()
