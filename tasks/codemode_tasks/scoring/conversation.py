"""Finds a conversation's answer, which may be in any reply.

One reply is judged, as if it stood alone, so more replies are no more chances. The rest of the conversation
can't make it pass, and can only leave it open for review.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from codemode_tasks.replies import without_thinking
from codemode_tasks.scoring import moments, numbers, stance, values
from codemode_tasks.scoring.passage import marked_passage, untypeset
from codemode_tasks.scoring.values import Scorable
from codemode_tasks.scoring.verdict import Score, given_answer, score

_NAME = re.compile(r"\b(?!Done|Thank)(?:[A-Z]\w*(?: [A-Z]\w*)+|\w+)")
_PLEASANTRY = re.compile(
    r"(?i)\b(?:no (?:problem|worries)(?= ?(?:at all)?[!,.])|do(?:n['\u2019]t| not) hesitate|have a \w+ one)\b"
)
"""Closing words that would be read as a no, or as a number."""
_YES_OR_NO = re.compile(r"(?im)(?:^|[.!?] )[ *_]*(?:yes|no)[*_]*[,.!]")
_MOST_NAMES = 40
"""How many of a reply's words are tried as an answer. Each try reads the whole reply."""


@dataclass(frozen=True)
class Exchange:
    """What the user said in one turn, and the agent's reply."""

    said: str
    reply: str
    cut_off: bool = False


@dataclass(frozen=True)
class _Turn:
    said: str
    reply: str
    task: Scorable
    """The task, with all that the user had said by then as its question."""
    said_before: str
    score: Score
    is_marked: bool


def last_answer(replies: Sequence[str]) -> str:
    """What follows the last `ANSWER:` of any reply, or else the last reply that isn't empty."""
    given = [*filter(_is_marked, replies)] or [*filter(given_answer, replies)]
    return given_answer(given[-1]) if given else ""


def score_conversation(exchanges: Sequence[Exchange], task: Scorable) -> Score:
    """The outcome of the reply with the last `ANSWER:` or, if none has one, of the one that gives a value."""
    turns = list(_scored(exchanges, task))
    if len(turns) == 1:
        return turns[0].score
    marked = [place for place, turn in enumerate(turns) if turn.is_marked]
    place = marked[-1] if marked else max(reversed(range(len(turns))), key=lambda at: _likeness(turns[at]))
    found = turns[place].score
    if _is_right(found):
        return found if _is_settled(turns, place) else Score("wrong_answer", found.answer, "other_form")
    # Another reply may have answered the question that the key is for, or have put this one right.
    if any(map(_may_answer, turns)) or _fits_its_own_turn(turns[place]):
        return replace(found, form_miss="other_form")
    return found


def _scored(exchanges: Sequence[Exchange], task: Scorable) -> Iterator[_Turn]:
    before = ""
    for one in exchanges:
        asked = replace(task, question=f"{before} {one.said}" if before else one.said)
        found = score(one.reply, asked, cut_off=one.cut_off)
        yield _Turn(one.said, without_thinking(one.reply), asked, before, found, _is_marked(one.reply))
        before = asked.question


def _likeness(turn: _Turn) -> tuple[bool, ...]:
    """How like an answer a reply with no `ANSWER:` is."""
    is_another = turn.score.outcome == "wrong_answer" and _offers_another(turn)
    return _is_right(turn.score), _may_answer(turn), is_another


def _may_answer(turn: _Turn) -> bool:
    # To the scorer, any words at all may be a yes or a no.
    is_small_talk = _is_yes_or_no(turn.task) and not turn.is_marked
    return _is_right(turn.score) if is_small_talk else _holds(turn.score)


def _fits_its_own_turn(turn: _Turn) -> bool:
    """Whether only earlier turns make it wrong, as an earlier "what" keeps a key of 1 from meaning yes."""
    return turn.is_marked and _is_right(score(turn.reply, replace(turn.task, question=turn.said)))


def _is_settled(turns: Sequence[_Turn], place: int) -> bool:
    """Whether the rest of the conversation leaves this right reply as the agent's own, one answer."""
    judged, earlier, later = turns[place], turns[:place], turns[place + 1 :]
    # Both sides say yes and no to much besides the question.
    is_its_own = judged.is_marked if _is_yes_or_no(judged.task) else not _is_an_echo([*earlier, judged])
    is_its_one = judged.is_marked or not any(map(_offers_another, earlier))
    return is_its_own and is_its_one and not any(map(_may_replace, later))


def _is_an_echo(turns: Sequence[_Turn]) -> bool:
    """Whether the user came out with the value of the last reply before the agent did."""
    for turn in turns:
        said = score(turn.said, replace(turn.task, question=turn.said_before))
        # A question may name its answer among others. Then only `ANSWER:` tells a choice from a repetition.
        if (turn.said_before and _is_right(said)) or (_holds(said) and not turns[-1].is_marked):
            return True
        if _is_right(turn.score):
            break
    return False


def _may_replace(turn: _Turn) -> bool:
    """Whether a turn that follows the answer may have withdrawn or changed it."""
    if _is_right(turn.score) and not _is_yes_or_no(turn.task):
        return False
    if (rest := _PLEASANTRY.sub("", turn.reply)) != turn.reply:
        turn = replace(turn, reply=rest, score=score(rest, turn.task))
    said, reply = turn.said[: values.LONGEST], turn.reply[: values.LONGEST]
    is_disputed = stance.retracts(said, "") or (stance.negates(said) and re.search(r"\d", said) is not None)
    is_withdrawn = stance.takes_back(reply, "") or (_holds(turn.score) and stance.negates(reply))
    is_asked_again = re.search(r"[?\uff1f\u061f]", said) is not None
    is_answered_again = _is_yes_or_no(turn.task) and _YES_OR_NO.search(reply) is not None
    return is_disputed or is_withdrawn or is_asked_again or is_answered_again or _offers_another(turn)


def _offers_another(turn: _Turn) -> bool:
    """Whether the reply isn't right, and has a number, or words that would pass if they were the key."""
    if _is_right(turn.score):
        return False
    key, text = turn.task.answer, untypeset(turn.reply[-values.LONGEST :])
    has_digits = re.search(r"\d", str(key)) is not None
    if has_digits and numbers.count_numbers(text, turn.task.question):
        return True
    if isinstance(key, int | float) and not _is_yes_or_no(turn.task):
        return False
    if has_digits and moments.without_moments(text) != text:
        return True
    names = [*dict.fromkeys(_NAME.findall(text))][:_MOST_NAMES]
    return any(_is_right(score(text, replace(turn.task, answer=name))) for name in names)


def _is_marked(reply: str) -> bool:
    return marked_passage(without_thinking(reply.replace("\r\n", "\n"))) is not None


def _is_yes_or_no(task: Scorable) -> bool:
    options = task.answer["any_of"] if isinstance(task.answer, dict) else [task.answer]
    return any(values.as_truth(option, task.question) is not None for option in options)


def _is_right(found: Score) -> bool:
    return found.outcome == "correct"


def _holds(found: Score) -> bool:
    return _is_right(found) or found.form_miss == "other_form"
