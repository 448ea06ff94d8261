"""What an episode is judged by: its answer or, in the lab, its calls."""

from typing import Protocol

from codemode_harness.gate.calls import JudgedCall
from codemode_harness.gate.gate import Gate
from codemode_tasks.scoring import Score, score
from codemode_tasks.suite import Task


class Judge(Protocol):
    def score(self, reply: str, gate: Gate, task: Task) -> Score: ...

    def attempts(self, gate: Gate, task: Task) -> tuple[JudgedCall, ...]:
        """The calls that were judged, for the log."""


class _AnswerJudge:
    def score(self, reply: str, gate: Gate, task: Task) -> Score:
        return score(reply, task)

    def attempts(self, gate: Gate, task: Task) -> tuple[JudgedCall, ...]:
        return ()


judge_answer: Judge = _AnswerJudge()
