"""The command that repeats a run."""

from collections.abc import Mapping
from typing import Any

from codemode_harness.log.reading import Run
from codemode_harness.run.flags import as_typed
from codemode_harness.run.settings import FLAGS, Settings
from codemode_harness.sweep.summary import PLAN_NAME, SweepPlan, is_sweep
from codemode_harness.words import command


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
            words += (
                FLAGS[name].words(value)
                if name in FLAGS
                else [f"--{name.replace('_', '-')}", as_typed(value)]
            )
    return command(*subcommand.split(), *words)
