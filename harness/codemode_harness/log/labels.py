"""Which of a model's labels stand. They wait for a person's sample, and fall if too much of that differs."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from codemode_harness.log.format import (
    Episode,
    FurtherDraw,
    JudgeReply,
    Labelling,
    ModelLabel,
    PairKey,
    Referral,
)
from codemode_harness.log.interventions import judged_anew

EpisodeKey = tuple[str, str, int, int]
_ONE_IN = 3
"""Labels are set aside if the sample suggests that more than one in so many is wrong."""


@dataclass
class Batch:
    """One labelling, with how it has fared."""

    judge: str
    labels: dict[PairKey, dict[str, bool]]
    """For each pair that the judge settled: whether each arm that answered was right."""
    referred: dict[PairKey, Referral]
    for_the_leader: frozenset[PairKey]
    drawn: set[PairKey]
    checked: set[PairKey] = field(default_factory=set)
    """The drawn pairs that a person has judged."""
    overruled: set[PairKey] = field(default_factory=set)

    @property
    def is_checked(self) -> bool:
        return self.checked == self.drawn

    @property
    def is_set_aside(self) -> bool:
        if not self.is_checked:
            return False
        wrong = 0.0
        # The leader's pairs are drawn more often, so each stratum is scaled up by itself.
        for stratum in (self.labels.keys() & self.for_the_leader, self.labels.keys() - self.for_the_leader):
            seen = len(stratum & self.checked)
            wrong += len(stratum) * (len(stratum & self.overruled) / seen if seen else 1)
        return _ONE_IN * wrong > len(self.labels)

    @property
    def stands(self) -> bool:
        return self.is_checked and not self.is_set_aside


@dataclass
class ModelReview:
    """All that models have done in a run's review, gathered from the log's lines in their order."""

    replies: list[JudgeReply] = field(default_factory=list)
    batches: list[Batch] = field(default_factory=list)

    def add(self, line: JudgeReply | Labelling | FurtherDraw) -> None:
        if isinstance(line, JudgeReply):
            self.replies.append(line)
        elif isinstance(line, FurtherDraw):
            for batch in self.batches:
                batch.drawn.update(batch.labels.keys() & line.drawn)
        else:
            labels: dict[PairKey, dict[str, bool]] = {}
            for one in line.labels:
                labels.setdefault(one.pair, {})[one.arm] = one.right
            for pair in (*labels, *dict(line.referred)):
                self.forget(pair)
            self.batches.append(
                Batch(line.judge, labels, dict(line.referred), frozenset(line.for_the_leader), {*line.drawn})
            )

    def forget(self, pair: PairKey) -> None:
        """Drop what was said of a pair, since it has a new episode or a new label."""
        for batch in self.batches:
            batch.labels.pop(pair, None)
            batch.referred.pop(pair, None)
            batch.drawn.discard(pair)

    def check(self, by_a_person: Mapping[EpisodeKey, bool]) -> dict[EpisodeKey, ModelLabel]:
        """Set each batch against a person's judgements, and return the labels that aren't set aside."""
        found = {}
        for number, batch in enumerate(self.batches):
            theirs = {
                pair: {arm: by_a_person.get((arm, *pair)) for arm in batch.labels[pair]}
                for pair in batch.drawn
            }
            batch.checked = {pair for pair in batch.drawn if None not in theirs[pair].values()}
            batch.overruled = {pair for pair in batch.checked if theirs[pair] != batch.labels[pair]}
            is_checked = batch.is_checked
            for pair, rights in () if batch.is_set_aside else batch.labels.items():
                for arm, right in rights.items():
                    found[arm, *pair] = ModelLabel(
                        judge=batch.judge,
                        right=right,
                        stratum=(number, pair in batch.for_the_leader),
                        is_drawn=pair in batch.drawn,
                        stands=is_checked and (arm, *pair) not in by_a_person,
                    )
        return found


def with_judgement(episode: Episode, *, right: bool) -> Episode:
    settled = {"outcome": "correct" if right else "wrong_answer", "form_miss": None}
    return judged_anew(episode.model_copy(update=settled))


def with_label(episode: Episode, label: ModelLabel) -> Episode:
    labelled = episode.model_copy(update={"model_label": label})
    return with_judgement(labelled, right=label.right) if label.stands else labelled
