import copy
import gzip
import json
import random
from pathlib import Path

import pytest

from codemode_harness.errors import UsageError
from codemode_harness.features.estimate.tally import estimate_traces
from codemode_harness.features.traces.reading import is_trace_file
from trace_files import (
    anthropic_exchanges,
    chat,
    counts,
    estimated,
    exchanges,
    gaps,
    genai_spans,
    observations,
    otlp,
    write_lines,
)

RECORDS = exchanges(chat("Où est la commande 7\u2028?"))
LINES = [json.dumps(record, ensure_ascii=False) for record in RECORDS]
INDENTED = [json.dumps(record, indent=2) for record in RECORDS]


def read(content, name="traces.jsonl"):
    Path(name).write_bytes(content.encode() if isinstance(content, str) else content)
    return estimate_traces([Path(name)])


SAVED = {
    "no last line break": "\n".join(LINES),
    "Windows": "\ufeff" + "\r\n".join(LINES) + "\r\n",
    "old Mac": "\r".join(LINES),
    "blank lines": "\n \n" + "\n\n".join(LINES) + "\n\n",
    "joined files": "".join(f"\ufeff{line}\n" for line in LINES),
    "a list": json.dumps(RECORDS),
    "an indented list": json.dumps(RECORDS, indent=2),
    "indented records": "\n".join(INDENTED),
}


@pytest.mark.parametrize("name", ["traces.json", "traces.jsonl"])
@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_it_is_really_saved_reads_as_a_clean_one(form, name):
    assert read(SAVED[form], name) == estimated(RECORDS)


def test_a_list_is_read_across_the_ends_of_its_chunks(monkeypatch):
    monkeypatch.setattr("codemode_harness.features.traces.json_records._CHUNK", 7)
    assert read("[" + ",\n".join(LINES) + "]", "traces.json") == estimated(RECORDS)


@pytest.mark.parametrize(
    ("bad", "kind", "cause"),
    [
        (LINES[0][:40].encode(), "bad_record", "line 2: it isn't whole, valid JSON"),
        (b'{"a": "caf\xe9"}', "bad_record", "line 2: it isn't UTF-8"),
        (b"[" * 100_000, "bad_record", "line 2: it is nested too deeply"),
        (b'"' + b"x" * 300_000 + b'"', "bad_record", "line 2: it is longer than 200,000"),
        (b'{"level": "info"}', "other_record", "line 2"),
        (b"null", "other_record", "line 2"),
    ],
    ids=["cut", "bytes", "deep", "long", "other", "null"],
)
def test_a_bad_line_is_counted_and_costs_only_itself(bad, kind, cause, monkeypatch):
    monkeypatch.setattr("codemode_harness.features.traces.json_records.MAX_CHARACTERS", 200_000)
    found = read(b"\n".join([LINES[0].encode(), bad, LINES[1].encode(), bad]))
    assert (counts(found), gaps(found)) == ((1, 2, 1, 320), {kind: 2})
    assert f"traces.jsonl {cause}" in found.gaps[0].message


@pytest.mark.parametrize("first", [LINES[0][50:], "[INFO] started", "# exported today"])
def test_a_bad_first_line_costs_only_itself(first):
    found = read("\n".join([first, *LINES]), "traces.json")
    assert (counts(found), gaps(found)) == ((1, 2, 1, 320), {"bad_record": 1})


def test_a_list_that_breaks_off_gives_what_came_before():
    found = read(json.dumps(RECORDS, indent=2)[:-50], "traces.json")
    assert (counts(found), gaps(found)) == ((1, 1, 1, 110), {"unread_rest": 1})


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "holds no traces"),
        ("id,amount\n1,4\n", "line 1: it isn't whole, valid JSON"),
        ('{"id": 1, "input": "a", "model": "b"}\n', "no known form of trace"),
        ("\n".join(map(json.dumps, chat())), 'a message alone. Save each conversation as {"messages"'),
        ("\n".join(LINES).encode("utf-16"), "isn't UTF-8 text"),
        (gzip.compress(LINES[0].encode()), "unpack it"),
    ],
    ids=["empty", "csv", "table", "messages", "utf-16", "gzip"],
)
def test_a_file_with_no_traces_is_refused_with_its_cause(content, cause):
    with pytest.raises(UsageError) as refused:
        read(content)
    assert cause in str(refused.value)


def test_a_table_is_told_from_traces_by_its_records():
    rows = [{"id": 1, "type": "A", "model": "x", "input": "text", "output": "y", "messages": 3}]
    assert not is_trace_file(write_lines(rows))
    assert is_trace_file(write_lines([*rows, *RECORDS]))


def places(value):
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


@pytest.mark.parametrize("seed", range(3))
def test_a_value_of_the_wrong_type_anywhere_breaks_no_sum(seed):
    draw = random.Random(seed)
    clean = [*RECORDS, *anthropic_exchanges(chat()), *observations(chat()), otlp(genai_spans(chat()))]
    records = [
        json.loads(json.dumps(record).replace('"t1"', f'"t{n}"')) for n in range(20) for record in clean
    ]
    for record in records:
        holder, key = draw.choice(list(places(record)))
        holder[key] = copy.deepcopy(
            draw.choice([None, 7, -1.5, True, "", "\ud800", [], [[]], {}, {"a": [1]}])
        )
    found = estimated(records)
    assert sum(found.tokens_by_cause.values()) == found.tokens
    assert all(0 <= ceiling.share <= 1 for _, ceiling in found.ceilings)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize("chunk", [40, 1 << 16])
def test_an_export_far_longer_than_a_record_is_read_a_record_at_a_time(indent, chunk, monkeypatch):
    monkeypatch.setattr("codemode_harness.features.traces.json_records.MAX_CHARACTERS", 20_000)
    monkeypatch.setattr("codemode_harness.features.traces.json_records._CHUNK", chunk)
    export = json.dumps({"data": RECORDS * 50, "meta": {"pages": [1]}, "errors": None}, indent=indent)
    assert read(export, "traces.json") == estimated(RECORDS * 50)


def test_an_export_that_breaks_off_between_records_says_so():
    found = read(json.dumps({"data": RECORDS})[:-2], "traces.json")
    assert (counts(found), gaps(found)) == ((1, 2, 1, 320), {"unread_rest": 1})


def test_a_page_on_each_line_is_read_by_lines():
    first, second = (json.dumps({"data": [record]}) for record in RECORDS)
    found = read("\n".join([first, second[:40], second]), "traces.json")
    assert (counts(found), gaps(found)) == ((1, 2, 1, 320), {"bad_record": 1})
