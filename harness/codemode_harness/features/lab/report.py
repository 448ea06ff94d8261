"""A lab run's report."""

from collections.abc import Mapping
from functools import cached_property

from codemode_harness.features.lab.experiments import EXPERIMENTS
from codemode_harness.features.lab.summary import (
    NO_CALL,
    RESULTS,
    LabSummary,
    Share,
    Test,
    fixed_values,
    summarize_lab,
)
from codemode_harness.log.format import Header
from codemode_harness.report import document as doc
from codemode_harness.report import page
from codemode_harness.report.charts import canvas
from codemode_harness.report.content import Form, Report
from codemode_harness.report.document import Notes, Rows, Section, Subsection, Table
from codemode_harness.report.finished import FinishedRun, repeat_command
from codemode_harness.report.palette import arm_colour
from codemode_harness.results import wording
from codemode_harness.results.analysis import summarize
from codemode_harness.words import clipped, counted

_MOST_ROWS = 60
_MOST_VALUES = 3
_LONGEST_VALUE = 32
_INLINE_ARGUMENTS = 3
_RULE = (
    "A request is right if a call names the expected tool with the expected arguments. Every variant gets "
    "the same requests. The intervals are Wilson's. A gap is shown if the exact McNemar test gives p ≤ 0.05 "
    "after Holm's correction."
)


class FinishedLab(FinishedRun):
    """A lab run, whose arms are variants of one set of tools."""

    arm_noun = "variant"

    @property
    def kind(self) -> str:
        assert self.run.header.lab
        return f"lab {self.run.header.lab.experiment}"

    @cached_property
    def report(self) -> Report:
        return Report(self.run, summarize(self.run, compares_modes=False))

    def repeated_by(self) -> str:
        return repeat_command(self.run.header.settings | {"lab": None}, self.kind, always=("model", "modes"))

    @cached_property
    def summary(self) -> LabSummary:
        return summarize_lab(self.report)

    def document(self, form: Form, more: str = "") -> doc.Document:
        lab, models = self.summary, wording.describe_models(self.report.summary)
        requests = f"{counted(lab.requests, 'request')} in {counted(lab.templates, 'template')}"
        name = f"{EXPERIMENTS[lab.experiment].title}: {lab.suite}, {requests}"
        title = doc.Title(name, doc.labelled("Model", models))
        tables, caveats = _tables(lab, self.run.header), Notes(lab.warnings, "caveats")
        is_shown = any(one.verdict != "inconclusive" for one in lab.comparisons)
        headline = doc.Headline([_finding(lab)], tone="good" if is_shown else "doubt")
        if form == "record":
            repeat = Section("To repeat it", [doc.Code(self.repeated_by(), "sh")])
            result = Notes([*headline.findings, *models])
            return doc.Document([doc.Title(name), result, *tables, Section("Caveats", [caveats]), repeat])
        if form == "page":
            beside = doc.Columns([[_chart(lab)] if lab.requests else [], [page.caveats(lab.warnings)]])
            evidence = [Section("Evidence", tables[1:], "evidence")] if tables else []
            rule = Subsection("How this is decided", [doc.Paragraph(_RULE)])
            ending = page.method_and_transcripts(self.report, rule, self.repeated_by())
            return doc.Document([title, headline, *tables[:1], beside, *evidence, *ending], name)
        return doc.Document([title, *reversed(tables), caveats, headline])


def _finding(summary: LabSummary) -> str:
    if not summary.comparisons:
        right = [f"{label} got {_count(one.right)} right" for label, one in summary.variants.items()]
        return f"{'; '.join(right)}." if summary.requests else "No request was finished in every variant."
    shown = [one for one in summary.comparisons if one.verdict != "inconclusive"]
    if not shown:
        return "Inconclusive: no variant differs from the one that it is set against by more than chance."
    found = [
        f"{one.b} {'gains' if one.difference > 0 else 'loses'} "
        f"{wording.points(one.difference)} against {one.a}"
        for one in sorted(shown, key=lambda one: -abs(one.difference))
    ]
    rest = " The other gaps could be chance." if len(shown) < len(summary.comparisons) else ""
    return f"{'; '.join(found)}.{rest}"


def _tables(summary: LabSummary, header: Header) -> list[Subsection]:
    """The result, and then the tables that say how it came about."""
    if not summary.requests:
        return []
    tables = {
        "What each variant bought": Table(_bought(summary), left=2),
        "How the requests ended": Table(_results(summary)),
        "Right by argument (95% interval)": Table(_arguments(summary)),
        "What the model sent": Table(_sent(summary, header), left=4),
        "Which tool was taken for which, in the first call": Table(_mistaken(summary), left=3),
    }
    return [Subsection(title, [table]) for title, table in tables.items() if len(table.rows) > 1]


def _count(share: Share) -> str:
    return f"{share.count}/{share.of}"


