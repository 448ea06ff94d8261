"""The command that repeats a run."""

import json
from collections.abc import Mapping
from typing import Any

from codemode_harness.log.reading import Run
from codemode_harness.run.settings import Settings
from codemode_harness.sweep.summary import PLAN_NAME, SweepPlan, is_sweep
from codemode_harness.words import command

_SWITCHES = ("forgiving", "idempotency", "thinking", "strict_tools")


def repeat_command(run: Run) -> str:
    """A sweep's point has no command of its own, so it gets the sweep's."""
    sweep = run.folder.resolve().parent
    if is_sweep(sweep):
        plan = SweepPlan.model_validate_json((sweep / PLAN_NAME).read_bytes())
        if run.folder.resolve() in (plan.folder_of(value, sweep) for value in plan.values):
            return _command(
                run.header.settings, "sweep", "--vary", f"{plan.vary}={','.join(map(str, plan.values))}"
            )
    lab = run.header.settings.get("lab")
    return _command(run.header.settings, f"lab {lab}" if lab else "compare")


def _command(settings: Mapping[str, Any], subcommand: str, *more: str) -> str:
    """It names the model and every setting that isn't the default, apart from the folder."""
    defaults = Settings().model_dump(mode="json")
    always = ("model", "modes") if settings.get("lab") else ("model",)
    words = [settings.get("suite", defaults["suite"]), *more]
    for name, value in settings.items():
        is_default = value == defaults.get(name) and name not in always
        if not (is_default or value is None or name in ("suite", "out", "lab")):
            words += _flag(name, value)
    return command(*subcommand.split(), *words)


def _flag(name: str, value: Any) -> list[str]:
    dashed = name.replace("_", "-")
    if name in _SWITCHES:
        return [f"--{dashed}" if value else f"--no-{dashed}"]
    if name == "provider_options":
        return [word for key, item in value.items() for word in ("--option", f"{key}={json.dumps(item)}")]
    if name in ("model", "price", "base_url") and isinstance(value, list):
        return [word for item in value for word in ("-m" if name == "model" else f"--{dashed}", item)]
    text = ",".join(map(str, value)) if isinstance(value, list) else str(value)
    return [f"--{dashed}", text.removesuffix(".0") if isinstance(value, float) else text]
