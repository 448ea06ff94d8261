"""The two published experiments, with a stand-in model whose every reply is known."""

import json
import re
from itertools import count
from pathlib import Path

import pytest

from codemode_harness import RunError
from codemode_harness.log.storage import read_run
from codemode_harness.models.protocol import Outage
from codemode_harness.results import stats
from codemode_tasks.loading import load_requests
from fakes import call, calls, say

TOOL = "proje_bilgisi_getir"
RIGHT = {f"Question: {task.question}": task.call["arguments"] for task in load_requests("projects-tr").tasks}


@pytest.fixture
def lab(harness, fake):
    def lab(experiment, script, *flags):
        opened = fake(script)
        status, out, errors = harness("lab", experiment, "-m", "ollama/fake", "-o", "run", "--json", *flags)
        assert status == 0, errors
        return json.loads(out), opened[0]

    return lab


def needs_an_enum(question, turn, tools):
    """Right with an enum; with a free string, right about staff alone; silent when the names are opaque."""
    (tool,) = tools
    if tool.name != TOOL:
        return say("I don't know.")
    right = RIGHT[question]
    knows = "enum" in tool.parameters["properties"]["alan"] or right["alan"] == "personel"
    return call(TOOL, **right | ({} if knows else {"alan": {"butce": "bütçe", "sure": "ay"}[right["alan"]]}))


@pytest.mark.parametrize("name", ["projects-tr", "projects-en"])
def test_there_are_sixty_requests_in_six_templates(name):
    tasks = load_requests(name).tasks
    assert (len({task.question for task in tasks}), len({task.template for task in tasks})) == (60, 6)


@pytest.mark.parametrize(
    ("right", "interval"), [(0, (0, 6.0)), (15, (15.8, 37.2)), (7, (5.8, 22.2)), (60, (94.0, 100))]
)
def test_the_published_intervals_come_out(right, interval):
    assert tuple(round(100 * end, 1) for end in stats.wilson(right / 60, 60)) == interval


def test_each_rung_of_the_ladder_adds_one_thing(lab):
    lab("schemas", needs_an_enum, "--tasks", "1")
    shown = {arm.label: arm.definitions[0] for arm in read_run(Path("run")).header.arms}
    field = {label: tool.parameters["properties"].get("alan", {}) for label, tool in shown.items()}
    assert not re.search("proje|alan|butce", shown["A"].model_dump_json())
    assert [label for label in field if "enum" in field[label]] == ["C", "D"]
    assert [label for label in field if "description" in field[label]] == ["D", "E"]
    assert "butce" not in shown["B"].model_dump_json()


@pytest.mark.slow
def test_schemas_counts_by_argument_and_tests_each_rung_against_the_last(lab):
    summary, model = lab("schemas", needs_an_enum)
    variants = summary["variants"]
    assert {label: one["right"]["count"] for label, one in variants.items()} == {
        "A": 0, "B": 20, "C": 60, "D": 60, "E": 20,
    }  # fmt: skip
    assert (variants["A"]["called"]["count"], variants["B"]["called"]["count"]) == (0, 60)
    assert {name: one["count"] for name, one in variants["B"]["arguments"].items()} == {
        "proje": 60,
        "alan": 20,
    }
    assert variants["B"]["sent"]["… projesi kaç ayda biter?"] == {"ay": 10}
    enum = next(one for one in summary["comparisons"] if one["b"] == "C")
    assert (enum["a"], enum["only_a"], enum["only_b"], enum["verdict"]) == ("B", 0, 40, "C")
    assert enum["mcnemar_p"] == pytest.approx(2 * 0.5**40)
    assert len(model.requests) == 300
    assert any("Counted by template, no gap is shown for" in text for text in summary["warnings"])
    assert any("isn't known whether this server enforces" in text for text in summary["warnings"])


