"""`harness report` and `harness show`."""

import csv
import io
import json
import re
import shlex
import subprocess
import sys
from dataclasses import replace

import pytest
import typer
from markdown_it import MarkdownIt
from rich.console import Console

from codemode_harness.cli.options import takes_settings
from codemode_harness.report.document.markdown import to_markdown
from codemode_harness.report.document.terminal import print_document
from codemode_harness.report.finished import FinishedRun, repeat_command
from codemode_harness.report.show import print_attempts
from codemode_harness.report.transcripts import attempts
from codemode_harness.results.rescore import rescore
from codemode_harness.run.settings import Settings
from harness import logs

PLAIN = {"tools": "10", "code": "11"}
GITHUB = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def terminal(width):
    return Console(file=io.StringIO(), width=width, height=25, force_terminal=True, color_system=None)


def decision_record(run):
    return to_markdown(FinishedRun(run).document("record"))


def one_episode(**fields):
    task = logs.task(0, **fields.pop("task", {}))
    return logs.log([logs.episode("tools", "t0", **fields)], [task], [logs.arm("tools")])


def test_seven_arms_fit_eighty_columns_with_no_figure_broken():
    labels = ("tools", "code", "search", "code-search", "hybrid", "interpreter", "smolagents-tools")
    run = logs.run(dict.fromkeys(labels, "10" * 20) | {"code": "1" * 40}, dict.fromkeys(labels, 123_456))
    print_document(FinishedRun(run).document("full"), out := terminal(80))
    lines = out.file.getvalue().splitlines()
    assert max(map(len, lines)) <= 80 and "…" not in "".join(lines)
    assert any(re.match(r"smolagents-tools +50% \(20/40\) +1\.0 +123,456", line) for line in lines)
    assert any(line.startswith("Switch to code") for line in lines[:3])


def test_the_decision_record_has_the_decision_its_figures_and_the_command():
    record = decision_record(logs.run({"tools": "10" * 20, "code": "1" * 40}))
    assert "- Status: proposed\n- Date: 2026-01-02" in record
    assert "\n\n**Switch to code" in record and "code that the model wrote is run" in record
    assert "| Accuracy | 50% (20/40) | 100% (40/40) |" in record
    assert "```sh\nharness compare shop -m made-up/m\n```" in record


@pytest.mark.parametrize(
    "text",
    [
        "<b>x</b> [a](b) ![a](b) **c** _d_ ~~e~~ &amp; \\* ``a b``",
        "# a",
        "1. a",
        "- a",
        "---",
        "> a",
        "a\n\n# b",
    ],
)
def test_text_stays_text_in_markdown(text):
    tokens = GITHUB.parse(decision_record(logs.run(PLAIN, warnings=(text,), name=text)))
    plain = GITHUB.parse(decision_record(logs.run(PLAIN, warnings=("x",))))
    assert [token.type for token in tokens] == [token.type for token in plain]
    lines = [[(child.type, child.content) for child in token.children or ()] for token in tokens]
    assert [("text", " ".join(text.split()))] in lines


def test_csv_has_a_row_an_episode_and_leaves_unknown_empty(harness, tmp_path):
    run = logs.run(PLAIN, {"tools": (1000, 0)})
    spoiled = (*run.episodes[:3], logs.episode("code", "t1", outcome="outage", detail="503"))
    status, out, _ = harness(
        "report", logs.save(replace(run, episodes=spoiled), tmp_path / "r"), "--format", "csv"
    )
    keys = ("task", "arm", "counted", "outcome", "input_tokens", "cached_tokens")
    assert [tuple(row[key] for key in keys) for row in csv.DictReader(io.StringIO(out))] == [
        ("t0", "tools", "true", "correct", "980", ""),
        ("t0", "code", "true", "correct", "980", ""),
        ("t1", "tools", "false", "wrong_answer", "", ""),
        ("t1", "code", "false", "outage", "980", ""),
    ]
    assert status == 1


@pytest.mark.parametrize(
    ("answer", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @a", "' @a"),
        ("-1+A1", "'-1+A1"),
        ("\r=1", "\\r=1"),
        ("-1.5", "-1.5"),
        ('a,"\nb', 'a,"\nb'),
    ],
)
def test_no_cell_is_a_formula(answer, cell):
    (row,) = csv.DictReader(io.StringIO(FinishedRun(one_episode(answer=answer)).csv()))
    assert row["answer"] == cell


@pytest.mark.parametrize("form", ["--format=table", "--full", "--format=md", "--format=csv", "show"])
def test_nothing_steers_the_terminal(harness, tmp_path, form):
    run = logs.save(logs.hostile(), tmp_path / "r")
    status, out, _ = harness("show", run, "t1") if form == "show" else harness("report", run, form)
    assert status == 0 and "red" in out and "x1b" in out and not re.search("[\x1b\u202e]", out)


