"""The study's logs open with no model, and the published figures are their own."""

import json
import re
from collections import Counter
from pathlib import Path

import pytest

from codemode_harness.log.storage import read_run

pytestmark = pytest.mark.slow
ROOT = Path(__file__).parents[3]
PRICE = ("--price", "3,15,0.3")


@pytest.fixture(scope="module")
def summaries():
    return {}


@pytest.fixture(params=["Granite", "SmolLM2"])
def study(request, harness, summaries):
    if (model := request.param) not in summaries:
        folder = ROOT / "examples/study" / model.lower()
        summaries[model] = json.loads(harness("report", folder, *PRICE, "--format", "json")[1])
    summary = summaries[model]
    assert summary["complete"] and (summary["tasks"], summary["templates"]) == (60, 42)
    assert list(summary["modes"]) == ["tools", "code", "code:rows"]
    return model, summary


def rows(page):
    return (ROOT / page).read_text(encoding="utf-8").replace("\N{MINUS SIGN}", "-").splitlines()


def row(*cells):
    return f"| {' | '.join(map(str, cells))} |"


def ratio(found):
    return "{:.2f} ({:.2f} to {:.2f})".format(found["of_totals"], *found["of_totals_ci"])


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_each_arms_figures(study, page):
    model, summary = study
    for label, arm in summary["modes"].items():
        low, high = (100 * end for end in arm["accuracy_ci"])
        assert row(
            model,
            f"`{label}`",
            f"{arm['correct'] / 60:.0%}, {arm['correct']} of 60 ({low:.0f} to {high:.0f})",
            f"{arm['round_trips'] / 60:.1f}",
            f"{(arm['input_tokens'] + arm['output_tokens']) / 60:,.0f}",
            *(f"{arm[cost] / 60 * 1000:.2f}" for cost in ("cost", "cost_without_caching")),
        ) in rows(page)


def test_the_gaps_in_accuracy(study):
    model, summary = study
    for pair in [*summary["comparisons"], summary["grid"]["contrasts"][1]]:
        gap = "{:+.0f} ({:+.0f} to {:+.0f})".format(
            *(100 * share for share in (pair["difference"], *pair["difference_ci"]))
        )
        arms = f"`{pair['b']}` against `{pair['a']}`"
        assert row(model, arms, gap, f"{pair['adjusted_p_value']:.2g}") in rows("docs/results.md")


def test_the_ratios_of_cost(study):
    model, summary = study
    for pair in summary["comparisons"]:
        for which, found in (("all", pair), ("both right", pair["both_correct"])):
            ratios = (ratio(found[measure]) for measure in ("tokens", "cost", "cost_without_caching"))
            tasks = which if found is pair else f"{which}, {found['tokens']['pairs']}"
            assert row(model, f"`{pair['b']}`", tasks, *ratios) in rows("docs/results.md")


def test_how_the_episodes_went(study):
    model, summary = study
    for label, arm in summary["modes"].items():
        right = (arm["by_kind"][kind]["correct"] for kind in ("filter", "sum", "join", "composed"))
        assert row(
            model,
            f"`{label}`",
            ", ".join(map(str, right)),
            arm["outcomes"]["wrong_answer"],
            arm["stalls"],
            f"{arm['truncated_replies']} of {arm['round_trips']}",
            f"{arm['cached_tokens'] / arm['input_tokens']:.0%}",
            f"{arm['output_tokens'] / 60:.0f}",
        ) in rows("docs/results.md")


def test_how_many_stalls_ended_on_a_repeat(study):
    model, summary = study
    repeats = Counter()
    for episode in read_run(ROOT / "examples/study" / model.lower()).episodes:
        if episode.reason == "stalled":
            *earlier, last = (
                [(call.name, call.arguments) for call in reply.calls]
                or re.findall(r"```python\n(.*?)(?:```|\Z)", reply.content, flags=re.DOTALL)
                for reply in episode.transcript
                if reply.cause == "reply"
            )
            repeats[episode.arm] += bool(last) and last in earlier
    shares = (f"{repeats[label]} of {arm['stalls']}" for label, arm in summary["modes"].items())
    assert row(model, *shares) in map(str.strip, rows("docs/results.md"))


def test_the_estimate_holds_what_the_real_model_spent(study, harness):
    spent = study[1]["modes"].values()
    plan = "--modes tools,code,code:rows --tasks 60 --seed 1229 --max-stalls 2 --max-output-tokens 768"
    found = json.loads(harness("compare", *plan.split(), *PRICE, "--estimate", "--json")[1])
    tokens = sum(arm["input_tokens"] + arm["output_tokens"] for arm in spent)
    assert found["tokens"]["low"] < tokens < found["tokens"]["high"] < 10 * found["tokens"]["low"]
    assert found["cost"]["low"] < sum(arm["cost"] for arm in spent) < found["cost"]["high"]
