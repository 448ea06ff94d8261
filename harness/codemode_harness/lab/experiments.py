"""The lab's three experiments: the variants of each, and which are tested against which."""

from dataclasses import dataclass, replace
from typing import Literal

from codemode_harness.lab.variation import SchemaParts

ErrorText = Literal["bare", "traceback", "invalid", "helpful", "nearest"]
WITH_EXAMPLES = "+examples"


@dataclass(frozen=True)
class Variant:
    about: str
    parts: SchemaParts | None = SchemaParts()  # noqa: RUF009 (it is frozen)
    """What the tools' schemas hold in this variant. None shows the tools as they are."""
    error: ErrorText | None = None
    """The text with which a call is refused. None leaves the gate's own."""
    against: tuple[str, ...] = ()


@dataclass(frozen=True)
class Experiment:
    title: str
    variants: dict[str, Variant]
    runs_tools: bool = False
    rejects_first_call: bool = False

    def with_examples(self) -> dict[str, Variant]:
        """Each variant again, with example calls."""
        return self.variants | {
            name + WITH_EXAMPLES: replace(
                one,
                about=f"{name} with example calls",
                parts=replace(one.parts, examples=True),
                against=(name,),
            )
            for name, one in self.variants.items()
            if one.parts and not self.runs_tools
        }


_ALL = SchemaParts(enums=True, descriptions=True, examples=True)
EXPERIMENTS = {
    "schemas": Experiment(
        "Which part of a schema does the work",
        {
            "A": Variant("opaque names, no description", SchemaParts(opaque=True)),
            "B": Variant("real names, free strings", against=("A",)),
            "C": Variant("B with enums", SchemaParts(enums=True), against=("B",)),
            "D": Variant("C with descriptions", SchemaParts(enums=True, descriptions=True), against=("C",)),
            "E": Variant("B with descriptions", SchemaParts(descriptions=True), against=("B",)),
        },
    ),
    "errors": Experiment(
        "Which error text lets the model recover",
        {
            "bare": Variant('the one word "Error"', error="bare"),
            "traceback": Variant("a traceback with the bad value", error="traceback", against=("bare",)),
            "invalid": Variant('"invalid", and no more', error="invalid", against=("bare",)),
            "helpful": Variant("the bad value and the valid ones", error="helpful", against=("bare",)),
            "nearest": Variant("the nearest five of a long list", error="nearest", against=("helpful",)),
        },
        rejects_first_call=True,
    ),
    "calls": Experiment(
        "What each change to the tools buys",
        {
            "baseline": Variant("free strings, a terse error", error="invalid"),
            "enums": Variant("baseline with enums", SchemaParts(enums=True), "invalid", ("baseline",)),
            "descriptions": Variant(
                "baseline with descriptions", SchemaParts(descriptions=True), "invalid", ("baseline",)
            ),
            "error-text": Variant("baseline with a helpful error", SchemaParts(), "helpful", ("baseline",)),
            "examples": Variant(
                "baseline with example calls", SchemaParts(examples=True), "invalid", ("baseline",)
            ),
            "current": Variant("the tools as they are", None, against=("baseline",)),
            "all": Variant("every change at once", _ALL, "helpful", ("current",)),
        },
        runs_tools=True,
    ),
}
