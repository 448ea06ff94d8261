"""Judge an answer that is a list."""

import ast
import json
import re
import warnings
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, pairwise
from typing import Any, TypeVar

from codemode_tasks.scoring import moments, numbers, stance, texts, values
from codemode_tasks.scoring.passage import BULLET, CONTEXT, sentences
from codemode_tasks.scoring.values import Scorable, Value

Given = TypeVar("Given")
Expected = TypeVar("Expected")

_RULE = re.compile(r"(?m)^[ |:]*-[-|: ]*$")

# A comma between brackets belongs to a remark on one item, and the one in "March 3, 2024" to its date.
_COMMA = r",(?![^()]{0,80}\))"
_SEPARATORS = (
    r"\n", r";\s*(?:and\s+)?", r",\s+", r",", rf"{_COMMA}\s*(?:and\s+)?", r"\s*(?:\||->|→|>)\s*", r"\s+",
    rf",?\s+(?:and|&|then)\s+(?:then\s+)?|(?:{_COMMA}|[;\n])\s*",
    rf",?\s+and\s+|{_COMMA}\s+(?!\d{{4}}(?![-/\d]))", rf",?\s+and\s+|{_COMMA}\s+",
    r"\s+and\s+(?!.*\sand\s)|,\s+(?:and\s+)?", r",?\s+(?=\d{1,2}[.)]\s)",
)  # fmt: skip
_LEAD_IN = re.compile(r"[^\n]{0,200}?(?:\b(?:are|were|is)\b:?|:)\s+")
_STILL_LEADS_IN = re.compile(r"[^\n,]{0,200}:\n|[a-z][a-z ]{0,100}: ")
_PREDICATE = re.compile(r" (?:has|have|had|is|are|was|were|do|does|did) [^\n]{1,200}$")
_LINKS = "has have is are the"
_REMARK = re.compile(
    r"(?i)\W*(?:(?:I|let|hope|these|this|that|those|they|both|all|each|there|if|please|note|feel"
    r"|no other)\b\S* "
    r"|done\W*$|total\b|(?:\S+ ){4,}\S+[.!]$)"
)
_MORE = re.compile(
    r"(?i)\b(?:also|as well|too|others|more|etc|among|plus|some|such as|include[sd]?|e\.g"
    r"|(?:first|showing|only) (\d+) of (?!\1\b)\d+)\b"
)
_ROW = re.compile(
    r"(?im)^(?!\W*(?:grand |row )?(?:total|sum|count|rows?|note|source|answer)\b)"
    r"[^\n:,|]{1,40}[:,|] *\W?\d[\d.,]*%? *$"
)
_EMPTY = re.compile(
    r"(?i)\W*(?:(?:there (?:are|were|is)|i found) )?"
    r"(?:none|nobody|no one|nothing|(?:an? )?empty(?: list)?|no (?:matching )?(?P<noun>\w+))\b"
)


def states_list(text: str, expected: Sequence[Value], task: Scorable) -> bool:
    if not expected:
        return says_empty(text, task.question)
    if re.search(r"(?:\.\.\.|…)\W*$", text[-20:]) and not any(
        str(one).endswith(("...", "…")) for one in expected
    ):
        return False
    wanted = expected if task.ordered else sorted(expected, key=sort_key)
    for items in _readings(text, task.question):
        if len(items) == len(wanted):
            given = items if task.ordered else sorted(items, key=sort_key)
            if pair_up(given, wanted, lambda item, one: values.states(item, one, task), ordered=task.ordered):
                return True
    return False


def says_empty(text: str, question: str) -> bool:
    first, _, rest = text.partition("\n")
    if stance.gives_up(first, question) or stance.takes_back(rest, question) or _MORE.search(first):
        return False
    if re.match(r"\W*?(?:\[\s*\]|\{\s*\}|\(\s*\))(?:\W*$| \()", first):
        return True
    empty = _EMPTY.match(first)
    if empty is None or re.search(r"(?i)\b(?:except|but|other than|besides|apart|only|or)\b", first):
        return False
    nouns = {word.removesuffix("s") for word in stance.words_of(question)} | {"matche", "result", "row"}
    return empty["noun"] is None or empty["noun"].casefold().removesuffix("s") in nouns


