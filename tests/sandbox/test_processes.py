"""Starting, refusing to start, and leaving nothing behind."""

import asyncio
import contextlib
import os
import re
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest

from codemode_sandbox import SandboxError, create_sandbox
from processes import alive, descendants, eventually

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux")
DOCS = Path(__file__).parents[2] / "docs" / "reference" / "sandboxes.md"

BUSY_HOST = """
import asyncio, sys
from codemode_sandbox import Limits, create_sandbox

async def started():
    print("started", flush=True)

async def main():
    async with create_sandbox(sys.argv[1], Limits(seconds=float(sys.argv[2]))) as sandbox:
        async with sandbox.session({"started": started}) as session:
            await session.run("started()\\nwhile True: pass")

asyncio.run(main())
"""
STARTING_HOST = """
import asyncio
from codemode_sandbox import SandboxError, create_sandbox
{setup}
try:
    asyncio.run(create_sandbox({name!r}).__aenter__())
except SandboxError as error:
    print(error)
"""


def python(code, **options):
    done = subprocess.run([sys.executable, "-P", "-c", code], capture_output=True, text=True, **options)
    assert done.stderr == ""
    return done.stdout


def kill_when_busy(name, seconds, look):
    command = [sys.executable, "-c", BUSY_HOST, name, str(seconds)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as host:
        try:
            assert host.stdout.readline() == "started\n"
            time.sleep(0.1)
            return look(host.pid)
        finally:
            host.kill()


@pytest.mark.slow
def test_the_docs_example_runs_beside_a_users_own_modules(tmp_path):
    example, printed = re.findall(
        r"```(?:python|text)\n(.*?)```", DOCS.read_text(encoding="utf-8"), re.DOTALL
    )[:2]
    (tmp_path / "sandbox").mkdir()
    for path in ("json.py", "tasks.py", "RestrictedPython.py", "sandbox/__init__.py"):
        (tmp_path / path).write_text("raise SystemExit('imported from the current folder')")
    assert python(example, cwd=tmp_path) == printed


def test_importing_loads_no_back_end_and_no_sibling_package():
    loaded = python("import sys, codemode_sandbox; print(*sys.modules)").split()
    assert {name for name in loaded if "codemode" in name} == {
        "codemode_sandbox",
        "codemode_sandbox.protocol",
    }
    assert not {"asyncio", "resource", "docker", "RestrictedPython", "pydantic_monty"} & set(loaded)


@pytest.mark.slow
def test_other_systems_default_to_monty_and_refuse_restricted():
    setup = "import sys; sys.platform = 'darwin'; print(create_sandbox().name)"
    said = python(STARTING_HOST.format(name="restricted", setup=setup))
    assert said == "monty\nThe `restricted` sandbox needs Linux. Use the `monty` or `docker` sandbox.\n"


@pytest.mark.slow
@linux_only
def test_it_refuses_to_start_where_the_kernel_refuses_a_filter():
    setup = """
import errno, pyseccomp as s
no_filters = s.SyscallFilter(s.ALLOW)
no_filters.add_rule(s.ERRNO(errno.ENOSYS), "seccomp")
no_filters.add_rule(s.ERRNO(errno.EINVAL), "prctl", s.Arg(0, s.EQ, 22))  # PR_SET_SECCOMP
no_filters.load()
"""
    said = python(STARTING_HOST.format(name="restricted", setup=setup))
    assert said.startswith("The sandbox can't confine its worker")
    assert "monty" in said


@pytest.mark.slow
@linux_only
def test_a_missing_engine_is_one_clear_line(tmp_path):
    environment = {**os.environ, "DOCKER_HOST": f"unix://{tmp_path}/none.sock"}
    (line,) = python(STARTING_HOST.format(name="docker", setup=""), env=environment).splitlines()
    assert "No such file or directory" in line
    assert "DOCKER_HOST" in line


@pytest.mark.slow
@linux_only
def test_the_smolagents_worker_loads_no_env_file(tmp_path):
    (tmp_path / ".env").write_text("PLANTED_KEY=1")
    code = "import os, {}; print('PLANTED_KEY' in os.environ)"
    assert python(code.format("codemode_sandbox._worker.smol"), cwd=tmp_path) == "False\n"
    assert python(code.format("smolagents"), cwd=tmp_path) == "True\n"


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize(("name", "seconds"), [("restricted", 600), ("monty", 1.5)])
def test_no_process_outlives_a_killed_host(name, seconds):
    workers = kill_when_busy(name, seconds, descendants)
    assert workers
    assert eventually(lambda: not any(map(alive, workers)))


@pytest.mark.slow
@linux_only
def test_spare_workers_are_few_and_a_killed_one_costs_no_session():
    async def scenario():
        async with create_sandbox("restricted") as sandbox:
            for name in [f"name_{number}" for number in range(20)]:
                async with sandbox.session({name: asyncio.sleep}) as session:
                    assert (await session.run(f"{name}.__name__")).value == repr(name)
            await asyncio.sleep(0)
            server = sandbox._server.pid
            assert eventually(lambda: len(descendants(server)) == 8)
            spares = descendants(server)
            for pid in spares:
                os.kill(pid, signal.SIGKILL)
            assert eventually(lambda: not any(map(alive, spares)))
            async with sandbox.session({name: asyncio.sleep}) as session:
                return await session.run("6 * 7")

    assert asyncio.run(scenario()).value == "42"


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("sent", [signal.SIGTERM, getattr(signal, "SIGKILL", None)])
@pytest.mark.parametrize("moment", ["between blocks", "in a block"])
def test_a_worker_killed_from_outside_is_the_sandboxes_fault_and_not_the_codes(sent, moment):
    async def scenario():
        async with create_sandbox("restricted") as sandbox:

            async def kill_workers():
                workers = descendants(sandbox._server.pid)
                for pid in workers:
                    with contextlib.suppress(ProcessLookupError):
                        os.kill(pid, sent)
                assert eventually(lambda: not any(map(alive, workers)))

            async with sandbox.session({"kill_workers": kill_workers}) as session:
                assert (await session.run("x = 1")).status == "ok"
                if moment == "between blocks":
                    await kill_workers()
                with pytest.raises(SandboxError, match="Something killed"):
                    await session.run("kill_workers()" if moment == "in a block" else "x")

    asyncio.run(scenario())


@pytest.mark.live
def test_no_container_outlives_a_killed_host():
    import docker

    api = docker.from_env().api

    def containers():
        return {record["Id"] for record in api.containers(all=True, filters={"label": "codemode-sandbox"})}

    before = containers()
    (busy,) = kill_when_busy("docker", 600, lambda _: containers() - before)
    assert eventually(lambda: busy not in containers())
