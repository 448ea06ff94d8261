"""A lab run's figures, from its log alone. `--json` prints them, and keys are only ever added."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence

from codemode_harness.features.lab.experiments import named_values
from codemode_harness.features.lab.trial import deciding_attempt
from codemode_harness.log.format import FORMAT, ArmRecord, Episode, LabRecord, TaskRecord
from codemode_harness.records import Record
from codemode_harness.report.content import Report
from codemode_harness.results import stats
from codemode_harness.results.pairs import Pair
from codemode_harness.results.pairwise import PairedComparison, family
from codemode_harness.results.summary import Interval
from codemode_harness.runtime.gate.calls import JudgedCall

NO_CALL = "(no call)"
RESULTS = {
    "schemas": ("right", "called_wrong", "not_called", "failed"),
    "errors": ("right", "retried_wrong", "gave_up", "other_tool", "no_first_call", "failed"),
    "calls": ("right_at_once", "recovered", "not_called", "called_wrong", "not_recovered", "failed"),
}
"""For each experiment, the ways in which a request can end. Each request ends in exactly one."""


class Share(Record):
    count: int
    of: int
    ci: Interval | None

    @classmethod
    def among(cls, hits: Sequence[bool]) -> "Share":
        return cls(
            count=sum(hits), of=len(hits), ci=stats.wilson(sum(hits) / len(hits), len(hits)) if hits else None
        )


class VariantResult(Record):
    about: str
    called: Share
    """The share of scored replies that called the expected tool."""
    right: Share
    arguments: dict[str, Share]
    results: dict[str, int]
    first_right: int
    mended: Share
    """The share that ended right, of the wrong first calls that got a second try."""
    sent: dict[str, dict[str, int]]
    """By template, what the scored call held."""
    taken_for: dict[str, dict[str, int]]
    """By expected tool, the tool of the first call."""
    definition_tokens: int | None


class Test(Record):
    """Two variants compared, with each request as evidence of its own."""

    a: str
    b: str
    only_a: int
    only_b: int
    difference: float
    mcnemar_p: float
    adjusted_p_value: float
    template_p: float
    """The p with the template, and not the request, as the unit of evidence."""
    verdict: str


class LabSummary(Record):
    format: int = FORMAT
    complete: bool
    run: str
    experiment: str
    suite: str
    model: str
    schemas_enforced: bool | None
    forgiving: bool
    requests: int
    templates: int
    excluded: int
    variants: dict[str, VariantResult]
    comparisons: tuple[Test, ...]
    warnings: tuple[str, ...]


def summarize_lab(report: Report) -> LabSummary:
    header, base, lab = report.run.header, report.summary, report.run.header.lab
    assert lab is not None
    tests = _tests(lab, header.arms, report.pairs)
    return LabSummary(
        complete=base.complete,
        run=base.run,
        experiment=lab.experiment,
        suite=base.suite,
        model=header.arms[0].model.name,
        schemas_enforced=header.arms[0].model.schemas_enforced,
        forgiving=header.forgiving,
        requests=base.tasks,
        templates=base.templates,
        excluded=base.excluded,
        variants={arm.label: _variant(arm, lab, report.pairs) for arm in header.arms},
        comparisons=tests,
        warnings=(*_caveats(report, lab, tests), *base.warnings),
    )


def _result_of(episode: Episode, experiment: str) -> str:
    first = next((attempt for attempt in episode.attempts if attempt.reply == 1), None)
    if episode.outcome == "correct":
        return (
            "right" if experiment != "calls" else "right_at_once" if first and first.is_right else "recovered"
        )
    if episode.outcome not in ("wrong_answer", "no_answer"):
        return "failed"
    had_a_second_try = len(episode.requests) > 1
    if experiment == "errors":
        if not had_a_second_try:
            return "other_tool" if first else "no_first_call"
        return "retried_wrong" if episode.outcome == "wrong_answer" else "gave_up"
    if not any(attempt.right_tool for attempt in episode.attempts):
        return "not_called"
    return "not_recovered" if had_a_second_try else "called_wrong"


def _variant(arm: ArmRecord, lab: LabRecord, pairs: Sequence[Pair]) -> VariantResult:
    episodes = [pair.episodes[arm.label] for pair in pairs]
    judged = [deciding_attempt(one.attempts, only_the_second=lab.experiment == "errors") for one in episodes]
    arguments: dict[str, list[bool]] = defaultdict(list)
    sent: dict[str, Counter[str]] = defaultdict(Counter)
    taken_for: dict[str, Counter[str]] = defaultdict(Counter)
    for pair, episode, attempt in zip(pairs, episodes, judged, strict=True):
        for name in (pair.task.call or {})["arguments"]:
            arguments[name].append(attempt is not None and attempt.right_tool and name not in attempt.wrong)
        sent[pair.task.template][_sent(attempt, pair.task, lab.varied)] += 1
        taken_for[pair.task.kind][episode.attempts[0].tool if episode.attempts else NO_CALL] += 1
    results = Counter(_result_of(episode, lab.experiment) for episode in episodes)
    return VariantResult(
        about=lab.variants[arm.label],
        called=Share.among([attempt is not None and attempt.right_tool for attempt in judged]),
        right=Share.among([episode.outcome == "correct" for episode in episodes]),
        arguments={name: Share.among(hits) for name, hits in arguments.items()},
        results={name: results[name] for name in RESULTS[lab.experiment]},
        first_right=sum(one.is_right for episode in episodes for one in episode.attempts if one.reply == 1),
        mended=Share.among(
            [
                one.outcome == "correct"
                for one in episodes
                if len(one.requests) > 1 and not one.attempts[0].is_right
            ]
        ),
        sent={template: dict(counts.most_common()) for template, counts in sent.items()},
        taken_for={tool: dict(counts.most_common()) for tool, counts in taken_for.items()},
        definition_tokens=arm.definition_tokens,
    )


def _sent(attempt: JudgedCall | None, task: TaskRecord, varied: Sequence[str]) -> str:
    """What the scored call held, in a phrase."""
    if attempt is None:
        return NO_CALL
    if not attempt.right_tool:
        return f"{attempt.tool}()"
    if not attempt.readable:
        return "(unreadable)"
    if fixed_values((task.call or {})["arguments"], varied):
        return fixed_values(attempt.arguments, varied) or "(left out)"
    wrong = (f"{name}={_plain(attempt.arguments.get(name, '(left out)'))}" for name in attempt.wrong)
    return ", ".join(wrong) or "(as expected)"


def fixed_values(arguments: dict[str, object], varied: Sequence[str]) -> str:
    """The values of those arguments that take a fixed set."""
    named = sorted(named_values(arguments), key=lambda item: item[0])
    return ", ".join(_plain(value) for name, value in named if name in varied and value is not None)


def _plain(value: object) -> str:
    is_bare = isinstance(value, str) and value and value == value.strip()
    return str(value) if is_bare else json.dumps(value, ensure_ascii=False)


def _tests(lab: LabRecord, arms: Sequence[ArmRecord], pairs: Sequence[Pair]) -> tuple[Test, ...]:
    by_label = {arm.label: arm for arm in arms}
    compared = family(PairedComparison((by_label[a], by_label[b]), pairs) for a, b in lab.pairs if pairs)
    return tuple(
        Test(
            a=one.a,
            b=one.b,
            only_a=one.disagreements()[0],
            only_b=one.disagreements()[1],
            difference=one.lead / len(pairs),
            mcnemar_p=one.mcnemar_p,
            adjusted_p_value=(adjusted := one.adjusted(lambda other: other.mcnemar_p)),
            template_p=one.p_value,
            verdict=one.verdict_at(adjusted),
        )
        for one in compared
    )


def _caveats(report: Report, lab: LabRecord, tests: Sequence[Test]) -> Iterator[str]:
    summary, header = report.summary, report.run.header
    if lab.experiment != "errors":
        yield {
            True: "The server enforces enums, so a variant with an enum says nothing about the model.",
            False: "The server doesn't enforce enums: the model was free to send any value.",
            None: "It isn't known whether this server enforces enums. If it does, a variant with an enum "
            "says nothing about the model.",
        }[header.arms[0].model.schemas_enforced]
    if summary.templates < summary.tasks:
        shaky = [
            f"{one.b} against {one.a}"
            for one in tests
            if one.verdict != "inconclusive" and one.template_p > stats.ALPHA
        ]
        yield (
            f"Intervals and tests count each request, and these {summary.tasks} share {summary.templates} "
            "templates, so they hold for these templates only."
        ) + (f" Counted by template, no gap is shown for {', '.join(shaky)}." if shaky else "")
    if tests and stats.mcnemar_p(0, summary.tasks) * len(tests) > stats.ALPHA:
        yield f"With {summary.tasks} requests, not even a clean sweep can be told from chance. Add more."
    several = sum(
        any(count > 1 for count in Counter(call.reply for call in episode.calls).values())
        for pair in report.pairs
        for episode in pair.episodes.values()
    )
    if several:
        yield f"Episodes in which a reply made several calls, of which only the first was judged: {several}."
    if header.forgiving:
        yield "Forgiving input was on, so calls were judged as they reached the tool, not as they were sent."
