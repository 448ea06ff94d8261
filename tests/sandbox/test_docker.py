"""The container's settings, as a real engine reports and enforces them."""

import asyncio

import docker
import pytest

from codemode_sandbox import Limits, SandboxError, create_sandbox
from codemode_sandbox._docker import LABEL, PIDS_LIMIT

pytestmark = pytest.mark.live


@pytest.fixture
def api():
    return docker.from_env().api


def own_containers(api, sandbox):
    return api.containers(all=True, filters={"label": f"{LABEL}={sandbox._owner}"})


def test_the_engine_reports_the_isolation_and_the_container_ends_with_its_session(bench, api):
    sandbox = bench.sandbox("docker")

    async def inspect():
        (record,) = own_containers(api, sandbox)
        seen.update(api.inspect_container(record["Id"]))

    seen = {}
    assert bench.blocks("docker", "inspect()", bindings={"inspect": inspect})[0].status == "ok"
    expected = {
        "NetworkMode": "none",
        "ReadonlyRootfs": True,
        "CapDrop": ["ALL"],
        "Privileged": False,
        "Memory": 128 * 2**20,
        "MemorySwap": 128 * 2**20,
        "PidsLimit": PIDS_LIMIT,
        "NanoCpus": 10**9,
    }
    assert {key: seen["HostConfig"][key] for key in expected} == expected
    assert (seen["Mounts"], seen["Config"]["User"]) == ([], "65534:65534")
    assert own_containers(api, sandbox) == []


def test_no_folder_in_the_container_is_writable(bench):
    code = """
import os
mounts = [line.split()[1] for line in open('/proc/mounts')]
[path for path in mounts if os.path.isdir(path) and os.access(path, os.W_OK) and not path.endswith('/mqueue')]
"""
    assert bench.blocks("docker", code)[0].value == "[]"


def test_processes_are_limited(bench):
    code = """
import os, time
started = 0
try:
    while started < 100:
        if os.fork() == 0:
            time.sleep(60)
            os._exit(0)
        started += 1
except BlockingIOError:
    pass
started
"""
    assert 0 < int(bench.blocks("docker", code)[0].value) < PIDS_LIMIT


def test_threads_may_call_bindings(bench):
    async def double(n):
        return 2 * n

    code = "import concurrent.futures as f\nlist(f.ThreadPoolExecutor(3).map(double, range(20)))"
    assert bench.blocks("docker", code, bindings={"double": double})[0].value == str(list(range(0, 40, 2)))


def test_code_cannot_stop_the_supervisor(bench):
    code = (
        "import os, signal\nos.kill(1, signal.SIGSTOP)\nos.kill(1, signal.SIGKILL)\nos.listdir('/proc/1/fd')"
    )
    refused, after = bench.blocks("docker", code, "1")
    assert "PermissionError" in refused.error
    assert after.value == "1"


def test_a_crash_is_reported_with_its_exit_code(bench):
    crashed, after = bench.blocks("docker", "import os\nos._exit(3)", "1")
    assert (crashed.status, after.value) == ("crashed", "1")
    assert "exit code 3" in crashed.error


def test_cancelling_while_a_container_starts_leaves_none(bench, api):
    sandbox = create_sandbox("docker", Limits())

    async def scenario():
        async with sandbox, sandbox.session({}) as session:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(session.run("while True: pass"), 0.01)

    bench.wait(scenario())
    assert own_containers(api, sandbox) == []


def test_it_refuses_to_start_if_the_engine_ignores_a_setting(bench, monkeypatch):
    real = docker.APIClient.create_host_config
    monkeypatch.setattr(
        docker.APIClient,
        "create_host_config",
        lambda api, **given: real(api, **{**given, "read_only": False}),
    )
    with pytest.raises(SandboxError, match="has a writable root"):
        bench.wait(create_sandbox("docker").__aenter__())


def test_a_failed_build_names_the_setting_that_mends_it(bench, monkeypatch):
    monkeypatch.setenv("CODEMODE_DOCKER_BASE", "Not A Name")
    with pytest.raises(SandboxError, match=r"can't be built.*CODEMODE_DOCKER_BASE"):
        bench.wait(create_sandbox("docker").__aenter__())
