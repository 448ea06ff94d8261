import pytest


@pytest.fixture
def shared_cache(tmp_path_factory, monkeypatch):
    """Caches of the tests' own, in which the first test to need Cloudflare's packages installs them."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.getbasetemp() / "cache"))
    monkeypatch.setenv("npm_config_cache", str(tmp_path_factory.getbasetemp() / "npm"))
