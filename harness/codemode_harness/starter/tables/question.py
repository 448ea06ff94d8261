"""A whole question: what is asked, of which rows."""

from collections.abc import Hashable
from dataclasses import dataclass

from codemode_harness.starter.tables.asks import Ask
from codemode_harness.starter.tables.links import Link
from codemode_harness.starter.tables.rows import Rows, Steps
from codemode_harness.starter.tables.spelling import said


@dataclass(frozen=True)
class Question:
    ask: Ask
    rows: Rows

    @property
    def template(self) -> Hashable:
        return self.ask, self.rows.form

    @property
    def links(self) -> list[Link]:
        return [*self.ask.links, *self.rows.links]

    @property
    def words(self) -> str:
        sentences = [self.ask.words(self.rows.words())]
        if self.links:
            sentences.append(f"Rows match when {' and when '.join(map(_equation, self.links))}.")
        if self.rows.match and self.rows.match.side == "some child":
            sentences.append(f"Take each row of {said(self.rows.source.name)} only once.")
        if gaps := self.ask.gaps(self.rows):
            sentences.append(f"Leave out rows where {' or '.join(map(said, gaps))} is missing.")
        return " ".join(sentences)

    @property
    def sql(self) -> str:
        return self.ask.sql(self.ask.complete(self.rows))

    @property
    def plan(self) -> str:
        steps = Steps()
        answer = self.ask.plan(steps, self.ask.complete(self.rows).plan(steps))
        return "\n".join([*steps.lines, answer]) + "\n"


def _equation(link: Link) -> str:
    return f"{said(link.child.name)}.{said(link.column)} equals {said(link.parent.name)}.{said(link.key)}"
