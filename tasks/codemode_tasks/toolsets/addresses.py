"""Check the address and the headers of tools that are reached over HTTP."""

from collections.abc import Mapping
from urllib.parse import urlsplit

from codemode_tasks.errors import SuiteError


def check_address(url: str, headers: Mapping[str, str], owner: str) -> None:
    """What is at fault isn't repeated, since it may hold a key."""
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid:
        raise SuiteError(f"{owner}'s `url` must start with http:// or https:// and a host.")
    for name, value in headers.items():
        if not (value.isascii() and value.isprintable()) or value != value.strip():
            raise SuiteError(f"The header {name} must be plain ASCII, with no line break or space around it.")
