"""A run's settings. Each is a keyword of the library and a flag. docs/generate.py tabulates them."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from codemode_harness.episode.user import USUAL_TURNS
from codemode_harness.errors import UsageError
from codemode_harness.models import DEFAULT_MODEL
from codemode_harness.models.fallbacks import default_temperature
from codemode_harness.models.prices import Price, Purchase, run_prices
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.providers import PROVIDERS
from codemode_harness.modes import MODES, split_arm
from codemode_harness.modes.agent.program import Program
from codemode_harness.prompts import PHRASINGS
from codemode_harness.records import Record
from codemode_harness.runtime.gate.limits import EpisodeLimits, WriteRules
from codemode_tasks.errors import suggestion
from codemode_tasks.loading import load_suite
from codemode_tasks.suites.suite import Suite
from codemode_tasks.tool import WritePolicy

RUN, LIMITS, WRITES, MODEL = "Run", "Limits", "Tools that write", "Model"
"""The panels of `--help`."""
EMBEDDED_LIMITS = EpisodeLimits(steps=12, calls=200, result_bytes=16_000)
HOSTED_JOBS = 8
CONVERSATION_WRITES = 100
USER_KEY_VARIABLE = "USER_MODEL_API_KEY"
_USUAL = EpisodeLimits()
_RUN_EPISODES = ("compare", "sweep", "lab")
_LAB = ("lab",)
_IF_TOOLS_RUN = {"also": ("audit", "lab calls", "serve"), "not_for": _LAB}
_PROVIDERS_WITH = {"base_url": set(PROVIDERS) - {"local"}, "context_window": {"local", "ollama", "reference"}}


@dataclass(frozen=True)
class Flag:
    """How a setting is spelled on the command line, and which commands take it."""

    panel: str
    usage: str
    """Such as `-j --jobs N` or `--thinking/--no-thinking`. A last `...` means that it may be repeated."""
    help: str
    default: str
    """The default as help words it. Empty if it has none."""
    also: tuple[str, ...] = ()
    """The commands that take it besides compare, sweep and the lab's, such as "check" or "lab calls"."""
    not_for: tuple[str, ...] = ()
    on_resume: str | None = None
    """Its help under `resume`. Only a flag that can't change what is measured may have one."""

    @property
    def names(self) -> list[str]:
        return [word for word in self.usage.split() if word.startswith("-")]

    @property
    def metavar(self) -> str | None:
        return next((word for word in self.usage.split() if word not in self.names), None)

    @property
    def is_repeated(self) -> bool:
        return self.usage.endswith(" ...")

    def is_for(self, command: str) -> bool:
        group = command.split()[0]
        return command in self.also or (group in _RUN_EPISODES and not {command, group} & {*self.not_for})

    def words(self, value: Any) -> list[str]:
        """What one would type to give it this value, which is in the form that the log holds."""
        name = "-m" if "-m" in self.names else self.names[-1]
        if isinstance(value, bool):
            return [name.split("/")[0 if value else -1]]
        if isinstance(value, dict):
            value = [f"{key}={json.dumps(item)}" for key, item in value.items()]
        texts = value if self.is_repeated and isinstance(value, list) else [as_text(value)]
        return [word for text in texts for word in (name, text)]


def _flag(default: Any, panel: str, usage: str, help: str, unset: str = "", **more: Any) -> Any:
    """Declare a field of `Settings` and its flag. `unset` says what a default of None stands for."""
    field, is_empty = Field(default=default), default is False or default in (None, (), {})
    field.metadata.append(Flag(panel, usage, help, unset if is_empty else as_text(default), **more))
    return field


def as_text(value: Any) -> str:
    """A value as one would type it after a flag."""
    if isinstance(value, list | tuple):
        return ",".join(map(str, value))
    return str(value).removesuffix(".0") if isinstance(value, float) else str(value)


def _split(given: Any) -> Any:
    return [part.strip() for part in given.split(",") if part.strip()] if isinstance(given, str) else given


def _one_or_many(given: Any) -> Any:
    return [given] if isinstance(given, str) else () if given is None else given


def _in_points(margin: float) -> float:
    if not 1 <= margin <= 100:
        raise ValueError("It is in points of accuracy, from 1 to 100: write 5 for five points")
    return margin


Names = Annotated[tuple[str, ...], BeforeValidator(_split)]
Texts = Annotated[tuple[str, ...], BeforeValidator(_one_or_many)]
Count = Annotated[int, Field(ge=1)]
Amount = Annotated[float, Field(gt=0, allow_inf_nan=False)]


