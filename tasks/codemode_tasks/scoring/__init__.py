"""Find a reply's answer and judge it by its meaning. One scorer serves every mode."""

from codemode_tasks.scoring.conversation import Exchange, last_answer, score_conversation
from codemode_tasks.scoring.likeness import gives_up, same_answer
from codemode_tasks.scoring.passage import holds_code, up_to_its_answer
from codemode_tasks.scoring.verdict import FormMiss, Score, given_answer, same_state, score

__all__ = [
    "Exchange",
    "FormMiss",
    "Score",
    "given_answer",
    "gives_up",
    "holds_code",
    "last_answer",
    "same_answer",
    "same_state",
    "score",
    "score_conversation",
    "up_to_its_answer",
]
