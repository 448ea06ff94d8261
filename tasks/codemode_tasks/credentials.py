"""Tell the credentials in an environment, headers, a URL or a command from the ordinary settings there.

What is found here is hidden in tools' results too, where a false match would corrupt data.
"""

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
    r"|level|env|environment|stage|tz|timezone|lang|locale|format|schema|table|index|repo|branch)s?"
)
"""As the last word of a name, as in TOKEN_FILE or /projects/VALUE."""
_KEY_TO_DATA = re.compile(r"\b(project|space|issue|primary|partition|sort|cache|object|public) keys?$")
_VENDORS_KEY = re.compile(
    r"(?<![\w-])(?:sk-|[sr]k_(?:live|test)_|gh[pousr]_|github_pat_|glpat-|xox[abeprs]-|hf_|AIza|A[KS]IA|eyJ)"
    r"(?=[\w.-]*[A-Z\d])[\w.-]{16,}"
)
_RANDOM = re.compile(
    r"(?<![A-Za-z\d])(?=(?:[A-Za-z]*\d){2})(?=\d*[A-Za-z])[A-Za-z\d]{16}"
    r"|^(?=[A-Za-z]{16,}$).*(?i:[^\Waeiouy]{5})"
)
"""A long run of letters and digits, or of letters that make no word."""
_RANDOM_STEP = re.compile(
    r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}|(?=(?:[a-z]*\d){3})(?=\d*[a-z])[a-z\d]{10,}", re.I
)
_PAIR = re.compile(r"""(?<![\w-])([\w-]+)["']? *[=:] *(?:"([^"]*)"|((?i:bearer |basic )?[^\s"';,&]+))""")
"""As in a connection string, a header, or JSON."""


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


def credentials_in_url(url: str) -> list[str]:
    scheme, login, _, path, query, _ = split_url(url)
    user, _, password = login.partition(":")
    keys = [password, b64encode(unquote(login).encode(errors="replace")).decode()] if password else []
    keys += [user] * (_is_random(user) or (not password and scheme.startswith("http")))
    keys += [
        step
        for before, step in pairwise(path.split("/"))
        if (_is_random(step) or _RANDOM_STEP.fullmatch(step)) and not _names_a_thing(before)
    ]
    for name, _, value in (pair.rpartition("=") for pair in query.split("&")):
        keys += [value] * (names_a_secret(name) or (_is_random(value) and not _names_a_thing(name)))
    return [form for key in keys if key for form in (key, unquote(key), unquote_plus(key))]


def credentials_in_command(words: Sequence[str]) -> list[str]:
    keys: list[str] = []
    for before, word in pairwise(words):
        if named := re.fullmatch(r"([\w-]+)=(.+)", word, re.DOTALL):
            keys += credentials_in({named[1]: named[2]})
        elif not word.startswith("-"):
            keys += credentials_in({before if re.fullmatch(r"-[\w-]+", before) else "": word})
    return keys


def names_a_secret(name: str) -> bool:
    words = words_of(name)
    if _names_a_thing(name) or _KEY_TO_DATA.search(" ".join(words)):
        return False
    return any(map(_SECRET_WORD.fullmatch, words))


def _in_setting(name: str, value: str, by_looks: bool) -> Iterator[str]:
    yield from _VENDORS_KEY.findall(value)
    for url in URL_IN_A_WORD.findall(value):
        yield from credentials_in_url(url)
    for inner, quoted, bare in _PAIR.findall(URL_IN_A_WORD.sub("", value)):
        if names_a_secret(inner) or (name.lower() == "cookie" and _is_random(bare)):
            yield from _without_scheme(quoted or bare)
    if _is_no_key(value):
        return
    if names_a_secret(name) or re.match("(?i)(bearer|basic) ", value):
        yield from _without_scheme(value)
    elif by_looks and _is_random(value) and not _names_a_thing(name):
        yield value


def _without_scheme(value: str) -> Iterator[str]:
    """The token of "Bearer TOKEN", and the password in a "Basic" one too."""
    yield (token := re.sub(r"(?i)^(bearer|basic|token|bot|api-?key) +", "", value))
    if value.lower().startswith("basic "):
        with suppress(ValueError):
            user, _, password = b64decode(token, validate=True).decode().partition(":")
            yield password or user


def _is_no_key(value: str) -> bool:
    """A switch, an address or a file. A key in base64 may begin with a slash too."""
    is_a_file = value.startswith("/") and (os.path.exists(value) or "." in value)  # noqa: PTH110 (takes any text)
    return is_a_file or bool(re.match(r"(?i)(true|false|none|null)$|\w+://|[.~]+/|[a-z]:\\", value))


def _names_a_thing(name: str) -> bool:
    return any(map(_NAMES_A_THING.fullmatch, words_of(name)[-1:]))


def _is_random(value: str) -> bool:
    return bool(re.fullmatch(r"[\w+%=:.~-][\w+%/=:.~-]*", value) and _RANDOM.search(value))