def test_opaque_names_are_judged_by_position_and_the_real_names_are_no_use_there(lab):
    def script(question, turn, tools):
        right = RIGHT[question]
        return call(
            "fn1", **right if right["alan"] == "sure" else {"p1": right["proje"], "p2": right["alan"]}
        )

    summary, _ = lab("schemas", script, "--variants", "A")
    assert summary["variants"]["A"]["results"] == {
        "right": 40,
        "called_wrong": 20,
        "not_called": 0,
        "failed": 0,
    }


@pytest.mark.slow
def test_trying_every_value_in_one_reply_does_not_pay(lab):
    def script(question, turn, tools):
        return calls(*((TOOL, RIGHT[question] | {"alan": one}) for one in ("butce", "personel", "sure")))

    summary, _ = lab("schemas", script, "--variants", "B")
    assert summary["variants"]["B"]["right"]["count"] == 20


@pytest.mark.slow
def test_forgiving_input_mends_the_near_miss_only_when_it_is_asked_for(lab, harness):
    summary, _ = lab("schemas", needs_an_enum, "--variants", "B", "--forgiving")
    assert summary["variants"]["B"]["right"]["count"] == 40
    shown = harness("show", "run", "butce-1-atlas")[1]
    assert 'alan="bütçe"' in shown and 'alan="butce") (after forgiving input)' in shown


@pytest.mark.slow
def test_errors_rejects_even_a_right_call_scores_the_second_and_its_rows_add_up(harness, fake):
    def script(question, turn, tools):
        right, told = RIGHT[question], opened[0].requests[-1][0][-1].content
        if turn == 0:
            return say("No idea.") if right["proje"] == "Vega" else call(TOOL, **right)
        if "Valid:" in told:
            return call(TOOL, **right)
        return say("Sorry.") if told == "Error" else call(TOOL, **right | {"alan": "x"})

    opened = fake(script)
    variants = json.loads(harness("lab", "errors", "-m", "ollama/x", "--modes", "tools", "--json")[1])[
        "variants"
    ]
    assert list(variants["bare"]["results"]) == [
        "right",
        "retried_wrong",
        "gave_up",
        "other_tool",
        "no_first_call",
        "failed",
    ]
    rows = {label: list(one["results"].values()) for label, one in variants.items()}
    assert rows["bare"] == [0, 0, 54, 0, 6, 0]
    assert rows["traceback"] == rows["invalid"] == [0, 54, 0, 0, 6, 0]
    assert rows["helpful"] == [54, 0, 0, 0, 6, 0]
    assert all(sum(row) == 60 for row in rows.values())
    assert len(opened[0].requests) == 60 + 5 * 54


@pytest.mark.slow
def test_the_error_texts_are_constant_but_for_the_nearest_and_code_reads_the_same(lab):
    def script(question, turn, tools):
        sent = {"proje": "Atlas", "alan": "butce" if turn else "butcesi"}
        return (
            call(TOOL, **sent)
            if tools[0].name == TOOL
            else call("run_python", code=f"print({TOOL}(**{sent!r}))")
        )

    summary, _ = lab("errors", script, "--tasks", "3")
    episodes = {one.arm: one for one in read_run(Path("run")).episodes}
    texts = {arm: one.calls[0].error for arm, one in episodes.items()}
    assert texts["bare"] == "Error" and texts["invalid"] == "invalid alan"
    assert texts["traceback"].endswith("KeyError: 'bütçe'")
    assert texts["helpful"] == "invalid alan 'bütçe'. Valid: butce, personel, sure."
    assert re.match(r"invalid alan 'butcesi'.*\bbutce\b", texts["nearest"])
    assert "200" in texts["nearest"] and texts["nearest"].count(",") < 6
    for name in ("bare", "traceback", "invalid", "helpful", "nearest"):
        assert texts[name] in next(m.content for m in episodes[f"{name}:code"].transcript if m.is_error)
        assert summary["variants"][f"{name}:code"]["right"] == summary["variants"][name]["right"]


