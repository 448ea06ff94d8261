"""Servers on this machine are reached directly: a proxy couldn't reach them, and would see their keys."""

from ipaddress import ip_address
from urllib.parse import urlsplit


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def direct_mounts(url: str) -> dict[str, None]:
    """An httpx client's `mounts`, which exempt a server on this machine from the environment's proxy."""
    return {f"all://{urlsplit(url).netloc.rpartition('@')[2]}": None} if is_loopback(url) else {}
