"""The HTTP client under an API's tools, for what FastMCP lacks: styled fields, and NaN in a reply."""

import json
import math
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from urllib.parse import parse_qsl, urlencode

import httpx2

_FORM = "application/x-www-form-urlencoded"
_DELIMITERS = {"spaceDelimited": " ", "pipeDelimited": "|"}
Pairs = list[tuple[str, str]]


@dataclass(frozen=True)
class Style:
    name: str
    explodes: bool

    def pairs(self, key: str, value: Any) -> Iterator[tuple[str, str]]:
        if not isinstance(value, dict | list):
            yield key, _text(value)
        elif self.name == "deepObject":
            # OpenAPI defines one level. Deeper ones and lists are written as Stripe's API reads them.
            for inner, item in value.items() if isinstance(value, dict) else enumerate(value):
                yield from self.pairs(f"{key}[{inner}]", item)
        elif self.explodes:
            items = value.items() if isinstance(value, dict) else ((key, item) for item in value)
            yield from ((name, _text(item)) for name, item in items)
        elif value:
            parts = [part for pair in value.items() for part in pair] if isinstance(value, dict) else value
            yield key, _DELIMITERS.get(self.name, ",").join(map(_text, parts))


@dataclass(frozen=True)
class Styles:
    """Those of one operation's fields, by name."""

    query: dict[str, Style] = field(default_factory=dict)
    form: dict[str, Style] = field(default_factory=dict)


STYLES: ContextVar[Styles] = ContextVar("styles")
"""Those of the operation that is being called."""


def take_styles(route: Any) -> Styles:
    """Has the library write these fields as JSON, from which `ApiHttpClient` gives them their style."""
    styles, body = Styles(), route.request_body
    for parameter in route.parameters:
        if parameter.location == "query" and parameter.style == "deepObject":
            parameter.content_type, styles.query[parameter.name] = (
                "application/json",
                Style("deepObject", True),
            )
    # The library sends the first kind of body that an operation takes.
    kind = next(iter(body.content_schema), "") if body else ""
    for name, encoding in body.encoding.get(kind, {}).items() if kind.lower().startswith(_FORM) else ():
        if encoding.keys() & {"style", "explode"}:
            style = encoding.get("style", "form")
            styles.form[name] = Style(style, encoding.get("explode", style == "form"))
            encoding["contentType"] = "application/json"
    return styles


class ApiHttpClient(httpx2.AsyncClient):
    def build_request(self, method: str, url: httpx2.URL | str, **parts: Any) -> httpx2.Request:
        styles = STYLES.get(Styles())
        if styles.query and parts.get("params"):
            parts["params"] = _styled(parts["params"], styles.query)
        if styles.form and parts.get("content"):
            fields = parse_qsl(parts["content"].decode(), keep_blank_values=True)
            parts["content"] = urlencode(_styled(fields, styles.form)).encode()
            parts["headers"] = [pair for pair in parts["headers"] if pair[0].lower() != b"content-length"]
        return super().build_request(method, url, **parts)

    async def send(self, request: httpx2.Request, **options: Any) -> httpx2.Response:
        response = await super().send(request, **options)
        # The library would refuse the whole result for one NaN.
        vars(response)["json"] = partial(response.json, parse_constant=_finite, parse_float=_finite)
        return response


def _styled(fields: Pairs, styles: Mapping[str, Style]) -> Pairs:
    pairs: Pairs = []
    for key, text in fields:
        pairs += styles[key].pairs(key, json.loads(text)) if key in styles else [(key, text)]
    return pairs


def _text(value: Any) -> str:
    return value if isinstance(value, str) else "" if value is None else json.dumps(value)


def _finite(text: str) -> float | None:
    return number if math.isfinite(number := float(text)) else None
