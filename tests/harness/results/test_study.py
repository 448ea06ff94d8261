"""The study's log opens with no model, and the published figures are its own."""

import json
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize("page", ["README.md", "docs/results.md"])
def test_the_published_figures_are_the_logs(harness, page):
    summary = json.loads(harness("report", ROOT / "examples/study/log.jsonl.gz", "--format", "json")[1])
    assert summary["complete"] and list(summary["modes"]) == ["tools", "code", "none"]
    text = (ROOT / page).read_text(encoding="utf-8")
    rows = {
        "Round-trips a task": lambda arm: f"{arm['round_trips'] / arm['episodes']:.1f}",
        "Tool calls a task": lambda arm: f"{arm['tool_calls'] / arm['episodes']:.1f}",
        "Tokens a task": lambda arm: f"{(arm['input_tokens'] + arm['output_tokens']) / arm['episodes']:,.0f}",
    }
    for label, cell in rows.items():
        assert f"| {label} | {' | '.join(map(cell, summary['modes'].values()))} |" in text
    for arm in summary["modes"].values():
        assert f"{arm['correct'] / arm['episodes']:.0%}, {arm['correct']} of {arm['episodes']}" in text
