"""A comparison's report. Each form begins with the same first screen, and has the details after it."""

from codemode_harness.report.comparison import page, record, terminal
from codemode_harness.report.content import Form, Report
from codemode_harness.report.document import Document
from codemode_harness.results import wording


def document(report: Report, form: Form, command: str, more: str = "", point: str = "") -> Document:
    """The report in one form.

    `command` repeats the run, and `more` says how to see what the brief form leaves out. `point` is the run's
    size if it is one of a sweep, whose page is then in the folder above.
    """
    summary, arms = report.summary, list(report.summary.modes)
    forms = {
        "brief": terminal.brief(report, more, point),
        "full": terminal.full(report, point),
        "record": record.blocks(report, command, point),
        "page": page.blocks(report, command, point),
    }
    name = f"{summary.suite}{point and f' at {point}'}: {wording.listed(arms)} compared"
    return Document([*forms[form]], name, arms)
