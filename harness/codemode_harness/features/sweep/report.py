"""A sweep's report."""

from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path

from codemode_harness.features.sweep.chart import sweep_chart, sweep_panels
from codemode_harness.features.sweep.findings import Findings
from codemode_harness.features.sweep.summary import UNITS, SweepPlan, SweepSummary, read_plan, read_sweep
from codemode_harness.log.storage import Run, read_run
from codemode_harness.report import comparison, costs, page, spreadsheet, tables
from codemode_harness.report import document as doc
from codemode_harness.report.content import Form, Report
from codemode_harness.report.document import Block, Headline, Notes, Paragraph, Section, Table, Title
from codemode_harness.report.finished import FinishedRun, page_of, repeat_command
from codemode_harness.results import wording
from codemode_harness.results.caveats import is_dead_end, resume_helps
from codemode_harness.results.display import numbers
from codemode_harness.results.display.names import capitalized
from codemode_harness.results.exposure import wording as exposure
from codemode_harness.results.summary import ArmSummary, Pricing, Ratio, Summary
from codemode_harness.words import counted

_CHART_NAME = "chart.svg"
_NO_POINT = "The sweep finished no point."
_SCRIPTED = "A script played the best known plans: these are floors, not a model's figures."
_ABOUT_PANELS = (
    "A coloured band is an interval, and a grey one spans the sizes on either side of a break-even. "
    "A cross stands where an arm overflowed the context, since its episodes stopped early there. Tokens that "
    "are partly unknown aren't drawn."
)
_SHORT_PROMPTS = (
    "A short prompt isn't cached, so it can cost more than a long one. With a long system prompt of your "
    "own, every mode would be cached, and a break-even could move far."
)
_BILL_COLUMNS = ("bill_per_thousand", "bill_basis")


class FinishedSweep:
    """A sweep's folder. `read` gives the run of each of its points."""

    def __init__(self, folder: Path, read: Callable[[Path], Run] = read_run) -> None:
        self._read = read
        self.folder, self.summary, plan = folder, read_sweep(folder, read), read_plan(folder)
        self.point_folders = [plan.folder_of(point.value, folder) for point in self.summary.points]
        self._has_every_point = len(self.point_folders) == len(plan.values)

    @property
    def resume_helps(self) -> bool:
        points = zip(self.summary.points, self.point_folders, strict=True)
        runs = [read_run(folder) for point, folder in points if not point.complete]
        return not any(map(is_dead_end, runs)) and (not self._has_every_point or any(map(resume_helps, runs)))

    def document(self, form: Form, more: str = "") -> doc.Document:
        name = f"A sweep by {self.summary.vary}"
        if self.summary.points:
            return doc.Document([*self._blocks(form)], name)
        said = Headline([_NO_POINT], tone="doubt") if form == "page" else Paragraph(_NO_POINT)
        return doc.Document([said], name)

    def _blocks(self, form: Form) -> Iterator[Block]:
        sweep, first = self.summary, self.summary.points[0]
        run, models = wording.describe_run(first), wording.describe_models(first)
        title, findings, notes = f"{run}; by {sweep.vary}", Findings(sweep), _notes(sweep)
        chief = findings.chief() or ["A sweep with one arm has no break-even."]
        said: list[Block] = [Headline(chief), *map(Paragraph, findings.further())]
        said += [Paragraph(_SCRIPTED)] * (sweep.scripted and form in ("record", "page"))
        bills: list[Block] = [Paragraph(_about_bills(sweep), "key", "money"), Table(_bills(sweep))]
        figures: list[Block] = [Table(_rows(sweep), left=2), Paragraph(_about_ratios(sweep), "key")]
        terms = doc.Facts(
            [*doc.labelled("Prices", _prices(sweep)), *doc.labelled("Exposure", self._exposure())]
        )
        if form == "record":
            yield from (Title(f"{first.suite}, by the number of {UNITS[sweep.vary]}"), Notes([run, *models]))
            yield from (*said, *bills, Section("The figures", [*figures, terms, Notes(notes)]))
        elif form == "page":
            points = zip(sweep.points, self.point_folders, strict=True)
            links = [doc.Span(f"{one.value:,}", link=f"{at.name}/{page.PAGE_NAME}") for one, at in points]
            yield Title(title, doc.labelled("Model", models), ["Each point's page:", *links])
            yield from (
                *said,
                *bills,
                doc.Figure("", _ABOUT_PANELS, sweep_panels(sweep)),
                page.caveats(notes),
            )
            yield Section("The figures", [*figures, terms])
            command = FinishedPoint(self._read(self.point_folders[0])).repeated_by()
            yield Section("Repeat this sweep", [doc.Code(command, "sh", anchor="command")])
        else:
            yield Title(
                title, doc.labelled("Model", dict.fromkeys(map(wording.describe_model, first.modes.values())))
            )
            # What was found comes last, where a terminal leaves it in view.
            yield from (*figures, terms, Notes(notes, "caveats"), *bills, *said)

    def _exposure(self) -> Iterator[str]:
        header, values = self._read(self.point_folders[0]).header, dict[str, list[str]]()
        for point in self.summary.points:
            values.setdefault(exposure.sentence(point, header), []).append(f"{point.value:,}")
        unit = UNITS[self.summary.vary]
        for said, at in values.items():
            if said:
                yield f"At {wording.listed(at)} {unit}. " * (len(values) > 1) + said

    def csv(self) -> str:
        arm_column = spreadsheet.COLUMNS.index("arm")
        rows = (
            (point.value, *row, *_bill_cells(point, str(row[arm_column])))
            for point, folder in zip(self.summary.points, self.point_folders, strict=True)
            for row in spreadsheet.rows(Report(self._read(folder), point))
        )
        return spreadsheet.to_csv([("value", *spreadsheet.COLUMNS, *_BILL_COLUMNS), *rows])

    def files(self) -> Iterator[tuple[Path, str]]:
        if self.point_folders:
            yield self.folder / _CHART_NAME, sweep_chart(self.summary) + "\n"
        yield self.folder / page.PAGE_NAME, page_of(self)
        for folder in self.point_folders:
            yield from FinishedPoint(self._read(folder)).files()

    def closing_lines(self, saved: Path | None) -> list[tuple[str, str]]:
        return [("Sweep", self.summary.run), ("Report", str(saved or ""))]


