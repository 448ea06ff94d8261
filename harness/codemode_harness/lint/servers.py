"""Schema keywords that a model's server throws away."""

import json
import re
from collections.abc import Iterator
from typing import Any

from codemode_harness.lint.subject import Subject, names_in
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.providers import PROVIDERS, check_model
from codemode_harness.schema.walk import alternatives, subschemas

_STRUCTURE = {"$ref": "inline it", "oneOf": "use anyOf", "allOf": "merge it", "const": "use an enum of one"}
_CONSTRAINTS = {
    *("default", "format", "pattern", "minimum", "maximum", "exclusiveMinimum", "exclusiveMaximum"),
    *("multipleOf", "minLength", "maxLength", "minItems", "maxItems", "uniqueItems", "examples"),
}
_FORMAT_IN_WORDS = re.compile(r"YYYY|ISO[ -]?8601|RFC ?3339|\bURL\b|\be\.g\.", re.IGNORECASE)


def drops_keywords(model: str) -> bool:
    provider, _, name = model.partition("/")
    # check_model would ask for a key and an SDK, so it is called only to explain a malformed name.
    if model != "reference" and not (provider in PROVIDERS and name.strip()):
        check_model(model, ModelOptions())
    return provider == "ollama"


def dropped_keyword(tool: Subject) -> Iterator[str]:
    used = {keyword for node in subschemas(tool.tool.parameters) for keyword in node}
    lost = [f"{keyword} ({fix})" for keyword, fix in _STRUCTURE.items() if keyword in used]
    if lost:
        yield f"ollama drops {', '.join(lost)}. The harness rewrites these; your own client must too."
    # ollama passes an array's `items` on whole.
    for parameter in (one for one in tool.parameters if "[]" not in one.path):
        sentences = re.split(r"(?<=\.)\s", tool.tool.description)
        name = parameter.path.rpartition(".")[2]
        said = " ".join([parameter.description, *(one for one in sentences if name in names_in(one))])
        unsaid = dict.fromkeys(
            keyword
            for node in alternatives(parameter.schema)
            for keyword, value in node.items()
            if keyword in _CONSTRAINTS and not _is_said(keyword, value, said)
        )
        if unsaid:
            yield (
                f"ollama drops {', '.join(unsaid)} from `{parameter.path}`. Say the same in its description: "
                "the harness does that for you, and your own client may not."
            )


def _is_said(keyword: str, value: Any, said: str) -> bool:
    if value is None or value is False or value in ("", [], {}):
        return True  # A model assumes an empty or false value anyway, so dropping it loses nothing.
    if keyword in ("format", "pattern") and _FORMAT_IN_WORDS.search(said):
        return True
    if keyword == "examples" and isinstance(value, list):
        return any(_is_said("example", one, said) for one in value)
    text = value if isinstance(value, str) else json.dumps(value).removesuffix(".0")
    return re.search(rf"(?<![\w.]){re.escape(text)}(?!\w|\.\d)", said, re.IGNORECASE) is not None