@pytest.mark.slow
def test_a_resume_keeps_the_shared_first_reply(harness, fake):
    numbers = count()
    fake(lambda *_: call(TOOL, proje="Atlas", alan=f"v{next(numbers)}"))
    flags = ["lab", "errors", "-m", "ollama/x", "--modes", "tools", "--tasks", "1", "-o", "run"]
    assert harness(*flags, "--max-tokens", "700")[0] == 1
    assert 0 < len(read_run(Path("run")).episodes) < 5
    assert harness("resume", "run", "--max-tokens", "9999")[0] == 0
    assert {one.calls[0].arguments["alan"] for one in read_run(Path("run")).episodes} == {"v0"}


@pytest.mark.slow
def test_an_outage_in_the_shared_reply_is_charged_to_no_variant(lab):
    failures = [Outage("busy", retry_after=1.2)]

    def script(question, turn, tools):
        return failures.pop() if failures else call(TOOL, **RIGHT[question])

    flags = "--modes tools --tasks 1 -j 4 --timeout 1 --request-timeout 0.5"
    summary, _ = lab("errors", script, *flags.split())
    assert [one["right"]["count"] for one in summary["variants"].values()] == [1] * 5


@pytest.mark.slow
def test_all_goes_on_where_it_stopped_and_with_no_other_model(harness, fake):
    def script(question, turn, tools):
        return RunError("No credit.") if "project" in question and is_broke else say("No.")

    is_broke, opened, flags = True, fake(script), ["lab", "all", "--tasks", "1", "-o", "all", "-m"]
    assert harness(*flags, "ollama/x")[0] == 1
    is_broke = False
    opened.clear()
    assert harness(*flags, "ollama/other")[0] == 2
    assert harness(*flags, "ollama/x")[0] == 0
    assert [len(model.requests) for model in opened] == [5]


@pytest.mark.slow
def test_no_variant_is_shown_another_tool(lab):
    lab("errors", [say("No.")], "--tasks", "1", "--examples", "--code-format", "fenced")
    for arm in read_run(Path("run")).header.arms:
        examples = [message for message in arm.opening if message.cause == "example"]
        assert bool(examples) == arm.label.endswith(":code")
        assert not any(message.calls or TOOL in message.content for message in examples)


@pytest.mark.slow
@pytest.mark.parametrize("form", ["table", "md", "html", "csv"])
def test_every_form_of_the_report_keeps_what_the_model_sent_as_text(lab, harness, form):
    lab(
        "schemas", [call(TOOL, proje="Atlas", alan="<img src=x>\x1b[2J")], "--tasks", "2", "--variants", "B,C"
    )
    status, out, _ = harness("report", "run", "--format", form)
    assert status == 0 and "img src=x" in out and "\x1b" not in out
    assert form in ("table", "csv") or not re.search(r"(?<!\\)<img", out)


@pytest.mark.slow
def test_one_command_runs_all_three(harness, fake):
    fake([say("No.")])
    assert harness("lab", "all", "-m", "ollama/x", "--tasks", "1", "-o", "all")[0] == 0
    suites = {run.name: read_run(run).header.suite.name for run in Path("all").iterdir()}
    assert suites == {"schemas-tr": "projects-tr", "schemas-en": "projects-en", "errors-tr": "projects-tr"}


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["schemas", "-m", "reference"], "is a script"),
        (["schemas", "-m", "ollama/a", "-m", "ollama/b"], "one model"),
        (["schemas", "--variants", "F"], "Unknown variant 'F'"),
        (["errors", "--modes", "search"], "no mode 'search'"),
        (["schemas", "shop"], "no `requests`"),
        (["calls"], "Name a suite file"),
    ],
)
def test_bad_usage_is_refused_before_a_model_loads(harness, fake, flags, cause):
    opened = fake([])
    status, _, errors = harness("lab", *flags)
    assert (status, opened) == (2, []) and cause in errors and not Path("runs").exists()