class FinishedPoint(FinishedRun):
    """A comparison within a sweep's folder."""

    @cached_property
    def _plan(self) -> SweepPlan:
        return read_plan(self.run.folder.resolve().parent)

    @cached_property
    def _value(self) -> int | None:
        """This point's size in the sweep, or None for a run that only lies in the folder."""
        folder = self.run.folder.resolve()
        return next((n for n in self._plan.values if folder == self._plan.folder_of(n, folder.parent)), None)

    def repeated_by(self) -> str:
        """The sweep's command, since a point has none of its own."""
        if self._value is None:
            return super().repeated_by()
        vary = f"{self._plan.vary}={','.join(map(str, self._plan.values))}"
        return repeat_command(self.run.header.settings, "sweep", "--vary", vary)

    def document(self, form: Form, more: str = "") -> doc.Document:
        point = counted(self._value, UNITS[self._plan.vary].removesuffix("s")) if self._value else ""
        return comparison.document(self.report, form, self.repeated_by(), more, point)


def _bills(sweep: SweepSummary) -> doc.Rows:
    """A row for each size, with each arm's bill as that point's own report gives it."""
    arms = sweep.points[0].modes
    first = next(iter(arms))
    table = [
        [sweep.vary.capitalize(), *(f"{capitalized(arm.name)} ({label})" for label, arm in arms.items())]
    ]
    for place, point in enumerate(sweep.points):
        changes = {curve.b: curve.bills[place].ratio for curve in sweep.curves if curve.a == first}
        table.append([f"{point.value:,}", *(_bill(point.modes[label], changes.get(label)) for label in arms)])
    return table if any(point.pricing for point in sweep.points) else table[:1]


def _bill(arm: ArmSummary, ratio: float | None) -> str:
    if (bill := arm.bill_per_thousand) is None:
        return wording.UNKNOWN
    overflows = arm.outcomes.get("context_overflow")
    remarks = [*([numbers.change(ratio)] if ratio else []), *[f"{overflows} overflowed"] * bool(overflows)]
    return (
        "at least " * bill.is_at_least
        + numbers.money(bill.value)
        + f" ({', '.join(remarks)})" * bool(remarks)
    )


