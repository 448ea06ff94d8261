"""Logs of format 1, from a scripted server. Every later version must read them, so never rewrite them."""

import gzip
import json
from pathlib import Path

import pytest

from codemode_harness.log import read_lines

LOGS = Path(__file__).with_name("format-1")


def holds(read, stored):
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == stored


@pytest.mark.parametrize("name", ["compare.jsonl", "lab.jsonl"])
def test_nothing_that_was_stored_is_lost(name):
    header, lines = read_lines(LOGS / name)
    read = [line.model_dump(mode="json") for line in (header, *lines)]
    assert holds(read, [json.loads(line) for line in (LOGS / name).read_bytes().splitlines()])


def test_the_figures_are_the_same_plain_and_compressed(harness):
    Path("log.jsonl.gz").write_bytes(gzip.compress((LOGS / "compare.jsonl").read_bytes()))
    for place in (LOGS / "compare.jsonl", "log.jsonl.gz", "."):
        summary = json.loads(harness("report", place, "--format", "json")[1])
        keys = ("episodes", "correct", "round_trips", "tool_calls", "input_tokens", "output_tokens")
        assert [[arm[key] for key in keys] for arm in summary["modes"].values()] == [
            [4, 3, 8, 4, 844, 120],
            [4, 4, 8, 4, 844, 112],
        ]
        assert summary["complete"] and any(
            "Run again, after an outage" in text for text in summary["warnings"]
        )


def test_a_lab_run_keeps_its_figures(harness):
    variants = json.loads(harness("report", LOGS / "lab.jsonl", "--format", "json")[1])["variants"]
    assert {label: one["results"]["right_at_once"] for label, one in variants.items()} == {
        "baseline": 2,
        "current": 2,
    }
