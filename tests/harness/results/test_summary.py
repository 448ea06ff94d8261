import asyncio
import json

import pytest

from codemode_harness import UsageError, compare
from codemode_harness.log.format import Episode, Note, RequestRecord
from codemode_harness.log.storage import LogWriter, read_run
from codemode_harness.records import Usage
from codemode_harness.results.billing import tokens_by_cause
from codemode_tasks.redaction import Redactor
from fakes import say


def numbered(count, **keys):
    return [{"question": f"Task {n}", "answer": 1000, "template": f"t{n}", **keys} for n in range(count)]


def number_of(question):
    return int(question.split()[-1])


@pytest.mark.slow
def test_the_summary_has_the_promised_keys_and_figures(run, suite, harness):
    def script(question, turn, tools):
        right = not tools or number_of(question) < 15
        return say(f"ANSWER: {1000 * right}", Usage(input_tokens=190 if tools else 90, output_tokens=10))

    done = run(suite(tasks=numbered(60)), script, modes="tools,none")
    summary = json.loads(harness("report", done.folder, "--format", "json")[1])
    assert (summary["format"], summary["complete"], summary["excluded"]) == (1, True, 0)
    promised = {
        "mode": "tools",
        "model": "ollama/fake",
        "episodes": 60,
        "correct": 15,
        "accuracy": 0.25,
        "accuracy_ci": pytest.approx([0.158, 0.372], abs=5e-4),
        "round_trips": 60,
        "tool_calls": 0,
        "input_tokens": 11400,
        "cached_tokens": None,
        "output_tokens": 600,
        "unknown_usage": 0,
        "outcomes": {"correct": 15, "wrong_answer": 45},
    }
    assert {key: summary["modes"]["tools"][key] for key in promised} == promised
    (one,) = summary["comparisons"]
    assert (one["a"], one["b"], one["only_a"], one["only_b"], one["verdict"]) == (
        "tools",
        "none",
        0,
        45,
        "none",
    )
    assert one["p_value"] == one["mcnemar_p"] == pytest.approx(5.7e-14, rel=0.01, abs=0)
    assert (one["tokens"]["ratio"], one["tokens"]["ci"]) == (pytest.approx(0.5), pytest.approx([0.5, 0.5]))
    assert summary["modes"]["tools"]["per_correct"]["tokens"] == 800
    assert one["both_correct"]["tokens"]["pairs"] == 15


@pytest.mark.slow
def test_many_tasks_of_few_templates_name_no_winner(run, suite):
    tasks = [{**task, "template": f"t{n % 5}"} for n, task in enumerate(numbered(30))]
    summary = run(
        suite(tasks=tasks), lambda q, turn, tools: say("0" if tools else "1000"), modes="tools,none"
    ).summary
    (one,) = summary.comparisons
    assert one.mcnemar_p < 1e-8 and one.verdict == "inconclusive" and one.more_templates >= 1
    assert any("can never name a winner" in warning for warning in summary.warnings)


@pytest.mark.slow
def test_a_verdict_that_flips_with_the_phrasing_is_flagged(run, suite):
    def script(question, turn, tools):
        return say("1000" if ("Question:" in question) == bool(tools) else "0")

    summary = run(suite(tasks=numbered(8)), script, modes="tools,none", phrasings=2).summary
    (one,) = summary.comparisons
    assert [phrasing.verdict for phrasing in one.phrasings] == ["tools", "none"]
    assert (one.verdict, one.survives_phrasings, summary.modes["tools"].episodes) == (
        "inconclusive",
        False,
        16,
    )


@pytest.mark.slow
def test_every_phrasing_rewords_both_modes_and_keeps_them_solvable(run):
    episodes = run("shop", tasks=1, phrasings=4).log.episodes
    assert len({episode.transcript[0].content for episode in episodes}) == 8
    assert {episode.outcome for episode in episodes} == {"correct"}


@pytest.mark.slow
@pytest.mark.parametrize(("count", "shown"), [(10, ()), (100, ("tools", "tools#2"))])
def test_a_margin_needs_enough_evidence_and_a_control_says_what_it_is(run, suite, count, shown):
    summary = run(suite(tasks=numbered(count)), [say("1000")], modes="tools,tools", margin=5).summary
    assert (summary.comparisons[0].no_worse, summary.comparisons[0].verdict) == (shown, "inconclusive")
    assert any("is a control" in warning for warning in summary.warnings)


def test_repeats_give_pass_k(run, suite):
    replies = iter(["1000", "1000", "1000", "0"])
    arm = run(suite(tasks=numbered(2)), lambda *_: say(next(replies)), modes="tools", repeats=2).arm
    assert arm.pass_k == (0.75, 0.5)


