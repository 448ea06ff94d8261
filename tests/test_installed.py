"""The package as users install it, run from a folder whose files share names with modules."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
SOURCES = ("pyproject.toml", "README.md", "LICENSE", "Dockerfile", "harness", "sandbox", "tasks")
TOOLS = "from tasks import TWO\n\ndef double(n: int) -> int:\n    'Double it.'\n    return TWO * n\n"
SUITE = """
tools: {python: tools.py}
reads: all
tasks: [{question: Twice 4, answer: 8, plan: "n = double(n=4)\\nn"}]
"""


def run(*command, cwd=None):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.live
@pytest.mark.parametrize("form", ["wheel", "git"])
def test_it_runs_when_installed_outside_the_checkout(form, tmp_path):
    source, environment, work = tmp_path / "source", tmp_path / "venv", tmp_path / "work"
    source.mkdir()
    for name in SOURCES:
        (shutil.copytree if (ROOT / name).is_dir() else shutil.copy)(ROOT / name, source / name)
    if form == "wheel":
        run("uv", "build", "--wheel", "--out-dir", tmp_path, source)
        (package,) = tmp_path.glob("*.whl")
    else:
        run("git", "init", cwd=source)
        run("git", "add", ".", cwd=source)
        run(
            "git",
            "-c",
            "user.name=test",
            "-c",
            "user.email=test@example.invalid",
            "commit",
            "-m",
            "x",
            cwd=source,
        )
        package = f"git+{source.as_uri()}"
    run("uv", "venv", "--python", sys.executable, environment)
    run("uv", "pip", "install", "--python", environment / "bin/python", package)
    shutil.rmtree(source)

    (work / "sandbox").mkdir(parents=True)
    for name in ("json.py", "sandbox/__init__.py"):
        (work / name).write_text("raise SystemExit('the wrong module was imported')")
    for name, text in {"tasks.py": "TWO = 2", "tools.py": TOOLS, "suite.yaml": SUITE}.items():
        (work / name).write_text(text)
    for suite in ("shop", "suite.yaml"):
        command = (environment / "bin/harness", "compare", suite, "-m", "reference", "--json")
        summary = json.loads(run(*command, cwd=work))
        assert (work / summary["run"] / "report.html").is_file()
        for arm in summary["modes"].values():
            assert arm["accuracy"] == 1
            assert "SmolLM2" in arm["server"] and arm["input_tokens"] > 100 * arm["round_trips"]
