"""Both renderings say what the schema says, for seeded schemas of every form."""

import inspect
import json
import re
from collections import Counter
from dataclasses import replace
from random import Random

import pytest
from jsonschema import Draft202012Validator

from codemode_harness.runtime.schema import definition, parameter_order, rename, stubs
from codemode_tasks.tool import Tool
from harness.runtime.schema.evaluated import accepts, evaluate
from harness.runtime.schema.random_schemas import Schemas, near_value

SEEDS = range(80)


def cases(*, exact):
    for seed in SEEDS:
        random = Random(seed)
        schemas = Schemas(random, exact=exact)
        parameters, returns = schemas.root(arguments=True), schemas.root(arguments=False)
        [renamed] = rename([Tool(name="tool", description="", parameters=parameters, returns=returns)])
        yield seed, random, renamed


def stub_takes(function, arguments, namespace):
    try:
        inspect.signature(function).bind(**arguments)
    except TypeError:
        return False
    return all(accepts(function.__annotations__[name], value, namespace) for name, value in arguments.items())


@pytest.mark.parametrize("exact", [True, False], ids=["types say it all", "types say a part"])
@pytest.mark.slow
def test_the_stub_and_the_definition_accept_what_the_schema_does(exact):
    verdicts = Counter()
    for seed, random, renamed in cases(exact=exact):
        source, text = renamed.source, stubs([renamed.tool])
        namespace = evaluate(text)
        function = namespace["tool"]
        assert list(inspect.signature(function).parameters) == parameter_order(renamed.tool)
        shown_names = {old: new for new, old in renamed.source_parameters.items()}
        for_python = Draft202012Validator(renamed.tool.parameters)
        listed = Draft202012Validator(definition(renamed.tool).parameters)
        listed_names = getattr(renamed.tool, "listed_parameters", {})
        for _ in range(12):
            result = near_value(random, source.returns, source.returns)
            valid = Draft202012Validator(source.returns).is_valid(result)
            typed = accepts(function.__annotations__["return"], result, namespace)
            assert typed == valid or (typed and not exact), (seed, result, text)
            verdicts["result", valid] += 1

            given = near_value(random, source.parameters, source.parameters)
            if not isinstance(given, dict):
                continue
            arguments = {shown_names.get(name, name): value for name, value in given.items()}
            assert renamed.restore(arguments) == given
            valid = Draft202012Validator(source.parameters).is_valid(given)
            as_listed = {listed_names.get(name, name): value for name, value in arguments.items()}
            assert for_python.is_valid(arguments) == listed.is_valid(as_listed) == valid, (seed, given)
            typed = stub_takes(function, arguments, namespace)
            assert typed == valid or (typed and not exact), (seed, arguments, text)
            verdicts["arguments", valid] += 1
    assert len(verdicts) == 4 and min(verdicts.values()) > len(SEEDS)


def marks(text):
    return set(re.findall(r"77\d{4}", text))


def marks_in_use(schema, root, seen):
    """Read from the source, apart from the code under test."""
    text = json.dumps({key: value for key, value in schema.items() if key not in ("$defs", "definitions")})
    found = marks(text)
    for home, name in set(re.findall(r'"#/([^/"]+)/([^"]+)"', text)) - seen:
        seen.add((home, name))
        found |= marks_in_use(root[home][name.replace("~1", "/").replace("%20", " ")], root, seen)
    return found


@pytest.mark.slow
def test_both_renderings_show_every_description_limit_and_default():
    total = 0
    for seed, _, renamed in cases(exact=False):
        schemas = renamed.source.parameters, renamed.source.returns
        expected = set().union(*(marks_in_use(schema, schema, set()) for schema in schemas))
        assert marks(stubs([renamed.tool])) == expected, seed
        of_arguments = marks_in_use(schemas[0], schemas[0], set())
        assert marks(definition(renamed.tool).model_dump_json()) >= of_arguments, seed
        total += len(expected)
    assert total > 3 * len(SEEDS)


@pytest.mark.slow
def test_many_tools_keep_their_own_types_in_one_text():
    all_cases = list(cases(exact=True))[:40]
    tools = [replace(renamed.tool, name=f"tool_{seed}") for seed, _, renamed in all_cases]
    namespace = evaluate(stubs(tools))
    for tool, (seed, random, _) in zip(tools, all_cases, strict=True):
        for _ in range(8):
            result = near_value(random, tool.returns, tool.returns)
            typed = accepts(namespace[tool.name].__annotations__["return"], result, namespace)
            assert typed == Draft202012Validator(tool.returns).is_valid(result), seed
