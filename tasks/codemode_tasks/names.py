"""What the name of a function or a setting says."""

import re
from collections.abc import Iterable

_READING_VERB = re.compile(
    "get|list|find|search|count|fetch|read|retrieve|look|lookup|query|show|view|describe"
)
_SUGGESTS_A_WRITE = re.compile(
    # What follows a conjunction is a second verb, as in get_or_create, and SQL may do anything.
    "and|or|then|sql|execute|create|add|insert|append|update|upsert|edit|modify|patch|replace|set|put|save|write"
    "|delete|remove|erase|destroy|purge|drop|clear|reset|wipe|truncate|send|upload|publish|deploy|submit|cancel"
    "|approve|reject|assign|revoke|rename|move|mark|sync|pop|consume|acquire|lock|reserve|increment|decrement"
)
_TAKES_SQL = re.compile("(read )?query( (db|database))?")
_IS_A_PROGRAM = re.compile(r"(\w+_)?sql(_\w+)?|statement|command|cmd|script", re.IGNORECASE)


def words_of(name: str) -> tuple[str, ...]:
    """A name's words, the same for `getUserID`, `get_user_id` and `get-user.id`. Digits stand apart."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})", " ", name)
    return tuple(re.findall(r"[^\W\d_]+|\d+", spaced.lower()))


def is_named_as_reading(name: str, parameters: Iterable[str] = ()) -> bool:
    """Whether it begins with a reading verb, and neither it nor a parameter's name suggests a write."""
    verb, *rest = words_of(name) or [""]
    if _TAKES_SQL.fullmatch(" ".join([verb, *rest])) or any(map(_IS_A_PROGRAM.fullmatch, parameters)):
        return False
    return bool(_READING_VERB.fullmatch(verb)) and not any(map(_SUGGESTS_A_WRITE.fullmatch, rest))
