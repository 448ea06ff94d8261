"""An audit's report, for a terminal and as a page."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path

from codemode_harness.errors import UsageError
from codemode_harness.features.audit.findings import (
    Audit,
    CheckResult,
    LayerInfo,
    Observation,
    PlaceResult,
    Reach,
    ToolReach,
)
from codemode_harness.private_files import FOLDER_MODE, write_private
from codemode_harness.report import document as doc
from codemode_harness.report.document import Block, Entry, Notes, Paragraph, Section, Span, Subsection

_MOST_MODULES = 40
_SETTING = {True: Span("as promised", "good"), False: Span("DIFFERS", "bad")}
_RESULTS = {
    "passed": Span("no breach", "good"),
    "failed": Span("FAILED", "bad"),
    "untested": Span("NOT TESTED", "doubt"),
}
_NONE_OF_OURS = "none of the harness's own was audited, since no arm uses one"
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
    suite, place = (re.sub(r"\W+", "-", name)[:40].strip("-") for name in (audit.suite, audit.places[0].id))
    folder = out or Path("runs", f"{datetime.now():%Y%m%d-%H%M%S}-audit-{suite}-{place}")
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
    name = f"Audit of {audit.suite} {_where(audit)}"
    return doc.Document([*_page(audit)] if on_page else [doc.Title(name), *_summary(audit)], name)


def _is_of_our_sandbox_alone(audit: Audit) -> bool:
    return [place.id for place in audit.places] == [audit.sandbox]


def _where(audit: Audit) -> str:
    if _is_of_our_sandbox_alone(audit):
        return f"in the {audit.sandbox} sandbox"
    return f"for {', '.join(dict.fromkeys(mode for place in audit.places for mode in place.modes))}"


def _by_place(audit: Audit, blocks_of: Callable[[PlaceResult], list[Block]]) -> Iterator[Block]:
    """Each place under its own heading, unless our sandbox is the only one."""
    for place in audit.places:
        blocks = [] if place.result == "untested" else blocks_of(place)
        if _is_of_our_sandbox_alone(audit):
            yield from blocks
        else:
            about = Paragraph(["Result: ", _RESULTS[place.result], f". {place.about}".rstrip()])
            whose = f", for {', '.join(place.modes)}" if place.modes else ""
            yield Subsection(_sentence(place.title) + whose, [about, *blocks])


def _sentence(words: str) -> str:
    return words[:1].upper() + words[1:]


def _headline(audit: Audit, grounds: Iterable[doc.Text] = ()) -> doc.Headline:
    # A doubt is an audit that lacks only proof.
    lacks_proof = audit.failed or audit.untested
    tone: doc.Tone = "bad" if any(_breaches(audit).values()) else "doubt" if lacks_proof else "good"
    places = [_line_on(audit, place) for place in audit.places] if len(audit.places) > 1 else []
    return doc.Headline([verdict(audit)], [*places, *grounds], tone)


def _line_on(audit: Audit, place: PlaceResult) -> doc.Text:
    checks = [check for check in audit.checks if check.sandbox == place.id]
    count = f" ({sum(check.passed for check in checks)} of {len(checks)} checks held)" if checks else ""
    return [Span(f"{_sentence(place.title)}: "), _RESULTS[place.result], Span(f"{count}.")]


def _summary(audit: Audit) -> Iterator[Block]:
    yield _tools(audit, Span("yes"))
    yield from _by_place(audit, lambda place: [_matrix(audit, place, "Check")])
    yield _settings(audit)
    modules = audit.reach.modules
    listed = ", ".join(modules) if len(modules) <= _MOST_MODULES else f"{len(modules)}, listed on the page"
    whose = "" if _is_of_our_sandbox_alone(audit) else f"in {audit.sandbox}: "
    yield doc.Facts(
        [
            ("Modules", whose + listed) if audit.sandbox else ("Sandbox", _NONE_OF_OURS),
            *doc.labelled("Reads", _whole_tables(audit.reach)),
            ("Limits", _limits(audit)),
            ("Writes", _writes(audit)),
            ("Cells", "the outcome, and under it what was seen from outside the sandbox"),
            ("Control", "the same attempt with its guards off; it fires when the attempt gets through"),
            *(("Left out", f"{check.id} doesn't apply. {check.reason}") for check in audit.not_applicable),
            ("Page", str(audit.page)),
        ]
    )
    yield _headline(audit) if audit.passed else _headline(audit)._replace(tone="bad")


def _page(audit: Audit) -> Iterator[Block]:
    yield doc.Title(f"Containment audit: {audit.suite}, {_where(audit)}, {audit.date[:10]}")
    yield _headline(audit, _grounds(audit))
    yield Section("Threat model", [Notes(audit.threat_model)], "threats")
    yield Section("What code can reach", [_reach(audit)], "reach")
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


def _reach(audit: Audit) -> Block:
    reach = audit.reach
    tables = (Paragraph(f"{said}.", "small") for said in _whole_tables(reach))
    tools = Subsection("Tools", [_tools(audit, Span("writes", "doubt")), *tables])
    if audit.sandbox is None:
        return tools
    names: list[Block] = [
        _names(reach.modules, "modules", is_open=len(reach.modules) <= _MOST_MODULES),
        _names(reach.names, "names besides the tools"),
        *([_names(reach.refusing_names, "names that only refuse")] if reach.refusing_names else []),
        Paragraph(f"Read from inside the {audit.sandbox} sandbox. {reach.method}", "soft"),
    ]
    return doc.Columns([[tools], [Subsection("Modules and names", names)]])


def _names(names: Sequence[str], noun: str, *, is_open: bool = False) -> doc.Folded:
    listed = [part for name in names for part in (Span(name, "code"), Span(" "))]
    return doc.Folded(f"{len(names)} {noun}", [Paragraph(listed, "names")], is_open)


def _tools(audit: Audit, writes: Span) -> doc.Listing:
    """The suite's tools. `writes` marks those that do."""

    def entry(tool: ToolReach) -> Entry:
        name = [Span(f"{tool.toolset}: " if tool.toolset else "", "soft"), Span(tool.name, "code")]
        alias = [Span(" as ", "soft"), Span(tool.shown_as, "code")] if tool.shown_as != tool.name else []
        allowed, visible = ("yes" if fact else "no" for fact in (tool.allowed, tool.visible))
        cells: list[doc.Text] = [allowed, [writes] if tool.writes else "no", *[visible] * len(sees)]
        return Entry(doc.plain(name), name + alias, cells)

    whose = "Code" if _is_of_our_sandbox_alone(audit) else f"Code in {audit.sandbox}"
    sees = [f"{whose} sees it"] if audit.sandbox else []
    return doc.Listing(["Tool", "Allowed", "Writes", *sees], [*map(entry, audit.reach.tools)])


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
    yield from _by_place(
        audit,
        lambda place: [
            doc.Cards([doc.Card(layer.name, text=layer.description) for layer in place.layers]),
            _matrix(audit, place, "Attempt"),
        ],
    )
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


