"""`harness lab`."""

from datetime import datetime
from pathlib import Path
from typing import Annotated, Literal

import typer

from codemode_harness.api import run_kind_of
from codemode_harness.cli import resume
from codemode_harness.cli.finish import drive, finish
from codemode_harness.cli.options import JsonFlag, takes_settings
from codemode_harness.errors import NoFixedSet, UsageError
from codemode_harness.report.progress import ProgressDisplay
from codemode_harness.run import runner
from codemode_harness.run.credentials import shown_settings
from codemode_harness.run.folder import check_folder, read_start
from codemode_harness.run.settings import Settings

lab = typer.Typer(no_args_is_help=True)

Language = Literal["tr", "en"]
LanguageFlag = Annotated[
    Language | None,
    typer.Option(help="For the built-in requests. Default: tr, as published.", show_default=False),
]
VariantsFlag = Annotated[str | None, typer.Option(metavar="A,B", help="Run only these variants.")]
ModesFlag = Annotated[str, typer.Option("--modes", metavar="A,B", help="tools, code or both.")]

_ABOUT_SUITE = "A suite file with `requests`. Default: the built-in requests."
_MODES = {"schemas": "tools", "errors": "tools,code", "calls": "tools"}


def _add_experiment(name: str, about: str) -> None:
    @lab.command(name, help=f"{about} No tool is run.")
    @takes_settings(f"lab {name}", suite=None, about=_ABOUT_SUITE)
    def experiment(
        settings: Settings,
        language: LanguageFlag = None,
        variants: VariantsFlag = None,
        modes: ModesFlag = _MODES[name],
        as_json: JsonFlag = False,
    ) -> None:
        finish(_start(_settings(settings, name, language, variants, modes)), as_json)


_add_experiment("schemas", "Names, enums and descriptions: which part of a schema does the work.")
_add_experiment("errors", "Reject every first call, and see which error text lets the model recover.")


@lab.command()
@takes_settings("lab calls", suite=None, about="A suite file with `requests`.")
def calls(
    settings: Settings,
    variants: VariantsFlag = None,
    modes: ModesFlag = _MODES["calls"],
    as_json: JsonFlag = False,
) -> None:
    """Run your requests on your tools, and see what enums, descriptions and error texts would buy."""
    if "suite" not in settings.model_fields_set:
        raise UsageError("Name a suite file with `requests`: harness lab calls suite.yaml")
    finish(_start(_settings(settings, "calls", None, variants, modes)), as_json)


@lab.command("all")
@takes_settings("lab all", suite=None, about=_ABOUT_SUITE)
def every_experiment(settings: Settings) -> None:
    """Run schemas in both languages, then errors; or all three on your suite. Each is its own run."""
    runs: list[tuple[str, Language | None]] = [(name, None) for name in _MODES]
    if "suite" not in settings.model_fields_set:
        runs = [("schemas", "tr"), ("schemas", "en"), ("errors", "tr")]
    out = settings.out or Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-lab")
    plans = [
        _settings(
            settings.model_copy(update={"out": out / "-".join(filter(None, run))}), *run, None, _MODES[run[0]]
        )
        for run in runs
    ]
    begun = [_was_begun(plan) for plan in plans]
    progress, status = ProgressDisplay(), 0
    progress.warn(f"If this stops, give the same command with -o {out} to go on.")
    for plan, is_begun in zip(plans, begun, strict=True):
        try:
            finish(_resume(plan) if is_begun else _start(plan), False)
        except NoFixedSet as reason:
            progress.warn(f"`errors` is left out. {reason}")
        except typer.Exit as ended:
            status = max(status, ended.exit_code)
        print()
    raise typer.Exit(status)


def _was_begun(plan: Settings) -> bool:
    """Whether its folder holds a run with these very settings. One that holds any other is refused."""
    assert plan.out
    start = read_start(plan.out)
    if start and start.settings == shown_settings(plan):
        return True
    check_folder(plan.out)
    return False


def _resume(plan: Settings) -> Path:
    folder, hidden = plan.out, plan.model_dump(include={"base_url", "provider_options"})
    assert folder
    return drive(lambda progress, approve: resume.resume_folder(folder, hidden, progress, approve))


def _start(plan: Settings) -> Path:
    return drive(lambda progress, approve: runner.run(plan, progress, approve, run_kind_of(plan)))


def _settings(
    given: Settings, experiment: str, language: Language | None, variants: str | None, modes: str
) -> Settings:
    has_suite = "suite" in given.model_fields_set
    if has_suite and language:
        raise UsageError("--language is for the built-in requests. Drop it, or drop the suite.")
    suite = given.suite if has_suite else f"projects-{language or 'tr'}"
    return Settings.parse(
        given.model_dump() | {"suite": suite, "lab": experiment, "variants": variants, "modes": modes}
    )
