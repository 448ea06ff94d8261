import os
from pathlib import Path

import pytest

from vendor_server import DIALECTS, KEY

collect_ignore = (
    [] if os.environ.get("VENDOR_RECORDINGS") else ["test_recordings.py", "test_search_recordings.py"]
)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Each vendor's SDK takes seconds to load, so Anthropic stands for them all in the quick tests."""
    for item in items:
        given = item.callspec.params if hasattr(item, "callspec") else {}
        if item.path.parent == Path(__file__).parent and given.get("vendor", "anthropic") != "anthropic":
            item.add_marker(pytest.mark.slow)


@pytest.fixture(autouse=True)
def only_the_tests_keys(monkeypatch, tmp_path, no_keys_of_the_developer):
    prefixes = ("AWS", "AZURE", "GOOGLE", "GEMINI", "OPENAI", "OPENROUTER", "DEEPSEEK", "MISTRAL", "GROQ")
    for name in [name for name in os.environ if name.startswith(prefixes)]:
        monkeypatch.delenv(name)
    for dialect in DIALECTS.values():
        monkeypatch.setenv(dialect.key_variable, KEY)
    # AWS's SDK would otherwise look for a login in the developer's files, and on the network.
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
        monkeypatch.setenv(name, str(tmp_path / "absent"))


@pytest.fixture
def whole_run():
    """Asked for by a test that needs what `only_the_episodes` leaves out."""


@pytest.fixture
def only_the_episodes(request, monkeypatch):
    """Spare a run its page, and the preflight's search for a vendor's feature."""
    if "whole_run" in request.fixturenames:
        return

    async def has_it(*_):
        return []

    monkeypatch.setattr("codemode_harness.cli.finish.save_page", lambda *_: None)
    monkeypatch.setattr("codemode_harness.run.preflight.require_feature", has_it)
