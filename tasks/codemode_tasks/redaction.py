"""Recognises credentials, and keeps them and other secrets out of results, logs and messages.

What is found here is hidden in tools' results too, where a false match would corrupt data.
"""

import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from itertools import pairwise
from typing import Any, Self
from urllib.parse import quote, quote_plus, unquote, unquote_plus

from codemode_tasks.names import words_of

HIDDEN = "[hidden]"
SHORTEST_SECRET = 6
"""The shortest declared secret. Replacing a shorter text everywhere would garble innocent results."""
_SHORTEST_CREDENTIAL = 12
"""The same for one that nobody declared."""
_SHORTEST_KEY = 4
"""The shortest key that is sought in error messages, where a false match costs less."""
_KEY_NAME = re.compile(r"(api.?key|secret|password|authorization|(access|auth).?token)$", re.IGNORECASE)
SOUNDS_SECRET = re.compile(r"key|token|secret|pass|auth|credential|header|(?<![a-z])pat(?![a-z])", re.I)
"""A name whose value is hidden, where a false match costs little."""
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

_SECRET_WORD = re.compile(
    r"\w*(password|passwd|secret|token)|(api|app|access|auth|license|private|secret)?keys?"
    r"|secrets|pass|pwd|pw|passphrase|o?auth|authorization|credentials?|creds|pat|jwt|cookie|bearer|sig|signature"
)
_NAMES_A_THING = re.compile(
    r"(id|name|path|file|dir|directory|folder|home|sock|url|uri|host|domain|endpoint|region|zone|location|type|mode|method"
    r"|provider|scope|audience|issuer|prefix|header|vault|arn|version|commit|sha|user|username|email|account"
    r"|tenant|project|workspace|org|organization|subscription|team|channel|bucket|database|\w*sheet|model"
    r"|level|env|environment|stage|tz|timezone|lang|locale|format|schema|table|index|repo|branch|root)s?"
)
"""A name's last word that says its value is no key, as in TOKEN_FILE or /projects/VALUE."""
_KEY_TO_DATA = re.compile(
    r"\b(project|space|issue|primary|foreign|partition|sort|cache|object|routing|public) keys?$"
)
_VENDORS_KEY = re.compile(
    r"(?<![\w-])(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|AIza|A[KS]IA|eyJ)"
    r"(?=[\w.-]{0,40}[A-Z\d])[\w.-]{16,}"
)
_MIXED = r"(?<![a-z\d])(?=(?:[a-z]*\d+[a-z]){2})[a-z\d]"
"""The start of a run in which letters and digits alternate, as they don't in `inventory2024`."""
_RANDOM = re.compile(rf"{_MIXED}{{16}}|^(?=[a-z\d]{{16,}}$).*[^\W\daeiouy]{{5}}", re.IGNORECASE)
"""A long run of that kind, or of letters that make no word."""
_SHORT_KEY_OR_UUID = re.compile(
    rf"{_MIXED}{{10,}}|[\da-f]{{8}}(-[\da-f]{{4}}){{3}}-[\da-f]{{12}}", re.IGNORECASE
)
_PLAIN = re.compile(r"[a-z_. -]+|[A-Z_. -]+|\d{4}-\d\d-\d\d\S*")
_PAIR = re.compile(r"""(?<![\w-])([\w-]+)["']? *[=:] *(?:("[^"]*")|((?i:bearer |basic )?[^\s"';,&]+))""")
"""A name and its value, as in a connection string, a header, or JSON."""
_PATH_MAY_SIGN_IN = re.compile("hook|base_url|api_base|endpoint|mcp|rpc", re.IGNORECASE)
"""Part of the name of a variable whose URL may have a key in its path."""


class Redactor:
    """Hides the given values wherever they occur, and whatever the given fields hold.

    `credentials` are found, and not declared. A short one, such as `postgres`, may be ordinary data too,
    so it is sought only in errors and addresses.
    """

    def __init__(
        self, values: Iterable[str] = (), fields: Iterable[str] = (), credentials: Iterable[str] = ()
    ) -> None:
        found = {key for key in credentials if len(key) >= _SHORTEST_KEY}
        short = {key for key in found if len(key) < _SHORTEST_CREDENTIAL}
        self._values = {form for value in (*values, *found - short) for form in _spellings(value)}
        self._short = {form for key in short for form in _spellings(key)}
        self._fields = {field.casefold() for field in fields}
        self._in_json = {_plainest_part(secret) for secret in self._values | self._short}

    @classmethod
    def of_keys(cls, keys: Iterable[str]) -> Self:
        """A redactor for error messages alone, which may quote only the token of "Bearer TOKEN"."""
        found = {form for key in keys for form in (key, re.sub(r"(?i)^(bearer|basic|token) +", "", key))}
        return cls(key for key in found if len(key) >= _SHORTEST_KEY)

    def fresh(self) -> "Redactor":
        """A copy for one episode, since it learns the values of the fields that it hides."""
        other = copy(self)
        other._values, other._in_json = set(self._values), set(self._in_json)
        return other

    def clean(self, value: Any) -> Any:
        return self.without_values(self._without_fields(value) if self._fields else value)

    def hides_the_field(self, name: str) -> bool:
        return name.casefold() in self._fields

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
        """The text that leads up to the value's first secret, for a message that says where, or None."""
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
        shortest = SHORTEST_SECRET if isinstance(value, str) else _SHORTEST_CREDENTIAL
        if isinstance(value, str | int) and len(text := str(value)) >= shortest:
            self._values.add(text)
            self._in_json.add(_plainest_part(text))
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
    """The URL without its login, query and any key in its path. Each leaves a mark, which `resume` seeks."""
    scheme, login, host, path, query, _ = _split_url(url)
    steps = (HIDDEN if _KEY_IN_A_PATH.search(step) else step for step in path.split("/"))
    return f"{scheme}{login and f'{HIDDEN}@'}{host}{'/'.join(steps)}{query and f'?{HIDDEN}'}"


