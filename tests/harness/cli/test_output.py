import os
import subprocess
import sys
from pathlib import Path

import pytest

from harness.logs import STUDY


def run(arguments, stdout, **more):
    command = [sys.executable, "-c", "from codemode_harness.cli import main; main()", *arguments]
    done = subprocess.run(command, stdout=stdout, stderr=subprocess.PIPE, text=True, timeout=120, **more)
    return done.returncode, done.stderr


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.slow
@pytest.mark.parametrize("arguments", [["report", str(STUDY)], ["--version"], ["--help"]])
def test_a_full_disk_gives_one_line(arguments):
    with Path("/dev/full").open("w") as full:
        assert run(arguments, full) == (1, "Error: Can't print the result: No space left on device.\n")


def test_a_closed_pipe_gives_one_line():
    reading, writing = os.pipe()
    os.close(reading)
    with os.fdopen(writing, "w") as pipe:
        assert run(["--help"], pipe) == (1, "Error: Can't print the result: Broken pipe.\n")


@pytest.mark.slow
def test_a_file_gets_utf_8_whatever_the_locale_is(suite, tmp_path):
    arguments = ["check", suite(name="Zoë 机")]
    with (tmp_path / "out").open("w") as out:
        status, _ = run(arguments, out, env=os.environ | {"PYTHONIOENCODING": "ascii"})
    assert status == 0 and "Zoë 机" in (tmp_path / "out").read_text(encoding="utf-8")
