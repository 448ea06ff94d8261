"""Settings as a run's folder may hold them."""

import re
from typing import Any
from urllib.parse import urlsplit

from codemode_harness.models.sampling import shown
from codemode_harness.prompts import HIDDEN
from codemode_harness.run.settings import Settings


def shown_settings(settings: Settings) -> dict[str, Any]:
    return settings.model_dump(mode="json") | {
        "base_url": server_labels(settings),
        "provider_options": shown(settings.provider_options),
    }


def server_labels(settings: Settings) -> list[str]:
    return [without_credentials(url) for url in settings.base_url]


def without_credentials(url: str) -> str:
    """Whatever is taken out leaves a mark, so that `resume` knows to ask for it."""
    try:
        parts = urlsplit(url if "://" in url else f"//{url}")
    except ValueError:
        return HIDDEN
    login, _, host = parts.netloc.rpartition("@")
    bare = parts._replace(
        netloc=f"{HIDDEN}@{host}" if login else host,
        # Some gateways take their key as a part of the path.
        path=re.sub(r"[^/]{20,}", HIDDEN, parts.path),
        query=parts.query and HIDDEN,
        fragment="",
    )
    return bare.geturl().removeprefix("//")
