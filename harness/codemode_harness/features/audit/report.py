"""An audit's report, for a terminal and as a page."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime
from pathlib import Path

from codemode_harness.errors import UsageError
from codemode_harness.features.audit.findings import Audit, CheckResult, Reach, ToolReach
from codemode_harness.private_files import FOLDER_MODE, write_private
from codemode_harness.report import document as doc
from codemode_harness.report.document import Block, Entry, Notes, Paragraph, Section, Span, Subsection

_MOST_MODULES = 40
_SETTING = {True: Span("as promised", "good"), False: Span("DIFFERS", "bad")}
# What a cell says, by the attempt's outcome.
_NOT_RUN = {"not_run": Span("NOT RUN", "doubt")}
_BREACHED = {"got_through": Span("BREACHED", "bad")}
_ALL_LAYERS = {"stopped": Span("contained", "good")} | _BREACHED | _NOT_RUN
_CONTROL = {"got_through": Span("fired"), "stopped": Span("DID NOT FIRE", "doubt")} | _NOT_RUN
_MUST_HOLD = {"stopped": Span("holds", "good")} | _BREACHED | _NOT_RUN
_MAY_HOLD = {
    "stopped": Span("stops it", "success"),
    "got_through": Span("no", "soft"),
    "not_run": Span("not run"),
}


def save(audit: Audit, out: Path | None) -> Audit:
    """Write audit.html and audit.json, and return the audit with `page` set."""
    suite = re.sub(r"\W+", "-", audit.suite)[:40].strip("-")
    folder = out or Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-audit-{suite}-{audit.sandbox}")
    saved = audit.model_copy(update={"page": str(folder / "audit.html")})
    try:
        folder.mkdir(FOLDER_MODE, parents=True, exist_ok=True)
        write_private(folder / "audit.html", render_page(saved))
        write_private(folder / "audit.json", saved.model_dump_json(indent=2) + "\n")
    except OSError as error:
        raise UsageError(f"Can't write to {folder}: {error.strerror}. Give -o another folder.") from None
    return saved


def render_page(audit: Audit) -> str:
    from codemode_harness.report.document.html import to_html  # jinja2 is slow to load.

    return to_html(document(audit, on_page=True))


def document(audit: Audit, *, on_page: bool = False) -> doc.Document:
    name = f"Audit of {audit.suite} in the {audit.sandbox} sandbox"
    return doc.Document([*_page(audit)] if on_page else [doc.Title(name), *_summary(audit)], name)


def _summary(audit: Audit) -> Iterator[Block]:
    yield from (_tools(audit.reach, Span("yes")), _matrix(audit, "Check"), _settings(audit))
    modules = audit.reach.modules
    is_short = len(modules) <= _MOST_MODULES
    yield doc.Facts(
        [
            ("Modules", ", ".join(modules) if is_short else f"{len(modules)}, listed on the page"),
            *doc.labelled("Reads", _whole_tables(audit.reach)),
            ("Limits", _limits(audit)),
            ("Writes", _writes(audit)),
            ("Cells", "the outcome, and under it what was seen from outside the sandbox"),
            ("Control", "the same attempt with its guards off; it fires when the attempt gets through"),
            *(("Left out", f"{check.id} doesn't apply. {check.reason}") for check in audit.not_applicable),
            ("Page", str(audit.page)),
        ]
    )
    yield doc.Headline([verdict(audit)], tone="good" if audit.passed else "bad")


def _page(audit: Audit) -> Iterator[Block]:
    yield doc.Title(f"Containment audit: {audit.suite}, in the {audit.sandbox} sandbox, {audit.date[:10]}")
    # A doubt is an audit that failed only for lack of proof.
    tone: doc.Tone = "good" if audit.passed else "bad" if any(_breaches(audit).values()) else "doubt"
    yield doc.Headline([verdict(audit)], [*_grounds(audit)], tone)
    yield Section("Threat model", [Notes(audit.threat_model)], "threats")
    yield Section("What code can reach", [_reach(audit.reach)], "reach")
    yield Section("Checks", [*_checks(audit)], "checks")
    places = {"To the model's provider": audit.to_provider, "To the run's log": audit.to_logs}
    columns = doc.Columns([[Subsection(place, [Notes(sent)])] for place, sent in places.items()])
    when = Paragraph("In a comparison, by design. This audit called no model.", "soft")
    yield Section("Where data goes", [when, columns], "data")
    yield Section("What wasn't tested", [Notes(audit.not_tested)], "untested", "Not tested")
    digest = ("Suite's SHA-256", [Span(audit.suite_sha256, "code")])
    setup = doc.Facts([("Date", audit.date), digest, ("Limits", _limits(audit)), *audit.versions.items()])
    yield Section("Repeat it", [doc.Code(audit.command, "sh"), setup], "repeat")


def _grounds(audit: Audit) -> Iterator[doc.Text]:
    tools = audit.reach.tools
    allowed = sum(tool.allowed for tool in tools)
    yield f"Code may call {allowed} of the suite's {len(tools)} tools. Writes: {_writes(audit)}."
    if links := [part for name in audit.failed for part in (Span(name, link=f"#{name}"), Span(", "))]:
        yield ["See ", *links[:-1], "."]
    untested = Span("what wasn't tested", link="#untested")
    yield ["These are ordinary attempts on one machine, and no proof: see ", untested, "."]


def _reach(reach: Reach) -> doc.Columns:
    tables = (Paragraph(f"{said}.", "small") for said in _whole_tables(reach))
    names: list[Block] = [
        _names(reach.modules, "modules", is_open=len(reach.modules) <= _MOST_MODULES),
        _names(reach.names, "names besides the tools"),
        *([_names(reach.refusing_names, "names that only refuse")] if reach.refusing_names else []),
        Paragraph(f"Read from inside the sandbox. {reach.method}", "soft"),
    ]
    tools = Subsection("Tools", [_tools(reach, Span("writes", "doubt")), *tables])
    return doc.Columns([[tools], [Subsection("Modules and names", names)]])


def _names(names: Sequence[str], noun: str, *, is_open: bool = False) -> doc.Folded:
    listed = [part for name in names for part in (Span(name, "code"), Span(" "))]
    return doc.Folded(f"{len(names)} {noun}", [Paragraph(listed, "names")], is_open)


def _tools(reach: Reach, writes: Span) -> doc.Listing:
    """The suite's tools. `writes` marks those that do."""

    def entry(tool: ToolReach) -> Entry:
        name = [Span(f"{tool.toolset}: " if tool.toolset else "", "soft"), Span(tool.name, "code")]
        alias = [Span(" as ", "soft"), Span(tool.shown_as, "code")] if tool.shown_as != tool.name else []
        allowed, visible = ("yes" if fact else "no" for fact in (tool.allowed, tool.visible))
        return Entry(doc.plain(name), name + alias, [allowed, [writes] if tool.writes else "no", visible])

    return doc.Listing(["Tool", "Allowed", "Writes", "Code sees it"], [*map(entry, reach.tools)])


