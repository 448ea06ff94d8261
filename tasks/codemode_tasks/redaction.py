"""Keep keys and other secrets out of results, logs and messages."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any, Self
from urllib.parse import quote, unquote, unquote_plus

from pydantic_core import to_json

HIDDEN = "[hidden]"
SHORTEST_SECRET = 6
"""Replacing a shorter text wherever it occurs would garble innocent results."""
_SHORTEST_KEY = 4
"""Keys are looked for only in error messages, where a false match costs less."""
_KEY_NAME = re.compile(r"(api.?key|secret|password|authorization|(access|auth).?token)$", re.IGNORECASE)
SOUNDS_SECRET = re.compile(r"key|token|secret|pass|auth|credential|header|(?<![a-z])pat(?![a-z])", re.I)
"""For hiding, where a false match costs little."""
_SURE_NAME = re.compile(r"(api.?key|secret|password|token)$", re.IGNORECASE)
_KEY_IN_A_PATH = re.compile(r".{16}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{10}")
"""A step of sixteen characters or more, or one with a run of ten mixed letters and digits."""
_URL_IN_A_WORD = re.compile(r"\w{1,20}://[^\s\"]+")
# urlsplit raises on some URLs, and takes the start of a password with a bare / or # for the host.
_URL = re.compile(
    r"""([\w+.-]*://)?
    (?: ( [^/?\#]* | [^/?\#:\[@]* : (?!\d*(?:[/?\#]|$)) .* ) @ )?  # login
    ([^/?\#]*) ([^?\#]*)                                          # host and path
    (?:\?([^\#]*))? (?:\#(.*))?                                   # query and fragment
    """,
    re.VERBOSE | re.DOTALL,
)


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


def shown_options(options: Any) -> Any:
    """A request's options without the keys that gateways take there, under a key's name or in a URL."""
    if isinstance(options, dict):
        return {
            name: HIDDEN if _KEY_NAME.search(str(name)) else shown_options(value)
            for name, value in options.items()
        }
    if isinstance(options, list):
        return [shown_options(value) for value in options]
    return shown_word(options) if isinstance(options, str) else options


def shown_url(url: str) -> str:
    """Without its login, its query and any key in its path. Each leaves a mark, which `resume` looks for."""
    scheme, login, host, path, query, _ = _split(url)
    steps = (HIDDEN if _KEY_IN_A_PATH.search(step) else step for step in path.split("/"))
    return f"{scheme}{login and f'{HIDDEN}@'}{host}{'/'.join(steps)}{query and f'?{HIDDEN}'}"


def keys_in_url(url: str) -> list[str]:
    """What `shown_url` leaves out, in the pieces and spellings in which a server might quote it."""
    _, login, _, path, query, fragment = _split(url)
    user, _, password = login.partition(":")
    keys = [step for step in (user, *path.split("/")) if _KEY_IN_A_PATH.search(step)]
    keys += [password or user, b64encode(unquote(login).encode(errors="replace")).decode(), fragment]
    keys += [pair.split("=", 1)[-1] for pair in query.split("&")]
    return [form for key in keys if key for form in (key, unquote(key), unquote_plus(key))]


def shown_word(word: str) -> str:
    """A word of a command or an option's value, which may hold a URL, as in --remote=https://host/KEY."""
    return _URL_IN_A_WORD.sub(lambda found: shown_url(found[0]), word)


def keys_in_command(words: Sequence[str], names: re.Pattern[str] = SOUNDS_SECRET) -> list[str]:
    """Those in its URLs, and the values in `--api-key VALUE`, `--token=VALUE` and `-e PASSWORD=VALUE`."""
    keys = [key for word in words for url in _URL_IN_A_WORD.findall(word) for key in keys_in_url(url)]
    for before, word in pairwise(words):
        name, _, value = word.partition("=")
        if value and names.search(name):
            keys.append(value)
        elif before.startswith("-") and "=" not in before and names.search(before):
            keys += [word, word.partition(":")[2].strip()]
    return keys


def holds_a_key(words: Sequence[str]) -> bool:
    return any(keys_in_command(words, _SURE_NAME))


def shown_command(words: Sequence[str]) -> list[str]:
    shown = list(map(shown_word, words))
    # With its URLs masked, what is left to find are the values of arguments.
    return list(map(Redactor.of_keys(set(keys_in_command(shown)) - {HIDDEN}).hide, shown))


def _split(url: str) -> tuple[str, ...]:
    parts = _URL.fullmatch(url.strip())
    assert parts  # Every part of the pattern is optional.
    return parts.groups("")
