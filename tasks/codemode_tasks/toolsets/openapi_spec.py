"""Read an OpenAPI file."""

import json
import re
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path
from typing import Any

import yaml

from codemode_tasks.data.user_file import read_text
from codemode_tasks.errors import SuiteError

MAX_SPEC_BYTES = 20_000_000


class _Loader(yaml.SafeLoader):
    """OpenAPI is YAML 1.2, in which NO, on, 010 and 12:30 stay texts."""

    yaml_implicit_resolvers = {}  # noqa: RUF012


for _kind, _form in {
    "null": "~|null|Null|NULL|",
    "bool": "true|True|TRUE|false|False|FALSE",
    "int": r"[-+]?(0|[1-9]\d*)",
    "float": r"[-+]?((0|[1-9]\d*)(\.\d*)?|\.\d+)([eE][-+]?\d+)?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_kind}", re.compile(f"({_form})$"), None)


def read_spec(path: Path, *, headers: Collection[str], query: Collection[str]) -> dict[str, Any]:
    """Without the parameters that the suite supplies, which are no business of the model's."""
    text = read_text(path, MAX_SPEC_BYTES)
    try:
        parsed = json.loads(text) if text.lstrip().startswith("{") else yaml.load(text, _Loader)
        # Statuses that were written as numbers become the texts that JSON would hold.
        spec = json.loads(json.dumps(parsed, default=str))
    except (ValueError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise SuiteError(
            f"{path.name} can't be read: {' '.join(str(error).split())[:300]}. Mend it."
        ) from None
    if not isinstance(spec, dict) or not str(spec.get("openapi")).startswith("3"):
        raise SuiteError(f"{path.name} isn't an OpenAPI 3 spec. If it is Swagger 2, convert it first.")
    supplied = {("header", name.lower()) for name in headers} | {("query", name.lower()) for name in query}
    with suppress(AttributeError, TypeError):  # The library names the faults of a spec of another shape.
        _drop_parameters(spec, supplied)
    return spec


def _drop_parameters(spec: dict[str, Any], supplied: Collection[tuple[str, str]]) -> None:
    shared = spec.get("components", {}).get("parameters", {})

    def is_supplied(parameter: dict[str, Any]) -> bool:
        parameter = shared.get(parameter.get("$ref", "").rpartition("/")[2], parameter)
        return (parameter.get("in"), str(parameter.get("name")).lower()) in supplied

    for path in spec.get("paths", {}).values():
        for holder in (path, *path.values()):
            if isinstance(holder, dict) and "parameters" in holder:
                holder["parameters"] = [one for one in holder["parameters"] if not is_supplied(one)]
