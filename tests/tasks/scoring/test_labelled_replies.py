"""Replies that a model wrote and labelled without having read the scorer."""

import json
from pathlib import Path

import pytest

from codemode_tasks.scoring import score
from codemode_tasks.suite import Task


def passes(row):
    keys = {"question": row["question"], "answer": row["expected"], "ordered": row.get("ordered", False)}
    return score(row["reply"], Task(id="t", kind="k", template="t", **keys)).outcome == "correct"


@pytest.fixture(params=["replies.jsonl", "held_out.jsonl"])
def rows(request):
    lines = (Path(__file__).parent / request.param).read_text(encoding="utf-8").splitlines()
    return [json.loads(line) for line in lines]


def test_no_wrong_reply_passes(rows):
    wrong = [row for row in rows if not row["right"]]
    assert len(wrong) > 50
    assert [row["reply"] for row in wrong if passes(row)] == []


def test_nearly_every_right_reply_passes(rows):
    right = [row for row in rows if row["right"]]
    missed = [row["reply"] for row in right if not passes(row)]
    assert len(missed) <= 0.03 * len(right), missed
