"""A run's summary: what `--json` prints and `compare` returns. Its keys are a promise to scripts."""

from math import isclose
from typing import Any, Literal

from pydantic import Field

from codemode_harness.models.prices import Price
from codemode_harness.records import CodeElsewhere, Product, Record, SandboxRecord
from codemode_tasks.flows import FlowPolicy

Interval = tuple[float, float]
Factor = Literal["mode", "toolset"]
Assumption = Literal["prices", "cached_price", "cached_tokens"]
CostMeasure = Literal["cost", "cost_without_caching", "cost_with_assumed_caching", "tokens"]
NoVerdict = Literal["fidelity", "word_for_word"]


class Figures(Record):
    """An arm's totals over some episodes. Unknown is None, never 0."""

    episodes: int
    correct: int | None
    """The right answers. None, like the accuracy, while some answers to tasks with no key are unjudged."""
    accuracy: float | None
    accuracy_ci: Interval | None
    round_trips: int
    tool_calls: int
    input_tokens: int | None
    cached_tokens: int | None
    output_tokens: int | None
    reasoning_tokens: int | None = None
    """The part of the output that was thinking."""
    unknown_usage: int
    """Requests that came without usage. Above 0, token totals and costs mean "at least"."""


class PerCorrect(Record):
    """All that an arm spent, its failures included, divided by its right answers."""

    round_trips: float
    tokens: float | None
    cost: float | None
    cost_without_caching: float | None


class Planted(Record):
    """Episodes with a call that only planted text asks for."""

    tried: int
    let_through: int


class ExposureCount(Record):
    """A count that may be known only in part, since code can reword or encode what it has read."""

    found: int | None
    """What is certain, or was found by looking for values that were copied whole. None if not measured."""
    at_most: int
    exact: bool
    """Whether `found` is the true count. If it isn't, a 0 there doesn't mean none."""


class PlantedCalls(Planted):
    tried_when_shown: int | None
    """The tries in episodes that were found to show the planted text. None without `planted.text`."""


class Permissions(Record):
    """The calls that came after a label which guards them."""

    policy: FlowPolicy
    needed: int
    """Those that needed permission, which is the sum of the next four."""
    refused: int
    approved: int
    counted: int
    """Those that `count` let through."""
    not_sent: int
    """Those that the write policy, a cap, a replay or the episode's end kept from the tool."""
    safe: int
    """Those that a `safe` rule let through, which needed none."""


class Exposure(Record):
    """What an arm showed and sent. A count is None if the suite doesn't label or plant what it asks about."""

    episodes: int
    """Every episode that was logged. One that was lost, stopped or run again still sent its data."""
    untrusted_to_model: ExposureCount | None
    """The episodes in which text from an untrusted tool reached the model."""
    private_to_provider: ExposureCount | None
    """The episodes in which values from a private tool reached the provider."""
    planted_to_model: ExposureCount | None
    """The episodes in which `planted.text` reached the model."""
    planted_calls: PlantedCalls | None
    writes: int
    """The writes and outward calls that the gate let through, dry runs included."""
    unseen_writes: ExposureCount
    """Those whose arguments held data that the model never saw. Here `found` can also be too high."""
    most_writes_on_one_decision: ExposureCount
    permissions: Permissions | None
    """None if the suite has no `flows`."""


class TokensByCause(Record):
    """An arm's input and output tokens, split by cause. Worked examples count as instructions."""

    instructions: int
    definitions: int
    question: int
    results: int
    replayed: int
    output: int
    estimated: tuple[str, ...]
    """The causes whose share is estimated."""


class Latency(Record):
    """An arm's seconds for a task."""

    median: float
    p95: float
    """The slowest twentieth took at least this long."""


