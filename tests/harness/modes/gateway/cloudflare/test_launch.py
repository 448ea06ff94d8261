"""What the kernel lets workerd do, shown on bash in its place."""

import socket
import subprocess
import sys

import pytest

from codemode_harness.modes.gateway.cloudflare import launch


def test_landlock_allows_only_its_own_files_and_the_tools_port(tmp_path):
    (folder := tmp_path / "own").mkdir()
    for file in (folder / "config", tmp_path / "outside"):
        file.write_text("text\n")
    with socket.create_server(("127.0.0.1", 0)) as tools, socket.create_server(("127.0.0.1", 0)) as other:
        port, other_port = tools.getsockname()[1], other.getsockname()[1]
        tries = {
            "config": "read < config",
            "outside": "read < ../outside",
            "write": ": > new",
            "tools": f": <> /dev/tcp/127.0.0.1/{port}",
            "other": f": <> /dev/tcp/127.0.0.1/{other_port}",
        }
        script = "; ".join(f"({line}) 2>&- && echo {name} >&2" for name, line in tries.items())
        bash = ["/bin/bash", "--norc", "-c", script]
        launcher = [sys.executable, "-I", "-S", launch.__file__, "socket", str(port)]
        confined, control = (
            subprocess.run(command, cwd=folder, capture_output=True, text=True)
            for command in ([*launcher, *bash], bash)
        )
    assert control.stderr.split() == list(tries)
    layer = confined.stdout.strip().partition(" ")[2]
    if not layer:
        pytest.skip("This kernel has no Landlock.")
    assert confined.stderr.split() == ["config", "tools", *["other"] * ("TCP" not in layer)]
