"""Check the tools that a suite offers, and count their tokens. No tool is called."""

import json
from collections.abc import Iterator, Sequence

from codemode_harness.episode.suite_tools import fitted, suite_catalog
from codemode_harness.errors import UsageError
from codemode_harness.gate.catalog import Catalog, Entry
from codemode_harness.lint.rules import DROPPED_KEYWORD, RULES
from codemode_harness.lint.servers import drops_keywords
from codemode_harness.lint.subject import Subject
from codemode_harness.modes.reference import TOKENIZER, TokenCounter, load_token_counter
from codemode_harness.records import Record
from codemode_harness.run.settings import Settings
from codemode_harness.schema import definition, stubs
from codemode_tasks.errors import suggestion
from codemode_tasks.spec import SuiteSpec
from codemode_tasks.tool import Tool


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
