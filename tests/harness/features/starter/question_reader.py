"""Answers a drafted question from its English alone, in plain Python. It sees no SQL and no plan."""

import json
import math
import re
from collections import defaultdict
from datetime import date

NAME = r"(`[^`]+`|\w+)"
VALUE = r'("(?:[^"\\]|\\.)*"|-?\d+(?:\.\d+)?(?:e-?\d+)?)'
DAY = r"(\d{4}-\d\d-\d\d)"
PREDICATES = {
    rf"is (?:not|neither missing nor) {VALUE}": lambda cell, value: cell != json.loads(value),
    rf"is above {VALUE}": lambda cell, value: cell > float(value),
    rf"is at least {VALUE}": lambda cell, value: cell >= float(value),
    rf"is below {VALUE}": lambda cell, value: cell < float(value),
    rf"is at most {VALUE}": lambda cell, value: cell <= float(value),
    rf"is from {VALUE} to {VALUE} inclusive": lambda cell, low, high: float(low) <= cell <= float(high),
    rf"is on or after {DAY}": lambda cell, day: date.fromisoformat(cell[:10]) >= date.fromisoformat(day),
    rf"is before {DAY}": lambda cell, day: date.fromisoformat(cell[:10]) < date.fromisoformat(day),
    r"is in (\w+ \d{4})": lambda cell, month: f"{date.fromisoformat(cell[:10]):%B %Y}" == month,
    r"is in (\d{4})": lambda cell, year: cell[:4] == year,
    r'starts with "(.)" or "(.)"': lambda cell, upper, lower: cell[0] in (upper, lower),
    rf"is {VALUE}": lambda cell, value: cell == json.loads(value),
}


def read_and_answer(question, tables):
    """`tables` maps a name to a list of dicts. Fails on a tie, and on a gap that the question ignores."""
    return Reader(question, tables).answer()


class Reader:
    def __init__(self, question, tables):
        self.rest, self.tables = question, tables
        pairs = re.findall(rf"{NAME}\.{NAME} equals {NAME}\.{NAME}", question)
        self.links = {}
        for one, column, other, key in ([name.strip("`") for name in pair] for pair in pairs):
            self.links |= {(one, other): (column, key), (other, one): (key, column)}
        left_out = re.search(rf"Leave out rows where {NAME}(?: or {NAME})? is missing\.$", question)
        self.needed = [name.strip("`") for name in left_out.groups() if name] if left_out else []

    def take(self, pattern):
        found = re.match(pattern, self.rest)
        if not found:
            return None
        self.rest = self.rest[found.end() :]
        return [group.strip("`") for group in found.groups()] or [found[0]]

    def answer(self):
        if self.take("What is the number of "):
            return len(self.subject())
        if found := self.take(f"How many different values of {NAME} occur in the "):
            return len(set(cells(self.subject(), *found)))
        if found := self.take(f"What is the sum of {NAME} over the "):
            return math.fsum(row[found[0]] or 0 for row in self.subject())
        if found := self.take(f"What is the mean of {NAME} over the "):
            numbers = cells(self.subject(), *found)
            return math.fsum(numbers) / len(numbers)
        if found := self.take(f"What is the (highest|latest|lowest|earliest) value of {NAME} among the "):
            values = [row[found[1]] for row in self.subject() if row[found[1]] is not None]
            return max(values) if found[0] in ("highest", "latest") else min(values)
        if found := self.take(rf"Which value of {NAME}\.{NAME} has the highest sum of {NAME}\.{NAME} "):
            parent, by, child, column = found
            own, key = self.links[child, parent]
            self.take("over its matching ")
            pairs = [(a, b) for a in self.subject() for b in self.tables[parent] if a[own] == b[key]]
            return winner(sums([{"by": b[by], "n": a[column]} for a, b in pairs], "by", "n"))
        self.take("(?:Of|Among|Take) the ")
        rows = self.subject()
        if found := self.take(rf", one has the highest {NAME}\. What is its {NAME}\?"):
            return winner(sums(rows, found[1], found[0]))
        if found := self.take(f", which value of {NAME} has the highest sum of {NAME}"):
            return winner(sums(rows, *found))
        column, by = self.take(rf", and sum {NAME} for each value of {NAME}\. What is the highest of these")
        return max(sums(rows, by, column).values())

    def subject(self):
        _, rows = self.rows()
        assert self.rest[0] in "?,", self.rest
        return [row for row in rows if all(row[name] is not None for name in self.needed)]

    def rows(self):
        [table] = self.take(f"rows? of {NAME}")
        rows = self.tables[table]
        while found := self.take(f" (?:where|and) {NAME} "):
            rows = self.meeting(rows, *found)
        if found := self.take("(?:, and)? that match(?:es)? (at least one|a|no) "):
            other, others = self.rows()
            own, theirs = self.links[table, other]
            keys = [row[theirs] for row in others if row[theirs] is not None]
            assert found != ["a"] or len(set(keys)) == len(keys), "a row would be counted twice"
            rows = [row for row in rows if (row[own] in keys) != (found == ["no"])]
        return table, rows

    def meeting(self, rows, column):
        if self.take("is missing"):
            return [row for row in rows if row[column] is None]
        if self.rest.startswith("is not "):
            cells(rows, column)
        for pattern, test in PREDICATES.items():
            if values := self.take(pattern):
                return [row for row in rows if row[column] is not None and test(row[column], *values)]
        raise AssertionError(f"unreadable: {self.rest}")


def cells(rows, column):
    values = [row[column] for row in rows]
    assert None not in values, f"the question doesn't say what to do where {column} is missing"
    return values


def sums(rows, by, column):
    totals = defaultdict(float)
    for group, number in zip(cells(rows, by), cells(rows, column), strict=True):
        totals[group] += number
    return totals


def winner(scores):
    first, second, *_ = sorted(scores, key=scores.get, reverse=True)
    assert not math.isclose(scores[first], scores[second]), "a tie"
    return first
