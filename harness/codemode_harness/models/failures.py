"""Whose failure an error response is: the model's, a passing one, or one that stops the run."""

import json
import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Any

from codemode_harness.errors import RunError
from codemode_harness.models.protocol import Outage, Reply
from codemode_harness.models.replies import Fault, failed
from codemode_tasks.redaction import Redactor

CONNECT_SECONDS = 10.0


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.IGNORECASE)


_BAD_REPLY = _any_of(
    r"pars\w+ (the )?tool[ _]?call",
    r"invalid tool call arguments",
    r"tool[ _]?call pars",
    r"tool_use_failed",
    r"failed to parse (input|json|xml)",
    r"does not match the expected \S+ format",
    r"XML syntax error",
    r"model produced invalid content",
    r"token repeat limit",
)
# ollama's built-in parsers pass on Go's JSON errors bare.
_BARE_PARSE_ERROR = _any_of(
    r"\Ainvalid character '", r"\Aunexpected end of JSON input", r"\Ajson: cannot unmarshal"
)
_OVERFLOW = _any_of(
    r"context[_ ](length|size|window)[_ ](has been )?exceed",
    r"exceeds?[_ ](the )?(available |model's |maximum )*context",
    r"maximum (context|model|prompt) length",
    r"(prompt|input) is too long",
    r"longer than the (model's )?context",
    r"exceeds the maximum number of tokens",
)
_NO_CREDIT = _any_of(
    r"insufficient_quota",
    r"exceeded your current quota",
    r"credit balance",
    r"spend(ing)?[_ ]limit",
    r"billing_",
    r"usage limits",
)
_RATE = _any_of(r"rate[_ ]limit", r"tokens per minute")
_CANNOT_RUN = _any_of(
    r"requires more system memory",
    r"(unable to load|error loading) model",
    r"Jinja Exception",
    r"unable to generate parser",
    r"\"template: ",
)
_NO_TOOLS = _any_of(r"does not support tools", r"enable-auto-tool-choice", r"requires --jinja")


def one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 300 else f"{line[:300]}..."


@dataclass(frozen=True)
class Response:
    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def body(self) -> dict[str, Any]:
        try:
            value = json.loads(self.text)
        except ValueError:
            return {}
        return value if isinstance(value, dict) else {}

    @property
    def ok(self) -> bool:
        # Gateways send errors with status 200, and captive portals send HTML.
        body = self.body
        return self.status == 200 and bool(body) and not body.get("error")

    @property
    def words(self) -> str:
        error = self.body.get("error") or self.body
        return str(error.get("message") or self.text) if isinstance(error, dict) else str(error)


@dataclass(frozen=True)
class Server:
    """Turns a server's failures into errors that name it and the fix, and show none of its keys."""

    label: str
    if_down: str
    if_unauthorized: str
    if_not_found: str
    redactor: Redactor = field(default_factory=Redactor)

    def quote(self, text: str) -> str:
        return one_line(self.redactor.hide(text))

    def response(self, status: int, text: str, headers: Mapping[str, str]) -> Response:
        # A short stand-in for a key, such as "none", may be a word of the model's own.
        return Response(status, self.redactor.hide(text, shortest=16), headers)

    def unreachable(self, error: BaseException) -> Outage:
        cause = self.quote(str(error.__cause__ or error)) or type(error).__name__
        return Outage(f"No answer from {self.label} ({cause}). {self.if_down}")

    def too_slow(self, seconds: float) -> Outage:
        return Outage(f"No answer from {self.label} within {seconds:g} s. Check its load, or lower -j.")

    def judge(self, response: Response) -> Reply:
        """Return a failure that is the model's own as a faulty reply, and raise any other."""
        if fault := model_fault(response):
            return failed(fault, self.quote(response.words))
        raise self.error(response)

    def error(self, response: Response) -> Outage | RunError:
        status = _status(response)
        said = f"HTTP {status} from {self.label}: {self.quote(response.words)}"
        if status == 402 or _NO_CREDIT.search(response.text):
            return RunError(f"{said}\nAdd credit or raise the account's limit, then try again.")
        if _NO_TOOLS.search(response.text):
            return RunError(f"{said}\nUse a model, and server settings, that support tool calls.")
        if _CANNOT_RUN.search(response.text):
            return RunError(
                f"{said}\nThe server can't run this model as it is set up. Mend that, or use another."
            )
        if status in (401, 403):
            return RunError(f"{said}\n{self.if_unauthorized}")
        if status in (404, 405) or 300 <= status < 400:
            return RunError(f"{said}\n{self.if_not_found}")
        if status in (200, 408, 409, 425, 429) or (status >= 500 and status != 501):
            return Outage(said, retry_after=_retry_after(response.headers))
        return RunError(f"{said}\nCheck the model's name and options against what this server accepts.")


def model_fault(response: Response) -> Fault | None:
    status = _status(response)
    if status not in (400, 413, 422, 500) or _NO_CREDIT.search(response.text) or _RATE.search(response.text):
        return None
    if _BAD_REPLY.search(response.text) or (status == 500 and _BARE_PARSE_ERROR.search(response.words)):
        return "bad_reply"
    return "context_overflow" if status == 413 or _OVERFLOW.search(response.text) else None


def _status(response: Response) -> int:
    error = response.body.get("error")
    code = error.get("code") if isinstance(error, dict) else None
    return code if response.status == 200 and isinstance(code, int) and code >= 400 else response.status


def _retry_after(headers: Mapping[str, str]) -> float | None:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    date = parsedate_tz(headers.get("retry-after", ""))
    return max(0.0, mktime_tz(date) - time.time()) if date else None
