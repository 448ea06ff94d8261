"""The flags that describe a run. Each is a field of `Settings`, which holds its default."""

import functools
import inspect
import json
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from codemode_harness.errors import UsageError
from codemode_harness.modes import MODES
from codemode_harness.run.settings import Settings

Command = Callable[..., None]
JsonFlag = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]

_RUN, _LIMITS, _WRITES, _MODEL = "Run", "Limits", "Tools that write", "Model"

# name: (type, flags, metavar, panel, help)
_FLAGS: dict[str, tuple[Any, str, str | None, str, str]] = {
    "model": (list[str], "-m --model", "PROVIDER/MODEL", _RUN,
              "local/ (the default), ollama/, openai/, anthropic/ or reference. Repeat it for several."),
    "modes": (str, "--modes", "A,B", _RUN,
              f"Default: tools,code. Each is set against the first. Any of: {', '.join(MODES)}."),
    "toolset": (str, "--toolset", "SHAPE", _RUN, "For shop: handles (default), endpoints or task-shaped."),
    "code_format": (str, "--code-format", "fenced|tool", _RUN,
                    "Code in fenced blocks (the default), or in a run_python call."),
    "sandbox": (str, "--sandbox", "NAME", _RUN,
                "restricted (the default on Linux), monty (the default elsewhere), docker or smolagents."),
    "allow": (str, "--allow", "A,B", _RUN, "The tools to allow, in place of the suite's list."),
    "forgiving": (bool, "--forgiving/--no-forgiving", None, _RUN,
                  "Put arguments in NFC, then through the suite's aliases. Default: the suite's."),
    "tasks": (int, "--tasks", "N", _RUN, "Default: all of a file's, a few of a built-in suite's."),
    "repeats": (int, "--repeats", "K", _RUN, "How often to run each task. Default: 1."),
    "phrasings": (int, "--phrasings", "K", _RUN, "Run in K matched wordings of the prompts, up to 4."),
    "margin": (float, "--margin", "POINTS", _RUN, "The loss of accuracy that you would accept."),
    "seed": (int, "--seed", "S", _RUN, "For built-in data, tasks and sampling. Default: 0."),
    "jobs": (int, "-j --jobs", "N", _RUN, "Episodes at a time. Default: 1."),
    "out": (Path, "-o --out", "DIR", _RUN, "The run's folder. Default: a new one under runs/."),
    "max_steps": (int, "--max-steps", "N", _LIMITS, "Round-trips an episode. Default: 12."),
    "max_stalls": (int, "--max-stalls", "N", _LIMITS,
                   "End an episode after N replies in a row that fail or repeat. Default: no limit."),
    "max_calls": (int, "--max-calls", "N", _LIMITS, "Tool calls an episode. Default: 200."),
    "max_result_bytes": (int, "--max-result-bytes", "N", _LIMITS,
                         "What the model reads of a result. Default: 16000."),
    "call_timeout": (float, "--call-timeout", "SECONDS", _LIMITS, "For a tool call. Default: 30."),
    "block_timeout": (float, "--block-timeout", "SECONDS", _LIMITS, "For a block of code. Default: 10."),
    "timeout": (float, "--timeout", "SECONDS", _LIMITS, "For an episode. Default: 900."),
    "request_timeout": (float, "--request-timeout", "SECONDS", _LIMITS,
                        "For a request to the model, which is then sent again. Default: 600."),
    "max_tokens": (int, "--max-tokens", "N", _LIMITS, "Stop the run once it has used this many tokens."),
    "max_cost": (float, "--max-cost", "AMOUNT", _LIMITS, "Stop the run at this cost. Needs --price."),
    "writes": (str, "--writes", "POLICY", _WRITES, "deny, dry-run, ask or allow. Default: the suite's."),
    "max_writes": (int, "--max-writes", "N", _WRITES, "Writes an episode. Default: the suite's, or 10."),
    "idempotency": (bool, "--idempotency/--no-idempotency", None, _WRITES,
                    "Answer a re-sent write from the first one. Default: on."),
    "base_url": (list[str], "--base-url", "URL", _MODEL, "The model's server. Repeat it for several."),
    "temperature": (float, "--temperature", "T", _MODEL, "Default: 0, where the provider takes one."),
    "context_window": (int, "--context-window", "TOKENS", _MODEL, "For local/, ollama/ and reference."),
    "max_output_tokens": (int, "--max-output-tokens", "N", _MODEL, "For one reply."),
    "thinking": (bool, "--thinking/--no-thinking", None, _MODEL, "For models that can think."),
    "strict_tools": (bool, "--strict-tools", None, _MODEL, "Have the provider enforce schemas."),
    "provider_options": (list[str], "--option", "KEY=VALUE", _MODEL,
                         "Passed to the provider and logged. VALUE is JSON or text. Repeat it for several."),
    "price": (list[str], "--price", "IN,OUT", _MODEL,
              "Per million tokens: input, output and, if you like, cached and cache write. "
              "With several models, start it with MODEL=."),
}  # fmt: skip


def flags_without(*names: str) -> list[str]:
    return [name for name in _FLAGS if name not in names]


def takes_settings(
    *names: str,
    suite: str | None = "shop",
    about: str = "A suite file, or a built-in suite: shop or refunds.",
) -> Callable[[Command], Command]:
    """Give a command SUITE and these flags (default: all), and hand it them as its first argument."""

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def with_settings(**given: Any) -> None:
            chosen = {name: given.pop(name) for name in ("suite", *(names or _FLAGS))}
            chosen["provider_options"] = parse_options(chosen.get("provider_options"))
            command(Settings.parse({k: v for k, v in chosen.items() if v is not None and v != []}), **given)

        own = list(inspect.signature(command).parameters.values())[1:]
        parameters = [
            _parameter("suite", Annotated[str | None, typer.Argument(help=about)], suite),
            *(_flag(name) for name in names or _FLAGS),
            *(parameter.replace(kind=parameter.KEYWORD_ONLY) for parameter in own),
        ]
        with_settings.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
        with_settings.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        return with_settings

    return decorate


def _flag(name: str) -> inspect.Parameter:
    kind, flags, metavar, panel, text = _FLAGS[name]
    option = typer.Option(
        *flags.split(), metavar=metavar, help=text, rich_help_panel=panel, show_default=False
    )
    return _parameter(name, Annotated[kind | None, option], None)


def _parameter(name: str, annotation: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation, default=default)


def parse_options(texts: list[str] | None) -> dict[str, Any]:
    return dict(map(_option, texts or ()))


def _option(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not (key and equals):
        raise UsageError(f"--option {text!r} can't be read. Write KEY=VALUE, such as top_p=0.9.")
    try:
        return key, json.loads(value)
    except ValueError:
        return key, value
