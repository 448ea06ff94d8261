"""What a run keeps out of its folder: the keys in its settings, and every secret that it holds."""

import json
import os
from collections.abc import Iterable
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.models.transport import vendors_keys
from codemode_harness.run.settings import Settings
from codemode_tasks.redaction import (
    SHORTEST_SECRET,
    Redactor,
    credentials_in,
    credentials_in_environment,
    credentials_in_url,
    shown_options,
    shown_url,
)
from codemode_tasks.suites.sources import source_credentials
from codemode_tasks.suites.suite import Suite


def shown_settings(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json") | {
        "base_url": server_labels(settings),
        "user_base_url": settings.user_base_url and shown_url(settings.user_base_url),
        "provider_options": shown_options(settings.provider_options),
    }


def server_labels(settings: Settings) -> list[str]:
    return [shown_url(url) for url in settings.base_url]


def run_redactor(settings: Settings, suite: Suite) -> Redactor:
    """The redactor for all that the model, its code and the log get."""
    # Python tools, hooks, outside agents and gateways inherit the environment, and may give any of it back.
    is_outside = any(one.toolset.outside_state for one in (suite, suite.origin or suite))
    is_inherited = is_outside or settings.agent or settings.gateway
    inherited = credentials_in_environment() if is_inherited or suite.spec.toolsets else []
    return held_secrets(settings, suite, inherited)


def held_secrets(settings: Settings, suite: Suite, more: Iterable[str] = ()) -> Redactor:
    """The suite's declared secrets, the credentials of its sources, and the keys to models."""
    own = suite.origin or suite
    for name in (declared := own.spec.secrets).env:
        if len(os.environ.get(name, "")) < SHORTEST_SECRET:
            raise UsageError(
                f"The secret {name} is unset or under {SHORTEST_SECRET} characters, so it can't be "
                f"hidden. Run `export {name}=...`, or remove it from `secrets`."
            )
    credentials = [
        *vendors_keys(),
        *(key for url in settings.base_url for key in credentials_in_url(url)),
        *(credentials_in_url(settings.user_base_url) if settings.user_base_url else ()),
        *credentials_in({"": json.dumps(settings.provider_options, default=str)}, by_looks=False),
        *source_credentials(own.spec, own.folder),
        *more,
    ]
    return Redactor((os.environ[name] for name in declared.env), declared.fields, credentials)
