"""Describe the installed version's public surface as a set of short lines.

To pin a release, run this file at its commit, and save what it prints as VERSION/surface.txt.
"""

import inspect
import sys
from typing import get_args

import typer

import codemode_harness
import codemode_sandbox
from codemode_harness.cli.commands import COMMANDS, build_app
from codemode_tasks.suites.spec import SuiteSpec


def flags(command, path):
    for name, child in getattr(command, "commands", {}).items():
        yield from flags(child, f"{path} {name}")
    positional = [one for one in command.params if one.param_type_name == "argument"]
    yield f"command {path}"
    yield from (f"argument {path} #{place}" for place in range(1, len(positional) + 1))
    for option in (one for one in command.params if one not in positional):
        takes = "switch" if option.is_flag else "values" if option.multiple else "value"
        for spelling in (*option.opts, *option.secondary_opts):
            yield f"flag {path} {spelling} {takes}"
            if option.multiple:  # A flag that may be repeated still takes one value.
                yield f"flag {path} {spelling} value"


def signature(name, function):
    for place, one in enumerate(inspect.signature(function).parameters.values()):
        position = f" #{place}" if one.kind is one.POSITIONAL_OR_KEYWORD else ""
        yield f"parameter {name} {one.name}{position}"
        if one.default is not one.empty:
            yield f"optional {name} {one.name}"


def names(package):
    for name in package.__all__:
        whole, value = f"{package.__name__}.{name}", getattr(package, name)
        yield f"name {whole}"
        if inspect.isfunction(value):
            yield from signature(whole, value)
        elif inspect.isclass(value) and value.__module__.startswith("codemode"):
            for member in [*vars(value), *inspect.get_annotations(value)]:
                if not member.startswith(("_", "model_")):
                    yield f"name {whole}.{member}"
            for member, method in vars(value).items():
                if inspect.isfunction(method) and (member == "__init__" or not member.startswith("_")):
                    yield from signature(f"{whole}.{member}", method)
        else:
            members = value if isinstance(value, tuple) else get_args(value)
            yield from (f"member {whole} {one}" for one in members if isinstance(one, str))


def keys(schema, definitions, path):
    """A list's items and a union's branches are described under the path of the whole."""
    schema = definitions[schema["$ref"].rpartition("/")[2]] if "$ref" in schema else schema
    yield from (f"{path} = {value}" for value in schema.get("enum", ()))
    for name, child in schema.get("properties", {}).items():
        yield f"{path}.{name}"
        yield from keys(child, definitions, f"{path}.{name}")
    inner = [schema.get("items"), schema.get("additionalProperties")]
    for child in (*inner, *schema.get("anyOf", ()), *schema.get("oneOf", ())):
        if isinstance(child, dict):
            yield from keys(child, definitions, path)


def json_keys(value, path=""):
    """The path of every key in a printed result."""
    if isinstance(value, dict):
        for name, item in value.items():
            yield f"{path}.{name}"
            yield from json_keys(item, f"{path}.{name}")
    elif isinstance(value, list):
        for item in value:
            yield from json_keys(item, path)


def surface():
    lines = {*names(codemode_harness), *names(codemode_sandbox)}
    for name in COMMANDS:
        lines.update(flags(typer.main.get_command(build_app(name)).commands[name], name))
    for label, model in (("suite", SuiteSpec), ("summary", codemode_harness.Summary)):
        schema = model.model_json_schema()
        lines.update(keys(schema, schema["$defs"], f"key {label}"))
    return lines


if __name__ == "__main__":
    sys.stdout.writelines(f"{line}\n" for line in sorted(surface()))
