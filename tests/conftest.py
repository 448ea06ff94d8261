import compileall

import pytest

import codemode_harness
import codemode_sandbox
import codemode_tasks
from codemode_harness.cli import main


def pytest_configure(config):
    """Where Python is told to write no bytecode, every child process would compile our sources again."""
    if not hasattr(config, "workerinput"):
        for package in (codemode_harness, codemode_sandbox, codemode_tasks):
            compileall.compile_dir(package.__path__[0], quiet=2)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def no_waits_for_tools_to_come_back(monkeypatch):
    monkeypatch.setattr("codemode_tasks.tools.restarting.RESTART_WAITS", (0,))


@pytest.fixture
def harness(capsys):
    """Run the command, and return its exit status, output and errors."""

    def harness(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        return exited.value.code, *capsys.readouterr()

    return harness


@pytest.fixture(autouse=True)
def no_hub_unless_live(request, monkeypatch):
    """`reference` counts four characters as a token here. A live test checks the real tokenizer."""
    if request.node.get_closest_marker("live") is None:
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setattr(
            "codemode_harness.run.arms.load_token_counter", lambda: lambda text: len(text) // 4 + 1
        )


@pytest.fixture(autouse=True)
def charts_only_where_they_are_tested(request, monkeypatch):
    """Drawing a run's charts takes longer than most tests do."""
    if request.node.get_closest_marker("live") is None and request.path.parent.name not in (
        "report",
        "promises",
    ):
        monkeypatch.setattr("codemode_harness.report.charts.run.run_charts", lambda report: {})
