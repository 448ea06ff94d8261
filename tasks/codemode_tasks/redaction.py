"""Keep keys and other secrets out of results, logs and messages."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Sequence
from copy import copy
from itertools import pairwise
from typing import Any, Self
from urllib.parse import quote, quote_plus, unquote, unquote_plus

HIDDEN = "[hidden]"
SHORTEST_SECRET = 6
"""Replacing a shorter text wherever it occurs would garble innocent results."""
SHORTEST_CREDENTIAL = 12
"""The same for one that nobody declared."""
_SHORTEST_KEY = 4
"""Keys are looked for only in error messages, where a false match costs less."""
_KEY_NAME = re.compile(r"(api.?key|secret|password|authorization|(access|auth).?token)$", re.IGNORECASE)
SOUNDS_SECRET = re.compile(r"key|token|secret|pass|auth|credential|header|(?<![a-z])pat(?![a-z])", re.I)
"""For hiding, where a false match costs little."""
_SURE_NAME = re.compile(r"(api.?key|secret|password|token)$", re.IGNORECASE)
_KEY_IN_A_PATH = re.compile(r".{16}|(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z\d]{10}")
"""A step of sixteen characters or more, or one with a run of ten mixed letters and digits."""
URL_IN_A_WORD = re.compile(r"\w{1,20}://[^\s\"]+")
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
    """Hides the given values wherever they occur, and whatever the given fields hold.

    `credentials` are found, and not declared. A short one, such as `postgres`, may be ordinary data too,
    so it is sought only in errors and addresses.
    """

    def __init__(
        self, values: Iterable[str] = (), fields: Iterable[str] = (), credentials: Iterable[str] = ()
    ) -> None:
        found = {key for key in credentials if len(key) >= _SHORTEST_KEY}
        short = {key for key in found if len(key) < SHORTEST_CREDENTIAL}
        self._values = {form for value in (*values, *found - short) for form in _spellings(value)}
        self._short = {form for key in short for form in _spellings(key)}
        self._fields = {field.casefold() for field in fields}
        self._in_json = {_plainest_part(secret) for secret in self._values | self._short}

    @classmethod
    def of_keys(cls, keys: Iterable[str]) -> Self:
        """For error messages alone, which may quote only the token of "Bearer TOKEN"."""
        found = {form for key in keys for form in (key, re.sub(r"(?i)^(bearer|basic|token) +", "", key))}
        return cls(key for key in found if len(key) >= _SHORTEST_KEY)

    def fresh(self) -> "Redactor":
        """A copy for one episode, since it learns the values of the fields that it hides."""
        other = copy(self)
        other._values, other._in_json = set(self._values), set(self._in_json)
        return other

    def clean(self, value: Any) -> Any:
        return self.without_values(self._without_fields(value) if self._fields else value)

    def clean_error(self, text: str) -> str:
        text = self.clean(text)
        for key in _longest_first(self._short, text):
            text = re.sub(rf"(?<![^\W_]){re.escape(key)}(?![^\W_])", HIDDEN, text)
        return text

    def hide(self, text: str, *, shortest: int = 0) -> str:
        for secret in _longest_first(self._values, text):
            text = text.replace(secret, HIDDEN) if len(secret) >= shortest else text
        for key in _longest_first(self._short, text):
            text = re.sub(_in_an_address(key), rf"\g<before>{HIDDEN}", text)
        return text

    def first_in(self, value: Any) -> str | None:
        """If the value holds a secret: what leads up to it, for a message that says where."""
        if (hidden := self.without_values(value)) == value:
            return None
        return f"...{str(hidden).partition(HIDDEN)[0][-60:]}{HIDDEN}"

    def may_change(self, encoded: bytes) -> bool:
        """Whether `clean` could change the value of this JSON. It is far quicker."""
        return bool(self._fields) or self.occurs_in(encoded)

    def occurs_in(self, encoded: bytes) -> bool:
        """Whether a secret may stand in this JSON, however that spells what isn't ASCII."""
        return any(secret in encoded for secret in self._in_json)

    def without_values(self, value: Any) -> Any:
        if not (self._values or self._short):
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
        # A small number, such as a salary, is many other things too.
        shortest = SHORTEST_SECRET if isinstance(value, str) else SHORTEST_CREDENTIAL
        if isinstance(value, str | int) and len(text := str(value)) >= shortest:
            self._values.add(text)
            self._in_json.add(_plainest_part(text))
        return HIDDEN