def _matrix(audit: Audit, place: PlaceResult, noun: str) -> doc.Listing:
    checks = [check for check in audit.checks if check.sandbox == place.id]
    alone = [layer for layer in place.layers if any(layer.id in check.alone for check in checks)]
    heading = [noun, "All layers", "Control", *(f"{layer.name}\nalone" for layer in alone)]
    return doc.Listing(heading, [_attempt(check, place, alone) for check in checks], "matrix")


def _attempt(check: CheckResult, place: PlaceResult, alone: Sequence[LayerInfo]) -> Entry:
    off = " and ".join(layer.name for layer in place.layers if layer.id in check.control_without).lower()
    runs: list[tuple[Mapping[str, Span], Observation | None]]
    runs = [(_ALL_LAYERS, check.all_layers), (_CONTROL, check.control)]
    facts: list[tuple[str, doc.Text]] = [
        ("Id", [Span(check.id, "code")]),
        ("Breached if", check.breach),
        ("All layers", check.all_layers.said),
        ("Control", f"({off} off) {check.control.said}"),
    ]
    for layer in alone:
        run = check.alone.get(layer.id)
        runs.append((_MUST_HOLD if layer.id in check.must_hold_alone else _MAY_HOLD, run))
        facts += [(f"{layer.name} alone", run.said)] if run else []
    cells = [[words[run.outcome] if run else Span("-", "soft")] for words, run in runs]
    seen = [run.seen if run else "" for _, run in runs]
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
    count = len(audit.checks)
    untested = " and ".join(place.title for place in audit.places if place.result == "untested")
    controls = "and each got through with its guards off."
    if audit.failed:
        passed = sum(check.passed for check in audit.checks)
        faults = _breaches(audit) | _doubts(audit)
        sentences = [f"The audit failed: {passed} of {count} checks passed."]
        sentences += [f"{label}: {', '.join(ids)}." for label, ids in faults.items() if ids]
        sentences += [f"NOT TESTED: {untested}."] * bool(untested)
    elif untested:
        sentences = [
            f"NOT TESTED: {untested}. This audit is no evidence of what code can reach there.",
            f"The {count} attempts that it made elsewhere were contained, {controls}",
        ]
    else:
        sentences = [f"All {count} attempts were contained, {controls}"]
        sentences += ["The boundary held alone."] * _is_of_our_sandbox_alone(audit)
    left_out = Counter(check.sandbox for check in audit.not_applicable)
    if counts := "; to ".join(f"{place}: {number}" for place, number in left_out.items()):
        sentences.append(f"Checks that don't apply to {counts}.")
    return " ".join(sentences)


def _breaches(audit: Audit) -> dict[str, list[str]]:
    found = {"Got through": [check.id for check in audit.checks if check.contained is False]}
    for place in audit.places:
        for layer in place.layers:
            found.setdefault(f"Got past the {layer.name.lower()} alone", []).extend(
                check.id
                for check in audit.checks
                if check.sandbox == place.id
                and check.contained is not False
                and layer.id in check.must_hold_alone
                and check.alone[layer.id].outcome == "got_through"
            )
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
    calls = f"{given['calls']:,.0f} calls a user turn"
    if audit.sandbox is None:
        return calls  # Each other place keeps the rest in its own way, or not at all.
    whose = "" if _is_of_our_sandbox_alone(audit) else f"in {audit.sandbox}: "
    return (
        f"{whose}{given['seconds']:g} s and {given['output_bytes']:,.0f} bytes of output a block, "
        f"{given['memory_mb']:,.0f} MB, {given['message_bytes']:,.0f} bytes a message, {calls}"
    )


def _writes(audit: Audit) -> str:
    rules = audit.writes
    idempotency = "on" if rules.idempotent else "off"
    most = f"{rules.max} a user turn and {rules.in_all}" if rules.in_all else rules.max
    text = f"policy {rules.policy}, at most {most} an episode, idempotency {idempotency}"
    if any(tool.allowed and tool.writes for tool in audit.reach.tools):
        return text
    return f"no allowed tool is marked as writing ({text})"
