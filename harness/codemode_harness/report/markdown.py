"""A run as an architecture decision record."""

from codemode_harness.report.content import Report
from codemode_harness.report.document.markdown import to_markdown
from codemode_harness.report.finished import FinishedRun


def decision_record(report: Report) -> str:
    return to_markdown(FinishedRun(report.run).document("record"))
