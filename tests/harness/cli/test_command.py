import json
import re
import signal
import subprocess
import sys
from pathlib import Path

import pytest
import typer

from codemode_harness.cli.commands import COMMANDS, with_plain_help
from codemode_harness.cli.lab import lab
from codemode_harness.log.storage import read_run
from codemode_harness.models.protocol import Outage
from codemode_harness.run.settings import FLAGS, Settings
from codemode_harness.runtime.gate.limits import EpisodeLimits
from fakes import say

DOCS = Path(__file__).parents[3] / "docs"
EVERY_COMMAND = [*COMMANDS, *(f"lab {one.name or one.callback.__name__}" for one in lab.registered_commands)]


@pytest.mark.parametrize(
    ("keys", "flags", "cause"),
    [
        ({"tasks": [{"question": "?", "sql": "SELECT amont FROM orders"}]}, [], "task 1: .*amont"),
        ({"tasks": [{"question": "?", "sql": "DELETE FROM orders"}]}, [], "task 1"),
        ({"tasks": [{"question": "?", "answer": [[1, 2], [3]]}]}, [], "same number of cells"),
        ({"tasks": [{"question": "?", "sql": "SELECT sum(amount) FROM orders WHERE 0"}]}, [], "NULL"),
        (
            {"tasks": [{"question": "?", "anwser": 1}]},
            [],
            "item 1: unknown key 'anwser'. Did you mean 'answer'",
        ),
        ({"tasks": [{"question": "?", "answer": 1, "sql": "SELECT 1"}]}, [], "either `sql` or `answer`"),
        ({"tasks": [{"id": "a", "question": "?", "answer": 1}] * 2}, [], "used twice"),
        ({"tasks": []}, [], "no tasks"),
        ({"allow": ["sum_colum"]}, [], "Did you mean 'sum_column'"),
        ({"allow": None}, [], "`allow` is blank"),
        ({"caller": {"tenant": 1}}, [], "unknown argument 'tenant'"),
        ({"secrets": {"env": ["NOT_SET_ANYWHERE"]}}, [], "export NOT_SET_ANYWHERE"),
        ({}, ["--allow", "nope"], "--allow names the unknown tool"),
        ({}, ["--modes", "tools,cod"], "Did you mean 'code'"),
        ({}, ["--sandbox", "dokcer"], "Did you mean 'docker'"),
        ({}, ["--tasks", "0"], "--tasks can't be 0"),
        ({}, ["--margin", "0.05"], "write 5 for five points"),
        ({}, ["--max-cost", "1"], "--price"),
        ({}, ["--price", "3"], "INPUT,OUTPUT"),
        ({}, ["--option", "top_p"], "KEY=VALUE"),
        ({}, ["--toolset", "endpoints"], "Only `shop`"),
        ({}, ["-m", "reference"], "`plan`"),
        ({}, ["-m", "olama/x"], "ollama"),
        ({}, ["-o", "suite.yaml"], "is a file"),
    ],
)
def test_bad_input_exits_2_with_its_cause_before_a_model_is_loaded(harness, suite, fake, keys, flags, cause):
    opened = fake([])
    status, out, errors = harness("compare", suite(**keys), *flags)
    assert (status, out, opened) == (2, "", [])
    assert re.search(cause, errors) and len(errors.splitlines()) <= 2
    assert not Path("runs").exists()


@pytest.mark.parametrize(("text", "cause"), [("tasks: [", "line 1"), ("", "is empty"), ("- a", "mapping")])
def test_bad_yaml_exits_2(harness, text, cause):
    Path("bad.yaml").write_text(text)
    status, _, errors = harness("compare", "bad.yaml")
    assert status == 2 and "bad.yaml" in errors and cause in errors


def test_results_go_to_standard_output_and_report_repeats_them(harness):
    status, out, errors = harness("compare", "-m", "reference", "--tasks", "4", "--json", "-o", "here")
    assert status == 0 and "[8/8]" in errors and "\x1b" not in errors
    assert json.loads(out) == json.loads(harness("report", "here", "--format", "json")[1])
    assert "a script, not a model" in harness("report", "here")[1]
    assert "already holds a run" in harness("compare", "-m", "reference", "-o", "here")[2]


def test_the_default_run_says_how_little_it_settles_and_what_to_try_next(harness, fake):
    fake([say("ANSWER: 0")])
    status, out, errors = harness("compare", "--full")
    assert status == 0 and "settle little" in out and "settle little" in errors
    assert "Don't decide on this run" in out and "runs/" in out
    assert "harness compare -m ollama/qwen3.5:9b" in out


def test_an_incomplete_run_exits_1(harness, fake):
    fake([Outage("down")])
    assert harness("compare", "--tasks", "1")[0] == 1


def test_a_users_text_is_neither_markup_nor_a_terminal_code(harness, suite, fake):
    fake([say("20")])
    path = suite(name="[red]a\x1b[2Jb", tasks=[{"id": "[/x]\x1b[1m", "question": "?", "answer": 20}])
    _, out, errors = harness("compare", path, "--modes", "tools")
    assert "[red]a\\x1b[2Jb" in out and "\x1b" not in out + errors


def test_credentials_in_a_url_stay_out_of_the_log(run, suite):
    done = run(
        suite(),
        [say("20")],
        modes="tools",
        model="openai/fake",
        base_url=f"http://me:hunter2@127.0.0.1:1/{'hunter2' * 3}/v1",
        provider_options={"api_key": "hunter2"},
    )
    assert "hunter2" not in (done.folder / "log.jsonl").read_text()


