"""Keep a suite's declared secrets out of results and logs."""

import json
import os
from collections.abc import Iterable
from typing import Any, Self

from pydantic_core import to_json

from codemode_harness import prompts
from codemode_harness.errors import UsageError
from codemode_tasks.spec import SecretsSpec

SHORTEST_SECRET = 6
"""Replacing a shorter text wherever it occurs would garble innocent results."""


class Redactor:
    def __init__(self, values: Iterable[str] = (), fields: Iterable[str] = ()) -> None:
        self._values = set(values)
        self._fields = {field.casefold() for field in fields}

    @classmethod
    def declared(cls, secrets: SecretsSpec) -> Self:
        for name in secrets.env:
            if len(os.environ.get(name, "")) < SHORTEST_SECRET:
                raise UsageError(
                    f"The secret {name} is unset or under {SHORTEST_SECRET} characters, so it can't be "
                    f"hidden. Run `export {name}=...`, or remove it from `secrets`."
                )
        return cls((os.environ[name] for name in secrets.env), secrets.fields)

    def fresh(self) -> "Redactor":
        """A copy for one episode, since it learns the values of the fields that it hides."""
        return Redactor(self._values, self._fields)

    def clean(self, value: Any) -> Any:
        return self.without_values(self._without_fields(value) if self._fields else value)

    def occurs_in(self, encoded: bytes) -> bool:
        """Whether a secret stands anywhere in this JSON."""
        return any(to_json(secret)[1:-1] in encoded for secret in self._values)

    def without_values(self, value: Any) -> Any:
        if not self._values:
            return value
        if isinstance(value, dict):
            return {self.without_values(key): self.without_values(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.without_values(item) for item in value]
        if isinstance(value, str):
            for secret in sorted((secret for secret in self._values if secret in value), key=len)[::-1]:
                value = value.replace(secret, prompts.HIDDEN)
        return prompts.HIDDEN if type(value) is int and str(value) in self._values else value

    def _without_fields(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {
                key: self._hide(item) if key.casefold() in self._fields else self._without_fields(item)
                for key, item in value.items()
            }
        if isinstance(value, list):
            return [self._without_fields(item) for item in value]
        if isinstance(value, str) and value.lstrip().startswith(("{", "[")):
            # Many tools return their JSON as text.
            try:
                parsed = json.loads(value)
            except (ValueError, RecursionError):
                return value
            cleaned = self._without_fields(parsed)
            return value if cleaned == parsed else json.dumps(cleaned, ensure_ascii=False)
        return value

    def _hide(self, value: Any) -> str:
        if isinstance(value, str) and len(value) >= SHORTEST_SECRET:
            self._values.add(value)
        return prompts.HIDDEN
