"""Find a reply's answer and judge it by its meaning. One scorer serves every mode."""

from codemode_tasks.scoring.likeness import gives_up, same_answer
from codemode_tasks.scoring.passage import holds_code, up_to_its_answer
from codemode_tasks.scoring.verdict import FormMiss, Score, given_answer, same_state, score

__all__ = [
    "FormMiss",
    "Score",
    "given_answer",
    "gives_up",
    "holds_code",
    "same_answer",
    "same_state",
    "score",
    "up_to_its_answer",
]
