"""Why each tool counts as reading or writing, and what a call of it will do."""

from collections.abc import Iterator

from codemode_harness.gate.catalog import Entry
from codemode_harness.gate.gate import Rules
from codemode_tasks.spec import SuiteSpec


def is_unlabelled(entry: Entry, spec: SuiteSpec) -> bool:
    """It counts as writing only because its server says nothing."""
    origin = entry.renamed.source.origin
    is_silent = origin is not None and origin.kind == "mcp" and not origin.label
    return is_silent and entry.tool.writes and entry.source_name not in spec.writes.tools


def known_by(entry: Entry, spec: SuiteSpec) -> str:
    origin = entry.renamed.source.origin
    if entry.source_name in spec.reads:
        return "`reads`"
    if entry.source_name in spec.writes.tools:
        return "`writes`"
    return "built in" if origin is None else origin.label or "no label"


def effect(entry: Entry, rules: Rules) -> str:
    if fault := entry.renamed.source.fault:
        return f"It is left out, and can't be used. {fault}"
    if entry.tool.name not in rules.catalog.allowed:
        return "It is left out."
    if not entry.tool.writes:
        return "It runs every time."
    cap = f"as one of at most {rules.writes.max} writes"
    retry = " A retry is replayed." if rules.writes.idempotent else ""
    return {
        "deny": "It is refused.",
        "dry-run": f"It doesn't run, and returns a placeholder, {cap}.",
        "ask": f"It runs if you approve, {cap}.{retry}",
        "allow": f"It runs, {cap}.{retry}",
    }[rules.writes.policy]


def label_warnings(spec: SuiteSpec, rules: Rules, *, is_chosen: bool) -> Iterator[str]:
    """`is_chosen`: the allowlist was given as a flag."""
    withheld = rules.catalog.withheld.values()
    if withheld and not is_chosen and spec.allow is None:
        names = ", ".join(entry.source_name for entry in withheld)
        has_doubt = any(is_unlabelled(entry, spec) for entry in withheld)
        hint = " If one only reads, name it in `reads` instead." if has_doubt else ""
        yield f"Left out, because they may write: {names}. To use one, name it in `allow`.{hint}"
    if unsure := [entry for entry in rules.catalog.allowed.values() if is_unlabelled(entry, spec)]:
        yield (
            f"With no label, these count as writing: {', '.join(one.source_name for one in unsure)}. "
            f"{effect(unsure[0], rules)} Name those that only read under `reads`, and the others under "
            "`writes.tools`."
        )
