"""A server's address and key, and the parts of them that no message may show."""

import os
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, quote, unquote, urlsplit

from codemode_harness.errors import UsageError

# Hiding anything shorter would garble messages, and protect nothing.
_SHORTEST_SECRET = 4
_SHORTEST_SECRET_IN_A_PATH = 16


@dataclass(frozen=True)
class Endpoint:
    parts: SplitResult = field(repr=False)
    key: str | None = field(repr=False)

    @property
    def origin(self) -> str:
        """Safe to show. Gateways put keys in every other part of a URL."""
        return f"{self.parts.scheme}://{self.parts.netloc.rpartition('@')[2]}"

    @property
    def base_url(self) -> str:
        return self.parts._replace(query="", fragment="").geturl()

    def url(self, path: str) -> str:
        """With the query, and without the login, which goes in a header."""
        query = f"?{self.parts.query}" if self.parts.query else ""
        return f"{self.origin}{self.parts.path.rstrip('/')}{path}{query}"

    @property
    def is_loopback(self) -> bool:
        """A company proxy can't reach it."""
        return self.parts.hostname in ("localhost", "127.0.0.1", "::1", "0.0.0.0")

    @property
    def query(self) -> dict[str, str]:
        return dict(parse_qsl(self.parts.query))

    @property
    def login(self) -> tuple[str, str] | None:
        user, password = self.parts.username, self.parts.password
        return None if user is None else (unquote(user), unquote(password or ""))

    @property
    def authorization(self) -> str | None:
        if self.login:
            return f"Basic {_encoded(self.login)}"
        return f"Bearer {self.key}" if self.key else None

    @property
    def secrets(self) -> tuple[str, ...]:
        found = [self.key or "", *self.query.values()]
        found += [part for part in self.parts.path.split("/") if len(part) >= _SHORTEST_SECRET_IN_A_PATH]
        if self.login:
            found += [self.login[1] or self.login[0], _encoded(self.login)]
        spellings = {form for text in found for form in (text, quote(text, safe=""))}
        return tuple(text for text in spellings if len(text) >= _SHORTEST_SECRET)


def _encoded(login: tuple[str, str]) -> str:
    return b64encode(":".join(login).encode()).decode()


def header_value(variable: str) -> str:
    value = os.environ.get(variable, "").strip()
    if not (value.isascii() and value.isprintable()):
        raise UsageError(f"{variable} holds a character that no key has. Copy the key again.")
    return value


def endpoint(url: str, *, source: str, key_variable: str, example: str) -> Endpoint:
    """`source` names where the URL came from. A bad one isn't repeated, since it may hold a key."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url.strip() or not url.strip().isprintable():
        raise UsageError(f"{source} isn't an http or https address. Write it like {example}.")
    return Endpoint(parts, header_value(key_variable) or None)


def hosted_endpoint(base_url: str | None, *, prefix: str, official: str, example: str) -> Endpoint:
    """From `--base-url` or the maker's own variables. Only the maker's API is known to need a key."""
    url_variable, key_variable = f"{prefix}_BASE_URL", f"{prefix}_API_KEY"
    found = endpoint(
        base_url or os.environ.get(url_variable) or official,
        source="--base-url" if base_url else url_variable,
        key_variable=key_variable,
        example=example,
    )
    if not found.key and found.parts.hostname == urlsplit(official).hostname:
        raise UsageError(f"{key_variable} isn't set. Run `export {key_variable}=...`, or give --base-url.")
    return found
