"""Gives an episode its outcome, from its reply or from the final state of its tools."""

import re
import unicodedata
from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import Any, Literal

from codemode_tasks.replies import without_thinking
from codemode_tasks.scoring import lists, moments, numbers, stance, tables, texts, values
from codemode_tasks.scoring.lists import main_column, markdown_table, pair_up
from codemode_tasks.scoring.numbers import is_close
from codemode_tasks.scoring.passage import (
    BULLET,
    CONTEXT,
    Passage,
    conclusion,
    holds_code,
    marked_passage,
    sentences,
    spellings,
    unfenced,
    untypeset,
)
from codemode_tasks.scoring.values import Scorable, is_table

# A number is one token with its sign and its marks. Chinese, Japanese and Thai put no spaces between words.
_TOKEN = re.compile(
    r"(?:(?<!\w)-?[$€£]?\.?)?\d+(?:[.,]\d+)*[a-z]*|[\u0e00-\u0e7f\u3040-\u9fff]"
    r"|[^\W\d_\u0e00-\u0e7f\u3040-\u9fff]+[+#]*"
)
_NOTHING = re.compile(r"(?i)\[\s*\]|\b(?:zero|empty|nobody|nil|null|n/a|all|every\w*)\b|(?<![\d.,])0 ")

FormMiss = Literal["other_form", "no_answer_line"]
"""Why a reply may be right and yet not be accepted: it holds the right value, or has no answer to judge."""

_WORDS_IN_A_VALUE = 4
_LONGEST_SPELLING = 20
"""How many times as long as the expected list a reply's may be, plus some room, and still be read."""
_SECOND_VALUE = re.compile(r"(?!Done|Thank|(?:I|We|It|This|That) )[^\W_][^\s:]*(?: [^\s:]+){0,2}(?<![.!:])")


@dataclass(frozen=True)
class Score:
    outcome: Literal["correct", "wrong_answer", "no_answer"]
    answer: str | None = None
    """The part of the reply that was judged."""
    form_miss: FormMiss | None = None


def score(reply: str, task: Scorable, *, cut_off: bool = False) -> Score:
    """A reply's outcome. If it was `cut_off` at the output limit, only an `ANSWER:` line counts."""
    if isinstance(task.answer, dict):
        scores = [score(reply, replace(task, answer=one), cut_off=cut_off) for one in task.answer["any_of"]]
        return max(scores, key=lambda one: (one.outcome == "correct", one.form_miss == "other_form"))
    reply = without_thinking(reply.replace("\r\n", "\n"))
    marked = marked_passage(reply)
    if marked is None and cut_off:
        return Score("no_answer")
    whole = marked or Passage("", unfenced(reply), marked=False)
    if not whole.text or (marked is None and holds_code(reply)):
        return _with_form_miss(Score("no_answer"), "\n".join(reply.split("```")[::2]), task)
    for passage in filter(None, [whole, None if marked else conclusion(whole.text)]):
        if _is_right(passage, task):
            return Score("correct", _shown(passage, task))
    return _with_form_miss(_miss(whole, task), _offered(whole, reply, task), task)


def given_answer(reply: str) -> str:
    """What follows the last `ANSWER:`, or else the whole reply. It needs no expected answer."""
    reply = without_thinking(reply.replace("\r\n", "\n"))
    return marked.text if (marked := marked_passage(reply)) else reply.strip()


def same_state(actual: Any, expected: Any, task: Scorable) -> bool:
    """Whether two states are equal JSON, by the task's rule for order. Integers may be ids, so are exact."""

    def same(one: Any, other: Any) -> bool:
        return same_state(one, other, task)

    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(same(actual[key], expected[key]) for key in actual)
    if isinstance(actual, list) and isinstance(expected, list):
        return pair_up(actual, expected, same, ordered=task.ordered)
    if type(actual) in (int, float) and isinstance(expected, str) and re.fullmatch(r"-?\d+\.\d+", expected):
        expected = float(expected)  # YAML keeps 19.90 as it was typed.
    if {type(actual), type(expected)} in ({float}, {int, float}):
        return is_close(Decimal(str(actual)), expected, task.tolerance)
    return isinstance(actual, bool) == isinstance(expected, bool) and bool(actual == expected)


