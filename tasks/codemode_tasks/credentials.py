"""Tell the credentials in an environment, headers, a URL or a command from the ordinary settings there.

What is found here is hidden in tools' results too, where a false match would corrupt data.
"""

import json
import os
import re
from base64 import b64decode, b64encode
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from urllib.parse import unquote, unquote_plus

from codemode_tasks.names import words_of
from codemode_tasks.redaction import URL_IN_A_WORD, split_url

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
"""As the last word of a name, as in TOKEN_FILE or /projects/VALUE."""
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
"""As in a connection string, a header, or JSON."""
_PATH_MAY_SIGN_IN = re.compile("hook|base_url|api_base|endpoint|mcp|rpc", re.IGNORECASE)
"""In the name of a variable that holds a URL."""


def credentials_in(settings: Mapping[str, str], *, by_looks: bool = True) -> list[str]:
    """With `by_looks`, a random-looking value counts even if its name says nothing."""
    return [key for name, value in settings.items() for key in _in_setting(name, value.strip(), by_looks)]


def possible_credentials_in(settings: Mapping[str, str]) -> list[str]:
    """For a source's own errors, where a false match costs less: all that isn't plainly a setting."""
    unknown = (
        value
        for name, value in settings.items()
        if not (_names_a_thing(name) or _is_no_key(value) or value.isdigit())
    )
    return [*credentials_in(settings), *unknown]


def credentials_in_environment() -> list[str]:
    """Only where a name or a vendor's prefix says so, since an environment is full of hashes and ids."""
    return credentials_in(os.environ, by_looks=False)


def credentials_in_url(url: str, *, by_looks: bool = True) -> list[str]:
    scheme, login, _, path, query, _ = split_url(url)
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


def _in_setting(name: str, value: str, by_looks: bool) -> Iterator[str]:
    yield from _VENDORS_KEY.findall(value)
    is_of_a_thing = any(map(_NAMES_A_THING.fullmatch, words_of(name)[:-1]))  # As SHEET_URL is.
    in_paths = bool(_PATH_MAY_SIGN_IN.search(name)) or (by_looks and not is_of_a_thing)
    for url in URL_IN_A_WORD.findall(value):
        yield from credentials_in_url(url, by_looks=in_paths)
    yield from re.findall(r"^[\w.-]+:([^\s/@]+)@\w*[(/]", value)  # Go's way to name a database.
    for inner, quoted, bare in _PAIR.findall(URL_IN_A_WORD.sub("", value)):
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
    """A switch, an address or a file. A key in base64 may hold slashes too."""
    is_there = value.startswith("/") and os.path.exists(value)  # noqa: PTH110 (takes any text)
    looks_so = r"(?i)(true|false|none|null)$|\w+://|[.~]+/|[a-z]:\\|[\w./ -]*/[\w -]+\.[a-z]\w{1,4}$"
    return is_there or bool(re.match(looks_so, value))


def _names_a_thing(name: str) -> bool:
    return any(map(_NAMES_A_THING.fullmatch, words_of(name)[-1:]))


def _is_random(value: str) -> bool:
    return bool(re.fullmatch(r"[\w+%=:.~-][\w+%/=:.~-]*", value) and _RANDOM.search(value))


def _may_be_a_key(value: str) -> bool:
    return _is_random(value) or bool(_SHORT_KEY_OR_UUID.fullmatch(value))
