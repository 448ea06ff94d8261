import compileall
import gc
import sys
from functools import cache
from importlib.metadata import version
from pathlib import Path

import pytest

import codemode_harness
import codemode_sandbox
import codemode_tasks
from codemode_harness.cli import main
from quick_starts import QuickStarts

ABOUT_PROCESSES = [Path(__file__).parent / name for name in ("sandbox", "tasks", "harness/features/audit")]
_version = cache(version)


def pytest_configure(config):
    config.addinivalue_line("markers", "cold_starts: every child process starts as it does for a user")
    config.addinivalue_line("markers", "quick_starts: in a folder about processes, this test isn't")
    # Where Python is told to write no bytecode, every child process would compile our sources again.
    if not hasattr(config, "workerinput"):
        for package in (codemode_harness, codemode_sandbox, codemode_tasks):
            compileall.compile_dir(package.__path__[0], quiet=2)


def pytest_collection_finish():
    # Otherwise each full collection walks all that the tests imported, and there are many of them.
    gc.freeze()
    gc.set_threshold(20_000)


@pytest.fixture(scope="session")
def quick_starts():
    with QuickStarts() as starts:
        yield starts


@pytest.fixture(autouse=True)
def cold_starts_only_where_they_are_tested(request, monkeypatch, quick_starts):
    marks = {mark.name for mark in request.node.iter_markers()}
    is_about_processes = (
        any(map(request.path.is_relative_to, ABOUT_PROCESSES)) and "quick_starts" not in marks
    )
    if is_about_processes or marks & {"cold_starts", "live"} or sys.platform != "linux":
        quick_starts.stop_fork_servers()
    else:
        quick_starts.install(monkeypatch)


@pytest.fixture(autouse=True)
def versions_are_read_once(monkeypatch):
    monkeypatch.setattr("codemode_harness.run.header.version", _version)


@pytest.fixture(autouse=True)
def in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))


@pytest.fixture(autouse=True)
def no_waits_for_tools_to_come_back(monkeypatch):
    monkeypatch.setattr("codemode_tasks.tools.restarting.RESTART_WAITS", (0,))


@pytest.fixture
def shared_cache(tmp_path_factory, monkeypatch):
    """Caches of the tests' own, in which the first test to need Cloudflare's packages installs them."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("npm_config_cache", str(tmp_path_factory.getbasetemp() / "npm"))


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
