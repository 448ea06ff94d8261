"""An ollama of the test's own, killed and started again in the middle of a run."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager

import pytest

from codemode_harness.log.storage import read_run
from processes import eventually

pytestmark = pytest.mark.live


def test_a_restarted_ollama_costs_no_episode(tiny_gguf, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        host = f"127.0.0.1:{probe.getsockname()[1]}"
    env = os.environ | {"OLLAMA_HOST": host}
    own = env | {"HOME": str(tmp_path), "OLLAMA_MODELS": str(tmp_path / "models"), "OLLAMA_NO_CLOUD": "1"}

    @contextmanager
    def ollama():
        with subprocess.Popen(["ollama", "serve"], env=own, start_new_session=True) as server:
            try:
                assert eventually(lambda: subprocess.run(["ollama", "list"], env=own).returncode == 0)
                yield
            finally:
                os.killpg(server.pid, signal.SIGKILL)

    template = "{{ json .Tools }}{{ range .Messages }}{{ .Content }}{{ end }}"
    (tmp_path / "Modelfile").write_text(f'FROM {tiny_gguf}\nPARAMETER num_thread 1\nTEMPLATE "{template}"\n')
    flags = "-m ollama/tiny --modes none --tasks 8 --max-output-tokens 8 --context-window 2048 -o run --json"
    command = [
        sys.executable,
        "-c",
        "from codemode_harness.cli import main; main()",
        "compare",
        *flags.split(),
    ]
    with ExitStack() as stack:
        with ollama():
            subprocess.run(["ollama", "create", "tiny"], env=own, cwd=tmp_path, check=True)
            pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
            run = stack.enter_context(subprocess.Popen(command, env=env, cwd=tmp_path, **pipes))
            stack.callback(run.kill)
            next(line for line in run.stderr if line.startswith("[2/8]"))
        with ollama():
            out, errors = run.communicate()
    assert run.returncode == 0, errors
    (arm,) = json.loads(out)["modes"].values()
    assert arm["episodes"] == 8 and arm["retries"] > 0 and not read_run(tmp_path / "run").replaced
