"""A server's address and key, and JSON over HTTP to it.

aiohttp takes a fraction of the CPU time of an SDK or of httpx. It is imported on use, since a command that
reaches no model must run without it.
"""

import asyncio
import json
import os
import re
from base64 import b64encode
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit
from urllib.request import getproxies, proxy_bypass

from codemode_harness.errors import UsageError
from codemode_harness.models.failures import Response, Server
from codemode_tasks.redaction import Redactor, credentials_in, keys_in_url
from codemode_tasks.tools.remote import is_loopback

if TYPE_CHECKING:
    import aiohttp
    from yarl import URL

_CONNECT_SECONDS = 10.0
# Many servers close a connection that has been idle for 5 s, and a request sent just then would be lost.
_IDLE_SECONDS = 4.0
_LONGEST_HEADER = 2**16
_JSON = json.JSONEncoder(ensure_ascii=False, separators=(",", ":"), allow_nan=False)
_OF_A_VENDOR = re.compile(
    "(OPENAI|ANTHROPIC|CLAUDE|GOOGLE|GEMINI|VERTEX(AI)?|AZURE|AWS|OPENROUTER|DEEPSEEK|MISTRAL|CODESTRAL|GROQ"
    "|OLLAMA|XAI|GROK|TOGETHER(AI)?|FIREWORKS|COHERE|CO|PERPLEXITY(AI)?|PPLX|CEREBRAS|SAMBANOVA|NVIDIA|NEBIUS"
    "|DEEPINFRA|REPLICATE|HF|HUGGING_?FACE(HUB)?|MOONSHOT(AI)?|KIMI|DASHSCOPE|ALIBABA|QWEN|ZAI|ZHIPU(AI)?|MINIMAX"
    "|AI21|LLAMA|WATSONX|BASETEN|NOVITA|HYPERBOLIC|LITELLM|PORTKEY|HELICONE|(VERCEL_|PYDANTIC_)?AI_GATEWAY|LLM"
    "|(USER|JUDGE)_MODEL)_",
    re.IGNORECASE,
)
_LEADS_TO_A_MODEL = re.compile(
    "BASE_URL|API_BASE|ENDPOINT|HOST$|CREDENTIALS|HEADERS$|KEY(_ID)?$|TOKEN(_FILE)?$", re.IGNORECASE
)


@dataclass(frozen=True)
class Endpoint:
    parts: SplitResult = field(repr=False)
    key: str | None = field(repr=False)

    @property
    def origin(self) -> str:
        """Scheme, host and port, which are safe to show: any other part of a URL may hold a key."""
        return f"{self.parts.scheme}://{self.parts.netloc.rpartition('@')[2]}"

    @property
    def base_url(self) -> str:
        return self.parts._replace(query="", fragment="").geturl()

    def url(self, path: str) -> str:
        """Where to send a request. The login is left out, since it goes in a header."""
        query = f"?{self.parts.query}" if self.parts.query else ""
        return f"{self.origin}{self.parts.path.rstrip('/')}{path}{query}"

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query))

    @property
    def authorization(self) -> str | None:
        if self.parts.username is not None:
            login = unquote(f"{self.parts.username}:{self.parts.password or ''}")
            return f"Basic {b64encode(login.encode()).decode()}"
        return f"Bearer {self.key}" if self.key else None

    @property
    def redactor(self) -> Redactor:
        return Redactor.of_keys([self.key or "", *keys_in_url(self.parts.geturl())])


def header_value(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise UsageError(f"{variable} holds a character that no key has. Copy the key again.")
    return value


def endpoint(url: str, *, source: str, key_variable: str, example: str) -> Endpoint:
    """The endpoint at a URL. An error names the URL's `source` and not the URL, which may hold a key."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url.strip() or not url.strip().isprintable():
        raise UsageError(f"{source} isn't an http or https address. Write it like {example}.")
    return Endpoint(parts, header_value(key_variable) or None)


def vendors_keys() -> list[str]:
    """The keys in any vendor's environment variables."""
    theirs = {name: value for name, value in os.environ.items() if _OF_A_VENDOR.match(name)}
    return credentials_in(theirs, by_looks=False)


def leads_to_a_model(name: str) -> bool:
    """Whether a variable holds a vendor's key or address, with which a program could go round the meter."""
    return bool(_OF_A_VENDOR.match(name) and _LEADS_TO_A_MODEL.search(name))


@dataclass(frozen=True)
class Transport:
    session: "aiohttp.ClientSession"
    address: Endpoint
    server: Server
    seconds: float
    headers: Mapping[str, str] = field(repr=False)
    """The headers of each request. aiohttp would copy a session's own, and so the key, to a proxy."""

    async def request(self, path: str, body: dict[str, Any] | None = None) -> Response:
        """POST the body, or GET without one. Raises `Outage` if no whole response comes."""
        data = None if body is None else _JSON.encode(body).encode(errors="replace")
        return await self.send(self.address.url(path), data, self.headers)

    async def send(
        self, url: "str | URL", data: bytes | None, headers: Mapping[str, str], **how: Any
    ) -> Response:
        import aiohttp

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
    import aiohttp

    own = {"Content-Type": "application/json", "Accept": "application/json"}
    if address.authorization:
        own["Authorization"] = address.authorization
    proxy = _proxy(address)
    async with aiohttp.ClientSession(
        # No limit: a wait for a free connection would be counted as the model's time.
        connector=aiohttp.TCPConnector(limit=0, keepalive_timeout=_IDLE_SECONDS, ssl=_certificates(address)),
        proxy=proxy,
        timeout=aiohttp.ClientTimeout(connect=_CONNECT_SECONDS),
        max_field_size=_LONGEST_HEADER,
    ) as session:
        yield Transport(session, address, server, seconds, {**(headers or {}), **own})


def _proxy(address: Endpoint) -> "URL | None":
    """The environment's proxy. aiohttp's `trust_env` would look it up for each request, and read ~/.netrc."""
    from yarl import URL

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


def _without_address(error: "aiohttp.ClientError") -> Exception:
    """The error without the URL of the server or the proxy, which aiohttp quotes and may hold a key."""
    import aiohttp

    if isinstance(error, aiohttp.ConnectionTimeoutError):
        return ConnectionError(f"no connection within {_CONNECT_SECONDS:g} s")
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