def shown_word(word: str) -> str:
    """A command's word or an option's value with any URL masked, as in --remote=https://host/KEY."""
    return _URL_IN_A_WORD.sub(lambda found: shown_url(found[0]), word)


def shown_command(words: Sequence[str]) -> list[str]:
    shown = list(map(shown_word, words))
    # With its URLs masked, what is left to find are the values of arguments.
    return list(map(Redactor.of_keys(set(keys_in_command(shown)) - {HIDDEN}).hide, shown))


def keys_in_url(url: str) -> list[str]:
    """What `shown_url` leaves out, in the pieces and spellings in which a server might quote it."""
    _, login, _, path, query, fragment = _split_url(url)
    user, _, password = login.partition(":")
    keys = [step for step in (user, *path.split("/")) if _KEY_IN_A_PATH.search(step)]
    keys += [password or user, b64encode(unquote(login).encode(errors="replace")).decode(), fragment]
    keys += [pair.split("=", 1)[-1] for pair in query.split("&")]
    return [form for key in keys if key for form in (key, unquote(key), unquote_plus(key))]


def keys_in_command(words: Sequence[str], names: re.Pattern[str] = SOUNDS_SECRET) -> list[str]:
    """The keys in its URLs, and the values in `--api-key VALUE`, `--token=VALUE` and `-e PASSWORD=VALUE`."""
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


def credentials_in(settings: Mapping[str, str], *, by_looks: bool = True) -> list[str]:
    """The credentials in settings. With `by_looks`, a random-looking value counts whatever its name."""
    return [key for name, value in settings.items() for key in _in_setting(name, value.strip(), by_looks)]


def possible_credentials_in(settings: Mapping[str, str]) -> list[str]:
    """All that isn't plainly a setting. It is for a source's own errors, where a false match costs less."""
    unknown = (
        value
        for name, value in settings.items()
        if not (_names_a_thing(name) or _is_no_key(value) or value.isdigit())
    )
    return [*credentials_in(settings), *unknown]


def credentials_in_environment() -> list[str]:
    """The values that a name or a vendor's prefix marks, since an environment is full of hashes and ids."""
    return credentials_in(os.environ, by_looks=False)


def credentials_in_url(url: str, *, by_looks: bool = True) -> list[str]:
    scheme, login, _, path, query, _ = _split_url(url)
    user, _, password = login.partition(":")
    keys = [password, b64encode(unquote(login).encode(errors="replace")).decode()] if password else []
    keys += [user] * (_is_random(user) or (not password and scheme.startswith("http")))
    keys += [
        step
        for before, step in pairwise(path.split("/"))
        if by_looks and _may_be_a_key(step) and not _names_a_thing(before)
    ]
    for pair in query.split("&"):
        name, value = pair.split("=", 1) if "=" in pair.rstrip("=") else ("", pair)
        keys += [value] * _is_a_credential(name, value, by_looks)
    return [form for key in keys if key for form in (key, unquote(key), unquote_plus(key))]


def credentials_in_command(words: Sequence[str]) -> list[str]:
    keys: list[str] = []
    for before, word in pairwise(words):
        if named := re.fullmatch(r"([\w-]+)=([^=].*)", word, re.DOTALL):
            keys += credentials_in({named[1]: named[2]})
        elif before in ("-u", "--user") and re.fullmatch(r"\S+:\S*\D\S*", word):
            keys.append(word.partition(":")[2])
        elif not word.startswith("-"):
            keys += credentials_in({before if re.fullmatch(r"-[\w-]+", before) else "": word})
    return keys


