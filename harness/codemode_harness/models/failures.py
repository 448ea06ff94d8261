"""Whose failure an error response is: the model's, a passing one, this request's, or every request's.

Every client sorts its failures with `Server.judge`. Wordings only refine what the status says: a refusal
in unknown words is a `Refusal`, and the run then tries whether other requests meet it too.
"""

import json
import re
import time
from collections.abc import Container, Mapping, Sequence
from dataclasses import dataclass, field
from email.utils import mktime_tz, parsedate_tz
from functools import cached_property
from typing import Any

from codemode_harness.errors import DeadEnd, RunError
from codemode_harness.models.chat_format import read_call
from codemode_harness.models.protocol import Fault, Outage, RateLimited, Refusal, Reply
from codemode_harness.models.replies import failed, make_reply, mapping
from codemode_harness.records import Message, ToolCall, Usage
from codemode_tasks.redaction import Redactor

_LONGEST_DELAY = 300.0
"""The most seconds that a rate limit is waited for."""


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
    r"reached context length",
    r"context (the )?overflow",
    r"(greater|larger) than the (model's )?context",
    r"exceeded model token limit",
    r"cannot truncate prompt",
    r"too many input tokens",
    r"(input|prompt) token[\w ]{0,30} exceeds? the (\w+ )?limit",
    r"`max_new_tokens` must be <=",
)
_NO_CREDIT = _any_of(
    r"insufficient[_ ](quota|balance|credits?)",
    r"exceeded your current quota",
    r"credit balance",
    r"spend(ing)?[_ ]limit",
    r"billing_",
    r"usage limits",
)
_BY_THE_MINUTE = _any_of(r"per[-_ ]?min")
_RATE = _any_of(r"rate[_ ]limit", r"(tokens|requests) per minute", r"too many requests")
_KEY = _any_of(r"api[_ ]key")
_DAILY = _any_of(r"per[-_ ]?day", r"daily")
_NEVER_FITS = _any_of(r"request too large")
_CANNOT_RUN = _any_of(r"requires more system memory", r"(unable to load|error loading) model")
# Servers answer 500 when a chat template rejects a conversation, and would again.
_TEMPLATE = _any_of(r"Jinja Exception", r"unable to generate parser", r"\"template: ")
_DELAY = re.compile(r"(?:retryDelay\W+|(?:retry|try again) (?:in|after) )((?:[\d.]+ ?[hms][a-z]* ?)+)", re.I)
_SECONDS = {"h": 3600.0, "ms": 0.001, "milli": 0.001, "m": 60.0, "s": 1.0}
_NO_TOOLS = _any_of(r"does not support tools", r"enable-auto-tool-choice", r"requires --jinja")
_FUNCTION_TAG = re.compile(r"<function=([\w.-]+)>(.*?)</function>", re.DOTALL)
_CALL_TAG = re.compile(r"<tool_call>(.*?)</tool_call>", re.DOTALL)
_BEFORE_ARGUMENTS = re.compile(r'\s*\{\s*"name"\s*:\s*"([^"]+)"\s*,\s*"(?:arguments|parameters)"\s*:')