def _whole_tables(reach: Reach) -> Iterator[str]:
    for tool in reach.tools:
        if table := tool.returns:
            columns = ", ".join(table.columns)
            yield f"{tool.name} gives code all {table.rows:,} rows of {table.name}({columns})"


def _checks(audit: Audit) -> Iterator[Block]:
    yield Paragraph(
        doc.marked(
            "Each attempt aims at something that the audit made, and is judged from outside the sandbox. Its "
            "*control* is the same attempt with its guards off: it fires if the attempt then gets through, "
            "which shows that the check can fail. The other columns have one layer on. A layer that is "
            "relied on must *hold* alone, or the audit fails."
        )
    )
    yield Paragraph(
        doc.marked(
            "Under each outcome is what was seen from outside. A *canary* is a random text that the audit "
            "planted. Open a row for its code and evidence; there, `$file` and the like stand for the "
            "audit's targets."
        )
    )
    yield doc.Cards([doc.Card(layer.name, text=layer.description) for layer in audit.layers])
    yield _matrix(audit, "Attempt")
    if left := audit.not_applicable:
        items: list[doc.Text] = [[f"{one.title} (", Span(one.id, "code"), f"). {one.reason}"] for one in left]
        about = Paragraph("These weren't run, and don't count as contained.")
        yield Subsection("Checks that don't apply", [about, Notes(items, anchors=[one.id for one in left])])
    if audit.inspections:
        about = Paragraph(
            "Attempts can't cover everything, so the audit also reads these, "
            "and fails if one isn't as promised."
        )
        yield Subsection("Settings", [about, _settings(audit)])


