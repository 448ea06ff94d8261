import asyncio

import pytest

from codemode_harness.features.audit.inspections import inspect_listeners
from codemode_harness.modes.listeners.loopback import Token


def failed():
    return {one.id for one in asyncio.run(inspect_listeners()) if not one.passed}


def test_each_listener_takes_a_valid_token_and_no_other():
    assert failed() == set()


@pytest.mark.slow
@pytest.mark.parametrize(("admits", "kinds"), [(True, ("missing", "wrong", "expired")), (False, ("valid",))])
def test_the_audit_fails_on_a_listener_that_takes_everyone_or_no_one(monkeypatch, admits, kinds):
    monkeypatch.setattr(Token, "admits", lambda *_: admits)
    assert failed() == {f"{name}-token-{kind}" for name in ("mcp", "meter") for kind in kinds}


@pytest.mark.parametrize(
    ("path", "header", "is_admitted"),
    [
        ("/mcp/sesame", b"", True),
        ("/mcp", b"Bearer sesame", True),
        ("/mcp/sesam", b"Bearer ", False),
        ("/sesame/mcp", b"sesame", False),
        ("/mcp/s\u00e9same", b"Bearer s\xe9same", False),
    ],
)
def test_a_token_comes_in_the_address_or_as_a_bearer(path, header, is_admitted):
    assert Token("sesame").admits({"path": path, "headers": [(b"authorization", header)]}) == is_admitted
