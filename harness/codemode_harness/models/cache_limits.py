"""The shortest prefix that a model's vendor will cache, by the vendors' guides to prompt caching."""

import re

_USUAL = 1024
_BY_NAME = {
    r"claude-(opus-4[.-][56]|haiku-4[.-]5)\b|gemini-.*pro": 4096,
    r"claude-(opus-4[.-]7|3([.-]5)?-haiku)\b": 2048,
    r"claude-(opus|fable|mythos)-5\b": 512,
}


def least_cached_tokens(model: str) -> int:
    return next((tokens for name, tokens in _BY_NAME.items() if re.search(name, model.lower())), _USUAL)
