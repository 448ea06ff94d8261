"""Replies that a model wrote and labelled."""

import json
from functools import cache
from pathlib import Path

import pytest

from codemode_tasks.scoring import score
from codemode_tasks.suites.suite import Task


def scored(row):
    keys = {"question": row["question"], "answer": row["expected"], "ordered": row.get("ordered", False)}
    columns = tuple(row.get("columns", ()))
    return score(row["reply"], Task(id="t", kind="k", template="t", columns=columns, **keys))


def passes(row):
    return row["score"].outcome == "correct"


def is_open(row):
    return row["score"].form_miss == "other_form"


@cache
def read(name):
    lines = (Path(__file__).parent / name).read_text(encoding="utf-8").splitlines()
    return [row | {"score": scored(row)} for row in map(json.loads, lines)]


@pytest.fixture(params=["replies.jsonl", "held_out.jsonl"])
def rows(request):
    return read(request.param)


def test_no_wrong_reply_passes(rows):
    wrong = [row for row in rows if not row["right"]]
    assert len(wrong) > 50
    assert [row["reply"] for row in wrong if passes(row)] == []


def test_nearly_every_right_reply_passes(rows):
    right = [row for row in rows if row["right"]]
    missed = [row["reply"] for row in right if not passes(row)]
    assert len(missed) <= 0.03 * len(right), missed


@pytest.mark.parametrize("name", ["replies.jsonl", "held_out.jsonl", "wordy.jsonl", "more_wordy.jsonl"])
def test_a_right_reply_passes_or_is_open_for_review(name):
    right = [row for row in read(name) if row["right"]]
    assert len(right) > 30
    assert [row["reply"] for row in right if not (passes(row) or is_open(row))] == []


@pytest.mark.parametrize("name", ["wordy.jsonl", "more_wordy.jsonl"])
def test_a_near_miss_neither_passes_nor_is_open(name):
    wrong = [row for row in read(name) if not row["right"]]
    assert len(wrong) > 30
    assert [row["reply"] for row in wrong if passes(row) or is_open(row)] == []
