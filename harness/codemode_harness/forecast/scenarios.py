"""The two ends of the range, and the requests that an episode makes at each."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

from codemode_harness.forecast.routes import Route
from codemode_harness.records import Usage

THINKING_TOKENS = 1000
"""Added to each reply at the high end, for a model that may think."""


@dataclass(frozen=True)
class Scenario:
    trips: float
    """As a multiple of the shortest route's."""
    characters_a_token: float
    reply_tokens: int
    result_characters: int
    """In a round-trip, where the route doesn't say."""
    checks: int
    """Requests before the run, for each arm, each as large as its first."""
    pays_cache_writes: bool

    def trips_of(self, route: Route, steps: int) -> int:
        if route.trips == 1:
            return 1
        return min(steps, max(2, math.ceil(self.trips * route.trips)))

    def requests(self, opening: int, question: int, route: Route, trips: int, least: int) -> Iterator[Usage]:
        """`opening` and `question` are in characters. A prefix of fewer than `least` tokens isn't cached."""
        results = self.result_characters if route.results is None else route.results
        reply = max(self.reply_tokens, round(route.reply / self.characters_a_token))
        cached, sent = (round(size / self.characters_a_token) for size in (opening, opening + question))
        for _ in range(trips):
            cached = cached if cached >= least else 0
            written = sent - cached if self.pays_cache_writes and sent >= least else 0
            yield Usage(
                input_tokens=sent, cached_tokens=cached, cache_write_tokens=written, output_tokens=reply
            )
            cached, sent = sent, sent + reply + round(results / self.characters_a_token)


LOW = Scenario(
    trips=0.5, characters_a_token=5, reply_tokens=20, result_characters=100, checks=0, pays_cache_writes=False
)
HIGH = Scenario(
    trips=2, characters_a_token=3, reply_tokens=300, result_characters=2000, checks=6, pays_cache_writes=True
)
