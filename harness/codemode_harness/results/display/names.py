"""What each arm is, in a few words that a reader who knows none of our labels can follow."""

from collections import Counter
from collections.abc import Sequence

from codemode_harness.log.format import ArmRecord
from codemode_harness.results.pairs import are_twins

_OUR_CODE = "code in our sandbox"
_AS_SPOKEN = {"Cloudflare Code Mode": "Cloudflare's Code Mode"}


def arm_names(arms: Sequence[ArmRecord]) -> dict[str, str]:
    """Each label's name. It gives a toolset or a model only where the run has several, and is unique."""
    usual_toolset = next((arm.toolset for arm in arms if arm.toolset), None)
    models = _model_phrases(arms)
    names: dict[str, str] = {}
    for place, arm in enumerate(arms):
        kind = _kind(arm)
        toolset = _toolset_phrase(arm.toolset) if arm.toolset and arm.toolset != usual_toolset else ""
        details = toolset + models[arm.model.name]
        name = ("code" if details and kind == _OUR_CODE else kind) + details
        if twins := [earlier for earlier in arms[:place] if are_twins(arm, earlier)]:
            name = f"{names[twins[0].label]} again"
        while name in names.values():
            name += f' "{arm.label}"'
        names[arm.label] = name
    return names


def capitalized(name: str) -> str:
    """The name as it begins a sentence or a row."""
    return name[:1].upper() + name[1:]


def _kind(arm: ArmRecord) -> str:
    traits = arm.traits
    with_code = " with code" * traits.runs_code
    if traits.is_outside:
        return f"your agent {arm.mode.removesuffix('-code' * traits.runs_code)}{with_code}"
    if traits.has_own_loop:
        return f"the {arm.mode.partition('-')[0]} agent{with_code}"
    if traits.vendor_feature:
        return "code at the vendor" if traits.runs_code else "the vendor's tool search"
    if traits.is_gateway and not traits.runs_code:
        return f"your gateway {arm.mode}"  # The name that it gives itself may be made up at each start.
    if arm.product:
        return _AS_SPOKEN.get(arm.product.name, arm.product.name)
    if not traits.has_tools:
        return "code with no allowlist" if traits.runs_code else "no tools"
    if not traits.runs_code:
        return "tool search" if traits.discovers_tools else "the tool list"
    if traits.writes_natively:
        return "code for reads only"
    return "code with tool search" if traits.discovers_tools else _OUR_CODE


def _toolset_phrase(toolset: str) -> str:
    if toolset == "own":
        return " over your own tools"
    return f" over {toolset}" if toolset.endswith("s") else f" over {toolset} tools"


def _model_phrases(arms: Sequence[ArmRecord]) -> dict[str, str]:
    """What tells each model's arms from the others': nothing, that they are scripted, or its short name."""
    real = {arm.model.name: arm.model.name.rpartition("/")[2] for arm in arms if not arm.model.scripted}
    uses = Counter(real.values())
    scripted = {arm.model.name: " by script" * bool(real) for arm in arms if arm.model.scripted}
    return scripted | {
        model: f" on {short if uses[short] == 1 else model}" * (len(real) > 1)
        for model, short in real.items()
    }
