"""What a run can be told. The command's flags and the library's keywords are these fields."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, ConfigDict, Field, ValidationError

from codemode_harness.errors import UsageError
from codemode_harness.models import DEFAULT_MODEL
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.prompts import PHRASINGS
from codemode_harness.records import Record
from codemode_tasks.errors import suggestion
from codemode_tasks.loading import load_requests, load_suite
from codemode_tasks.suite import Suite
from codemode_tasks.tool import WritePolicy

_ONLY_FOR = {
    "base_url": {"ollama", "openai", "anthropic"},
    "context_window": {"local", "ollama", "reference"},
}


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
    model: Texts = Field(default=(DEFAULT_MODEL,), min_length=1)
    modes: Names = Field(default=("tools", "code"), min_length=1)
    code_format: Literal["fenced", "tool"] = "fenced"
    toolset: Literal["handles", "endpoints", "task-shaped"] = "handles"
    sandbox: str | None = None
    allow: Names | None = None
    forgiving: bool | None = None
    tasks: Count | None = None
    repeats: Count = 1
    phrasings: int = Field(default=1, ge=1, le=len(PHRASINGS))
    margin: Annotated[float, AfterValidator(_in_points)] | None = None
    seed: int = Field(default=0, ge=0, lt=2**31)
    jobs: Count = 1
    out: Path | None = None

    max_steps: Count | None = None
    max_stalls: Count | None = None
    max_calls: Count | None = None
    max_result_bytes: Count = 16_000
    call_timeout: Amount = 30
    block_timeout: Amount = 10
    timeout: Amount = 900
    request_timeout: Amount = 600
    max_tokens: Count | None = None
    max_cost: Amount | None = None
    price: Texts = ()

    writes: WritePolicy | None = None
    max_writes: Annotated[int, Field(ge=0)] | None = None
    idempotency: bool | None = None

    base_url: Annotated[Texts, AfterValidator(lambda urls: tuple(dict.fromkeys(filter(None, urls))))] = ()
    temperature: Annotated[float, Field(ge=0)] | None = 0.0
    context_window: Count | None = None
    max_output_tokens: Count | None = None
    thinking: bool | None = None
    strict_tools: bool = False
    provider_options: dict[str, Any] = {}

    lab: Literal["schemas", "errors", "calls"] | None = None
    variants: Names | None = None

    @classmethod
    def parse(cls, given: dict[str, Any]) -> Self:
        for name in given.keys() - cls.model_fields.keys():
            raise UsageError(f"Unknown setting {name!r}. {suggestion(name, cls.model_fields)}")
        try:
            return cls(**given)
        except ValidationError as invalid:
            fault = invalid.errors()[0]
            flag = "--" + str(fault["loc"][0]).replace("_", "-")
            value = "that" if flag == "--base-url" else repr(fault["input"])
            raise UsageError(
                f"{flag} can't be {value}. {fault['msg'].removeprefix('Value error, ')}."
            ) from None

    def load_suite(self, *, need_tasks: bool = True) -> Suite:
        if self.lab:
            return load_requests(self.suite, count=self.tasks, seed=self.seed)
        return load_suite(
            self.suite, tasks=self.tasks, seed=self.seed, toolset=self.toolset, need_tasks=need_tasks
        )

    def options_for(self, model: str, server: int = 0) -> ModelOptions:
        """Among several models, a setting goes to those whose provider has it. `server` picks a base URL."""
        providers = {name.partition("/")[0] for name in self.model}
        unused = {
            setting
            for setting, takers in _ONLY_FOR.items()
            if model.partition("/")[0] not in takers and providers & takers
        }
        given: dict[str, Any] = self.model_dump(include=set(ModelOptions.model_fields)) | {
            "base_url": self.base_url[server] if self.base_url else None,
            "request_seconds": self.request_timeout,
        }
        return ModelOptions(**{name: value for name, value in given.items() if name not in unused})
