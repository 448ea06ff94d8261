"""The slim distribution's dependencies stay in step with the whole one's, and with what its errors name."""

import sys
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from codemode_harness import install

ROOT = Path(__file__).parents[1]
WHOLE, SLIM = (tomllib.loads((ROOT / one / "pyproject.toml").read_text())["project"] for one in (".", "slim"))
EXTRAS = {
    extra: [line for line in lines if not line.startswith(SLIM["name"])]
    for extra, lines in SLIM["optional-dependencies"].items()
}


def test_slim_with_all_its_extras_needs_what_the_whole_needs():
    every = {*SLIM["dependencies"], *(line for lines in EXTRAS.values() for line in lines)}
    # Monty is the default sandbox where there is no seccomp, so there it is no extra.
    (default_sandbox,) = (line for line in every if line.endswith("; sys_platform != 'linux'"))
    assert default_sandbox.partition(";")[0] in EXTRAS["monty"]
    assert every - {default_sandbox} == set(WHOLE["dependencies"])


@pytest.mark.parametrize("key", ["requires-python", "scripts", "license"])
def test_the_two_agree_on_the_rest(key):
    assert SLIM[key] == WHOLE[key]


def test_each_extra_has_the_modules_for_which_an_error_names_it():
    assert (WHOLE["name"], SLIM["name"]) == (install.WHOLE, install.SLIM)
    # That one is a metapackage, whose module comes in another.
    owners = packages_distributions() | {"pydantic_monty": ["pydantic-monty"]}
    known = {
        extra: {canonicalize_name(name) for module in modules.split() for name in owners[module]}
        for extra, modules in install.EXTRAS.items()
    }
    assert known == {
        extra: {canonicalize_name(Requirement(line).name) for line in lines}
        for extra, lines in EXTRAS.items()
    }


@pytest.fixture
def without_openpyxl(monkeypatch):
    Path("orders.xlsx").write_bytes(b"PK\x05\x06" + bytes(18))
    Path("suite.yaml").write_text("tables: {orders: orders.xlsx}")
    monkeypatch.setitem(sys.modules, "openpyxl", None)


def test_a_slim_install_names_the_command_that_adds_an_extra(harness, monkeypatch, without_openpyxl):
    monkeypatch.setattr(install, "_is_slim", lambda: True)
    status, _, errors = harness("check", "suite.yaml")
    assert status == 2 and errors.endswith(" -m pip install 'codemode-harness-slim[tables]'\n")


def test_a_whole_install_never_sends_its_user_to_the_slim_one(harness, without_openpyxl):
    with pytest.raises(ModuleNotFoundError):
        harness("check", "suite.yaml")