def _about_bills(sweep: SweepSummary) -> str:
    values: dict[str, list[str]] = {}
    for point in sweep.points:
        if point.pricing:
            values.setdefault(_terms(point.pricing), []).append(f"{point.value:,}")
    if not values:
        return "No bill is known, for lack of usage or of a price for each model."
    terms = [said + f" (at {wording.listed(at)})" * (len(values) > 1) for said, at in values.items()]
    said = [f"The bill for 1,000 tasks, {'; '.join(terms)}."]
    if sweep.curves:
        said.append(f"Each change is against {next(iter(sweep.points[0].modes.values())).name}.")
    if _is_cached_unevenly(sweep):
        said.append(_SHORT_PROMPTS)
    return " ".join(said)


def _is_cached_unevenly(sweep: SweepSummary) -> bool:
    """Whether caching takes under a tenth off some bill, and over a quarter off another."""
    bills = (arm.bill_per_thousand for point in sweep.points for arm in point.modes.values())
    left = [bill.value / bill.without_caching for bill in bills if bill and bill.without_caching]
    return any(share > 0.9 for share in left) and any(share < 0.75 for share in left)


def _terms(pricing: Pricing) -> str:
    return f"in {numbers.currency(pricing.currency)} {pricing.basis}"


def _bill_cells(point: Summary, arm: str) -> tuple[float | None, str | None]:
    bill = point.modes[arm].bill_per_thousand
    return (round(bill.value, 6), _terms(point.pricing)) if bill and point.pricing else (None, None)


def _prices(sweep: SweepSummary) -> list[str]:
    assumes = {name for point in sweep.points if point.pricing for name in point.pricing.assumes}
    return costs.price_notes(sweep.points[0].modes, assumes)


def _rows(sweep: SweepSummary) -> doc.Rows:
    titles = ["Accuracy", "Round-trips", "Mean tokens", "Change on a typical task (95%)"]
    table = [[sweep.vary.capitalize(), "Arm", *titles]]
    for place, point in enumerate(sweep.points):
        first = next(iter(point.modes))
        ratios = {curve.b: curve.tokens[place] for curve in sweep.curves if curve.a == first}
        for label, arm in point.modes.items():
            size = f"{point.value:,}" if label == first else ""
            change = _typical_change(ratios[label], arm) if label in ratios else ""
            table.append([size, label, tables.accuracy(arm), *_costs(arm), change])
    return table


def _typical_change(tokens: Ratio, arm: ArmSummary) -> str:
    if tokens.ratio is None:
        return "-"
    interval = f" ({numbers.change_range(tokens.ci)})" if tokens.ci else ""
    return numbers.change(tokens.ratio) + interval + f", on {tokens.pairs}" * (tokens.pairs < arm.episodes)


def _about_ratios(sweep: SweepSummary) -> str:
    if not sweep.curves:
        return ""
    return (
        f"A typical task's change in tokens from {sweep.curves[0].a} is the geometric mean over the tasks. "
        "It can differ from the change in the mean tokens, in which the largest tasks weigh most."
        + " It leaves out the tasks in which the arm with fewer tokens failed."
        * (not sweep.scripted)
    )


def _costs(arm: ArmSummary) -> list[str]:
    if overflows := arm.outcomes.get("context_overflow"):
        return ["-", f"{overflows} overflowed"]
    is_known = arm.episodes and arm.input_tokens is not None
    return [tables.mean(arm, arm.round_trips), tables.mean_tokens(arm) if is_known else wording.UNKNOWN]


def _notes(sweep: SweepSummary) -> list[str]:
    """Each warning once, with the values that it applies to."""
    values: dict[str, list[str]] = {}
    for point in sweep.points:
        for warning in point.warnings:
            values.setdefault(warning, []).append(f"{point.value:,}")

    def placed(warning: str, at: list[str]) -> str:
        if len(at) < len(sweep.points):
            return f"At {'; '.join(at)}: {warning}"
        # A count is one point's, and would be read as the whole sweep's.
        return f"At each point: {warning}" if at[1:] and any(map(str.isdigit, warning)) else warning

    said = [placed(warning, at) for warning, at in values.items()]
    if sweep.vary == "rows" and sweep.points and sweep.points[0].toolset != "endpoints":
        said.append("These tools keep rows out of the context in every mode. Try --toolset endpoints too.")
    return said if sweep.complete else ["The sweep is incomplete.", *said]
