"""Read the words of a name: which is the verb, and what it acts on."""

import re
from collections.abc import Sequence

READ, SEARCH = "read", "search"
_SYNONYMS = {
    READ: "get fetch retrieve lookup read show load view describe",
    SEARCH: "list search find query browse",
    "create": "create add insert",
    "update": "update edit modify patch upsert",
    "delete": "delete remove erase destroy purge",
}
_OTHER_CHANGES = (
    "send write save upload publish deploy cancel close reopen approve reject assign revoke rename move "
    "submit restart set put drop"
)
_ACTS = {verb: act for act, verbs in _SYNONYMS.items() for verb in verbs.split()}
_ACTS |= {verb: verb for verb in _OTHER_CHANGES.split()}

EMPTY_NOUNS = frozenset({"data", "info", "information", "detail", "details"})


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


def singular(word: str) -> str:
    if word.endswith(("ss", "us", "is")) or len(word) < 3:
        return word
    return re.sub(r"(?:(?<=ss|ch|sh|us)e|(?<=x)e)?s$", "", re.sub(r"ies$", "y", word))


def act_of(word: str) -> str | None:
    """The action that a verb names. Synonyms give the same action."""
    return _ACTS.get(word)


def first_act(words: Sequence[str]) -> str | None:
    """The action of a name's first verb, which may follow a prefix, as in `github_create_issue`."""
    return next(filter(None, map(act_of, words)), None)