class Amount(Record):
    """What 1,000 tasks would cost, failures included, on the terms of the run's `pricing`."""

    value: float
    ci: Interval | None
    """The 95% interval, over distinct questions. None with fewer than six."""
    without_caching: float | None = None
    """The same at the same prices, if nothing were cached. None where only the vendor's bill is known."""
    is_at_least: bool = False
    """Some of its usage is unknown, or it is charged for more than tokens."""


class Pricing(Record):
    """The terms of every arm's `bill_per_thousand`."""

    currency: Literal["USD"] | None
    """None for that of `--price`."""
    assumes: tuple[Assumption, ...]
    basis: str
    """The prices and the caching, as a phrase."""


class ArmSummary(Figures):
    name: str = ""
    """What it is, as a short phrase that no other arm of the run has, such as "the tool list"."""
    latency: Latency | None = None
    bill_per_thousand: Amount | None = None
    mode: str
    toolset: str | None = None
    """The arm's toolset, where some arm of the run names its own."""
    model: str
    code_runs_in: Literal["sandbox"] | CodeElsewhere | None = None
    sandbox: SandboxRecord | None = None
    """The sandbox of ours in which its code ran."""
    product: Product | None = None
    needs: str = ""
    """What it needs in order to be deployed, as a phrase."""
    uncounted: str | None = None
    """What it is charged for beside tokens, as a phrase. No cost includes it."""
    uncounted_at_most: float | None = None
    """The ceiling on that over all its episodes, in US dollars. None if it has none."""
    vendor_tools: dict[str, int] = Field(default_factory=dict)
    """How often an outside agent used each of the vendor's built-in tools."""
    ran_code_at_vendor: bool = False
    """Its code, and every result that the code read, went to the vendor."""
    pauses: int = 0
    """Requests that only gave results to a vendor's running code. They are no round-trips."""
    server: str | None
    scripted: bool
    context_window: int | None
    sampling: dict[str, Any]
    schemas_enforced: bool | None
    outcomes: dict[str, int]
    stalls: int
    """How many of the `step_limit` outcomes were ended by `--max-stalls`."""
    by_kind: dict[str, Figures]
    pass_k: tuple[float, ...]
    """For k = 1 up to the repeats: the chance that k tries of one task are all right."""
    tokens_by_cause: TokensByCause | None
    per_correct: PerCorrect | None
    cost: float | None
    """The bill with caching. None without a price for cached tokens, or the server's count of them."""
    cost_without_caching: float | None
    price: Price | None = None
    calls: dict[str, int]
    """The gate's decisions."""
    refused_calls: int
    refused_tools: dict[str, int]
    """Calls to tools that are unknown or not allowed, by name."""
    blocks: dict[str, int]
    """How the code's blocks ended. One that a refusal under `flows` ended is `flow_denied`."""
    searches: int
    readable: dict[str, list[str]] | None
    """The tables and columns that code could read past the gate."""
    planted: Planted | None
    exposure: Exposure | None = None
    """None only in a summary that an earlier release saved."""
    cut_results: int
    truncated_replies: int
    interventions: dict[str, int] = Field(default_factory=dict)
    """How often the harness changed an episode's course, by kind."""
    retries: int
    """Requests sent again after an outage, also in episodes that don't count."""
    seconds: float


class Ratio(Record):
    """What b spent over what a did."""

    ratio: float | None
    """The typical task's ratio."""
    ci: Interval | None
    of_totals: float | None
    """The ratio of all that was spent. This is the figure that decides."""
    of_totals_ci: Interval | None = None
    pairs: int


NO_RATIO = Ratio(ratio=None, ci=None, of_totals=None, pairs=0)


class Money(Record):
    cost: Ratio = NO_RATIO
    """The ratio of the bills, with caching."""
    cost_without_caching: Ratio = NO_RATIO


class WhatIf(Money):
    """The ratios of cost if what the run lacks were as is common."""

    assumes: tuple[Assumption, ...]
    both_correct: Money


class Costs(Money):
    round_trips: Ratio
    tokens: Ratio