@pytest.mark.slow
def test_several_models_stand_side_by_side_and_each_has_its_own_comparison(run, suite):
    summary = run(suite(), [say("20")], model=["ollama/one", "ollama/two"], modes="tools,none").summary
    assert {label: arm.model[7:] for label, arm in summary.modes.items()} == (
        {"tools": "one", "none": "one", "tools#2": "two", "none#2": "two"}
    )
    assert [(one.a, one.b) for one in summary.comparisons][2:] == [("tools", "none#2"), ("tools#2", "none#2")]


@pytest.mark.slow
def test_tokens_by_cause_add_up_in_every_mode(run):
    summary = run("shop", tasks=4, toolset="endpoints", modes="tools,code,search,code-search,none").summary
    for arm in summary.modes.values():
        parts = arm.tokens_by_cause.model_dump(exclude={"estimated"})
        assert sum(parts.values()) == arm.input_tokens + arm.output_tokens and min(parts.values()) >= 0
    assert "definitions" not in summary.modes["tools"].tokens_by_cause.estimated
    assert "definitions" in summary.modes["search"].tokens_by_cause.estimated
    assert summary.modes["none"].tokens_by_cause.definitions == 0


def test_tokens_by_cause_worked_by_hand():
    sizes = {"instructions": 300, "question": 100, "definitions": 999}
    requests = [
        RequestRecord(usage=Usage(input_tokens=500, output_tokens=20), characters=sizes),
        RequestRecord(
            usage=Usage(input_tokens=600, output_tokens=5), characters=sizes | {"replayed": 70, "results": 90}
        ),
    ]
    split = tokens_by_cause([Episode(arm="a", task="t", outcome="correct", requests=requests)], 300)
    assert split.model_dump(exclude={"estimated"}) == (
        {
            "instructions": 300,
            "definitions": 600,
            "question": 100,
            "results": 80,
            "replayed": 20,
            "output": 25,
        }
    )


def test_cost_with_and_without_caching(run, suite):
    usage = Usage(input_tokens=1000, cached_tokens=800, cache_write_tokens=100, output_tokens=10)
    script = lambda question, *_: say("1000" if number_of(question) else "0", usage)  # noqa: E731
    arm = run(suite(tasks=numbered(2)), script, modes="tools", price="2,10,0.5,4").arm
    assert arm.per_correct.cost_without_caching == pytest.approx(2 * (2000 + 100) / 1e6)
    assert arm.per_correct.cost == pytest.approx(2 * (200 + 400 + 400 + 100) / 1e6)


# A request takes 110 tokens, and the preflight makes five.
@pytest.mark.slow
@pytest.mark.parametrize("limit", [{"max_tokens": 870}, {"max_cost": 870, "price": "1e6,1e6"}])
def test_a_budget_stops_the_run_cleanly_with_whole_pairs(run, suite, limit):
    done = run(suite(tasks=numbered(9)), [say("1000")], modes="tools,none", **limit)
    assert len(done.model.requests) == 3
    assert [arm.episodes for arm in done.summary.modes.values()] == [1, 1]
    assert (done.summary.complete, done.summary.unfinished) == (False, 8)
    assert any("reached --max-" in warning for warning in done.summary.warnings)


@pytest.mark.slow
def test_a_half_written_line_is_ignored_with_a_note_and_removed_by_a_writer(run, suite):
    done = run(suite(), [say("20 \ud83d \u2028")], modes="tools")
    with (done.folder / "log.jsonl").open("a") as log:
        log.write('{"type": "episo')
    assert "half-written" in read_run(done.folder).notes[0]
    writer = LogWriter(done.folder, Redactor())
    writer.write(done.episode.model_copy(update={"outcome": "timeout"}))
    writer.write(Note(text="later"))
    again = read_run(done.folder)
    assert (again.notes, [episode.outcome for episode in again.episodes]) == (("later",), ["timeout"])


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [('"format":1', '"format":7', "format 7"), ('"outcome":"correct"', '"outcome"', "line 2 is damaged")],
)
def test_a_log_that_cannot_be_read_is_refused_by_name(run, suite, old, new, cause):
    log = run(suite(), [say("20")], modes="tools").folder / "log.jsonl"
    log.write_text(log.read_text().replace(old, new))
    with pytest.raises(UsageError, match=cause):
        read_run(log.parent)


@pytest.mark.slow
def test_the_library_works_inside_a_running_loop_and_names_a_mistyped_keyword():
    async def notebook():
        return compare(model="reference", tasks=2, modes=["tools", "code"])

    assert asyncio.run(notebook()).modes["code"].correct == 2
    with pytest.raises(UsageError, match="Did you mean 'repeats'"):
        compare(repeat=2)
    with pytest.raises(UsageError, match="No suite file"):
        compare("missing.yaml")
