"""Check the tools that a suite offers, and count their tokens. No tool is called."""

import json
import re
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from codemode_harness.episode.suite_tools import fitted, suite_catalog
from codemode_harness.errors import UsageError
from codemode_harness.features.lint.arguments import (
    action_switch,
    free_form,
    free_string,
    identity_argument,
    many_optional,
)
from codemode_harness.features.lint.choosing import no_when_not, opaque_name, overlap
from codemode_harness.features.lint.effects import no_dry_run, unbounded_list
from codemode_harness.features.lint.subject import Subject, names_in
from codemode_harness.models.protocol import ModelOptions
from codemode_harness.models.providers import PROVIDERS, check_model
from codemode_harness.modes.reference import TOKENIZER, TokenCounter, load_token_counter
from codemode_harness.records import Record
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.catalog import Catalog, Entry
from codemode_harness.runtime.schema import definition, stubs
from codemode_harness.runtime.schema.schemas import alternatives, subschemas
from codemode_tasks.errors import suggestion
from codemode_tasks.suites.spec import SuiteSpec
from codemode_tasks.tool import Tool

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


Rule = Callable[[Subject, Sequence[Subject]], Iterator[str]]
"""From a tool and the others beside it to messages, each of which names a fix."""

DROPPED_KEYWORD = "dropped-keyword"


def _alone(check: Callable[[Subject], Iterator[str]]) -> Rule:
    return lambda tool, _: check(tool)


# What matters most comes first: harm that a call can do, then wrong calls, then waste, then polish.
RULES: dict[str, Rule] = {
    "identity-argument": _alone(identity_argument),
    DROPPED_KEYWORD: _alone(dropped_keyword),
    "free-form-params": _alone(free_form),
    "action-switch": _alone(action_switch),
    "overlap": overlap,
    "opaque-name": _alone(opaque_name),
    "free-string": free_string,
    "unbounded-list": _alone(unbounded_list),
    "many-optional": _alone(many_optional),
    "no-dry-run": no_dry_run,
    "no-when-not": no_when_not,
}


class Finding(Record):
    rule: str
    tool: str
    message: str


class Tokens(Record):
    tool_list: int | None
    stub: int | None


class Lint(Record):
    format: int = 1
    suite: str
    findings: list[Finding]
    ignored: list[Finding]
    tokenizer: str | None
    tokens: dict[str, Tokens]
    total_tokens: Tokens
    notes: list[str]


async def run_lint(settings: Settings, ignore: Sequence[str] = ()) -> Lint:
    on_ollama = any([drops_keywords(model) for model in settings.model])  # noqa: C419 (each name is checked)
    suite = settings.load_suite(need_tasks=False)
    async with suite.toolset:
        suite = fitted(suite)
        catalog = suite_catalog(suite.toolset.tools, suite.spec, settings.allow)
    # With no allowlist, runs leave out the tools that write. Users still ship them, so they are checked.
    has_allowlist = settings.allow is not None or suite.spec.allow is not None
    entries = [*catalog.allowed.values(), *(() if has_allowlist else catalog.withheld.values())]
    faults = [entry.renamed.source.fault for entry in entries if entry.renamed.source.fault]
    entries = [entry for entry in entries if not entry.renamed.source.fault]
    if not entries:
        raise UsageError("No tool is allowed, so there is nothing to check. Name some with --allow A,B.")
    tools = [_subject(entry, suite.spec) for entry in entries]
    silenced = {_silenced(text, [tool.name for tool in suite.toolset.tools]) for text in ignore}

    found = [one for one in _findings(tools) if on_ollama or one.rule != DROPPED_KEYWORD]
    ignored = [one for one in found if silenced & {(one.rule, ""), (one.rule, one.tool)}]
    count = load_token_counter()
    return Lint(
        suite=suite.name,
        findings=[one for one in found if one not in ignored],
        ignored=ignored,
        tokenizer=TOKENIZER if count else None,
        tokens={entry.source_name: _tokens([entry.tool], count) for entry in entries},
        total_tokens=_tokens([entry.tool for entry in entries], count),
        notes=[
            *(f"Not checked: {fault}" for fault in faults),
            *_notes(catalog, has_allowlist=has_allowlist, on_ollama=on_ollama, counted=bool(count)),
        ],
    )


def _subject(entry: Entry, spec: SuiteSpec) -> Subject:
    origin, is_declared = entry.renamed.source.origin, entry.source_name in (*spec.writes.tools, *spec.reads)
    by_hint = origin is not None and origin.kind == "mcp" and not is_declared
    return Subject(entry.renamed.source, annotated=by_hint)


def _findings(tools: Sequence[Subject]) -> Iterator[Finding]:
    for rule, check in RULES.items():
        for tool in tools:
            others = [other for other in tools if other is not tool]
            yield from (Finding(rule=rule, tool=tool.name, message=text) for text in check(tool, others))


def _silenced(text: str, tools: Sequence[str]) -> tuple[str, str]:
    rule, colon, tool = text.partition(":")
    if rule not in RULES:
        raise UsageError(f"--ignore names the unknown rule {rule!r}. {suggestion(rule, RULES)}")
    if colon and tool not in tools:
        raise UsageError(f"--ignore names the unknown tool {tool!r}. {suggestion(tool, tools)}")
    return rule, tool


def _tokens(tools: Sequence[Tool], count: TokenCounter | None) -> Tokens:
    """As `reference` counts them: each definition as compact JSON, and the stubs as one text."""
    if count is None:
        return Tokens(tool_list=None, stub=None)
    listed = (definition(tool).model_dump() for tool in tools)
    return Tokens(
        tool_list=sum(count(json.dumps(one, ensure_ascii=False, separators=(",", ":"))) for one in listed),
        stub=count(stubs(tools)),
    )


def _notes(catalog: Catalog, *, has_allowlist: bool, on_ollama: bool, counted: bool) -> Iterator[str]:
    if names := ", ".join(entry.source_name for entry in catalog.withheld.values()):
        if has_allowlist:
            yield f"Not checked, because they aren't allowed: {names}."
        else:
            yield f"Checked and counted, though runs leave them out because they may write: {names}."
    if not on_ollama:
        yield f"{DROPPED_KEYWORD} wasn't checked: only ollama is known to drop any. Pass -m ollama/NAME."
    if not counted:
        yield f"The tokenizer of {TOKENIZER} couldn't be fetched, so tokens are unknown."
