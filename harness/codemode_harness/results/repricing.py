"""Give a finished run other prices than those that it was logged with."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from codemode_harness.log.format import ArmRecord
from codemode_harness.log.reading import Run
from codemode_harness.models.price_list import Purchase, stated_prices


def reprice(run: Run, given: Sequence[str]) -> Run:
    """`given` is as for `--price`. A list price is the one that held when the run began."""
    header = run.header
    options, day = header.settings.get("provider_options", {}), datetime.fromisoformat(header.started)
    models = {arm.model.name: Purchase(_addresses(arm), options, day) for arm in header.arms}
    prices = stated_prices(given, models)
    arms = tuple(
        arm.model_copy(update={"price": prices.get(arm.model.name, arm.price)}) for arm in header.arms
    )
    kept = [
        text for text in header.settings.get("price", ()) if text.rpartition("=")[0] in models.keys() - prices
    ]
    header = header.model_copy(
        update={"arms": arms, "settings": header.settings | {"price": [*kept, *given]}}
    )
    return replace(run, header=header, notes=(*run.notes, "The price was set after the run."))


def _addresses(arm: ArmRecord) -> list[str]:
    return [server for server in (arm.model.server or "").split(", ") if "://" in server]