def test_among_several_models_a_setting_goes_to_those_that_have_it():
    settings = Settings(model=("local", "openai/m"), base_url="http://127.0.0.1:1", context_window=999)
    local, hosted = map(settings.options_for, settings.model)
    assert (local.base_url, local.context_window, hosted.context_window) == (None, 999, None)
    assert hosted.base_url == Settings(base_url=hosted.base_url).options_for("local").base_url


def test_check_shows_exactly_what_is_sent(harness, run, suite):
    path = suite(tasks=[{"question": "Paid?", "sql": "SELECT sum(amount) FROM orders WHERE status = 'paid'"}])
    found = json.loads(harness("check", path, "-m", "ollama/fake", "--json")[1])
    assert found["tables"] == {"orders": {"id": "int", "status": "text", "amount": "int"}}
    assert found["tasks"][0]["answer"] == 13
    for shown, (messages, tools) in zip(
        found["modes"].values(),
        run(path, [say("?")], code_format=None, examples=None).model.requests,
        strict=True,
    ):
        assert [message["content"] for message in shown["messages"]] == [m.content for m in messages]
        assert shown["definitions"] == [tool.model_dump() for tool in tools]
    assert re.search(r"Paid\? +13", harness("check", path)[1])


def test_every_setting_is_a_flag_and_is_documented():
    assert {"suite", *FLAGS} == set(Settings.model_fields) - {"lab", "variants"}
    page = (DOCS / "reference" / "commands.md").read_text()
    assert [flag.usage for flag in FLAGS.values() if re.split("[ /]", flag.usage)[0] not in page] == []


def test_a_flag_names_only_commands_that_exist():
    assert {name for flag in FLAGS.values() for name in (*flag.also, *flag.not_for)} <= {*EVERY_COMMAND}


@pytest.mark.parametrize("command", ["", *EVERY_COMMAND])
def test_help_has_two_even_columns_and_names_no_python_type(harness, monkeypatch, command):
    monkeypatch.setenv("COLUMNS", "80")
    status, out, _ = harness(*command.split(), "--help")
    assert status == 0 and out.startswith(f"Usage: harness {command}") and not re.search(r"<\w.*>", out)
    rows = [line for line in out.splitlines() if line.startswith("  ")]
    assert len({re.match(r"  .*?  +", row).end() for row in rows}) == 1
    assert max(map(len, out.splitlines())) <= 80
    shown = set(re.split(r"[\s,]+|/(?=--)", out))
    flags = [flag for flag in FLAGS.values() if command not in ("", "lab") and flag.is_for(command)]
    assert {"--help", *(word for flag in flags for name in flag.names for word in name.split("/"))} <= shown


@pytest.mark.parametrize("command", [[], ["lab"]])
def test_a_group_with_no_command_prints_its_help(harness, command):
    status, out, _ = harness(*command)
    assert status == 2 and out.strip() == harness(*command, "--help")[1].strip()


def test_help_groups_the_commands_by_job_as_the_reference_does(harness):
    groups = re.findall(r"^(\w.*):\n((?:  .*\n)+)", harness("--help")[1], re.MULTILINE)
    shown = {job: re.findall(r"^  (\w+)", rows, re.MULTILINE) for job, rows in groups if job != "Options"}
    index = re.findall(
        r"^\| (\w.*?) \| (\[`.*) \|$", (DOCS / "reference/commands.md").read_text(), re.MULTILINE
    )
    assert shown == {job: re.findall(r"`(\w+)`", links) for job, links in index[:5]}
    assert sorted(name for names in shown.values() for name in names) == sorted(COMMANDS)


def test_help_lists_commands_under_their_panels(capsys):
    app = typer.Typer(callback=lambda: None, help="All.", add_completion=False)
    for name, panel in (("a", "First"), ("b", "Second"), ("c", "First")):
        app.command(name, help=f"Does {name}.\n\nAt length.", rich_help_panel=panel)(lambda: None)
    with_plain_help(app)(["--help"], standalone_mode=False)
    assert " ".join(capsys.readouterr().out.split()).endswith("First: a Does a. c Does c. Second: b Does b.")


def test_help_gives_the_default_that_a_run_uses(harness, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    seconds = EpisodeLimits().episode_seconds
    assert f"For each user turn. Default: {seconds:g}." in harness("compare", "--help")[1]


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
@pytest.mark.slow
def test_ctrl_c_exits_130_and_keeps_the_finished_episodes():
    start = "import signal; signal.signal(2, signal.default_int_handler)\n"
    start += "from codemode_harness.cli import main; main()"
    flags = ["compare", "-m", "reference", "--repeats", "1000", "-o", "run"]
    with subprocess.Popen(
        [sys.executable, "-c", start, *flags], stderr=subprocess.PIPE, text=True
    ) as process:
        next(line for line in process.stderr if line.startswith("[3/"))
        process.send_signal(signal.SIGINT)
        errors = process.stderr.read()
    assert process.returncode == 130 and "Traceback" not in errors and "harness report run" in errors
    assert len(read_run(Path("run")).episodes) >= 3


def test_help_imports_nothing_heavy():
    code = "import atexit, sys; atexit.register(lambda: print(*sys.modules, file=sys.stderr))\n"
    code += "from codemode_harness.cli import main; main(['--help'])"
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True)
    assert "resume" in done.stdout and "typer" in done.stderr.split()
    assert not {"pydantic", "numpy", "scipy", "aiohttp", "duckdb", "jinja2"} & set(done.stderr.split())
