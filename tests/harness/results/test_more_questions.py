"""The simulation behind the figures in docs/statistics.md#more-questions."""

import importlib
from pathlib import Path

import numpy as np
import pytest


@pytest.fixture
def bench(monkeypatch):
    monkeypatch.syspath_prepend(Path(__file__).parents[3] / "benchmarks")
    return importlib.import_module("more_questions")


@pytest.mark.slow
@pytest.mark.parametrize(
    "terms", [((0.6, 0.95),), ((0.95, 0.6, 0.6),), ((0.98, 0.98), 0.1, True), ((0.9, 1, 0.9), 0.1, True, 2)]
)
def test_the_simulation_skips_no_look_that_would_have_chosen(bench, terms):
    truth = bench.Truth(*terms)
    run = truth, *bench.made_up(truth, 100, np.random.default_rng(1)), 10
    choosing = {size for size in range(10, 101, 10) if bench.first_choice(*run, [size])}
    assert choosing and choosing <= set(bench.looks_worth_taking(*run))
