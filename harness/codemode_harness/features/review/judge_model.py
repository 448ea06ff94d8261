"""The model that judges: where it is served, which key it may use, and what it costs."""

from dataclasses import dataclass
from typing import Self

from codemode_harness.errors import UsageError
from codemode_harness.log.format import Header
from codemode_harness.models import check_model
from codemode_harness.models.hosted.vendors import OPENAI, VENDORS
from codemode_harness.models.prices import Price
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.providers import split_spec
from codemode_harness.modes.reference import REFERENCE
from codemode_harness.run.defaults import wanted_jobs
from codemode_harness.run.settings import Settings
from codemode_tasks.redaction import shown_url

KEY_VARIABLE = "JUDGE_MODEL_API_KEY"


@dataclass(frozen=True)
class JudgeModel:
    name: str
    options: ModelOptions
    price: Price | None

    @classmethod
    def named(cls, name: str, base_url: str | None, header: Header) -> Self:
        """The judge, checked as far as that takes no connection. It takes none of the run's settings."""
        if name == REFERENCE:
            raise UsageError("`reference` is a script, and can't judge. Write --judge PROVIDER/MODEL.")
        settings = Settings.parse({"model": name, "base_url": base_url})
        try:
            own_key = KEY_VARIABLE if _needs_its_own_key(split_spec(name)[0], base_url, header) else None
            changes = {"jobs": wanted_jobs(settings), "key_variable": own_key}
            check_model(name, options := settings.options_for(name).model_copy(update=changes))
        except UsageError as error:
            raise UsageError(str(error).replace(" -m ", " --judge ")) from None
        return cls(name, options, settings.prices().get(name))

    @property
    def place(self) -> str:
        """Where the requests go, for a sentence."""
        provider = split_spec(self.name)[0]
        if vendor := OPENAI if provider == "openai" else VENDORS.get(provider):
            return f"at {vendor.endpoint(self.options.base_url).origin}"
        if provider == "local":
            return "on this machine"
        return f"at {shown_url(self.options.base_url)}" if self.options.base_url else "at your ollama server"


def _needs_its_own_key(provider: str, base_url: str | None, header: Header) -> bool:
    """Whether the provider's usual key may belong to another address than the judge's."""
    family = provider.removesuffix("-responses")
    shares_a_key = any(
        arm.model.name.partition("/")[0].removesuffix("-responses") == family for arm in header.arms
    )
    logged = header.settings.get("base_url") or []
    of_the_run = ([logged] if isinstance(logged, str) else logged) if shares_a_key else []
    if base_url:
        return shown_url(base_url).rstrip("/") not in [url.rstrip("/") for url in of_the_run]
    return bool(of_the_run)
