"""Say which of a vendor's limits a run would pass, before anything is paid for."""

from collections.abc import Iterator

from codemode_harness.errors import UsageError
from codemode_harness.models.limits import breaches
from codemode_harness.records import ModeTraits
from codemode_harness.run.preparation import Prepared
from codemode_harness.run.settings import Settings
from codemode_harness.schema import definition


def check_limits(settings: Settings, prepared: Prepared) -> list[str]:
    """Refuses what a vendor surely would, and returns a warning for each limit that may apply."""
    found = dict(_passed(settings, prepared))
    if certain := [text for text, is_certain in found.items() if is_certain]:
        raise UsageError("\n".join(certain))
    return list(found)


def _passed(settings: Settings, prepared: Prepared) -> Iterator[tuple[str, bool]]:
    for model in settings.model:
        for server in range(len(settings.base_url) or 1):
            options = settings.options_for(model, server)
            for label, (mode, *_) in prepared.modes_of(model).items():
                traits = prepared.traits.get(label, ModeTraits())
                for breach in breaches(model, options, () if traits.is_outside else mode.definitions):
                    doubt = "" if breach.is_certain else " This server may have the same limit."
                    yield f"`{label}` sends {model} {breach.what}.{doubt} {breach.fix}", breach.is_certain
                # A search adds few tools, so only the low limits on strict ones are in reach.
                if traits.discovers_tools and not traits.runs_code and options.strict_tools:
                    everything = [
                        *mode.definitions,
                        *map(definition, prepared.mode_rules[label].catalog.tools),
                    ]
                    for breach in breaches(model, options, everything):
                        yield f"`{label}` may come to send {model} {breach.what}. {breach.fix}", False
