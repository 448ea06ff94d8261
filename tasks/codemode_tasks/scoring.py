"""Find a reply's answer and judge it. One scorer serves every mode."""

import ast
import re
import unicodedata
import warnings
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import takewhile
from typing import Any, Literal, TypeVar

from codemode_tasks.suite import Task, Value

Given = TypeVar("Given")

_MARKER = re.compile(r"(?m)(?:\bANSWER|(?i:\bfinal answer|^[\W_]{0,8}answer))[*_ ]{0,4}:[*_]{0,4}")
_NUMBER = re.compile(
    r"""(?<![^\W_])(?<![^\W\d][-_])(?<!\d\.)
    (?:(?P<sign>[-\u2212\u2013])\*{0,2}(?:(?:[$€£¥]|[A-Z]{3})\ ?)?|[$€£¥])?
    (?P<digits>(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+)(?:\.\d+)?|(?<!\.)\.\d+)(?P<exponent>[eE][-+]?\d{1,3})?
    (?P<scale>[kKMB]\b|\ ?(?:thousand|million|billion)\b)?""",
    re.VERBOSE,
)
_FENCE_LINE = re.compile(r"(?m)[ \t]*```\w*[ \t]*$\n?")
# Forms that only frame a value: LaTeX's box, a phrase, angle brackets and an object of one field.
_FRAMES = re.compile(
    r"\$*\\boxed\{(?:\\text\{)?(.*?)\}+\$*\.?|(?i:the (?:final )?answer is):? (.*)|<(.*)>"
    r"""|\{['"]\w+['"]: ?('[^']*'|"[^"]*"|\[[^\]]*\])\}""",
    re.DOTALL,
)
_SCALES = {"k": 3, "thousand": 3, "m": 6, "million": 6, "b": 9, "billion": 9}
# Not + # % & @ / or -, which tell C from C++ and A from A-.
_WRAPPERS = " *_`\"'()[]{}.,;:!?$€£«»“”…。¿¡\u2018\u2019"
_BULLET = re.compile(r"^\s*(?:[-*•]|\d+[.)])\s+")
_SEPARATORS = (r"\n", r";", r",\s+", r",", r",\s*(?:and\s+)?", r",?\s+and\s+|[,;]\s*")
_WORDS_IN_A_VALUE = 4


@dataclass(frozen=True)
class Score:
    outcome: Literal["correct", "wrong_answer", "no_answer"]
    answer: str | None = None
    """The part of the reply that was judged."""


def score(reply: str, task: Task) -> Score:
    if holds_code(reply) and not _MARKER.search(reply):
        return Score("no_answer")
    reply = _FENCE_LINE.sub("", reply.replace("\r\n", "\n")).replace("{,}", ",")
    marked = _marked_answer(reply, is_list=isinstance(task.answer, list))
    answer = reply.strip() if marked is None else marked
    if not answer:
        return Score("no_answer")
    framed = _FRAMES.fullmatch(answer)
    if _is_right(answer, task) or (framed and _is_right(framed[framed.lastindex or 0], task)):
        return Score("correct", answer)
    if marked is None and not _holds_one_value(answer, task):
        return Score("no_answer")
    return Score("wrong_answer", answer)


def holds_code(reply: str) -> bool:
    return "```" in reply and re.search(r"\w\(", reply.split("```")[1]) is not None


def same_state(actual: Any, expected: Any, task: Task) -> bool:
    """Equal JSON, with the task's rule for the order of lists. Whole numbers, which may be ids, are exact."""

    def same(one: Any, other: Any) -> bool:
        return same_state(one, other, task)

    if isinstance(actual, dict) and isinstance(expected, dict):
        return actual.keys() == expected.keys() and all(same(actual[key], expected[key]) for key in actual)
    if isinstance(actual, list) and isinstance(expected, list):
        return _pair_up(actual, expected, same, ordered=task.ordered)
    if type(actual) in (int, float) and isinstance(expected, str) and re.fullmatch(r"-?\d+\.\d+", expected):
        expected = float(expected)  # YAML keeps 19.90 as it was typed.
    if {type(actual), type(expected)} in ({float}, {int, float}):
        return _is_close(Decimal(str(actual)), expected, task.tolerance)
    return isinstance(actual, bool) == isinstance(expected, bool) and bool(actual == expected)


