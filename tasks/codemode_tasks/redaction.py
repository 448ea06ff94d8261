"""Keep keys and other secrets out of results, logs and messages."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Any, Self
from urllib.parse import parse_qsl, quote, unquote, urlsplit

from pydantic_core import to_json

HIDDEN = "[hidden]"
SHORTEST_SECRET = 6
"""Replacing a shorter text wherever it occurs would garble innocent results."""
_SHORTEST_KEY = 4
"""Keys are looked for only in error messages, where a false match costs less."""
_KEY_NAME = re.compile(r"(api.?key|secret|password|authorization|(access|auth).?token)$", re.IGNORECASE)


class Redactor:
    """Hides the given values wherever they occur, and whatever the given fields hold."""

    def __init__(self, values: Iterable[str] = (), fields: Iterable[str] = ()) -> None:
        self._values = set(values)
        self._fields = {field.casefold() for field in fields}

    @classmethod
    def of_keys(cls, keys: Iterable[str]) -> Self:
        """For error messages, which may quote a key escaped, or only the token of "Bearer TOKEN"."""
        found = {form for key in keys for form in (key, re.sub(r"(?i)^(bearer|basic|token) +", "", key))}
        long = (key for key in found if len(key) >= _SHORTEST_KEY)
        return cls(form for key in long for form in (key, quote(key, safe=""), repr(key)[1:-1]))

    def fresh(self) -> "Redactor":
        """A copy for one episode, since it learns the values of the fields that it hides."""
        return Redactor(self._values, self._fields)

    def clean(self, value: Any) -> Any:
        return self.without_values(self._without_fields(value) if self._fields else value)

    def hide(self, text: str, *, shortest: int = 0) -> str:
        # Longest first, so that nothing is left of a secret that contains another.
        for secret in sorted((secret for secret in self._values if secret in text), key=len, reverse=True):
            text = text.replace(secret, HIDDEN) if len(secret) >= shortest else text
        return text

    def occurs_in(self, encoded: bytes) -> bool:
        """Whether a secret stands anywhere in this JSON."""
        return any(to_json(secret)[1:-1] in encoded for secret in self._values)

    def without_values(self, value: Any) -> Any:
        if not self._values:
            return value
        if isinstance(value, dict):
            return {self.without_values(key): self.without_values(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.without_values(item) for item in value]
        if isinstance(value, str):
            return self.hide(value)
        return HIDDEN if type(value) is int and str(value) in self._values else value

    def _without_fields(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: self._learn(item) if key.casefold() in self._fields else self._without_fields(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._without_fields(item) for item in value]
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            # Many tools return their JSON as text.
            try:
                parsed = json.loads(value)
            except (ValueError, RecursionError):
                return value
            cleaned = self._without_fields(parsed)
            return value if cleaned == parsed else json.dumps(cleaned, ensure_ascii=False)
        return value

    def _learn(self, value: Any) -> str:
        if isinstance(value, str) and len(value) >= SHORTEST_SECRET:
            self._values.add(value)
        return HIDDEN


def shown_options(options: Mapping[str, Any]) -> dict[str, Any]:
    """A request's options without those named like a key, which is how some gateways take theirs."""
    return {
        name: HIDDEN if _KEY_NAME.search(name) else shown_options(value) if isinstance(value, dict) else value
        for name, value in options.items()
    }


def shown_url(url: str) -> str:
    """Whatever is taken out leaves a mark, so that `resume` knows to ask for it."""
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
    except ValueError:
        return HIDDEN
    login, _, host = parts.netloc.rpartition("@")
    bare = parts._replace(
        netloc=f"{HIDDEN}@{host}" if login else host,
        # Some gateways take their key as a part of the path.
        path=re.sub(r"[^/]{20,}", HIDDEN, parts.path),
        query=parts.query and HIDDEN,
        fragment="",
    )
    return bare.geturl().removeprefix("//")


def keys_in_url(url: str) -> list[str]:
    parts = urlsplit(url)
    return [unquote(parts.password or parts.username or ""), *(value for _, value in parse_qsl(parts.query))]