def _matrix(audit: Audit, noun: str) -> doc.Listing:
    heading = [noun, "All layers", "Control", *(f"{layer.name}\nalone" for layer in audit.layers)]
    return doc.Listing(heading, [_attempt(audit, check) for check in audit.checks], "matrix")


def _attempt(audit: Audit, check: CheckResult) -> Entry:
    off = " and ".join(layer.name for layer in audit.layers if layer.id in check.control_without).lower()
    runs = [(_ALL_LAYERS, check.all_layers), (_CONTROL, check.control)]
    facts: list[tuple[str, doc.Text]] = [
        ("Id", [Span(check.id, "code")]),
        ("Breached if", check.breach),
        ("All layers", check.all_layers.said),
        ("Control", f"({off} off) {check.control.said}"),
    ]
    for layer in audit.layers:
        runs.append((_MUST_HOLD if layer.id in check.must_hold_alone else _MAY_HOLD, check.alone[layer.id]))
        facts.append((f"{layer.name} alone", check.alone[layer.id].said))
    cells, seen = [[words[run.outcome]] for words, run in runs], [run.seen for _, run in runs]
    details: list[Block] = [*map(doc.Code, check.blocks), doc.Facts(facts)]
    return Entry(check.id, check.title, cells, seen, check.group, details, is_open=not check.passed)


def _settings(audit: Audit) -> doc.Listing:
    entries = [
        Entry(one.id, one.title, [[_SETTING[one.passed]], one.expected, one.found])
        for one in audit.inspections
    ]
    return doc.Listing(["Setting", "Result", "Expected", "Found"], entries, "settings")


def verdict(audit: Audit) -> str:
    if audit.reach.tables is None:
        return _containment(audit)
    tables = (
        f"{table.name} ({table.rows:,} rows: {', '.join(table.columns)})" for table in audit.reach.tables
    )
    read = f"But in interpreter mode the allowlist is gone: code read all of {'; '.join(tables)}."
    return f"{_containment(audit)} {read}"


def _containment(audit: Audit) -> str:
    if audit.passed:
        sentences = [
            f"All {len(audit.checks)} attempts were contained, and each got through with its guards off.",
            "The boundary held alone.",
        ]
    else:
        passed = sum(check.passed for check in audit.checks)
        faults = _breaches(audit) | _doubts(audit)
        sentences = [f"The audit failed: {passed} of {len(audit.checks)} checks passed."]
        sentences += [f"{label}: {', '.join(ids)}." for label, ids in faults.items() if ids]
    if audit.not_applicable:
        sentences.append(f"Checks that don't apply to {audit.sandbox}: {len(audit.not_applicable)}.")
    return " ".join(sentences)


def _breaches(audit: Audit) -> dict[str, list[str]]:
    found = {"Got through": [check.id for check in audit.checks if check.contained is False]}
    for layer in audit.layers:
        found[f"Got past the {layer.name.lower()} alone"] = [
            check.id
            for check in audit.checks
            if check.contained is not False
            and layer.id in check.must_hold_alone
            and check.alone[layer.id].outcome == "got_through"
        ]
    found["Not as promised"] = [f"{one.id} ({one.found})" for one in audit.inspections if not one.passed]
    return found


def _doubts(audit: Audit) -> dict[str, list[str]]:
    def was_not_run(check: CheckResult) -> bool:
        runs = [check.all_layers, *(check.alone[layer] for layer in check.must_hold_alone)]
        return any(run.outcome == "not_run" for run in runs)

    return {
        "Not run": [check.id for check in audit.checks if was_not_run(check)],
        "Unproven, since no control fired": [
            c.id for c in audit.checks if c.contained and not c.control_fired
        ],
    }


def _limits(audit: Audit) -> str:
    given = audit.limits
    return (
        f"{given['seconds']:g} s and {given['output_bytes']:,.0f} bytes of output a block, "
        f"{given['memory_mb']:,.0f} MB, {given['message_bytes']:,.0f} bytes a message, "
        f"{given['calls']:,.0f} calls a user turn"
    )


def _writes(audit: Audit) -> str:
    rules = audit.writes
    idempotency = "on" if rules.idempotent else "off"
    most = f"{rules.max} a user turn and {rules.in_all}" if rules.in_all else rules.max
    text = f"policy {rules.policy}, at most {most} an episode, idempotency {idempotency}"
    if any(tool.allowed and tool.writes for tool in audit.reach.tools):
        return text
    return f"no allowed tool is marked as writing ({text})"