def _marked_answer(reply: str, *, is_list: bool) -> str | None:
    markers = list(_MARKER.finditer(reply))
    if not markers:
        return None
    first, *below = reply[markers[-1].end() :].strip().splitlines() or [""]
    if not is_list:
        return first.strip()
    rest = "\n".join([first, *below])
    if first.startswith("[") and "]" in rest and "]" not in first:
        return rest[: rest.rindex("]") + 1]
    if _BULLET.match(first):
        return "\n".join(takewhile(_BULLET.match, filter(str.strip, [first, *below])))
    if "," in first.rstrip(", "):
        return first.strip()
    return "\n".join([first, *takewhile(lambda line: line.strip() and line.rstrip()[-1] not in ".!?", below)])


def _is_right(answer: str, task: Task) -> bool:
    def matches(given: str, expected: Value) -> bool:
        if isinstance(expected, str):
            return _plain(given) == _plain(expected)
        numbers = _stated_numbers(given, task.question)
        return len(numbers) == 1 and _is_close(numbers.pop(), expected, task.tolerance)

    if not isinstance(task.answer, list):
        return matches(answer, task.answer)
    return any(_pair_up(items, task.answer, matches, ordered=task.ordered) for items in _as_lists(answer))


def _holds_one_value(reply: str, task: Task) -> bool:
    if isinstance(task.answer, int | float):
        return len(_stated_numbers(reply, task.question)) == 1
    return len(reply.split()) <= _WORDS_IN_A_VALUE


def _stated_numbers(text: str, question: str) -> set[Decimal]:
    """In "7 orders are above 100", the 100 only repeats the question. A number that leads is always meant."""
    numbers = _numbers(text)
    first = _NUMBER.search(text)
    leading = _numbers(first[0]) if first and not text[: first.start()].strip(_WRAPPERS) else set()
    return (numbers - _numbers(question)) | leading or numbers


def _numbers(text: str) -> set[Decimal]:
    found = set()
    for match in _NUMBER.finditer(text):
        sign = "-" if match["sign"] else ""
        scale = _SCALES.get((match["scale"] or "").strip().lower(), 0)
        number = Decimal(sign + match["digits"].replace(",", "") + (match["exponent"] or ""))
        found.add(number.scaleb(scale) if scale else number)
    return found


def _is_close(given: Decimal, expected: float, tolerance: float | None) -> bool:
    exact = Decimal(str(expected))
    allowed = min(Decimal("0.005"), abs(exact) / 200) if tolerance is None else Decimal(str(tolerance))
    # The slack absorbs a float sum's last digits, as where a total that should be 0 is 1e-13.
    return abs(given - exact) <= allowed + Decimal("1e-12")


def _plain(text: str) -> str:
    folded = " ".join(unicodedata.normalize("NFC", text).casefold().replace("\u2019", "'").split())
    return folded.removeprefix("- ").strip(_WRAPPERS) or folded


def _as_lists(answer: str) -> Iterator[list[str]]:
    """Every reading of the text as a list, since an item may itself hold a comma or an "and"."""
    bare = answer.strip().strip("*`.").strip()
    if bare.casefold() in ("none", "[]"):
        yield []
    try:
        with warnings.catch_warnings(action="ignore"):
            literal = ast.literal_eval(bare)
    except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        literal = None
    if isinstance(literal, list | tuple | set):
        yield [str(item) for item in literal]
    for separator in _SEPARATORS:
        yield [_BULLET.sub("", item) for item in re.split(separator, answer) if item.strip(_WRAPPERS)]


def _pair_up(
    given: Sequence[Given], expected: Sequence[Any], same: Callable[[Given, Any], bool], *, ordered: bool
) -> bool:
    if len(given) != len(expected):
        return False
    if ordered:
        return all(map(same, given, expected))
    unpaired = list(expected)
    for item in given:
        place = next((place for place, other in enumerate(unpaired) if same(item, other)), None)
        if place is None:
            return False
        del unpaired[place]
    return True