class Settings(Record):
    model_config = ConfigDict(extra="ignore")

    suite: str = "shop"
    # fmt: off
    model: Annotated[Texts, Field(min_length=1)] = _flag(
        (DEFAULT_MODEL,), RUN, "-m --model PROVIDER/MODEL ...",
        f"The provider is {', '.join(PROVIDERS)} or reference.", also=("check", "lint"))
    modes: Annotated[Names, Field(min_length=1)] = _flag(
        ("tools", "code"), RUN, "--modes A,B",
        f"Each is set against the first. Any of: {', '.join(MODES)}. MODE:TOOLSET gives one other tools.",
        also=("check", "audit"), not_for=_LAB)
    agent: Texts = _flag(
        (), RUN, "--agent NAME=COMMAND ...",
        "Your own agent, as the modes NAME and NAME-code. Those run by default, or each NAME of several.",
        also=("check",), not_for=_LAB)
    gateway: Texts = _flag(
        (), RUN, "--gateway NAME=COMMAND ...",
        "An MCP server that stands before your tools, as the mode NAME. By default it is set against tools.",
        also=("check", "audit"), not_for=_LAB)
    user_model: str | None = _flag(
        None, RUN, "--user-model PROVIDER/MODEL",
        "A model that plays the user of each conversation, after its first turn.",
        "`turns` are sent as written", not_for=_LAB)
    toolset: str | None = _flag(
        None, RUN, "--toolset NAME",
        "For arms that name none: rows, one of the suite's `toolsets` or, for shop, endpoints or "
        "task-shaped.", "the suite's own tools", also=("check", "audit", "lint", "serve"), not_for=_LAB)
    code_format: Literal["fenced", "tool"] | None = _flag(
        None, RUN, "--code-format fenced|tool", "Code in fenced blocks, or in a run_python call.",
        "tool; fenced for local/", also=("check",))
    examples: bool | None = _flag(
        None, RUN, "--examples/--no-examples", "Show the built-in worked examples.",
        "on for local/ unless an arm is a gateway, else off", also=("check",))
    async_tools: bool = _flag(
        False, RUN, "--async-tools", "Show code `async def` stubs, whose calls it awaits and can gather.",
        also=("check", "serve"), not_for=_LAB)
    sandbox: str | None = _flag(
        None, RUN, "--sandbox NAME", "Where code runs: restricted, monty, docker or smolagents.",
        "restricted on Linux, else monty", also=("check", "audit", "serve"))
    allow: Names | None = _flag(
        None, RUN, "--allow A,B", "The tools to allow, in place of the suite's list.", "the suite's",
        also=("check", "audit", "lint", "serve"))
    forgiving: bool | None = _flag(
        None, RUN, "--forgiving/--no-forgiving", "Put arguments in NFC, then through the suite's aliases.",
        "the suite's", also=("serve",))
    tasks: Count | None = _flag(
        None, RUN, "--tasks N", "How many tasks to run.", "all of a file's, a few of a built-in suite's",
        also=("check",))
    repeats: Count = _flag(1, RUN, "--repeats K", "How often to run each task.", not_for=_LAB)
    phrasings: Annotated[Count, Field(le=len(PHRASINGS))] = _flag(
        1, RUN, "--phrasings K", f"Run in K matched wordings of the prompts, up to {len(PHRASINGS)}.",
        not_for=_LAB)
    margin: Annotated[float, AfterValidator(_in_points)] | None = _flag(
        None, RUN, "--margin POINTS", "The loss of accuracy that you would accept.", not_for=_LAB)
    until_decided: bool = _flag(
        False, RUN, "--until-decided", "Stop once the recommendation is safe, or out of reach.",
        not_for=(*_LAB, "sweep"))
    seed: Annotated[int, Field(ge=0, lt=2**31)] = _flag(
        0, RUN, "--seed S", "Fixes the built-in data, the choice of tasks, the tables' names and sampling.",
        also=("check",))
    jobs: Count | None = _flag(
        None, RUN, "-j --jobs N", "Episodes at a time.",
        f"{HOSTED_JOBS} at a hosted vendor where the tools allow it, else 1", on_resume="Episodes at a time.")
    out: Path | None = _flag(
        None, RUN, "-o --out DIR", "The run's folder. A run is never overwritten.", "a new one under runs/",
        also=("audit",))

    max_steps: Count | None = _flag(
        None, LIMITS, "--max-steps N", "Round-trips for each user turn.",
        f"{_USUAL.steps}; {EMBEDDED_LIMITS.steps} for local/", not_for=_LAB)
    max_stalls: Count | None = _flag(
        None, LIMITS, "--max-stalls N", "End an episode after N replies in a row that fail or repeat.",
        "no limit, but for the default model on a built-in suite without --tasks", not_for=_LAB)
    max_calls: Count | None = _flag(
        None, LIMITS, "--max-calls N", "Tool calls for each user turn.",
        f"{_USUAL.calls:,}; {EMBEDDED_LIMITS.calls} for local/", also=("audit", "serve"))
    max_turns: Count | None = _flag(
        None, LIMITS, "--max-turns N", "End a conversation once --user-model has had N turns.",
        f"{USUAL_TURNS}, or twice the task's `turns`", not_for=_LAB)
    max_result_bytes: Count | None = _flag(
        None, LIMITS, "--max-result-bytes N", "What the model reads of a result, from its start and its end.",
        f"{_USUAL.result_bytes:,}, or less for a small window; {EMBEDDED_LIMITS.result_bytes:,} for local/",
        also=("serve",))
    call_timeout: Amount | None = _flag(
        None, LIMITS, "--call-timeout SECONDS", "For a tool call.", as_text(_USUAL.call_seconds),
        also=("lab calls", "serve"), not_for=_LAB)
    block_timeout: Amount | None = _flag(
        None, LIMITS, "--block-timeout SECONDS", "For a block of code, less its calls.",
        as_text(_USUAL.block_seconds), also=("audit", "serve"))
    timeout: Amount | None = _flag(
        None, LIMITS, "--timeout SECONDS", "For each user turn.", as_text(_USUAL.episode_seconds))
    request_timeout: Amount = _flag(
        ModelOptions().request_seconds, LIMITS, "--request-timeout SECONDS",
        "For a request to the model, which is then sent again.", on_resume="For a request to the model.")
    max_tokens: Count | None = _flag(
        None, LIMITS, "--max-tokens N", "Stop the run once it has used this many tokens.", "no limit",
        not_for=("lab all",), on_resume="What was used so far counts.")
    max_cost: Amount | None = _flag(
        None, LIMITS, "--max-cost AMOUNT", "Stop the run at this cost. Needs a list price or --price.",
        "no limit", not_for=("lab all",), on_resume="What was spent so far counts.")

    writes: WritePolicy | None = _flag(
        None, WRITES, "--writes POLICY", "deny, dry-run, ask or allow.", "the suite's", **_IF_TOOLS_RUN)
    max_writes: Annotated[int, Field(ge=0)] | None = _flag(
        None, WRITES, "--max-writes N", "Writes an episode.",
        f"the suite's, or {WriteRules().max} a user turn and {CONVERSATION_WRITES} in all", **_IF_TOOLS_RUN)
    idempotency: bool | None = _flag(
        None, WRITES, "--idempotency/--no-idempotency", "Answer a re-sent write from the first one.",
        "the suite's, or on", **_IF_TOOLS_RUN)

    base_url: Annotated[Texts, AfterValidator(lambda urls: tuple(dict.fromkeys(filter(None, urls))))] = _flag(
        (), MODEL, "--base-url URL ...", "The model's server.", "the provider's",
        on_resume="The same model's server.", also=("check",))
    user_base_url: str | None = _flag(
        None, MODEL, "--user-base-url URL", f"The server of --user-model. Its key is {USER_KEY_VARIABLE}.",
        "the provider's, or --base-url for the same model", not_for=_LAB,
        on_resume="The same server of --user-model.")
    temperature: Annotated[float, Field(ge=0)] | None = _flag(
        None, MODEL, "--temperature T", "Where the provider takes one.", "0; none for Gemini 3")
    context_window: Count | None = _flag(
        None, MODEL, "--context-window TOKENS", "For local/, ollama/ and reference.", "depends on the model")
    max_output_tokens: Count | None = _flag(
        None, MODEL, "--max-output-tokens N", "For one reply.", "depends on the model")
    thinking: bool | None = _flag(
        None, MODEL, "--thinking/--no-thinking", "For models that can think.", "the model's; off for ollama/")
    strict_tools: bool = _flag(
        False, MODEL, "--strict-tools", "Have the provider enforce schemas.", also=("check",))
    provider_options: dict[str, Any] = _flag(
        {}, MODEL, "--option KEY=VALUE ...", "Passed to the provider and logged. VALUE is JSON or text.",
        on_resume="Only one that the log hides, such as a key.")
    price: Texts = _flag(
        (), MODEL, "--price IN,OUT ...",
        "Per million tokens: input, output and, if you like, cached and cache write. Or `list`, for the "
        "vendor's own. With several models, start it with MODEL=.", "a hosted model's list price")
    # fmt: on

    # `harness lab` sets these two, which are no flags of other commands.
    lab: Literal["schemas", "errors", "calls"] | None = None
    variants: Names | None = None

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Self:
        """Validate what a user gave. A fault is a `UsageError` that names its flag."""
        for name in given.keys() - cls.model_fields.keys():
            raise UsageError(f"Unknown setting {name!r}. {suggestion(name, cls.model_fields)}")
        try:
            return cls(**given)._with_programs_as_modes()
        except ValidationError as invalid:
            fault = invalid.errors()[0]
            flag = "--" + str(fault["loc"][0]).replace("_", "-")
            value = "that" if flag.endswith("base-url") else repr(fault["input"])
            raise UsageError(
                f"{flag} can't be {value}. {fault['msg'].removeprefix('Value error, ')}."
            ) from None

    def _with_programs_as_modes(self) -> Self:
        if not (self.agent or self.gateway) or "modes" in self.model_fields_set:
            return self
        modes = [Program.parse(text).name for text in self.agent] or ["tools"]
        modes += [f"{modes[0]}-code"] * (len(self.agent) == 1)
        modes += [Program.parse(text, "--gateway").name for text in self.gateway]
        return self.model_copy(update={"modes": tuple(modes)})

    def load_suite(self, *, need_tasks: bool = True) -> Suite:
        return load_suite(
            self.suite,
            tasks=self.tasks,
            seed=self.seed,
            toolset=self.toolset,
            need_tasks=need_tasks,
            each_template=self.until_decided,
        )

    def prices(self) -> dict[str, Price]:
        """Each model's price: from `--price`, or else the list price of whoever serves it."""
        options = {name: self.options_for(name) for name in self.model}
        bought = {
            name: Purchase(self.base_url if own.base_url else (), own.provider_options)
            for name, own in options.items()
        }
        if not (user := self.user_model) or user in bought:
            return run_prices(self.price, bought)
        # A price that names no model is the agent's alone.
        named = [text for text in self.price if text.rpartition("=")[0] == user]
        address = self.user_options().base_url
        of_the_user = run_prices(named, {user: Purchase([address] if address else [])})
        return run_prices([text for text in self.price if text not in named], bought) | of_the_user

    @property
    def agent_that_plays_the_user(self) -> str | None:
        """The `-m` that is the very model of `--user-model`, if one is."""
        if not self.user_model or self.user_base_url not in (None, *self.base_url):
            return None
        return next((name for name in self.model if _whole(name) == _whole(self.user_model)), None)

    def user_options(self) -> ModelOptions:
        """The options of `--user-model`. It gets none of the agent's sampling, nor its key elsewhere."""
        assert self.user_model
        provider = self.user_model.partition("/")[0]
        own = ModelOptions(
            base_url=self.user_base_url,
            temperature=default_temperature(self.user_model),
            seed=self.seed,
            jobs=self.jobs or (1 if provider == "local" else HOSTED_JOBS),
            request_seconds=self.request_timeout,
        )
        if same := self.agent_that_plays_the_user:
            # At another window, ollama would load the model anew for every turn.
            theirs = self.options_for(same)
            window = theirs.provider_options.get("num_ctx", theirs.context_window)
            return own.model_copy(
                update={"base_url": own.base_url or theirs.base_url, "context_window": window}
            )
        is_the_agents_server = own.base_url in self.base_url and self.providers_at_base_url == {provider}
        has_own_key = own.base_url and not is_the_agents_server
        return own.model_copy(update={"key_variable": USER_KEY_VARIABLE}) if has_own_key else own

    @property
    def providers_at_base_url(self) -> set[str]:
        return {name.partition("/")[0] for name in self.model if self.options_for(name).base_url}

    def options_for(self, model: str, server: int = 0) -> ModelOptions:
        """One model's options, at base URL number `server`, less those that only the other models take."""
        providers = {name.partition("/")[0] for name in self.model}
        unused = {
            setting
            for setting, takers in _PROVIDERS_WITH.items()
            if model.partition("/")[0] not in takers and providers & takers
        }
        given: dict[str, Any] = self.model_dump(include=set(ModelOptions.model_fields)) | {
            "jobs": self.jobs or (1 if "local" in providers else HOSTED_JOBS),
            "base_url": self.base_url[server] if self.base_url else None,
            "request_seconds": self.request_timeout,
            "needs_vendor_feature": any(
                kind.traits.vendor_feature for name in self.modes if (kind := MODES.get(split_arm(name)[0]))
            ),
            "temperature": default_temperature(model) if self.temperature is None else self.temperature,
        }
        return ModelOptions(**{name: value for name, value in given.items() if name not in unused})


def _whole(model: str) -> str:
    return DEFAULT_MODEL if model in ("local", "local/") else model


FLAGS = {
    name: one
    for name, field in Settings.model_fields.items()
    for one in field.metadata
    if isinstance(one, Flag)
}