def _spellings(secret: str) -> set[str]:
    """The secret as it stands in a URL, in JSON, in Python's `repr` and in base64."""
    raw = secret.encode(errors="replace")
    in_json = json.dumps(secret)[1:-1]
    escaped = {quote(raw, safe=""), quote(raw), quote_plus(raw), in_json, in_json.replace("/", "\\/")}
    # Within a longer text, as in a Basic header, its base64 depends on where it starts, and its edges blur.
    shifted = (b64encode(bytes(n) + raw).decode()[(0, 2, 3)[n] : (n + len(raw)) * 4 // 3] for n in range(3))
    within = shifted if len(raw) >= _SHORTEST_CREDENTIAL else ()
    return {secret, *escaped, repr(secret)[1:-1], b64encode(raw).decode(), *within}


def _plainest_part(secret: str) -> bytes:
    """The longest part that every JSON encoder leaves as it is."""
    return max(re.split(r'[^ -~]|["\\]', secret), key=len).encode()


def _longest_first(secrets: Iterable[str], text: str) -> list[str]:
    """The secrets in the text, in an order that leaves nothing of one that contains another."""
    return sorted((secret for secret in secrets if secret in text), key=len, reverse=True)


def _in_an_address(key: str) -> str:
    """A pattern for the key as a URL's login, or as a parameter of a URL or a connection string."""
    before = r"://(?:[^\s/:@]*:)?(?=KEY@)|(?i:key|token|secret|password|pwd|pass|auth|sig)="
    # No word mixes letters and digits like this, so it is the key wherever it stands in a URL.
    before += r"|://\S{1,500}?[/=?]" * bool(_KEY_IN_A_PATH.search(key))
    return rf"(?P<before>{before})KEY(?![^\W_])".replace("KEY", re.escape(key))


def _split_url(url: str) -> tuple[str, ...]:
    """A URL's scheme, login, host, path, query and fragment."""
    parts = _URL.fullmatch(url.strip())
    assert parts  # Every part of the pattern is optional.
    return parts.groups("")


def _in_setting(name: str, value: str, by_looks: bool) -> Iterator[str]:
    yield from _VENDORS_KEY.findall(value)
    is_of_a_thing = any(map(_NAMES_A_THING.fullmatch, words_of(name)[:-1]))  # As SHEET_URL is.
    in_paths = bool(_PATH_MAY_SIGN_IN.search(name)) or (by_looks and not is_of_a_thing)
    for url in _URL_IN_A_WORD.findall(value):
        yield from credentials_in_url(url, by_looks=in_paths)
    yield from re.findall(r"^[\w.-]+:([^\s/@]+)@\w*[(/]", value)  # Go's way to name a database.
    for inner, quoted, bare in _PAIR.findall(_URL_IN_A_WORD.sub("", value)):
        text = _unquoted(quoted) if quoted else bare
        if _is_a_credential(inner, text, by_looks=name.lower() == "cookie"):
            yield from _without_scheme(text)
    if _is_a_credential(name, value, by_looks) and not _is_no_key(value):
        yield from _without_scheme(value)
        yield from map(str.strip, value.split(",")) if name.lower().endswith(("keys", "tokens")) else ()


def _is_a_credential(name: str, value: str, by_looks: bool) -> bool:
    words = words_of(name)
    if re.fullmatch(r"(?i)(bearer|basic) \S+", value) and not _PLAIN.fullmatch(value.split()[1]):
        return True
    if _KEY_TO_DATA.search(" ".join(words)) or not any(map(_SECRET_WORD.fullmatch, words)):
        return by_looks and _is_random(value) and not _names_a_thing(name)
    if _SECRET_WORD.fullmatch(words[-1]):
        return True
    # Only the value tells API_KEY_PROD from KEY_COLUMN, and GITHUB_TOKEN_ORG from TOKEN_FILE.
    return _may_be_a_key(value) if _names_a_thing(name) else not _PLAIN.fullmatch(value)


def _unquoted(text: str) -> str:
    try:
        return str(json.loads(text))
    except ValueError:
        return text[1:-1]


def _without_scheme(value: str) -> Iterator[str]:
    """The token of "Bearer TOKEN", and the password in a "Basic" one too."""
    yield (token := re.sub(r"(?i)^(bearer|basic|token|bot|api-?key) +", "", value))
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            user, _, password = b64decode(token, validate=True).decode().partition(":")
            yield password or user


def _is_no_key(value: str) -> bool:
    """Whether it is a switch, an address or a file. A key in base64 may hold slashes too."""
    is_there = value.startswith("/") and os.path.exists(value)  # noqa: PTH110 (takes any text)
    looks_so = r"(?i)(true|false|none|null)$|\w+://|[.~]+/|[a-z]:\\|[\w./ -]*/[\w -]+\.[a-z]\w{1,4}$"
    return is_there or bool(re.match(looks_so, value))


def _names_a_thing(name: str) -> bool:
    return any(map(_NAMES_A_THING.fullmatch, words_of(name)[-1:]))


def _is_random(value: str) -> bool:
    return bool(re.fullmatch(r"[\w+%=:.~-][\w+%/=:.~-]*", value) and _RANDOM.search(value))


def _may_be_a_key(value: str) -> bool:
    return _is_random(value) or bool(_SHORT_KEY_OR_UUID.fullmatch(value))