def _interval(share: Share) -> str:
    return "-" if share.ci is None else f"{share.ci[0] * 100:.0f} to {share.ci[1] * 100:.0f}"


def _bought(summary: LabSummary) -> Rows:
    tests: Mapping[str, Test] = {one.b: one for one in summary.comparisons}
    rows = [["Variant", "Is", "Right", "95%", "Against", "Points", "Won, lost", "p (Holm)"]]
    for label, one in summary.variants.items():
        bought = [""] * 4
        if test := tests.get(label):
            won = f"{test.only_b}, {test.only_a}"
            bought = [test.a, wording.signed(test.difference), won, wording.p_value(test.adjusted_p_value)]
        rows.append([label, one.about, _count(one.right), _interval(one.right), *bought])
    return rows


def _results(summary: LabSummary) -> Rows:
    names, is_errors = RESULTS[summary.experiment], summary.experiment == "errors"
    heading = [name.replace("_", " ").capitalize() for name in names]
    more = ["Retried", "Wrong first call mended"] if is_errors else ["Called"]
    rows = [["Variant", *heading, "Total", *more]]
    for label, one in summary.variants.items():
        counts: list[object] = [*(one.results[name] for name in names), sum(one.results.values())]
        if is_errors:
            counts += [one.results["right"] + one.results["retried_wrong"], _count(one.mended)]
        else:
            counts.append(one.called.count)
        rows.append([label, *map(str, counts)])
    return rows


def _arguments(summary: LabSummary) -> Rows:
    names = list(next(iter(summary.variants.values())).arguments)
    cells = {
        label: [f"{_count(one.arguments[name])} ({_interval(one.arguments[name])})" for name in names]
        for label, one in summary.variants.items()
    }
    if len(names) <= _INLINE_ARGUMENTS:
        return [["Variant", *names], *([label, *row] for label, row in cells.items() if names)]
    turned = zip(names, *cells.values(), strict=True)
    return _bounded([["Argument", *cells], *map(list, turned)])


def _sent(summary: LabSummary, header: Header) -> Rows:
    """The values that the model sent, by template. Variants with equal counts go in one row."""
    varied = header.lab.varied if header.lab else ()
    expected: dict[str, dict[str, None]] = {}
    questions = {}
    for task in header.suite.tasks:
        wanted = fixed_values((task.call or {})["arguments"], varied) or "(as expected)"
        expected.setdefault(task.template, {})[wanted] = None
        questions[task.template] = task.question if task.template == task.id else task.template
    rows = [["Template", "Expected", "Variants", "Sent"]]
    for template, wanted_values in expected.items():
        alike: dict[str, list[str]] = {}
        for label, one in summary.variants.items():
            if template in one.sent:
                alike.setdefault(_tally(one.sent[template]), []).append(label)
        is_clean = all(
            one.sent.get(template, {}).keys() <= wanted_values.keys() for one in summary.variants.values()
        )
        if is_clean and len(expected) > _MOST_ROWS / 5:
            continue
        lead = [questions[template], "; ".join(wanted_values)]
        for tally, labels in alike.items():
            rows.append([*lead, "every one" if len(alike) == 1 else ", ".join(labels), tally])
            lead = ["", ""]
    return _bounded(rows)


def _tally(counts: Mapping[str, int]) -> str:
    shown = [
        f"{clipped(value, _LONGEST_VALUE)} ({count})" for value, count in list(counts.items())[:_MOST_VALUES]
    ]
    others = sum(list(counts.values())[_MOST_VALUES:])
    return "; ".join(shown + [f"others ({others})"] * bool(others))


def _mistaken(summary: LabSummary) -> Rows:
    rows = [["Variant", "Expected", "Taken", "Requests"]]
    for label, one in summary.variants.items():
        for expected, taken in one.taken_for.items():
            rows += [
                [label, expected, tool, f"{count}/{sum(taken.values())}"]
                for tool, count in taken.items()
                if tool != expected
            ]
    return _bounded(rows) if any(row[2] != NO_CALL for row in rows[1:]) else rows[:1]


def _bounded(rows: Rows) -> Rows:
    if len(rows) <= _MOST_ROWS + 1:
        return rows
    return [
        *rows[: _MOST_ROWS + 1],
        [f"{len(rows) - _MOST_ROWS - 1} more rows: see --json", *[""] * (len(rows[0]) - 1)],
    ]


def _chart(summary: LabSummary) -> doc.Figure:
    labels = [canvas.label(label) for label in summary.variants]
    plot = canvas.Plot.of_rows(labels, canvas.shares("requests right, with a 95% interval"), 26)
    for y, one in enumerate(summary.variants.values()):
        plot.interval(y, one.right.count / one.right.of, one.right.ci, arm_colour(y))
    return doc.Figure("Requests right", charts=[canvas.draw("Requests right, by variant", [plot])])
