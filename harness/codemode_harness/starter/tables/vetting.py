"""Keeps only the questions that have one answer, which can't be had without doing the work."""

import math
import re
from collections.abc import Hashable
from functools import cache

from codemode_harness.starter.tables.asks import Count
from codemode_harness.starter.tables.question import Question
from codemode_tasks.data.database import Database
from codemode_tasks.data.table import Cell
from codemode_tasks.errors import SuiteError

_FEWEST_CONTENDERS = 4
_EASY_GUESSES = (-1, 0, 1, 2)
_READS_AS_GIVING_UP = ("none", "unknown", "na", "nothing", "missing")


class Vetting:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._row = cache(self._first_row)
        self._templates: set[Hashable] = set()
        self._answers: set[str] = set()

    def is_new(self, question: Question) -> bool:
        return question.template not in self._templates

    def admit(self, question: Question) -> bool:
        """No two questions share an answer, so none is another in disguise, and no guess wins twice."""
        try:
            answer = self._answer(question)
            if answer is None or _mark(answer) in self._answers or not _is_telling(answer, question.words):
                return False
            if not (self._has_rows(question) and self._has_a_winner(question)):
                return False
            # Whoever overlooks a condition or a join must get it wrong.
            if any(_close(self._answer(Question(question.ask, r)), answer) for r in question.rows.loosened()):
                return False
        except SuiteError:
            return False  # The query is refused, as when a count depends on a collation.
        self._templates.add(question.template)
        self._answers.add(_mark(answer))
        return True

    def _answer(self, question: Question) -> Cell:
        return self._row(question.sql)[0]

    def _first_row(self, sql: str) -> tuple[Cell, ...]:
        return next(iter(self._database.query(sql).rows), (None,))

    def _has_rows(self, question: Question) -> bool:
        """A sum or a maximum of one row is only a look-up."""
        if isinstance(question.ask, Count):
            return True
        rows = question.ask.complete(question.rows)
        return self._row(f"SELECT count(*) FROM (SELECT 1 {rows.sql()} LIMIT 2)") == (2,)

    def _has_a_winner(self, question: Question) -> bool:
        sql = question.ask.scores_sql(question.ask.complete(question.rows))
        if sql is None:
            return True
        scores = self._database.query(f"{sql} ORDER BY 1 DESC LIMIT {_FEWEST_CONTENDERS}").rows
        if len(scores) < _FEWEST_CONTENDERS:
            return False
        (best,), (second,) = scores[:2]
        # A group with no rows could be said to have the sum 0, and would then win.
        return isinstance(best, int | float) and best > 0 and not _close(best, second)


def _is_telling(answer: str | float, question: str) -> bool:
    if isinstance(answer, str):
        is_readable = any(map(str.isalnum, answer)) and answer.casefold() not in _READS_AS_GIVING_UP
        return is_readable and not re.search(rf"(?<!\w){re.escape(answer)}(?!\w)", question, re.IGNORECASE)
    if isinstance(answer, float) and not 1e-6 < abs(answer) < 1e11:
        return False  # Rounding errors could pass the tolerance.
    given = map(float, re.findall(r"-?\d+(?:\.\d+)?", question))
    return not any(_close(answer, guess) for guess in (*_EASY_GUESSES, *given))


def _close(first: Cell, second: Cell) -> bool:
    """Whether one could pass for the other, within twice a task's tolerance."""
    if isinstance(first, int | float) and isinstance(second, int | float):
        return math.isclose(first, second, rel_tol=0.01) and abs(first - second) <= 0.01
    return first == second


def _mark(answer: str | float) -> str:
    return answer.casefold() if isinstance(answer, str) else f"{answer:.9g}"
