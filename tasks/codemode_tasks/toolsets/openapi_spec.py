"""Read an OpenAPI file."""

import json
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import yaml

from codemode_tasks.data.user_file import read_text
from codemode_tasks.errors import SuiteError
from codemode_tasks.tool import Tool, unusable

MAX_SPEC_BYTES = 20_000_000
_METHODS = ("get", "put", "post", "delete", "options", "head", "patch", "trace", "query")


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


@dataclass(frozen=True)
class Spec:
    document: dict[str, Any]
    """In a version that the library reads."""
    later_version: str = ""
    """The file's own version, if that is later."""
    unusable: list[Tool] = field(default_factory=list)
    """The operations that need the later version."""


def read_spec(path: Path, *, headers: Collection[str], query: Collection[str]) -> Spec:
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
    version = re.match(r"3(?:\.(\d+)|$)[\d.]*", str(spec.get("openapi"))) if isinstance(spec, dict) else None
    if not version:
        raise SuiteError(f"{path.name} isn't an OpenAPI 3 spec. If it is Swagger 2, convert it first.")
    supplied = {("header", name.lower()) for name in headers} | {("query", name.lower()) for name in query}
    minor = int(version[1] or 0)
    spec["openapi"] = "3.1.0" if minor else "3.0.3"  # The library knows each release by its whole number.
    read = Spec(spec, version[0] if minor > 1 else "")
    with suppress(AttributeError, TypeError):  # The library names the faults of a spec of another shape.
        _drop_parameters(spec, supplied)
        if read.later_version:
            read.unusable.extend(_lower_to_3_1(spec, read.later_version))
    return read


def _lower_to_3_1(spec: dict[str, Any], version: str) -> Iterator[Tool]:
    """Rewrites what 3.1 says in another way, and takes out the operations that it can't express."""
    components = spec.get("components", {})
    holders = [*components.get("requestBodies", {}).values(), *components.get("responses", {}).values()]
    shared = components.get("parameters", {})
    whole_queries = {name for name, one in shared.items() if one.get("in") == "querystring"}
    for place, path in spec.get("paths", {}).items():
        operations = {method: path.pop(method) for method in _METHODS if method in path}
        for method, operation in (operations | path.pop("additionalOperations", {})).items():
            takes_a_whole_query = any(
                one.get("in") == "querystring" or one.get("$ref", "").rpartition("/")[2] in whole_queries
                for one in (*path.get("parameters", ()), *operation.get("parameters", ()))
            )
            if method in operations and method != "query" and not takes_a_whole_query:
                path[method] = operation
                holders += [operation.get("requestBody", {}), *operation.get("responses", {}).values()]
                continue
            name = operation.get("operationId") or f"{method.upper()} {place}"
            needs = "a `querystring` parameter" if takes_a_whole_query else f"the method {method.upper()}"
            fault = f"{name} has {needs}, which is new in OpenAPI {version} and isn't supported."
            yield replace(unusable(name, fault), writes=method != "get")
        path["parameters"] = [one for one in path.get("parameters", ()) if one.get("in") != "querystring"]
    for name in whole_queries:
        del shared[name]
    for holder in filter(lambda one: one and isinstance(one, dict) and "$ref" not in one, holders):
        holder.setdefault("description", holder.get("summary", ""))
        for kind, media in holder.get("content", {}).items():
            if "$ref" in media:
                holder["content"][kind] = components.get("mediaTypes", {}).get(
                    media["$ref"].rpartition("/")[2]
                )


def _drop_parameters(spec: dict[str, Any], supplied: Collection[tuple[str, str]]) -> None:
    shared = spec.get("components", {}).get("parameters", {})

    def is_supplied(parameter: dict[str, Any]) -> bool:
        parameter = shared.get(parameter.get("$ref", "").rpartition("/")[2], parameter)
        return (parameter.get("in"), str(parameter.get("name")).lower()) in supplied

    for path in spec.get("paths", {}).values():
        for holder in (path, *path.values()):
            if isinstance(holder, dict) and "parameters" in holder:
                holder["parameters"] = [one for one in holder["parameters"] if not is_supplied(one)]
