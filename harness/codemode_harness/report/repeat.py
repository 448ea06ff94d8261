"""The command that repeats a run."""

from collections.abc import Collection, Mapping
from typing import Any

from codemode_harness.run.settings import FLAGS, Settings, as_typed
from codemode_harness.words import command
from codemode_tasks.redaction import shown_options


def repeat_command(
    settings: Mapping[str, Any], subcommand: str = "compare", *more: str, always: Collection[str] = ("model",)
) -> str:
    """It names the logged settings that aren't the default, apart from the folder, and those in `always`."""
    defaults = Settings().model_dump(mode="json")
    words = [settings.get("suite", defaults["suite"]), *more]
    # Logs of release 0.1.0 may hold a short key in a URL's path.
    for name, value in shown_options(dict(settings)).items():
        if value is None or name in ("suite", "out") or (value == defaults.get(name) and name not in always):
            continue
        words += (
            FLAGS[name].words(value) if name in FLAGS else [f"--{name.replace('_', '-')}", as_typed(value)]
        )
    return command(*subcommand.split(), *words)
