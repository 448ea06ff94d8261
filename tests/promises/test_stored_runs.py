"""What users stored with a release opens whole, with the same counts.

Each release's folder holds runs that it made on a scripted server, and what it printed for them. Never
rewrite those files.
"""

import csv
import gzip
import json
import shutil
from pathlib import Path

import pytest

from codemode_harness.log.storage import read_lines, read_run
from harness import logs
from promises.surface import json_keys

HERE = Path(__file__).parent
RELEASE = HERE / "0.1.0"
RUNS = [
    *(f"0.1.0/{name}" for name in ("comparison", "sweep", "lab", "stopped")),
    *(f"0.2.0/{name}" for name in ("keyed", "reviewed", "extended", "agent", "stopped")),
]
# A place, the wording of a warning or a recommendation, and a cost under assumptions are no counts.
MAY_CHANGE = {"run", "warnings", "headline", "reasons", "what_if"}


def holds(read, stored):
    if isinstance(stored, dict):
        return all(key in read and holds(read[key], value) for key, value in stored.items())
    if isinstance(stored, list):
        return len(read) == len(stored) and all(map(holds, read, stored))
    return read == (pytest.approx(stored, rel=1e-9) if isinstance(stored, float) else stored)


def figures(printed):
    if isinstance(printed, dict):
        return {key: figures(value) for key, value in printed.items() if key not in MAY_CHANGE}
    return list(map(figures, printed)) if isinstance(printed, list) else printed


def printed_for(run, form):
    release, name = run.split("/")
    return (HERE / release / "printed" / f"{name}.{form}").read_text()


@pytest.mark.parametrize("log", sorted(HERE.rglob("*.jsonl")), ids=lambda log: str(log.relative_to(HERE)))
def test_nothing_that_was_stored_is_lost(log):
    header, lines = read_lines(log)
    read = [line.model_dump(mode="json") for line in (header, *lines)]
    assert holds(read, [json.loads(line) for line in log.read_bytes().splitlines()])


@pytest.mark.parametrize("name", [*RUNS, "0.1.0/study"])
def test_a_stored_run_has_the_keys_and_figures_that_its_release_printed(harness, name):
    status, out, _ = harness("report", HERE / name, "--format", "json")
    now, then = json.loads(out), json.loads(printed_for(name, "json"))
    assert status == name.endswith("stopped")
    assert set(json_keys(then)) <= set(json_keys(now))
    assert holds(now, figures(then))


@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_has_the_same_cells_in_the_same_columns(harness, name):
    now = csv.reader(harness("report", HERE / name, "--format", "csv")[1].splitlines())
    then = list(csv.reader(printed_for(name, "csv").splitlines()))
    assert [row[: len(then[0])] for row in now] == then


@pytest.mark.parametrize("form", ["table", "md", pytest.param("html", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", RUNS)
def test_a_stored_run_opens_in_every_form(harness, name, form):
    status, out, errors = harness("report", HERE / name, "--format", form)
    assert (status, errors) == (name.endswith("stopped"), "") and "openai/steady" in out


@pytest.mark.slow
@pytest.mark.parametrize("name", [name for name in RUNS if not name.endswith("stopped")])
def test_resuming_a_complete_stored_run_only_prints_it(harness, name):
    shutil.copytree(HERE / name, name)
    logs = {log: log.read_bytes() for log in Path(name).rglob("log.jsonl")}
    assert harness("resume", name)[0] == 0
    assert logs == {log: log.read_bytes() for log in logs}


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_stopped_run_of_another_method_names_the_version_that_can_finish_it(harness, release):
    shutil.copytree(HERE / release, "stored")
    status, _, errors = harness("resume", "stored/stopped", "--max-tokens", "9000")
    assert status == 2 and f"Resume it with codemode-harness {release}" in " ".join(errors.split())
    assert (
        Path("stored/stopped/log.jsonl").read_bytes() == (HERE / release / "stopped/log.jsonl").read_bytes()
    )


def test_the_sentences_of_an_old_log_become_typed_reasons():
    study = read_run(logs.STUDY)
    assert sum(one.reason == "stalled" for one in study.episodes if one.arm == "code") == 69
    assert "budget_spent" in [one.reason for one in read_run(RELEASE / "stopped").episodes]
    assert [(arm.traits.runs_code, arm.traits.only_guesses) for arm in study.header.arms] == [
        (False, False),
        (True, False),
        (False, True),
    ]


def test_the_figures_are_the_same_plain_and_compressed(harness):
    plain = RELEASE / "logs/compare.jsonl"
    Path("log.jsonl.gz").write_bytes(gzip.compress(plain.read_bytes()))
    for place in (plain, "log.jsonl.gz", "."):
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
    variants = json.loads(harness("report", RELEASE / "logs/lab.jsonl", "--format", "json")[1])["variants"]
    assert {label: one["results"]["right_at_once"] for label, one in variants.items()} == {
        "baseline": 2,
        "current": 2,
    }
