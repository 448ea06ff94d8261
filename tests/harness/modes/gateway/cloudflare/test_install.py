"""The install, with a stand-in for npm that makes two tiny programs."""

import re
import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from codemode_harness.errors import RunError
from codemode_harness.modes.gateway.cloudflare.install import VERSIONS, installed

WORKING = r"""
mkdir -p node_modules/@cloudflare/workerd-any/bin node_modules/@esbuild/any/bin
printf '#!/bin/sh\n' > node_modules/@cloudflare/workerd-any/bin/workerd
printf '#!/bin/sh\nfor last; do :; done; touch "${last#--outfile=}"\n' > node_modules/@esbuild/any/bin/esbuild
chmod +x node_modules/*/*/bin/*
"""


@pytest.fixture
def npm(tmp_path, monkeypatch):
    """Put a script on PATH as npm, and give the file in which each of its runs is noted."""
    programs, runs = tmp_path / "programs", tmp_path / "runs"
    programs.mkdir()
    for name in ("mkdir", "chmod", "touch", "sleep", "printf"):
        (programs / name).symlink_to(shutil.which(name))
    monkeypatch.setenv("PATH", str(programs))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "my cache"))

    def put(script):
        (programs / "npm").write_text(f'#!/bin/sh\necho "$@" >> {runs}\n{script}')
        (programs / "npm").chmod(0o700)
        return runs

    return put


def folders(tmp_path):
    return [path for path in (tmp_path / "my cache").glob("*/cloudflare/*") if path.is_dir()]


def test_every_package_has_one_version():
    assert [name for name, version in VERSIONS.items() if not re.fullmatch(r"\d+\.\d+\.\d+", version)] == []


def test_without_npm_the_error_says_what_to_install(npm):
    with pytest.raises(RunError, match=r"needs npm once.*Install Node\.js"):
        installed()


def test_it_is_announced_runs_no_script_and_needs_npm_only_once(npm, tmp_path, capsys):
    runs = npm(WORKING)
    install = installed()
    assert "--ignore-scripts" in runs.read_text()
    assert sorted(install.folder.iterdir()) == [install.bundle, install.workerd]
    assert folders(tmp_path) == [install.folder]
    out, err = capsys.readouterr()
    assert not out
    assert f"with npm into {install.folder}" in err

    (tmp_path / "programs/npm").unlink()
    assert installed() == install
    assert capsys.readouterr() == ("", "")


@pytest.mark.parametrize(
    ("script", "words"),
    [
        ("echo 'npm error code ENOTFOUND' >&2; exit 1", "npm failed: npm error code ENOTFOUND.*npm ping"),
        ("", "npm installed no workerd.*Linux or macOS"),
        (WORKING + "echo 'exit 1' >> node_modules/@esbuild/any/bin/esbuild", "esbuild failed: exit status 1"),
        (WORKING + "chmod -x node_modules/@cloudflare/*/bin/*", "workerd can't be run.*glibc"),
    ],
    ids=["offline", "no program", "no bundle", "wrong system"],
)
def test_a_failed_install_names_its_cause_and_leaves_nothing(npm, tmp_path, script, words):
    npm(script)
    with pytest.raises(RunError, match=words):
        installed()
    assert folders(tmp_path) == []
    npm(WORKING)
    assert installed().is_whole


def test_what_a_killed_run_or_a_cleaner_left_is_replaced(npm, tmp_path):
    npm(WORKING)
    install = installed()
    install.workerd.unlink()
    (install.folder.with_name(f"{install.folder.name}.partial-old") / "node_modules").mkdir(parents=True)
    assert installed().is_whole
    assert folders(tmp_path) == [install.folder]


def test_a_second_run_waits_for_the_first(npm, capsys):
    runs = npm(f"sleep 0.5\n{WORKING}")
    with ThreadPoolExecutor() as pool:
        assert all(pool.map(lambda _: installed().is_whole, range(2)))
    assert len(runs.read_text().splitlines()) == 1
    assert "Waiting for another run" in capsys.readouterr().err


def test_a_cache_that_cannot_be_written_is_named(npm, tmp_path):
    npm(WORKING)
    (tmp_path / "my cache").touch()
    with pytest.raises(RunError, match=r"my cache.*XDG_CACHE_HOME"):
        installed()
