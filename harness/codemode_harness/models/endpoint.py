"""A server's address and key, and the parts of them that no message may show."""

import os
from base64 import b64encode
from dataclasses import dataclass, field
from urllib.parse import SplitResult, parse_qsl, unquote, urlsplit

from codemode_harness.errors import UsageError
from codemode_tasks.redaction import Redactor, keys_in_url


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
    """`source` names where the URL came from. A bad one isn't repeated, since it may hold a key."""
    try:
        parts = urlsplit(url.strip())
        valid = parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        valid = False
    if not valid or " " in url.strip() or not url.strip().isprintable():
        raise UsageError(f"{source} isn't an http or https address. Write it like {example}.")
    return Endpoint(parts, header_value(key_variable) or None)
