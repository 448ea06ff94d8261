"""A result's JSON, whose hash stored logs hold, is spelled one way whichever encoder is used."""

from hypothesis import example, given, settings
from hypothesis import strategies as st
from pydantic_core import to_json

from codemode_harness.runtime.gate.calls import Result

TEXTS = st.text(st.characters(codec="ascii")) | st.text()
LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | TEXTS


@settings(derandomize=True, max_examples=100, deadline=None)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=3))
@example(1e16)
@example([1.5e300, 1e-7])
@example({"n": -2e22})
@example([10**40, 1e15, 1e-5, -0.0, "".join(map(chr, range(128)))])
def test_it_is_pydantics(value):
    assert Result("ok", value).encoded == to_json(value, ensure_ascii=True)


def test_half_of_a_surrogate_pair_is_escaped():
    assert Result("ok", ["\ud800"]).encoded == b'["\\ud800"]'
