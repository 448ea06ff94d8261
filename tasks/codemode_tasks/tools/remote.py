"""What tools over HTTP share: their addresses, their error statuses and the wait for a rate limit."""

import asyncio
import math
import re
import time
from collections.abc import Awaitable, Callable, Mapping
from email.utils import mktime_tz, parsedate_tz
from ipaddress import ip_address
from typing import Any
from urllib.parse import urlsplit

from codemode_tasks.errors import SuiteError, ToolError, ToolsUnavailable
from codemode_tasks.tool import current_call

RATE_WAITS = (0.25, 0.5, 1, 2, 4, 8, 15, 30, 30)
"""The least seconds before each retry. A limit by the minute has lifted by the last."""
MOST_SECONDS = 300
"""The limit on all the waits of one call."""
QUIET_SECONDS = 60
"""How long after one call has given up the others do so at once, or a loop would wait for each in turn."""


class TurnedAway(ToolError):
    """A server refused a call before it ran, for no fault of the call's."""

    def __init__(self, server: str, status: int) -> None:
        super().__init__(f"{server} answered HTTP {status}")


class Unauthorized(TurnedAway):
    pass


class RateLimited(TurnedAway):
    def __init__(self, server: str, status: int, retry_after: float) -> None:
        super().__init__(server, status)
        self.retry_after, self._since = retry_after, time.monotonic()

    def seconds_left(self, least: float) -> float:
        return max(0, max(self.retry_after, least) - (time.monotonic() - self._since))


def turned_away(server: str, status: int, headers: Mapping[str, str]) -> TurnedAway | None:
    """The refusal that a status stands for, or None if the call itself may have caused it."""
    if status in (401, 407):
        return Unauthorized(server, status)
    names_a_wait = "retry-after" in headers or headers.get("x-ratelimit-remaining") == "0"
    # GitHub's limits answer 403. A 503 may come from a proxy that had passed a write on.
    if status == 429 or (names_a_wait and (status == 403 or (status == 503 and not current_call().writes))):
        return RateLimited(server, status, _retry_after(headers.get("retry-after", "")))
    return None


def _retry_after(text: str) -> float:
    if re.fullmatch(r"\d+(\.\d+)?", text):
        return float(text)
    try:
        return max(0, mktime_tz(date) - time.time()) if (date := parsedate_tz(text)) else 0
    except (ValueError, OverflowError):
        return 0


class RetryQueue:
    """Sends one source's rate-limited calls again, one at a time, so that they don't crowd each other out."""

    def __init__(self) -> None:
        self._turn = asyncio.Lock()
        self._gave_up = -math.inf

    async def run(self, name: str, send: Callable[[], Awaitable[Any]]) -> Any:
        """The call's result. Raises `ToolsUnavailable` if the server goes on turning it away."""
        try:
            try:
                return await send()
            except RateLimited as limit:
                return await self._wait_out(limit, send)
        except TurnedAway as refusal:
            current_call().is_queued = True
            raise ToolsUnavailable(f"{refusal} to {name}, which didn't run. {_fix(refusal)}") from None

    async def _wait_out(self, limit: RateLimited, send: Callable[[], Awaitable[Any]]) -> Any:
        call, waited = current_call(), 0.0
        with call.turned_away():
            await self._turn.acquire()
        try:
            if time.monotonic() - self._gave_up < QUIET_SECONDS:
                raise limit
            for least in RATE_WAITS:
                if (waited := waited + (seconds := limit.seconds_left(least))) > MOST_SECONDS:
                    break
                with call.turned_away():
                    await asyncio.sleep(seconds)
                try:
                    return await send()
                except RateLimited as again:
                    limit = again
            self._gave_up = time.monotonic()
            raise limit
        finally:
            self._turn.release()


def _fix(refusal: TurnedAway) -> str:
    if isinstance(refusal, RateLimited):
        wait = f"{refusal.retry_after:,.0f} s, as it asks" if refusal.retry_after >= 1 else "until it lifts"
        return f"Its rate limit outlasts the harness's retries. Wait {wait}, or have the limit raised."
    return (
        "Its credentials have expired, or don't cover this tool. Renew those in its `headers` or `url`, "
        "which the harness reads when it starts, or leave the tool out with `allow`."
    )


def check_address(url: str, headers: Mapping[str, str], owner: str) -> None:
    """Refuses a bad URL or header. What is at fault isn't repeated, since it may hold a key."""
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


def is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        return ip_address(host).is_loopback or ip_address(host).is_unspecified
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def direct_mounts(url: str) -> dict[str, None]:
    """An httpx client's `mounts`, which exempt a server on this machine from the environment's proxy."""
    return {f"all://{urlsplit(url).netloc.rpartition('@')[2]}": None} if is_loopback(url) else {}