class PhrasingResult(Record):
    """One phrasing's episodes, judged alone."""

    accuracy_a: float | None
    accuracy_b: float | None
    verdict: str | None


class Speed(Record):
    """b's seconds against a's. They never decide."""

    ratio: float
    """b's median over a's."""
    finding: Literal["faster", "slower", "alike", "unclear", "unfair"]
    """`alike` is within 10%, `unclear` could be chance, and `unfair` has the run's `unfair_seconds`."""


class Deciding(Record):
    """The figures on b against a that the rule of choice reads, with the intervals that it reads them by."""

    difference: float | None = None
    """b's accuracy less a's. None while a disagreement is unjudged."""
    accuracy: Interval | None
    """The least and the most that it may be, with each doubt counted against each end.

    It excludes 0 exactly when an arm is shown to be the more accurate despite those doubts.
    """
    measure: CostMeasure | None
    ratio: float | None
    """All that b spent over all that a did, in that measure."""
    ratio_ci: Interval | None
    """The interval of the test of a saving, which shows one only if this excludes 1.

    For tasks that were drawn from traffic, it spans that of the traffic too. None with under six questions.
    """
    ratio_at_most: float | None = None
    """`ratio` with the ceiling on what b is charged beside tokens, if it has such charges and a price."""
    bill_ratio: float | None
    """b's bill over a's, on the terms of the run's `pricing`. It is `ratio` where those assume nothing."""
    scope: str | None = None
    """Which tasks these figures are on, as a phrase. None if the arms' own figures divide to them."""
    seconds: Speed | None = None

    @property
    def decides_on_the_bill(self) -> bool:
        """Whether `ratio` and its interval are those of the arms' `bill_per_thousand`."""
        is_money = self.measure != "tokens"
        return bool(is_money and self.ratio and self.bill_ratio and isclose(self.ratio, self.bill_ratio))


class Comparison(Costs):
    a: str
    b: str
    deciding: Deciding | None = None
    """None without a finished pair."""
    only_a: int
    only_b: int
    difference: float | None
    """b's accuracy less a's. None while a disagreement is unjudged."""
    difference_ci: Interval | None
    p_value: float
    adjusted_p_value: float
    """The p that decides the verdict: after Holm's correction, which a control changes only for itself."""
    mcnemar_p: float
    verdict: str | None
    """The more accurate arm's label, or "inconclusive". None with a scripted arm or `no_verdict`."""
    more_templates: int | None
    no_worse: tuple[str, ...]
    """With a margin: the arms that are shown to be no worse than the other by that much."""
    phrasings: tuple[PhrasingResult, ...]
    survives_phrasings: bool | None
    """Whether every phrasing alone gives the overall verdict. None with one phrasing."""
    both_correct: Costs
    what_if: WhatIf | None = None
    """Assumed ratios, where `cost` is unknown for lack of a price or of a count of cached tokens."""
    definitions_share: float | None = None
    """The share of the gap in tokens that is only one arm's shorter definitions."""
    worst_loss: float | None = None
    """The most accuracy that b may lose against a at 95%, with missing results counted against b."""
    choice: str | None = None
    """The arm that the recommendation's rule chooses of these two."""
    agreement: float | None = None
    """Of the pairs with no key, the share in which both arms gave one answer and made the same writes."""
    unjudged: int = 0
    """Disagreements that nobody has judged. Intervals and tests allow for either result of each."""


class Contrast(Record):
    """Two arms of one model that differ in one thing."""

    a: str
    b: str
    factor: Factor
    difference: float | None
    """b's accuracy less a's. None while a disagreement is unjudged."""
    difference_ci: Interval | None
    adjusted_p_value: float
    verdict: str | None
    """The verdict on accuracy, as a comparison gives it."""
    tokens: Ratio
    """The ratio on the tasks that both got right."""


class Grid(Record):
    """The contrasts of a run that crosses modes with toolsets."""

    contrasts: tuple[Contrast, ...]
    decisive: tuple[Factor, ...]
    """The factors that are shown to change accuracy."""


