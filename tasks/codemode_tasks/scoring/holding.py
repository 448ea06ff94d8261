"""Whether a reply that didn't pass holds the expected value, which leaves it open for a person to judge.

Nothing passes here, so the test is generous. It stops at a plain answer that is another one.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import accumulate, pairwise
from typing import Any

from codemode_tasks.scoring import moments, numbers, stance, tables, texts, truth
from codemode_tasks.scoring.passage import BULLET, sentences
from codemode_tasks.suite import Task, is_table

# A number is one token with its sign and its marks. Chinese, Japanese and Thai put no spaces between words.
_TOKEN = re.compile(
    r"(?:(?<!\w)-?[$€£]?\.?)?\d+(?:[.,]\d+)*[a-z]*|[\u0e00-\u0e7f\u3040-\u9fff]"
    r"|[^\W\d_\u0e00-\u0e7f\u3040-\u9fff]+[+#]*"
)
_NOTHING = re.compile(r"(?i)\[\s*\]|\b(?:zero|empty|nobody|nil|null|n/a|all|every\w*)\b|(?<![\d.,])0 ")


def holds(text: str, expected: Any, task: Task) -> bool:
    if isinstance(expected, dict):
        return any(holds(text, option, task) for option in expected["any_of"])
    if isinstance(expected, list):
        return _has_items(text, expected, task) if expected else _says_nothing(f"{text} ", task)
    bare = numbers.as_amount(text.rstrip(" .").lstrip("+"))
    if (answer := truth.as_truth(expected, task.question)) is not None:
        said = {bare.value} if bare else truth.opening_truths(sentences(text))
        return answer in said if said else not _only_gives_up(text, task)
    if not isinstance(expected, str):
        in_words = _has_words(text, str(expected)) or (expected == 0 and _says_nothing(text, task))
        # A sign may be a word, as in "down 5", or be left to the question, as a percent sign is.
        percent = 100 if re.search(r"(?i)per ?cent", task.question) else 1
        options = {expected, expected * percent, expected if bare else abs(expected)}
        return (in_words and not bare) or any(numbers.has_number(text, one, task) for one in options)
    if days := moments.readings(expected):
        return any(moments.has_moment(text, day) for day in days)
    amount = numbers.as_amount(expected)
    return _has_words(text, expected) or bool(amount and numbers.has_number(text, float(amount.value), task))


def _has_items(text: str, expected: list[Any], task: Task) -> bool:
    cells = [cell for row in expected for cell in row] if is_table(expected) else expected
    either_way = f"{text}\n{text.replace(',', ', ')}"  # 101,205 may be two items.
    # Each search reads the whole text, so a long list has only its most doubtful cells looked for.
    doubtful = sorted((cell for cell in cells if cell not in (None, "")), key=lambda cell: str(cell) in text)
    if not all(holds(either_way, cell, task) for cell in doubtful[:20]):
        return False
    if not is_table(expected):
        return not _is_another_list(text, [str(cell) for cell in cells], task)
    is_plain = any(
        {len(row) for row in rows.cells} == {len(expected[0])} and "total" not in str(rows.cells[-1]).lower()
        for rows in tables.structured_rows(text, task.question)
    )
    return not is_plain or tables.states_table(text, expected, task, holds)


def _is_another_list(text: str, expected: list[str], task: Task) -> bool:
    """Whether it is the bare items, in the wrong order or with more that look like them."""
    parts = (BULLET.sub("", part).strip(texts.WRAPPERS) for part in re.split(r"[,;\n]| and ", text))
    items = list(filter(None, parts))
    given, wanted = list(map(texts.plain, items)), list(map(texts.plain, expected))
    seen, usual = ({(one[:1].islower(), one.count(" ")) for one in some} for some in (items, expected))
    is_bare = {*wanted} <= {*given} and seen <= usual
    return is_bare and (len(given) > len(wanted) or (task.ordered and given != wanted))


def _says_nothing(text: str, task: Task) -> bool:
    return bool(stance.negates(text) or _NOTHING.search(text)) and not _only_gives_up(text, task)


def _only_gives_up(text: str, task: Task) -> bool:
    return "I" in re.split(r"\W", text) and all(stance.gives_up(s, task.question) for s in sentences(text))


def _has_words(text: str, expected: str) -> bool:
    """Whether its words stand together, in any order or spacing, as in "Lee, Ann B." and "Wi-Fi"."""
    words, wanted = _tokens(text), _tokens(expected)
    joined = "".join(wanted)
    for place, (before, word) in enumerate(pairwise(["", *words])):
        is_denied = before == "not" or (before == "than" and word[0].isdigit())
        if (word in wanted or joined.startswith(word)) and not is_denied:
            near = words[place : place + len(wanted) + 2]
            if {*wanted} <= {*near} or joined in accumulate(near):
                return True
    return not wanted and expected in text


@lru_cache(maxsize=64)
def _tokens(text: str) -> list[str]:
    folded = re.sub(r"[\u0300-\u036f]", "", unicodedata.normalize("NFD", text.casefold()))
    return [re.sub(r"[$€£]|(?<=[a-z]{3})s$", "", word) for word in _TOKEN.findall(folded)]