def test_show_gives_each_arm_by_turn(harness, tmp_path):
    run = logs.save(logs.run(PLAIN), tmp_path / "r")
    status, out, _ = harness("show", run, "t1")
    said = ["Question 1?", "tools  wrong answer", "Round-trip 1  tokens: 490 in, 10 out"]
    said += ['call lookup(key="a")', "code  correct", "print(total)", '↳ lookup(key="a")', "→ found 7"]
    assert status == 0 and sorted(said, key=out.index) == said
    status, _, errors = harness("show", run, "t11")
    assert status == 2 and "no task 't11'" in errors and "t1" in errors.split("'t11'")[1]


def test_show_sets_the_arms_side_by_side_where_there_is_room():
    report = logs.report(PLAIN)
    print_attempts(attempts(report)[:1], report.run.header, out := terminal(120))
    assert re.search(r"tools  correct +code  correct", out.file.getvalue())


def test_rescoring_changes_the_report_and_not_the_log(harness, tmp_path):
    run = logs.save(one_episode(right=False, answer="7.0"), tmp_path / "r")
    logged = (run / "log.jsonl").read_bytes()
    old, new = (
        json.loads(harness("report", run, "--format", "json", *more)[1]) for more in ([], ["--rescore"])
    )
    assert (old["modes"]["tools"]["correct"], new["modes"]["tools"]["correct"]) == (0, 1)
    assert any("1 outcome changed, 1 to right and 0 from right" in warning for warning in new["warnings"])
    assert [path.read_bytes() for path in run.iterdir()] == [logged]


@pytest.mark.parametrize(
    ("fields", "outcome"),
    [
        ({"answer": "8"}, "wrong_answer"),
        ({"outcome": "step_limit"}, "step_limit"),
        ({"state": [1], "task": {"state": [2]}}, "wrong_state"),
        ({"outcome": "wrong_state", "state": ["[hidden]"], "task": {"state": ["[hidden]"]}}, "wrong_state"),
    ],
)
def test_rescoring_judges_only_what_the_log_can_show(fields, outcome):
    assert rescore(one_episode(**fields)).episodes[0].outcome == outcome


def test_rescoring_judges_an_outside_agents_answer_and_not_its_last_reply():
    episode = logs.episode("smolagents-code", "t0", answer="final_answer(x)").model_copy(
        update={"given": "ANSWER: 7"}
    )
    run = logs.log([episode], [logs.task(0)], [logs.arm("smolagents-code")])
    assert rescore(run).episodes[0].outcome == "correct"


def test_a_margin_can_be_given_afterwards_and_the_report_says_so(harness, tmp_path):
    run = logs.save(logs.run({"tools": "1" * 80, "code": "1" * 80}, {"code": 500}), tmp_path / "r")
    assert "--margin" in harness("report", run, "--full")[1]
    out = harness("report", run, "--margin", 10, "--full")[1]
    assert out.splitlines()[2].startswith("Switch to code") and "set after the run" in out
    assert harness("report", run, "--margin", 0.05)[0] == 2


def test_the_command_repeats_the_runs_settings():
    given = Settings(
        suite="my suite.yaml",
        model=("ollama/a", "openai/b"),
        modes=("code", "tools"),
        allow=(),
        tasks=9,
        margin=2.5,
        price=("ollama/a=1,2",),
        thinking=False,
        idempotency=True,
        strict_tools=True,
        timeout=60,
        temperature=0.7,
        provider_options={"stop": "$(a) 'b'", "top_k": 3, "user": "3"},
    )
    app, parsed = typer.Typer(), []

    @app.command()
    @takes_settings("compare")
    def compare(settings):
        parsed.append(settings)

    command = repeat_command(given.model_dump(mode="json") | {"out": "taken"})
    app(shlex.split(command)[2:], standalone_mode=False)
    assert parsed == [given]


def test_a_sweep_is_reported_in_each_form(harness, tmp_path):
    sweep = logs.save_sweep(tmp_path / "s")
    for form in ("table", "md"):
        assert "above about 100 rows" in harness("report", sweep, "--format", form)[1]
    assert json.loads(harness("report", sweep, "--format", "json")[1])["stops_fitting"]["tools"] == 10_000
    rows = list(csv.DictReader(io.StringIO(harness("report", sweep, "--format", "csv")[1])))
    assert [row["value"] for row in rows] == ["10"] * 12 + ["1000"] * 12 + ["10000"] * 12
    assert (
        "harness sweep shop --vary rows=10,1000,10000"
        in harness("report", sweep / "rows-10", "--format", "md")[1]
    )
    status, _, errors = harness("report", sweep, "--rescore")
    assert status == 2 and "rows-10" in errors


def test_starting_the_command_loads_nothing_that_draws():
    probe = "import sys, codemode_harness.cli.commands; "
    probe += "print({'codemode_harness.report.charts.canvas', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True) == "set()\n"
