# ruff: noqa: RUF001
import unicodedata

import pytest

from fakes import call, code, results, say

TOOLS = '''
from typing import Literal

def fetch(field: Literal["butce", "isik", "izin", "kir", "dirt"], note: str = "") -> str:
    """Say what arrived."""
    return ascii(field + note)
'''
ALIASES = {"field": {"butce": ["bütçe"], "isik": ["ışık"], "izin": [], "kir": ["kır"], "dirt": ["kirli"]}}
MEANT = {
    "bütçe": "butce",
    unicodedata.normalize("NFD", "bütçe"): "butce",
    "BÜTÇE": "butce",
    "IŞIK": "isik",
    "İZİN": "izin",
    unicodedata.normalize("NFD", "İzin"): "izin",
    "IZIN": "izin",
}


@pytest.mark.parametrize("mode", ["tools", "code"])
def test_the_tool_gets_its_own_value_and_the_log_keeps_what_was_sent(run, suite, mode):
    replies = [call("fetch", field=s) if mode == "tools" else code(f"print(fetch({s!r}))") for s in MEANT]
    done = run(suite(python=TOOLS, aliases=ALIASES), [*replies, say("20")], modes=mode)
    for (sent, value), made, said in zip(
        MEANT.items(), done.episode.calls, results(done.episode), strict=True
    ):
        assert value in said and made.decision == "ok"
        assert (made.arguments, made.forgiven) == ({"field": sent}, {"field": value})
    assert any("changed by forgiving input" in text for text in done.summary.warnings)


def test_a_text_with_two_meanings_or_none_is_not_guessed_at(run, suite):
    aliases = {"field": {"izin": [], "isik": ["kır"], "kir": []}}
    replies = [call("fetch", field=sent) for sent in ("KIR", "ızın", "budget")]
    done = run(suite(python=TOOLS, aliases=aliases), [*replies, say("20")], modes="tools")
    assert [(made.decision, made.forgiven) for made in done.episode.calls] == [
        ("invalid_arguments", None)
    ] * 3


@pytest.mark.parametrize(("forgiving", "note"), [(True, r"\xfc"), (None, r"u\u0308")])
@pytest.mark.slow
def test_with_no_table_it_is_nfc_alone_and_off_by_default(run, suite, forgiving, note):
    script = [call("fetch", field="kir", note="u\u0308"), say("20")]
    done = run(suite(python=TOOLS), script, modes="tools", forgiving=forgiving)
    assert f"kir{note}" in results(done.episode)[0].replace("\\\\", "\\")


@pytest.mark.slow
def test_the_flag_switches_a_table_off(run, suite):
    script = [call("fetch", field="bütçe"), say("20")]
    done = run(suite(python=TOOLS, aliases=ALIASES), script, modes="tools", forgiving=False)
    assert done.episode.calls[0].decision == "invalid_arguments"


@pytest.mark.parametrize(
    ("aliases", "cause"),
    [
        ({"feild": {"butce": []}}, "Did you mean 'field'"),
        ({"field": {"bütçe": ["butce"]}}, "doesn't take 'bütçe'"),
        ({"field": {"butce": ["x"], "izin": ["x"]}}, "stands for both"),
    ],
)
@pytest.mark.slow
def test_a_faulty_table_is_refused(harness, suite, aliases, cause):
    status, _, errors = harness("check", suite(python=TOOLS, aliases=aliases))
    assert status == 2 and cause in errors
