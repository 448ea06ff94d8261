"""A program that is forked from a preloaded Python behaves as it does under `python`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from preloaded import Preloaded
from processes import alive, eventually

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
REPORT = """
import atexit, json, os, sys
print(sys.argv, repr(sys.path[0]), __name__, os.getcwd(), os.environ["GIVEN"], input(), hasattr(json, "used"))
json.used = True
atexit.register(print, "at exit", file=sys.stderr)
"""


@pytest.fixture(scope="module")
def python():
    with Preloaded("import json") as preloaded:
        yield preloaded


@pytest.mark.parametrize("ending", ["", "sys.exit('no')", "os._exit(3)", "os.kill(os.getpid(), 15)"])
@pytest.mark.parametrize("is_script", [False, True])
def test_it_has_the_same_start_output_and_end(python, ending, is_script):
    Path("script.py").write_text(REPORT + ending)
    words = ["script.py", "a"] if is_script else ["-c", REPORT + ending, "a"]

    def outcome(command):
        done = subprocess.run(command, input=b"typed", capture_output=True, env=os.environ | {"GIVEN": "yes"})
        return done.returncode, done.stdout, done.stderr

    assert outcome(python.command(words)) == outcome([sys.executable, *words])


def test_it_ends_with_its_proxy(python):
    program = "import os, time\nprint(os.getpid(), flush=True)\ntime.sleep(600)"
    with subprocess.Popen(python.command(["-c", program]), stdout=subprocess.PIPE) as proxy:
        pid = int(proxy.stdout.readline())
        proxy.kill()
    assert pid != proxy.pid and eventually(lambda: not alive(pid))