def pair_up(
    given: Sequence[Given],
    expected: Sequence[Expected],
    same: Callable[[Given, Expected], bool],
    *,
    ordered: bool,
) -> bool:
    """Whether each given item matches an expected one of its own. It is quickest in about the same order."""
    if len(given) != len(expected):
        return False
    if ordered:
        return all(map(same, given, expected))
    holder: dict[int, int] = {}
    held: dict[int, int] = {}

    def seat(newcomer: int) -> bool:
        """Finds the item a place. Within a tolerance it may fit several, so others move to make room."""
        reached_by: dict[int, int] = {}
        waiting = deque([newcomer])
        while waiting:
            item = waiting.popleft()
            for place in chain(range(item, len(expected)), range(item)):
                if place in reached_by or not same(given[item], expected[place]):
                    continue
                reached_by[place] = item
                if place in holder:
                    waiting.append(holder[place])
                    continue
                free: int | None = place
                while free is not None:
                    mover = reached_by[free]
                    holder[free], held[mover], free = mover, free, held.get(mover)
                return True
        return False

    return all(map(seat, range(len(given))))


def sort_key(value: object) -> tuple[str, Decimal, str]:
    """A key that sorts the spellings of one value together, so that long lists pair up quickly."""
    text = str(value)[: values.LONGEST]
    if moment := moments.as_moment(text):
        return repr(moment), Decimal(), ""
    number = numbers.first_number(text) if re.match(r"\W{0,3}\d", text) else None
    return "", number or Decimal(), texts.plain(text)


def literal(text: str) -> Any:
    """The text as JSON or as a Python literal, or None. An object of one field stands for its list."""
    bare = text.strip().strip("*`.").strip()
    if not bare.startswith(("[", "(", "{", "'", '"')):
        return None
    try:
        # Numbers stay as they were written, so that a code such as 1.10 isn't changed.
        value = json.loads(bare, parse_float=str, parse_int=str, object_pairs_hook=_object)
    except (ValueError, RecursionError):
        try:
            with warnings.catch_warnings(action="ignore"):
                value = ast.literal_eval(bare)
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            return None
    inner = next(iter(value.values())) if isinstance(value, dict) and len(value) == 1 else None
    return inner if isinstance(inner, list) else value


def bodies(text: str, question: str) -> Iterator[str]:
    """The text, and the text without an opening phrase or closing remarks that leave the list as it is."""
    lines = [line for line in text.splitlines() if line.strip()]
    end = len(lines)
    while end > 1 and _REMARK.match(lines[end - 1]) and not BULLET.match(lines[end - 1]):
        end -= 1
    cuts = [("\n".join(lines), ""), ("\n".join(lines[:end]), "\n".join(lines[end:]))]
    if end == 1 and len(said := sentences(lines[0])) > 1 and _REMARK.match(said[-1]):
        cuts.append((" ".join(said[:-1]), "\n".join([said[-1], *lines[1:]])))
    for body, remarks in dict.fromkeys(cuts):
        if stance.takes_back(remarks, question) or _adds(remarks, question):
            continue
        yield body
        lead_in = _LEAD_IN.match(body)
        while lead_in and not _qualifies(lead_in[0], question) and not BULLET.match(body):
            yield (body := body[lead_in.end() :])
            lead_in = _LEAD_IN.match(body) if _STILL_LEADS_IN.match(body) else None
        if (ending := _PREDICATE.search(body)) and _only_repeats(ending[0], question):
            yield re.sub(r"(?i)^(?:only|just) ", "", body[: ending.start()])