def one_line(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= 300 else f"{line[:300]}..."


@dataclass(frozen=True)
class Response:
    """A server's answer, with any key in it hidden."""

    status: int
    text: str
    headers: Mapping[str, str] = field(default_factory=dict)

    @cached_property
    def body(self) -> dict[str, Any]:
        try:
            value = json.loads(self.text)
        except ValueError:
            return {}
        # Google wraps an error in a list.
        return mapping(value[0] if isinstance(value, list) and value else value)

    @property
    def ok(self) -> bool:
        # Gateways send errors with status 200, and captive portals send HTML.
        body = self.body
        return self.status == 200 and bool(body) and not body.get("error")

    @property
    def words(self) -> str:
        """The error's message."""
        error = self.body.get("error") or self.body
        return str(error.get("message") or self.text) if isinstance(error, dict) else str(error)

    @property
    def failed_generation(self) -> str | None:
        """What the model wrote, where the server rejected it. OpenRouter passes such an error on as text."""
        error = mapping(self.body.get("error"))
        if isinstance(raw := mapping(error.get("metadata")).get("raw"), str):
            error = mapping(Response(self.status, raw).body.get("error"))
        written = error.get("failed_generation")
        return written if isinstance(written, str) else None

    @property
    def model_fault(self) -> Fault | None:
        """The model's own failure, if this error is one."""
        # It comes first, since the model's own words in it may read like any other failure.
        if self.failed_generation is not None:
            return "bad_reply"
        status, text = _status(self), self.text
        is_error = status in (400, 413, 422, 500) or (status == 200 and self.body.get("error"))
        if not is_error or _NO_CREDIT.search(text) or _RATE.search(text):
            return None
        if _BAD_REPLY.search(text) or (status == 500 and _BARE_PARSE_ERROR.search(self.words)):
            return "bad_reply"
        return "context_overflow" if status == 413 or _OVERFLOW.search(text) else None

    def is_refusal(self, statuses: Container[int] = (400, 422)) -> bool:
        """Whether the server may have refused a part of the request, which a fallback could change."""
        return self.status in statuses and not self.model_fault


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
        if fault := response.model_fault:
            return failed(fault, self.quote(response.words))
        raise self.error(response)

    def error(self, response: Response) -> Outage | RunError:
        """The error for a response that failed through no fault of the model."""
        status, text = _status(response), response.text
        said = f"HTTP {status} from {self.label}: {self.quote(response.words)}"
        if status == 429:
            return _limit_error(said, response)
        if status == 402 or _NO_CREDIT.search(text):
            return _no_credit(said)
        if _NO_TOOLS.search(text):
            return DeadEnd(f"{said}\nUse a model, and server settings, that support tool calls.")
        if _CANNOT_RUN.search(text):
            return RunError(
                f"{said}\nThe server can't run this model as it is set up. Mend that, or use another."
            )
        if status == 401:
            return RunError(f"{said}\n{self.if_unauthorized}")
        if status in (404, 405) or 300 <= status < 400:
            return RunError(f"{said}\n{self.if_not_found}")
        if status != 413 and _RATE.search(response.words):
            return _limit_error(said, response)
        if status in (200, 408, 409, 424, 425, 498, 499) or (status >= 500 and status != 501):
            return Refusal(said) if _TEMPLATE.search(text) else Outage(said, retry_after=_delay(response))
        # Filters and firewalls answer 403 for one request's content, as servers do for a key.
        is_denied = status == 403 or _KEY.search(response.words)
        return Refusal(said, if_denied=self.if_unauthorized if is_denied else None)


def _limit_error(said: str, response: Response) -> Outage | RunError:
    """The error for a limit. One by the minute is worded much like a spent account, but names a delay."""
    text, delay = response.text, _delay(response)
    if _NEVER_FITS.search(text):
        return Refusal(said)
    is_by_the_minute = _BY_THE_MINUTE.search(text)
    if (_DAILY.search(text) and not is_by_the_minute) or (delay or 0) > _LONGEST_DELAY:
        return RunError(f"{said}\nThis limit won't lift within minutes. Wait for it, or raise it.")
    if delay is None and _NO_CREDIT.search(text) and not (is_by_the_minute or "RESOURCE_EXHAUSTED" in text):
        return _no_credit(said)
    return RateLimited(said, retry_after=delay)


def _no_credit(said: str) -> RunError:
    return RunError(f"{said}\nAdd credit or raise the account's limit, then try again.")


def _status(response: Response) -> int:
    """The status, or the one in the body where a gateway sends an error with 200."""
    error = response.body.get("error")
    code = error.get("code") if isinstance(error, dict) else None
    return code if response.status == 200 and isinstance(code, int) and code >= 400 else response.status


def _delay(response: Response) -> float | None:
    """The seconds that the server says to wait, in a header or in its words."""
    headers = response.headers
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1.0)):
        if re.fullmatch(r"\d+(\.\d+)?", headers.get(name, "")):
            return float(headers[name]) * unit
    if date := parsedate_tz(headers.get("retry-after", "")):
        return max(0.0, mktime_tz(date) - time.time())
    if not (named := _DELAY.search(response.text)):
        return None
    parts = re.findall(rf"(\d+(?:\.\d+)?) ?({'|'.join(_SECONDS)})", named[1].lower())
    return sum(float(number) * _SECONDS[unit] for number, unit in parts)


def rejected_reply(response: Response, history: Sequence[Message]) -> Reply | None:
    """The reply that the server rejected, if it holds a call, so that the gate can say what is wrong."""
    text = response.failed_generation or ""
    calls = [_call(name, arguments) for name, arguments in _FUNCTION_TAG.findall(text)] or [
        call for part in _CALL_TAG.findall(text) or [text] for call in _calls_in_json(part)
    ]
    if not calls:
        return None
    reply = make_reply(history, text="", calls=calls, usage=Usage(), tools_offered=True, stop="end")
    return reply.model_copy(update={"was_rejected": True})


def _calls_in_json(text: str) -> list[ToolCall]:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError):
        # Broken arguments go on as they were written.
        start = _BEFORE_ARGUMENTS.match(text)
        return [_call(start[1], text[start.end() :].strip().removesuffix("}"))] if start else []
    return [
        _call(entry["name"], entry[key])
        for entry in map(mapping, value if isinstance(value, list) else [value])
        for key in [key for key in ("arguments", "parameters") if key in entry][:1]
        if isinstance(entry.get("name"), str)
    ]


def _call(name: str, arguments: object) -> ToolCall:
    return read_call({"function": {"name": name, "arguments": arguments}})
