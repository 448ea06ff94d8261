"""The study's log opens with no model, and the published figures are its own."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from codemode_harness.log.storage import read_run

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[3]
STUDY = ROOT / "examples/study/granite"
PRICE = ("--price", "3,15,0.3")


@pytest.fixture(scope="module")
def made_once():
    return {}


@pytest.fixture
def summary(harness, made_once):
    if not made_once:
        made_once.update(json.loads(harness("report", STUDY, *PRICE, "--format", "json")[1]))
    return made_once


def rows(page):
    return (ROOT / page).read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-").splitlines()


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def ratio(found):
    return "{:.2f} ({:.2f} to {:.2f})".format(found["of_totals"], *found["of_totals_ci"])


def ended_on_a_repeat(episode):
    *earlier, last = (
        [(call.name, call.arguments) for call in reply.calls]
        or re.findall(r"```python\n(.*?)(?:```|\Z)", reply.content, flags=re.DOTALL)
        for reply in episode.transcript
        if reply.cause == "reply"
    )
    return bool(last) and last in earlier


def test_the_run_is_the_one_that_was_planned(summary):
    assert summary["complete"] and not summary["scripted"]
    assert [summary[key] for key in ("tasks", "templates", "seed", "margin")] == [60, 42, 2701, 0.1]
    assert list(summary["modes"]) == ["tools", "code", "code:rows"]


def test_the_advice(summary):
    assert summary["recommendation"]["choice"] == "code:rows"
    bill = "from {:.2f} to {:.2f}".format(*summary["comparisons"][1]["deciding"]["ratio_ci"])
    assert any(bill in line for line in rows("docs/results.md"))


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_each_arms_figures(summary, page):
    for label, arm in summary["modes"].items():
        low, high = (100 * end for end in arm["accuracy_ci"])
        assert row(
            f"`{label}`",
            f"{arm['correct'] / 60:.0%}, {arm['correct']} of 60 ({low:.0f} to {high:.0f})",
            f"{arm['round_trips'] / 60:.1f}",
            f"{(arm['input_tokens'] + arm['output_tokens']) / 60:,.0f}",
            "{median:.0f} / {p95:.0f}".format(**arm["latency"]),
            *(f"{arm[cost] / 60 * 1000:.2f}" for cost in ("cost", "cost_without_caching")),
        ) in rows(page)


def test_the_gaps_in_accuracy(summary):
    for pair in [*summary["comparisons"], summary["grid"]["contrasts"][1]]:
        gap = "{:+.0f} ({:+.0f} to {:+.0f})".format(
            *(100 * share for share in (pair["difference"], *pair["difference_ci"]))
        )
        arms = f"`{pair['b']}` against `{pair['a']}`"
        assert row(arms, gap, f"{pair['adjusted_p_value']:.2g}") in rows("docs/results.md")


def test_the_ratios_of_cost(summary):
    for pair in summary["comparisons"]:
        for which, found in (("all", pair), ("both right", pair["both_correct"])):
            ratios = (ratio(found[measure]) for measure in ("tokens", "cost", "cost_without_caching"))
            tasks = which if found is pair else f"{which}, {found['tokens']['pairs']}"
            assert row(f"`{pair['b']}`", tasks, *ratios) in rows("docs/results.md")


def test_how_the_episodes_went(summary):
    stalled = (episode for episode in read_run(STUDY).episodes if episode.reason == "stalled")
    repeats = Counter(episode.arm for episode in stalled if ended_on_a_repeat(episode))
    for label, arm in summary["modes"].items():
        right = (arm["by_kind"][kind]["correct"] for kind in ("filter", "sum", "join", "composed"))
        assert row(
            f"`{label}`",
            ", ".join(map(str, right)),
            arm["outcomes"]["wrong_answer"],
            arm["stalls"],
            repeats[label],
            f"{arm['cached_tokens'] / arm['input_tokens']:.0%}",
            f"{arm['output_tokens'] / 60:.0f}",
        ) in rows("docs/results.md")


def test_the_estimate_holds_what_the_real_model_spent(summary, harness):
    spent = summary["modes"].values()
    plan = "--modes tools,code,code:rows --tasks 60 --seed 2701 --max-stalls 2 --max-output-tokens 768"
    found = json.loads(harness("compare", *plan.split(), *PRICE, "--estimate", "--json")[1])
    tokens = sum(arm["input_tokens"] + arm["output_tokens"] for arm in spent)
    assert found["tokens"]["low"] < tokens < found["tokens"]["high"] < 10 * found["tokens"]["low"]
    assert found["cost"]["low"] < sum(arm["cost"] for arm in spent) < found["cost"]["high"]