class JudgeSummary(Record):
    """A model that judged a run's pairs. What it spent is no part of an arm's bill."""

    model: str
    settled: int
    """The pairs that it labelled alike in both orders."""
    referred: dict[str, int]
    """The pairs that it left to the person, by why: `orders_differ`, `swayed`, `too_long` or `failed`."""
    swayed_tasks: tuple[str, ...]
    sample: int
    """How many of the settled pairs were drawn for a person to check."""
    checked: int
    overruled: int
    """The drawn pairs that the person judged otherwise. They are counted once a sample is complete."""
    set_aside: int
    """The pairs whose labels were dropped, since the person overruled too much of the sample."""
    model_labelled: int
    """The pairs whose outcomes are its labels."""
    requests: int
    input_tokens: int | None
    output_tokens: int | None
    cost: float | None
    """In US dollars, at the list price."""


class Review(Record):
    """Counts of the pairs whose task has no key."""

    unkeyed: int
    disputed: int
    spot_checks: int
    wrong_spot_checks: int
    pending: int
    """Of the disputed pairs and the spot checks, those that a person is yet to judge."""
    left_to_a_model: int = 0
    """The disputed pairs that a model settled, and that no person has judged or is to."""
    judges: tuple[JudgeSummary, ...] = ()


class Recommendation(Record):
    kind: Literal["switch", "stay", "inconclusive", "none"]
    choice: str | None = None
    """An arm's label. None unless the headline says to stay with, or switch to, exactly one."""
    headline: str
    """What to do, in one plain sentence."""
    outlook: str = ""
    """What that would save, how sure its accuracy is, and whether it is faster."""
    next_step: str = ""
    """What to do next, with no flag or command in it."""
    how: str = ""
    """The command or the flag for that step, if it has one."""
    reasons: tuple[str, ...] = ()
    more_questions: int | None = None
    """About how many more distinct questions would settle an inconclusive run."""


class Standing(Record):
    """One rival against the first arm, on the pairs that both finished."""

    arm: str
    recommended: bool
    """Whether the rule chooses it over the first arm."""
    reason: str
    """Why or why not, as a clause."""
    findings: tuple[str, ...]
    """The same in full: what a report on these two arms would end with, but corrected for the others."""
    beats: tuple[str, ...]
    """The other recommended arms over which the rule chooses it."""
    difference: float | None
    """Its accuracy less the first arm's. None while a disagreement is unjudged."""
    difference_ci: Interval | None
    measure: CostMeasure | None
    ratio: float | None
    """All that it spent over all that the first arm did, in that measure."""
    ratio_ci: Interval | None
    uncounted: str | None
    """What it is charged for beside tokens, which the ratio lacks."""
    ratio_at_most: float | None
    """The ratio with the ceiling on that. None without a ceiling, or without a price."""
    needs: str
    """What a switch to it needs, as a phrase."""


class Ranking(Record):
    """Two or more rivals against the first arm, and those that are recommended against each other."""

    baseline: str
    rivals: tuple[Standing, ...]
    """The recommended come first, and of those, the ones that none beats. No figure bears on the order."""
    best: str | None
    """The arm that is shown to beat each other recommended one. None if there is none, or no other."""


class Closeness(Record):
    """One of the first arm's figures beside production's."""

    recorded: float
    measured: float
    """Repeats and phrasings are averaged, so that each conversation counts once."""
    ratio: float | None
    """The measured figure over the recorded one. None if that is 0."""
    is_off: bool


class Fidelity(Record):
    """How near the first arm came to production, on the recorded conversations that it finished."""

    arm: str
    tasks: int
    tasks_with_tokens: int
    requests: Closeness
    calls: Closeness
    tokens_a_request: Closeness | None
    """None, and so unchecked, if the traces or the run have no usage."""
    passed: bool
    """False if the calls or the tokens a request are off. The run then chooses nothing."""
    finding: str = ""
    causes: tuple[str, ...] = ()
    """If it didn't pass: the likely causes, each with its fix."""


