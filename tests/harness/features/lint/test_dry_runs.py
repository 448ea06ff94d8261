"""The dry run that `refunds` declares is a real one."""

import pytest

from codemode_tasks.builtin.refunds import RefundDesk
from codemode_tasks.errors import ToolError
from codemode_tasks.loading import load_suite


def test_a_dry_run_checks_a_refund_and_pays_nothing():
    desk = RefundDesk(load_suite("refunds").database)
    rehearsed = desk.issue_refund(5001, 1, "desk-1", dry_run=True)
    with pytest.raises(ToolError, match="came to less"):
        desk.issue_refund(5001, 1e9, "desk-1", dry_run=True)
    assert desk.list_refunds() == []
    desk.issue_refund(5001, 1, "desk-1")
    assert desk.list_refunds() == [rehearsed]
