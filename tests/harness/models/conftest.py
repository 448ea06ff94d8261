import asyncio
import gc
import json
import re
import subprocess
import sys
from pathlib import Path

import pytest

from codemode_harness.cli import main
from codemode_harness.models.local.engine import gguf_path
from harness.models.support import TINY

SUITE = """
name: small
tables: {orders: orders.csv}
tasks:
  - {question: "First: what is the total amount?", answer: 20}
  - {question: "Second: what do the amounts add up to?", answer: 20}
  - {question: "Third: what is the sum of the amounts?", answer: 20}
"""


@pytest.fixture(autouse=True)
def no_keys_of_the_developer(monkeypatch):
    for prefix in ("OPENAI", "ANTHROPIC", "OLLAMA"):
        for suffix in ("API_KEY", "BASE_URL", "AUTH_TOKEN"):
            monkeypatch.delenv(f"{prefix}_{suffix}", raising=False)


@pytest.fixture(autouse=True)
def no_proxy_of_the_developer_unless_live(request, monkeypatch):
    if request.node.get_closest_marker("live"):
        return
    for name in ("http_proxy", "https_proxy", "all_proxy", "no_proxy", "ssl_cert_file", "ssl_cert_dir"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@pytest.fixture(autouse=True)
def no_collections_over_an_sdk():
    """An SDK brings hundreds of modules, which every later full collection would walk."""
    modules = len(sys.modules)
    yield
    if len(sys.modules) > modules + 200:
        gc.freeze()


@pytest.fixture(scope="session")
def tiny_gguf():
    return asyncio.run(gguf_path(TINY.removeprefix("local/")))


@pytest.fixture(scope="session")
def create_in_ollama(tiny_gguf, tmp_path_factory):
    """Create a model on the running ollama from the documented Modelfile, with one text replaced."""
    recipe = re.search(r"FROM .*?\n(.*)", Path(__file__).with_name("Modelfile").read_text(), re.DOTALL)[1]
    created = set()

    def create(name, old="", new=""):
        assert old in recipe
        modelfile = tmp_path_factory.mktemp("ollama") / "Modelfile"
        # ollama's threads wait for each other by spinning, so on a busy machine one is far faster than two.
        modelfile.write_text(f"FROM {tiny_gguf}\nPARAMETER num_thread 1\n{recipe.replace(old, new)}")
        subprocess.run(["ollama", "create", f"codemode-test-{name}", "-f", modelfile], check=True)
        created.add(f"codemode-test-{name}")
        return f"ollama/codemode-test-{name}"

    yield create
    for name in created:
        subprocess.run(["ollama", "rm", name], check=True)


@pytest.fixture
def compare(tmp_path, capsys):
    """Run `harness compare --json` on three small tasks, and return the summary."""
    (tmp_path / "orders.csv").write_text("id,amount\n1,4\n2,7\n3,9\n")
    (tmp_path / "suite.yaml").write_text(SUITE)

    def run(*arguments):
        with pytest.raises(SystemExit) as exit:
            main(["compare", str(tmp_path / "suite.yaml"), "--json", "-o", str(tmp_path / "run"), *arguments])
        output = capsys.readouterr()
        assert exit.value.code == 0, output.err
        return json.loads(output.out)

    return run
