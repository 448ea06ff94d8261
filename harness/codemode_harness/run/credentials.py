"""What a run keeps out of its folder: the keys in its settings, and its suite's secrets."""

import os
from typing import Any

from codemode_harness.errors import UsageError
from codemode_harness.run.settings import Settings
from codemode_tasks.redaction import SHORTEST_SECRET, Redactor, shown_options, shown_url
from codemode_tasks.spec import SecretsSpec


def shown_settings(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json") | {
        "base_url": server_labels(settings),
        "provider_options": shown_options(settings.provider_options),
    }


def server_labels(settings: Settings) -> list[str]:
    return [shown_url(url) for url in settings.base_url]


def suite_redactor(secrets: SecretsSpec) -> Redactor:
    for name in secrets.env:
        if len(os.environ.get(name, "")) < SHORTEST_SECRET:
            raise UsageError(
                f"The secret {name} is unset or under {SHORTEST_SECRET} characters, so it can't be "
                f"hidden. Run `export {name}=...`, or remove it from `secrets`."
            )
    return Redactor((os.environ[name] for name in secrets.env), secrets.fields)
