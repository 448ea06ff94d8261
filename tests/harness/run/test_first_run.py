"""What keeps the first run short, and shows that it is going on."""

import asyncio
import json
from pathlib import Path

import pytest

from codemode_harness.log.storage import read_run
from codemode_harness.report import progress
from fakes import FakeModel, say


def compared(harness, *flags):
    return json.loads(harness("compare", *flags, "--json", "-o", "run")[1])


def test_a_bare_compare_asks_a_question_of_each_kind_with_no_tool_that_returns_rows(harness, fake):
    fake(lambda *_: say("ANSWER: 1"))
    summary = compared(harness)
    assert (summary["suite"], list(summary["modes"]["code"]["by_kind"])) == (
        "intro",
        ["filter", "sum", "join"],
    )
    assert summary["security"]["allowed"] == ["filter_rows", "count_rows", "sum_column", "join_tables"]


@pytest.mark.parametrize("flags", [["shop"], ["--tasks", "3"], ["--modes", "code,tools"], ["-m", "local"]])
def test_whoever_says_what_to_run_gets_shop(harness, fake, flags):
    fake(lambda *_: say("ANSWER: 1"))
    assert compared(harness, *flags)["suite"] == "shop"


def test_the_plans_of_intro_answer_its_questions(harness):
    summary = compared(harness, "intro", "-m", "reference", "--tasks", "12")
    assert [arm["correct"] for arm in summary["modes"].values()] == [12, 12]


def test_a_model_that_can_count_tokens_never_reads_the_definitions_just_to_measure_them(
    harness, fake, monkeypatch
):
    async def count_tokens(self, request):
        return 10 + 100 * len(request.tools)

    fake(lambda *_: say("ANSWER: 1"))
    harness("compare", "--modes", "tools", "-o", "read")
    monkeypatch.setattr(FakeModel, "count_tokens", count_tokens, raising=False)
    harness("compare", "--modes", "tools", "-o", "counted")
    read, counted = read_run(Path("read")).header, read_run(Path("counted")).header
    assert (counted.arms[0].definition_tokens, len(counted.preflight)) == (800, len(read.preflight) - 2)


def test_a_step_that_stays_silent_is_named_in_a_pipe(run, suite, monkeypatch, capsys):
    complete = FakeModel.complete

    async def slowly(self, request):
        await asyncio.sleep(0.03)
        return await complete(self, request)

    monkeypatch.setattr(FakeModel, "complete", slowly)
    monkeypatch.setattr(progress, "LONGEST_SILENCE", 0.01)
    done = run(suite(), [say("ANSWER: 20")], modes="tools")
    preflight, episodes = capsys.readouterr().err.split("Running 1 episode")
    assert "Trying the prompt of tools on ollama/fake, 1 of 1 (" in preflight
    assert f"Running {done.episode.task} in tools (" in episodes
