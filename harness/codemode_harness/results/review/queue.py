"""Which pairs of a run a person should judge: those that the arms disagree on, and a few spot checks."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from codemode_harness.log.format import Episode, Header
from codemode_harness.results.pairs import Pair, are_alike, awaits_a_person, has_answer

SPOT_CHECKS = 5

Camp = list[Episode]
"""Episodes of one task that did the same, so that one judgement does for all."""


@dataclass(frozen=True)
class ReviewQueue:
    disputed: Sequence[Pair]
    spot_checks: Sequence[Pair]
    """Some pairs that all arms agree on. They show whether the arms tend to be wrong together."""
    passed_over: Sequence[Pair]
    """The other pairs that all arms agree on."""

    @property
    def pairs(self) -> list[Pair]:
        return [*self.disputed, *self.spot_checks]

    @property
    def pending(self) -> list[Pair]:
        """The pairs that a person is yet to judge."""
        return [pair for pair in self.pairs if any(map(awaits_a_person, pair.episodes.values()))]

    @property
    def left_to_a_model(self) -> list[Pair]:
        """The pairs that a model settled, and that no person has judged or is to."""
        return [pair for pair in self.disputed if any(map(_is_left_to_a_model, pair.episodes.values()))]

    @property
    def wrong_spot_checks(self) -> int:
        outcomes = ({one.outcome for one in _finished(pair)} for pair in self.spot_checks)
        return sum(found == {"wrong_answer"} for found in outcomes)

    @property
    def distrusts_agreement(self) -> bool:
        return 2 * self.wrong_spot_checks > len(self.spot_checks)

    def pending_ties(self, a: str, b: str) -> list[Pair]:
        """Pairs that the two agree on, and that a person is yet to judge."""
        return [p for p in self.pending if p.finished(a) and p.finished(b) and p.tie_unjudged(a, b)]


def review_queue(header: Header, planned: Iterable[Pair]) -> ReviewQueue:
    """The run's queue. Judging its pairs doesn't change it, so it stays as it is while a review goes on."""
    disputed: list[Pair] = []
    unanimous: list[Pair] = []
    for pair in planned:
        if not pair.task.is_unkeyed or len(finished := _finished(pair)) < min(2, len(header.arms)):
            continue
        if found := camps(pair):
            (unanimous if len(found[0]) == len(finished) else disputed).append(pair)
    unanimous.sort(key=lambda pair: lot(header, pair.task.id, pair.repeat, pair.phrasing))
    one_a_template = {pair.task.template: pair for pair in reversed(unanimous)}
    drawn = [pair for pair in unanimous if one_a_template[pair.task.template] is pair][:SPOT_CHECKS]
    checks: list[Pair] = []
    passed_over: list[Pair] = []
    for pair in unanimous:
        # A run that has grown draws others, and what the earlier checks found still counts.
        was_judged = any(one.outcome != "unjudged" for one in _finished(pair))
        (checks if was_judged or any(pair is one for one in drawn) else passed_over).append(pair)
    return ReviewQueue(disputed, checks, passed_over)


def camps(pair: Pair) -> list[Camp]:
    """The episodes that have an answer, grouped by what they did."""
    found: list[Camp] = []
    for episode in filter(has_answer, _finished(pair)):
        for camp in found:
            if all(are_alike(episode, other, pair.task) for other in camp):
                camp.append(episode)
                break
        else:
            found.append([episode])
    return found


def lot(header: Header, *about: object) -> str:
    """A sort key that is random to a reader, different in each run, and the same each time it is drawn."""
    drawn_from = (header.started, header.seed, header.prompts_sha256, *about)
    return hashlib.sha256(ascii(drawn_from).encode()).hexdigest()


def _is_left_to_a_model(episode: Episode) -> bool:
    return episode.is_model_labelled or (episode.outcome == "unjudged" and not awaits_a_person(episode))


def _finished(pair: Pair) -> list[Episode]:
    return [pair.episodes[arm] for arm in sorted(pair.episodes) if pair.finished(arm)]