def _is_right(passage: Passage, task: Scorable) -> bool:
    # After a failure, a value that means "nothing" only fills the line.
    is_filler = task.answer in (0, [], "false", "no", "none", "None")
    if stance.gave_up_before(passage.before, task.question, any_failure=is_filler or not passage.marked):
        return False
    if not isinstance(task.answer, list):
        if len(tables.only_column(passage.text[: values.LONGEST], task.question) or []) > 1:
            return False
        return any(values.states(text, task.answer, task) for text in _single_answers(passage, task))
    if len(passage.text) > values.LONGEST + _LONGEST_SPELLING * len(str(task.answer)):
        return False
    if is_table(task.answer):
        return tables.states_table(passage.text, task.answer, task)
    if (column := tables.only_column(passage.text, task.question)) and len(column) == len(task.answer):
        return tables.states_table(passage.text, [[one] for one in task.answer], task)
    return any(lists.states_list(text, task.answer, task) for text in spellings(passage.text))


def _single_answers(passage: Passage, task: Scorable) -> Iterator[str]:
    if texts.plain(passage.text[: values.LONGEST + len(str(task.answer))]) == texts.plain(str(task.answer)):
        yield passage.text
    if passage.marked:
        line, below = _line_and_rest(passage.text)
        if not (stance.takes_back(below, task.question) or _goes_on(line, below)):
            yield from spellings(BULLET.sub("", line) if re.match(r"[*•] |- [^\d$]", line) else line)
    elif len(passage.text) <= values.LONGEST and not _asks_back(passage.text):
        yield from spellings(passage.text)
        # Sentences that lead up to the answer may be passed over if they offer no value of their own.
        *earlier, last = sentences(passage.text) or [""]
        before = " ".join(earlier)
        if earlier and (_is_preamble(before, task) or _sums_up(last, earlier, task.question)):
            yield from spellings(last)
    if len(passage.text) <= values.LONGEST:
        yield from _tabled(passage.text, task.question)


def _sums_up(last: str, earlier: list[str], question: str) -> bool:
    """Whether the last sentence, and no other, answers the question in the question's own words."""
    if not stance.restates(last, question) or any(stance.restates(one, question) for one in earlier):
        return False
    before = " ".join(earlier)
    if stance.gave_up_before(before, question, any_failure=False) or stance.offers_another(last, question):
        return False
    return not stance.gives_up(before, question) or stance.tells_of_recovery(f"{earlier[-1]} {last}")


def _tabled(text: str, question: str) -> Iterator[str]:
    """The one value that a table gives, in its only row or in a last row of totals."""
    if len(column := tables.only_column(text, question) or []) == 1:
        yield str(column[0])
    table = markdown_table(untypeset(text))
    if not table or not table.rows or table.after.strip() or stance.gives_up(table.before, question):
        return
    label, *cells = filter(None, table.rows[-1]) if any(table.rows[-1]) else [""]
    if texts.plain(label) == "total" and len(cells) == 1 and re.search(r"(?i)total|sum\b|how m", question):
        yield cells[0]
    elif len(table.rows) == 1:
        yield from main_column(table) or []


def _line_and_rest(text: str) -> tuple[str, str]:
    """The answer's line, and what is below. A line that ends in a colon, or opens an object, goes on."""
    if text.startswith(("{\n", "[\n")) and (end := re.search(r"(?m)^[\]}]", text)):
        return text[: end.end()], text[end.end() :][:CONTEXT]
    line, _, below = re.sub(r"^([^\n]{0,200}:)\s*\n\s*", r"\1 ", text, count=1).partition("\n")
    return line, below[:CONTEXT]


def _goes_on(line: str, below: str) -> bool:
    """Whether the next line is a second value, which makes the answer a list."""
    following = below.partition("\n")[0].strip()
    if BULLET.match(line):
        return BULLET.match(below) is not None
    return bool(_SECOND_VALUE.fullmatch(following)) and texts.plain(following) != texts.plain(line)


def _asks_back(text: str) -> bool:
    return len(said := sentences(text)) == 1 and said[0].endswith("?") and len(text.split()) > 1


def _is_preamble(text: str, task: Scorable) -> bool:
    tells_of_work = all(
        re.match(r"(?i)(?:I|we|after|based|looking|here|sure|ok)\b", one) for one in sentences(text)
    )
    return tells_of_work and not stance.gave_up_before(text, task.question, any_failure=True)


def _shown(passage: Passage, task: Scorable) -> str:
    is_one_line = passage.marked and not isinstance(task.answer, list) and not passage.text.startswith("|")
    return _line_and_rest(passage.text)[0].strip() if is_one_line else passage.text


