"""Where code runs belongs to an arm, so a run may have several sandboxes."""

import asyncio
from contextlib import AsyncExitStack
from functools import partial
from pathlib import Path

import pytest

from codemode_harness import UsageError
from codemode_harness.log.storage import read_run
from codemode_harness.report.progress import ProgressDisplay
from codemode_harness.run import runner
from codemode_harness.run.folder import read_history
from codemode_harness.run.preparation import RunKind, prepare
from codemode_harness.run.settings import Settings
from codemode_sandbox import default_sandbox_name
from fakes import call, say

STORED = Path(__file__).parents[2] / "promises"


def with_sandboxes(**by_arm):
    return RunKind(Settings.load_suite, partial(prepare, sandboxes=by_arm))


def places(header):
    return {arm.label: getattr(arm.code_runs_in, "name", arm.code_runs_in) for arm in header.arms}


@pytest.fixture
def settings(suite):
    given = {"model": "ollama/fake", "modes": "tools,code,hybrid", "sandbox": "restricted", "out": "run"}
    return Settings.parse({"suite": suite(), **given})


def test_two_arms_of_one_run_have_different_sandboxes_and_resume_only_in_those(fake, settings):
    fake([call("run_python", code="import difflib"), say("?")])
    mixed = with_sandboxes(hybrid="monty")
    folder = asyncio.run(runner.run(settings, ProgressDisplay(), None, mixed))
    run = read_run(folder)
    assert places(run.header) == {"tools": "nowhere", "code": "restricted", "hybrid": "monty"}
    assert run.header.sandbox.name == "restricted"
    statuses = {one.arm: [block.status == "ok" for block in one.blocks] for one in run.episodes}
    assert statuses == {"tools": [], "code": [True], "hybrid": [False]}

    def check_resume():
        resuming = runner.Runner(settings, ProgressDisplay(), AsyncExitStack(), None, mixed)
        asyncio.run(resuming.check(settings.load_suite(), None, read_history(folder)))

    check_resume()
    log = folder / "log.jsonl"
    log.write_text(log.read_text().replace('{"name":"monty","layers":[', '{"name":"monty","layers":["more",'))
    with pytest.raises(UsageError, match="the sandbox changed"):
        check_resume()


def test_a_failed_block_is_an_intervention_only_in_the_arm_whose_python_is_limited(fake, settings):
    fake([call("run_python", code="1 / 0"), say("?")])
    folder = asyncio.run(runner.run(settings, ProgressDisplay(), None, with_sandboxes(code="monty")))
    met = {one.arm: [each.kind for each in one.interventions] for one in read_run(folder).episodes}
    assert [arm for arm in met if "limited_python" in met[arm]] == ["code"]


@pytest.mark.parametrize(
    ("by_arm", "words"), [({"code": "mnoty"}, "Unknown sandbox 'mnoty'"), ({"tools": "monty"}, "arm 'tools'")]
)
def test_a_sandbox_that_no_arm_can_have_is_refused(settings, by_arm, words):
    with pytest.raises(UsageError, match=words):
        asyncio.run(runner.run(settings, ProgressDisplay(), None, with_sandboxes(**by_arm)))


@pytest.mark.parametrize(
    ("stored", "expected"),
    [
        ("0.1.0/comparison", {"tools": "nowhere", "code": "restricted"}),
        ("0.2.0/agent", {"mine": "program", "mine-code": "restricted"}),
    ],
)
def test_an_older_log_gains_each_arms_place(stored, expected):
    assert places(read_run(STORED / stored).header) == expected


@pytest.mark.slow
def test_a_lab_run_logs_the_places_that_an_older_one_gains(harness, fake):
    fake([say("No.")])
    harness("lab", "errors", "-m", "ollama/fake", "--variants", "bare", "--tasks", 1, "-o", "run")
    log, expected = Path("run/log.jsonl"), {"bare": "nowhere", "bare:code": default_sandbox_name()}
    assert places(read_run(log).header) == expected
    log.write_text(log.read_text().replace('"code_runs_in"', '"unknown"'))
    assert places(read_run(log).header) == expected
