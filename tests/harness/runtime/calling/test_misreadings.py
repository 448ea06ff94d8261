"""Code that takes a handle for the rows is told so, and is shown an example that reads one."""

import json

import pytest

from codemode_harness import prompts
from codemode_tasks.loading import load_suite
from fakes import code, results, say

FIND = "found = filter_rows('orders', 'status', '=', 'paid')"
NOTE = "Note: `found` is one dict, with the keys 'table', 'row_count'. "
TOOLS = '''
def counts():
    """Orders by city."""
    return {"Oslo": 2, "Lima": 1.5}

def search():
    """Find accounts."""
    return {"items": [{"id": 1}], "total": 1, "password": "hunter2-hunter2"}
'''


def said_of(run, source, blocks, **settings):
    return results(run(source, [*map(code, blocks), say("?")], modes="code", **settings).episode)


@pytest.mark.parametrize("sandbox", ["restricted", "monty"])
def test_a_handle_taken_for_the_rows_is_answered_with_its_keys(run, suite, sandbox):
    blocks = [
        f"{FIND}\nprint(len(found))",
        "[row for row in found]",
        "found.get('amount')",
        "found['amount']",
    ]
    *silent, failed = said_of(run, suite(), blocks, sandbox=sandbox)
    assert silent == [
        f"Output:\n2\n{NOTE}{prompts.COUNTS_KEYS}",
        f"Output:\n['table', 'row_count']\n{NOTE}{prompts.LOOPS_OVER_KEYS}",
        f"{NOTE}It has no 'amount'.",
    ]
    assert failed.endswith("`found` is a dict with the keys 'table', 'row_count'.")


def test_right_uses_of_a_result_get_no_note(run, suite):
    blocks = [
        f"{FIND}\nprint(found.get('table'), len(found['table']))",
        "for key in found: print(found[key])",
        "[len(found) for found in ['ab']]\ndef size(found): return len(found)\nsize('a')",
        "found = read_rows(found['table'])['rows']\nlen(found)",
    ]
    assert [text for text in said_of(run, suite(), blocks) if "Note" in text or "Error" in text] == []


@pytest.mark.slow
def test_without_a_schema_a_record_is_told_from_a_mapping_and_no_secret_is_given(run, suite):
    source = suite(python=TOOLS, secrets={"fields": ["password"]})
    mapping, record, failed = said_of(run, source, ["len(counts())", "len(search())", "search()['x']"])
    assert mapping == "Output:\n2"
    assert "`search(...)` is one dict, with the keys 'items', 'total', 'password'" in record
    assert "'items'" in failed and "hunter2" not in record + failed


@pytest.mark.parametrize("toolset", ["handles", "endpoints", "task-shaped", None])
@pytest.mark.slow
def test_every_mode_is_shown_the_same_example_of_a_text_read_from_a_row(run, suite, toolset):
    source, shape = ("shop", {"toolset": toolset, "tasks": 1}) if toolset else (suite(), {})
    example = load_suite(source, **shape).examples[-1]
    assert example.answer in example.returned[-1]["rows"][0].values() and isinstance(example.answer, str)
    tools, in_code = (arm.opening for arm in run(source, [say("?")], **shape).log.header.arms)
    assert tools[-1].content == in_code[-1].content == f"ANSWER: {example.answer}"
    assert json.loads(tools[-2].content) == example.returned[-1]
    assert "['rows'][0]" in in_code[-3].content