def _miss(passage: Passage, task: Scorable) -> Score:
    shown = _shown(passage, task)
    text = untypeset(shown[-values.LONGEST :])
    if not passage.marked and stance.gives_up(text, task.question):
        return Score("no_answer")
    if isinstance(task.answer, int | float):
        is_one = numbers.count_numbers(text, task.question) == 1
    else:
        is_one = len(text.split()) <= _WORDS_IN_A_VALUE or any(tables.structured_rows(text, task.question))
    is_given = passage.marked or is_one
    return Score("wrong_answer", shown) if is_given else Score("no_answer", form_miss="no_answer_line")


def _offered(passage: Passage, reply: str, task: Scorable) -> str:
    """The part of a reply in which the expected value counts, since the rest may be only its working."""
    line, below = _line_and_rest(passage.text)
    if re.search(r"\babove\b(?! \W?\d)", line[: values.LONGEST]):
        return reply
    is_plain = passage.marked and not isinstance(task.answer, list) and numbers.as_amount(line.strip(" .*"))
    return line if is_plain and not stance.takes_back(below, task.question) else passage.text


def _with_form_miss(miss: Score, text: str, task: Scorable) -> Score:
    room = _LONGEST_SPELLING * (CONTEXT + len(str(task.answer))) // 2  # Read at each end of a long reply.
    text = untypeset(text if len(text) <= 2 * room else f"{text[:room]}\n{text[-room:]}").strip()
    return replace(miss, form_miss="other_form") if text and _holds(text, task.answer, task) else miss


def _holds(text: str, expected: Any, task: Scorable) -> bool:
    """Whether a reply that wasn't accepted holds the expected value all the same.

    Nothing passes by this, so the test is generous. It stops at a plain answer that is another one.
    """
    if isinstance(expected, dict):
        return any(_holds(text, option, task) for option in expected["any_of"])
    if isinstance(expected, list):
        return _has_items(text, expected, task) if expected else _says_nothing(f"{text} ", task)
    has_number = partial(numbers.has_number, text, question=task.question, tolerance=task.tolerance)
    bare = numbers.as_amount(text.rstrip(" .").lstrip("+"))
    if (answer := values.as_truth(expected, task.question)) is not None:
        said = {bare.value} if bare else values.opening_truths(sentences(text))
        return answer in said if said else not _only_gives_up(text, task)
    if not isinstance(expected, str):
        in_words = _has_words(text, str(expected)) or (expected == 0 and _says_nothing(text, task))
        # A sign may be a word, as in "down 5", or be left to the question, as a percent sign is.
        percent = 100 if re.search(r"(?i)per ?cent", task.question) else 1
        options = {expected, expected * percent, expected if bare else abs(expected)}
        return (in_words and not bare) or any(map(has_number, options))
    if days := moments.readings(expected):
        return any(moments.has_moment(text, day) for day in days)
    amount = numbers.as_amount(expected)
    return _has_words(text, expected) or bool(amount and has_number(float(amount.value)))


def _has_items(text: str, expected: list[Any], task: Scorable) -> bool:
    cells = [cell for row in expected for cell in row] if is_table(expected) else expected
    either_way = f"{text}\n{text.replace(',', ', ')}"  # 101,205 may be two items.
    # Each search reads the whole text, so a long list has only its most doubtful cells looked for.
    doubtful = sorted((cell for cell in cells if cell not in (None, "")), key=lambda cell: str(cell) in text)
    if not all(_holds(either_way, cell, task) for cell in doubtful[:20]):
        return False
    if not is_table(expected):
        return not _is_another_list(text, [str(cell) for cell in cells], task)
    is_plain = any(
        {len(row) for row in rows.cells} == {len(expected[0])} and "total" not in str(rows.cells[-1]).lower()
        for rows in tables.structured_rows(text, task.question)
    )
    return not is_plain or tables.states_table(text, expected, task, _holds)


def _is_another_list(text: str, expected: list[str], task: Scorable) -> bool:
    """Whether it is the bare items, in the wrong order or with more that look like them."""
    parts = (BULLET.sub("", part).strip(texts.WRAPPERS) for part in re.split(r"[,;\n]| and ", text))
    items = list(filter(None, parts))
    given, wanted = list(map(texts.plain, items)), list(map(texts.plain, expected))
    seen, usual = ({(one[:1].islower(), one.count(" ")) for one in some} for some in (items, expected))
    is_bare = {*wanted} <= {*given} and seen <= usual
    return is_bare and (len(given) > len(wanted) or (task.ordered and given != wanted))


def _says_nothing(text: str, task: Scorable) -> bool:
    return bool(stance.negates(text) or _NOTHING.search(text)) and not _only_gives_up(text, task)


def _only_gives_up(text: str, task: Scorable) -> bool:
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