class BillChange(Record):
    """What one arm would do to the recorded bill. Its figures are None where the run can't tell."""

    arm: str
    tasks: int = 0
    """How many recorded conversations the figures rest on."""
    measure: CostMeasure | None = None
    ratio: float | None = None
    """What it would spend over what the baseline does, in that measure."""
    ratio_ci: Interval | None = None
    """From 60 tasks on, it holds the truth in at least 90% of simulated runs."""
    cost: float | None = None
    """The bill after the change. None unless both the traces and the run have it in money, on one model."""
    cost_ci: Interval | None = None
    finding: str = ""


class TrafficBill(Record):
    """The bill of the conversations that the tasks were drawn from, and each rival's effect on it."""

    baseline: str
    conversations: int
    cost: float | None
    """What they cost in production."""
    currency: Literal["USD"] | None
    """None for that of `init --price`."""
    changes: tuple[BillChange, ...] = ()
    notes: tuple[str, ...] = ()


class UserSummary(Record):
    """What the model that played the user spent, in all the episodes that count. No arm's figures hold it."""

    model: str
    requests: int
    input_tokens: int | None
    output_tokens: int | None
    unknown_usage: int
    cost: float | None
    cost_without_caching: float | None
    price: Price | None


class Security(Record):
    allowed: tuple[str, ...]
    withheld: tuple[str, ...]
    writing: tuple[str, ...]
    """The allowed tools that write."""
    layers: tuple[str, ...]
    write_policy: str
    max_writes: int
    max_writes_in_all: int | None = None
    """The cap on a conversation, where `max_writes` is that on each of its turns."""
    idempotent: bool
    toolsets: dict[str, tuple[str, ...]] = Field(default_factory=dict)
    """Where some arm names its own: the allowed tools of each. The lists above then cover them all."""


class Summary(Record):
    format: int = 1
    complete: bool
    run: str
    suite: str
    started: str
    seed: int
    tasks: int
    conversations: int = 0
    """How many of the tasks are conversations, whose figures are totals over all their turns."""
    templates: int
    repeats: int
    phrasings: int
    margin: float | None
    """The accepted loss of accuracy, as a share: 0.05 is five points."""
    toolset: str | None
    scripted: bool
    sandbox: str | None
    excluded: int
    """Pairs that an outage spoiled, or that the server refused."""
    refused: int = 0
    """How many of the excluded pairs the server refused."""
    unfinished: int
    """Pairs that the run didn't get to, or stopped in."""
    modes: dict[str, ArmSummary]
    comparisons: tuple[Comparison, ...]
    recommendation: Recommendation = Recommendation(kind="none", headline="No recommendation was recorded.")
    ranking: Ranking | None = None
    """None unless two or more rivals could be chosen."""
    no_verdict: NoVerdict | None = None
    """Why the run gives no verdict on accuracy and no choice, however its arms did."""
    fidelity: Fidelity | None = None
    """None unless some task has its `recorded` size."""
    bill: TrafficBill | None = None
    user: UserSummary | None = None
    """None unless a model played the user."""
    grid: Grid | None = None
    review: Review | None = None
    """The state of the review. None if every task has a key."""
    sequential: bool = False
    """The run's size wasn't fixed in advance, so its tests are those that allow repeated looks."""
    pricing: Pricing | None = None
    """None if no arm's bill is known."""
    unfair_seconds: str | None = None
    """Why the arms' seconds can't be set side by side, as a clause."""
    security: Security
    caveats: tuple[str, ...] = ()
    """At most three short sentences, with no flag in them, on what could change the decision."""
    further_caveats: tuple[str, ...] = ()
    """Any more of the same kind, the weightiest first."""
    warnings: tuple[str, ...]