def stands_alone(before: str, after: str, question: str) -> bool:
    """Whether the words around a list or a table neither disown it nor add to it."""
    lead_in, remarks = "".join(sentences(before[-CONTEXT:])[-1:]), after[:CONTEXT]
    if stance.words_of(remarks) and not re.match(r"[ .`*]*\n|\. |[A-Z]| ?\([a-z]", remarks):
        return False
    told = before[-CONTEXT:]
    if _ROW.search(told.strip().rpartition("\n")[2]) or _ROW.search(remarks):
        return False
    if stance.gives_up(told, question) and not stance.tells_of_recovery(told):
        return False
    doubts = stance.offers_another(lead_in, question) or stance.takes_back(remarks, question)
    return not (doubts or _qualifies(lead_in, question) or _adds(remarks, question))


@dataclass(frozen=True)
class MarkdownTable:
    before: str
    header: list[str]
    rows: list[list[str]]
    after: str


def markdown_table(text: str) -> MarkdownTable | None:
    """The text's table, if it has just one."""
    if "|" not in text or not _RULE.search(text):
        return None
    from markdown_it import MarkdownIt

    # Markdown would take a remark straight under the table for one more row.
    lines = re.sub(r"(?m)(?<=\|)[ \t]*\n(?=[^|\n]+$)", "\n\n", text).split("\n")
    tokens = MarkdownIt("zero").enable("table").disable("inline").parse("\n".join(map(str.strip, lines)))
    spans = [token.map for token in tokens if token.type == "table_open" and token.map]
    if len(spans) != 1:
        return None
    rows: list[list[str]] = []
    for token, following in pairwise(tokens):
        if token.type == "tr_open":
            rows.append([])
        elif token.type in ("th_open", "td_open"):
            rows[-1].append(following.content)
    start, end = spans[0]
    return MarkdownTable("\n".join(lines[:start]), rows[0], rows[1:], "\n".join(lines[end:]))


def main_column(table: MarkdownTable) -> list[str] | None:
    """The only column, or the only one of names, where the others are ranks and amounts."""
    columns = [list(column) for column in zip(*table.rows, strict=True)]
    named = [column for column in columns if any(re.search(r"[^\W\d]{2}", cell) for cell in column)]
    return next((some[0] for some in (columns, named) if len(some) == 1), None)


def _object(pairs: list[tuple[str, Any]]) -> Any:
    """A JSON object as a dict or, if a key comes twice, as rows, of which a dict would lose one."""
    return dict(pairs) if len(dict(pairs)) == len(pairs) else list(map(list, pairs))


def _only_repeats(words: str, question: str) -> bool:
    """Whether the words repeat the question, negated alike, as "have no manager" does after names."""
    said, asked = (set(map(stance.stem, stance.words_of(text))) for text in (words, f"{question} {_LINKS}"))
    return said <= asked and stance.negates(words) == stance.negates(question)


def _adds(text: str, question: str) -> bool:
    said = [one for one in sentences(text) if not re.match(r"(?i)\W*(?:let me|if you|feel|no other)", one)]
    return any(found[0].casefold() not in question.casefold() for found in _MORE.finditer(" ".join(said)))


def _qualifies(lead_in: str, question: str) -> bool:
    denies = stance.negates(lead_in) and (not stance.negates(question) or "except" in lead_in)
    denies |= stance.drops_a_negation(lead_in, question)
    return denies or _adds(lead_in, question) or stance.gives_up(lead_in, question)


def _readings(text: str, question: str) -> Iterator[list[str]]:
    """Every reading of the text as a list, since an item may itself hold a comma or an "and"."""
    for body in bodies(text, question):
        if isinstance(items := literal(body), list | tuple | set):
            yield [str(_only_cell(item)) for item in items]
            continue
        if (table := markdown_table(body)) and not (table.before + table.after).strip():
            yield main_column(table) or []
        body = re.sub(r"^(?:both |\[(?=[^\[\]]*\]\.?$))|\]\.?$", "", body)
        for separator in _SEPARATORS:
            yield [BULLET.sub("", item) for item in re.split(separator, body) if item.strip(texts.WRAPPERS)]


def _only_cell(item: Any) -> Any:
    """The cell of a row that has just one, as a query returns it, or else the item itself."""
    cells = list(item.values()) if isinstance(item, dict) else item
    return cells[0] if isinstance(cells, list | tuple) and len(cells) == 1 else item
