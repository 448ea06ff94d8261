"""The run's decision in words. Nothing here decides.

The headline, the outlook and the next step are for a reader who knows neither the harness nor statistics.
They name an arm by what it is, and take each figure from the summary. The reasons are for one who knows both.
"""

from codemode_harness.results.advice import Choices, decide
from codemode_harness.results.recommendation.headline import headline
from codemode_harness.results.recommendation.outlook import outlook
from codemode_harness.results.recommendation.reasons import reasons
from codemode_harness.results.recommendation.steps import next_step
from codemode_harness.results.summary import Recommendation, Summary


def recommend(summary: Summary, choices: Choices) -> Recommendation:
    """The recommendation of a summary that has its figures."""
    decision = decide(choices)
    step, how = next_step(decision, summary, choices.header)
    return Recommendation(
        kind=decision.kind,
        choice=decision.choice,
        headline=headline(decision, summary, choices),
        outlook=outlook(decision, summary, choices),
        next_step=step,
        how=how,
        reasons=reasons(decision, summary, choices),
        more_questions=decision.more_questions,
    )
