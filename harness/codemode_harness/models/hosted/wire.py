"""Every SDK's requests leave through the harness's own transport.

So proxies, time limits, keys and failures follow one set of rules, no SDK can send a request twice, and the
report can say what was really sent.
"""

import asyncio
import json
import os
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from types import ModuleType
from typing import Any, Protocol

from aiohttp import ClientHandlerType, ClientRequest, ClientResponse
from yarl import URL

from codemode_harness.models.failures import Response
from codemode_harness.models.hosted.vendors import Vendor
from codemode_harness.models.protocol import Outage
from codemode_harness.models.replies import mapping
from codemode_harness.models.transport import Transport
from codemode_tasks.redaction import Redactor

NO_KEY = "no-key"
"""What an SDK gets for a key. The real one is added on the way out."""
_SET_BY_THE_TRANSPORT = ("host", "content-", "accept", "connection")
_HOLD_NO_KEY = (*_SET_BY_THE_TRANSPORT, "user-agent", "anthropic-")
_NO_USAGE = {
    "responses": {"input_tokens": 0, "output_tokens": 0, "total_tokens": 0},
    "messages": {"input_tokens": 0, "output_tokens": 0},
    "chat": {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0},
    "converse": {"inputTokens": 0, "outputTokens": 0, "totalTokens": 0},
}


class Translation(Protocol):
    """Puts into a request what pydantic-ai can't, and takes out of the response what it would misread."""

    def request(self, body: dict[str, Any]) -> dict[str, Any]: ...

    def response(self, body: dict[str, Any]) -> dict[str, Any]: ...


