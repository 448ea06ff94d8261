"""Why each tool counts as reading or writing, and what a call of it will do."""

import json
from collections.abc import Iterator

from codemode_harness.errors import UsageError
from codemode_harness.gate.catalog import Catalog, Entry
from codemode_harness.gate.gate import Rules
from codemode_tasks.spec import SuiteSpec


def is_unlabelled(entry: Entry) -> bool:
    """It counts as writing only because its server says nothing."""
    origin = entry.tool.origin
    return origin is not None and origin.kind == "mcp" and not origin.label


def known_by(entry: Entry, spec: SuiteSpec) -> str:
    origin = entry.tool.origin
    if origin is None:
        return "`writes`" if entry.source_name in spec.writes.tools else "built in"
    if origin.kind == "python" and not origin.label:
        return "not declared" if entry.tool.is_undeclared else "its name"
    return origin.label or "no label"


def require_declared(spec: SuiteSpec, catalog: Catalog, toolset: str | None = None) -> None:
    """`toolset` is the name of the suite's toolset that the catalog is of, if it isn't of the suite's own."""
    if not (undeclared := catalog.undeclared):
        return
    keys = spec.toolsets[toolset] if toolset else spec
    writes = keys.writes.model_dump(exclude_unset=True) | {"tools": [*keys.writes.tools, *undeclared]}
    lines: dict[str, object] = {"reads": keys.reads, "writes": writes}
    if spec.allow is None:
        lines["allow"] = [entry.source_name for entry in catalog.allowed.values()]
    pasted = "\n".join(f"{key}: {json.dumps(value, ensure_ascii=False)}" for key, value in lines.items())
    place = f"under its toolset {toolset}" if toolset else "into it"
    raise UsageError(
        "Nothing was run, since the suite doesn't say whether these functions write: "
        f"{', '.join(undeclared)}. Paste these lines {place}, in place of any keys of the same names, "
        f"and move the functions that only read to `reads`:\n\n{pasted}\n\n"
        "If they all only read, the one line `reads: all` will do."
    )


def effect(entry: Entry, rules: Rules) -> str:
    if fault := entry.renamed.source.fault:
        return f"It is left out, and can't be used. {fault}"
    if entry.tool.name not in rules.catalog.allowed:
        return "It is left out."
    if entry.tool.is_undeclared:
        return "Nothing runs until `reads` or `writes` names it."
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
        has_doubt = any(is_unlabelled(entry) for entry in withheld)
        hint = " If one only reads, name it in `reads` instead." if has_doubt else ""
        yield f"Left out, because they may write: {names}. To use one, name it in `allow`.{hint}"
    if unsure := [entry for entry in rules.catalog.allowed.values() if is_unlabelled(entry)]:
        yield (
            f"With no label, these count as writing: {', '.join(one.source_name for one in unsure)}. "
            f"{effect(unsure[0], rules)} Name those that only read under `reads`, and the others under "
            "`writes.tools`."
        )
