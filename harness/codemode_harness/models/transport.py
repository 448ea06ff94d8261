"""JSON over HTTP, on aiohttp, which takes a fraction of the CPU time of an SDK or of httpx."""

import asyncio
import json
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import Any
from urllib.request import getproxies, proxy_bypass

import aiohttp
from yarl import URL

from codemode_harness.errors import UsageError
from codemode_harness.models.endpoint import Endpoint
from codemode_harness.models.failures import CONNECT_SECONDS, Response, Server
from codemode_tasks.loopback import is_loopback

# Many servers close a connection that has been idle for 5 s, and a request sent just then would be lost.
_IDLE_SECONDS = 4.0
_LONGEST_HEADER = 2**16
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)


@dataclass(frozen=True)
class Transport:
    session: aiohttp.ClientSession
    address: Endpoint
    server: Server
    seconds: float
    headers: Mapping[str, str] = field(repr=False)
    """Sent with each request. aiohttp would copy a session's own headers, and so the key, to a proxy."""

    async def request(self, path: str, body: dict[str, Any] | None = None) -> Response:
        """POST the body, or GET without one. Raises `Outage` if no whole response comes."""
        data = None if body is None else _JSON.encode(body).encode(errors="replace")
        return await self.send(self.address.url(path), data, self.headers)

    async def send(
        self, url: str | URL, data: bytes | None, headers: Mapping[str, str], **how: Any
    ) -> Response:
        method = "GET" if data is None else "POST"
        try:
            async with (
                asyncio.timeout(self.seconds),
                self.session.request(method, url, data=data, headers=headers, **how) as response,
            ):
                text = await response.text(errors="replace")
        except aiohttp.ClientError as error:
            raise self.server.unreachable(_without_address(error)) from None
        except TimeoutError:
            raise self.server.too_slow(self.seconds) from None
        return self.server.response(response.status, text, response.headers)


@asynccontextmanager
async def open_transport(
    address: Endpoint, server: Server, seconds: float, headers: Mapping[str, str] | None = None
) -> AsyncIterator[Transport]:
    own = {"Content-Type": "application/json", "Accept": "application/json"}
    if address.authorization:
        own["Authorization"] = address.authorization
    proxy = _proxy(address)
    async with aiohttp.ClientSession(
        # No limit: a wait for a free connection would be counted as the model's time.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=_certificates(address)),
        proxy=proxy,
        timeout=aiohttp.ClientTimeout(connect=CONNECT_SECONDS),
        max_field_size=_LONGEST_HEADER,
    ) as session:
        yield Transport(session, address, server, seconds, {**(headers or {}), **own})


def _proxy(address: Endpoint) -> URL | None:
    """The environment's proxy. aiohttp's `trust_env` would look it up for each request, and read ~/.netrc."""
    proxies = getproxies()
    kind = address.parts.scheme if address.parts.scheme in proxies else "all"
    if kind not in proxies or is_loopback(address.origin) or proxy_bypass(address.origin.partition("://")[2]):
        return None
    try:
        proxy = URL(proxies[kind] if "://" in proxies[kind] else f"http://{proxies[kind]}")
    except ValueError:
        proxy = URL()
    if proxy.scheme not in ("http", "https") or not proxy.host:
        raise UsageError(
            f"{kind.upper()}_PROXY isn't an http or https address. "
            f"Write it like http://proxy:3128, or add {address.parts.hostname} to NO_PROXY."
        )
    return proxy


def _certificates(address: Endpoint) -> Any:
    if address.parts.scheme != "https":
        return True
    # The system's certificates, or SSL_CERT_FILE. Python's own default has none on macOS.
    from httpx2 import create_ssl_context

    return create_ssl_context()


def _without_address(error: aiohttp.ClientError) -> Exception:
    """Some of aiohttp's errors quote the whole URL of the server or the proxy, which may hold a key."""
    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ConnectionError(f"no connection within {CONNECT_SECONDS:g} s")
    if isinstance(error, aiohttp.ClientHttpProxyError):
        return ConnectionError(f"the proxy answered HTTP {error.status}")
    if isinstance(error, aiohttp.TooManyRedirects):
        return ConnectionError("too many redirects")
    if isinstance(error, aiohttp.ClientResponseError):
        return ConnectionError(error.message)
    if isinstance(error, aiohttp.ClientPayloadError):
        return ConnectionError("the answer was cut short, or garbled")
    if isinstance(error, aiohttp.ServerDisconnectedError):
        return ConnectionError("the server hung up")
    return error
