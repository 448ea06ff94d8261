"""Groups real questions that differ only in their values, and draws a sample that has many such groups."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import chain, islice, zip_longest
from typing import Any

from codemode_harness.traces.values import decoded

ALIKE = 0.75
"""Two forms are one template if they share this much of their words."""

_SLOT = "_"
_VALUES = re.compile(
    r"""
    "[^"\n]{1,80}" | “[^”\n]{1,80}” | (?<!\w)'[^'\n]{1,80}'(?!\w)   # quoted
    | (?<![!-~])[!-~]*?(?:[0-9@]|://)[!-~]*                         # a number, an id or an address
    | (?<=[\w,;]\ )(?!I\b)[A-ZÀ-ÖØ-Þ]\w*                            # a name within a sentence
    """,
    re.VERBOSE,
)
_MOST_ARGUMENTS = 50


def form_of(question: str, arguments: Sequence[str]) -> str:
    """Its words, with a slot for each value. What the agent passed on to a tool is a value too."""
    passed: list[str] = []
    with suppress(RecursionError):
        passed += islice(_texts([decoded(one) for one in arguments]), _MOST_ARGUMENTS)
    form = f" {_words(_VALUES.sub(f' {_SLOT} ', question))} "
    for value in sorted(map(_words, passed), key=len, reverse=True):
        # A search may be given most of the question.
        if 1 < len(value) < len(question) / 2:
            form = form.replace(f" {value} ", f" {_SLOT} ")
    return re.sub(f"(?: {_SLOT}(?= ))+", f" {_SLOT}", form).strip()


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)


def sampled_tasks(forms: Mapping[str, str], count: int, seed: int) -> list[dict[str, str]]:
    """One question of each template, then a second of each. A larger `count` only adds to the end."""

    def rank(text: str) -> str:
        return _digest(f"{seed}:{text}")

    by_form: dict[str, list[str]] = defaultdict(list)
    for question in sorted(forms, key=rank):
        by_form[forms[question]].append(question)
    templates: dict[frozenset[str], list[str]] = {}
    for form in sorted(by_form, key=rank):
        if len(templates) == count:
            break
        words = frozenset(form.split())
        alike = (other for other in templates if len(words & other) >= ALIKE * len(words | other))
        templates.setdefault(next(alike, words), []).extend(by_form[form])
    groups = [[_task(one, group[0]) for one in group[:count]] for group in templates.values()]
    return list(islice(filter(None, chain.from_iterable(zip_longest(*groups))), count))


def _task(question: str, first_of_its_template: str) -> dict[str, str]:
    return {
        "id": f"q-{_digest(question)}",
        "template": f"like-{_digest(first_of_its_template)}",
        "question": question,
    }


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=5).hexdigest()