@dataclass
class Exchange:
    """One request as it passed the wire."""

    options: Mapping[str, Any]
    """The `--option`s that are merged into the body."""
    translation: Translation | None = None
    sent: dict[str, Any] = field(default_factory=dict)
    url: URL = field(default=URL(), repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    response: Response | None = None
    outage: Outage | None = None
    warnings: list[Warning] = field(default_factory=list)


_CURRENT: ContextVar[Exchange] = ContextVar("exchange")


@contextmanager
def exchange(options: Mapping[str, Any], translation: Translation | None = None) -> Iterator[Exchange]:
    token = _CURRENT.set(Exchange(options, translation))
    try:
        yield _CURRENT.get()
    finally:
        _CURRENT.reset(token)


@contextmanager
def warnings_kept() -> Iterator[None]:
    """Give each warning that is raised during a request to its exchange, and so to the report."""
    show = warnings.showwarning

    def keep(message: Warning | str, *rest: Any, **named: Any) -> None:
        if (current := _CURRENT.get(None)) and isinstance(message, Warning):
            current.warnings.append(message)
        else:
            show(message, *rest, **named)

    with warnings.catch_warnings():
        warnings.filterwarnings("always", module=r"pydantic_ai|codemode_harness\.models\.hosted")
        warnings.showwarning = keep
        yield


def _merged(base: Mapping[str, Any], over: Mapping[str, Any]) -> dict[str, Any]:
    """A deep merge. An object that names its `type` stands whole, as another type's fields wouldn't fit."""
    return dict(base) | {
        name: _merged(mapping(base.get(name)), value)
        if isinstance(value, dict) and "type" not in value
        else value
        for name, value in over.items()
    }


@dataclass(frozen=True)
class Wire:
    """Carries one vendor's requests from its SDK to the transport."""

    vendor: Vendor
    transport: Transport
    has_own_key: bool = False
    """The server isn't the one that the vendor's usual variables are for."""

    def client(self, httpx: ModuleType) -> Any:
        """A client for an SDK, from `httpx` or `httpx2`, whichever it takes."""

        async def handle(request: Any) -> Any:
            body = _with_options(request.content)
            response = await self._send(str(request.url), self._keyed(request.headers), body)
            headers = {"content-type": "application/json"}
            return httpx.Response(response.status, content=self._for_the_sdk(response), headers=headers)

        return httpx.AsyncClient(transport=httpx.MockTransport(handle), timeout=self.transport.seconds)

    def attach(self, client: Any) -> None:
        """Take over the requests of a botocore client, which signs each body, and calls from a thread."""
        from botocore.awsrequest import AWSResponse

        loop = asyncio.get_running_loop()

        def add_options(params: dict[str, Any], **_: Any) -> None:
            params["body"] = _with_options(params["body"])

        def handle(request: Any, **_: Any) -> Any:
            headers = {
                name.lower(): value.decode() if isinstance(value, bytes) else value
                for name, value in request.headers.items()
            }
            sending = self._send(request.url, self._keyed(headers), request.body)
            response = asyncio.run_coroutine_threadsafe(sending, loop).result()
            return AWSResponse(request.url, response.status, {}, _Body(self._for_the_sdk(response)))

        client.meta.events.register("before-call.bedrock-runtime", add_options)
        client.meta.events.register("before-send.bedrock-runtime", handle)

    def _keyed(self, headers: Mapping[str, str]) -> dict[str, str]:
        """An SDK's headers, with the real key."""
        # OpenAI's SDK serves other vendors too, and adds the user's OpenAI account from the environment.
        unwanted = _SET_BY_THE_TRANSPORT + (() if self.vendor.name.startswith("openai") else ("openai-",))
        keyed = {name: value for name, value in headers.items() if not name.startswith(unwanted)}
        if self.vendor.name in ("openrouter", "deepseek"):
            for line in os.environ.get("OPENAI_CUSTOM_HEADERS", "").splitlines():
                keyed.pop(line.partition(":")[0].strip().lower(), None)
        if self.has_own_key:
            # SDKs add an account, a gateway's headers or an AWS login from the environment.
            keyed = {name: value for name, value in keyed.items() if name.startswith(_HOLD_NO_KEY)}
            keyed["authorization"] = f"Bearer {NO_KEY}"
        keyed |= {"content-type": "application/json", "accept": "application/json"}
        address, header = self.transport.address, self.vendor.key_header.lower()
        if header != "authorization":
            keyed[header] = address.key or NO_KEY
            if keyed.get("authorization") == f"Bearer {NO_KEY}":
                del keyed["authorization"]
        if address.authorization and (header == "authorization" or address.parts.username is not None):
            keyed["authorization"] = address.authorization
        return keyed

    async def _send(self, url: str, headers: Mapping[str, str], body: bytes) -> Response:
        current, address = _CURRENT.get(), self.transport.address
        if current.outage:
            raise current.outage
        if current.response is None:
            # The path stays as the SDK encoded it, since AWS signs it.
            built = URL(url, encoded=True)
            target = URL(address.origin).with_path(built.raw_path, encoded=True).with_query(built.query)
            current.sent = json.loads(body)
            current.url, current.headers = target.update_query(address.query), headers
            if current.translation:
                body = json.dumps(current.translation.request(current.sent)).encode()
            try:
                response = await self.transport.send(
                    current.url, body, headers, middlewares=[self._keep_keys_here]
                )
            except Outage as outage:
                current.outage = outage
                raise
            # AWS quotes the session's token when it refuses a signature.
            text = Redactor.of_keys([headers.get("x-amz-security-token", "")]).hide(response.text)
            current.response = replace(response, text=text)
        return current.response

    async def _keep_keys_here(self, request: ClientRequest, send: ClientHandlerType) -> ClientResponse:
        """Withhold all keys on a redirect to another server. aiohttp withholds only `Authorization`."""
        if request.url.origin() != URL(self.transport.address.origin):
            for name in [name for name in request.headers if not name.lower().startswith(_HOLD_NO_KEY)]:
                request.headers.popall(name, None)
        return await send(request)

    def _for_the_sdk(self, response: Response) -> bytes:
        """The body as an SDK can read it: with a usage, and with no half of a surrogate pair."""
        body = response.body
        if response.ok and (translation := _CURRENT.get().translation):
            body = translation.response(body)
        if response.ok and (blank := _NO_USAGE.get(self.vendor.api)):
            usage = mapping(body.get("usage"))
            body = body | {"usage": usage | {name: 0 for name in blank if type(usage.get(name)) is not int}}
        return json.dumps(body, ensure_ascii=False).encode(errors="replace")


def _with_options(content: bytes) -> bytes:
    options = _CURRENT.get().options
    return json.dumps(_merged(json.loads(content), options)).encode() if options else content


@dataclass(frozen=True)
class _Body:
    content: bytes

    def stream(self) -> Iterator[bytes]:
        yield self.content
