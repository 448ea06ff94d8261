import pytest


@pytest.fixture(autouse=True)
def no_hub_unless_live(request, monkeypatch):
    """`reference` counts four characters as a token here. A live test checks the real tokenizer."""
    if request.node.get_closest_marker("live") is None:
        monkeypatch.setenv("HF_HUB_OFFLINE", "1")
        monkeypatch.setattr(
            "codemode_harness.arms.load_token_counter", lambda: lambda text: len(text) // 4 + 1
        )