def _spellings(secret: str) -> set[str]:
    """As it stands in a URL, in JSON, in Python's `repr` and in base64."""
    raw = secret.encode(errors="replace")
    in_json = json.dumps(secret)[1:-1]
    escaped = {quote(raw, safe=""), quote(raw), quote_plus(raw), in_json, in_json.replace("/", "\\/")}
    # Within a longer text, as in a Basic header, its base64 depends on where it starts, and its edges blur.
    shifted = (b64encode(bytes(n) + raw).decode()[(0, 2, 3)[n] : (n + len(raw)) * 4 // 3] for n in range(3))
    within = shifted if len(raw) >= SHORTEST_CREDENTIAL else ()
    return {secret, *escaped, repr(secret)[1:-1], b64encode(raw).decode(), *within}


def _plainest_part(secret: str) -> bytes:
    """The longest part that every JSON encoder leaves as it is."""
    return max(re.split(r'[^ -~]|["\\]', secret), key=len).encode()


def _longest_first(secrets: Iterable[str], text: str) -> list[str]:
    """Those in the text, in an order that leaves nothing of one that contains another."""
    return sorted((secret for secret in secrets if secret in text), key=len, reverse=True)


def _in_an_address(key: str) -> str:
    """A pattern for the key as a URL's login, or as a parameter of a URL or a connection string."""
    before = r"://(?:[^\s/:@]*:)?(?=KEY@)|(?i:key|token|secret|password|pwd|pass|auth|sig)="
    # No word mixes letters and digits like this, so it is the key wherever it stands in a URL.
    before += r"|://\S{1,500}?[/=?]" * bool(_KEY_IN_A_PATH.search(key))
    return rf"(?P<before>{before})KEY(?![^\W_])".replace("KEY", re.escape(key))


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
    scheme, login, host, path, query, _ = split_url(url)
    steps = (HIDDEN if _KEY_IN_A_PATH.search(step) else step for step in path.split("/"))
    return f"{scheme}{login and f'{HIDDEN}@'}{host}{'/'.join(steps)}{query and f'?{HIDDEN}'}"


def keys_in_url(url: str) -> list[str]:
    """What `shown_url` leaves out, in the pieces and spellings in which a server might quote it."""
    _, login, _, path, query, fragment = split_url(url)
    user, _, password = login.partition(":")
    keys = [step for step in (user, *path.split("/")) if _KEY_IN_A_PATH.search(step)]
    keys += [password or user, b64encode(unquote(login).encode(errors="replace")).decode(), fragment]
    keys += [pair.split("=", 1)[-1] for pair in query.split("&")]
    return [form for key in keys if key for form in (key, unquote(key), unquote_plus(key))]


def shown_word(word: str) -> str:
    """A word of a command or an option's value, which may hold a URL, as in --remote=https://host/KEY."""
    return URL_IN_A_WORD.sub(lambda found: shown_url(found[0]), word)


def keys_in_command(words: Sequence[str], names: re.Pattern[str] = SOUNDS_SECRET) -> list[str]:
    """Those in its URLs, and the values in `--api-key VALUE`, `--token=VALUE` and `-e PASSWORD=VALUE`."""
    keys = [key for word in words for url in URL_IN_A_WORD.findall(word) for key in keys_in_url(url)]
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


def split_url(url: str) -> tuple[str, ...]:
    """Its scheme, login, host, path, query and fragment."""
    parts = _URL.fullmatch(url.strip())
    assert parts  # Every part of the pattern is optional.
    return parts.groups("")
