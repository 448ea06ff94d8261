import csv
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from codemode_tasks.suites.yaml_file import read_yaml
from trace_files import chat, said, whole, write_lines

TEXT = [{"type": "text", "text": "Done."}]
LOGS = {
    "a session with a message in each event": [
        {"type": "summary", "summary": "A fix", "leafUuid": "u2"},
        {"type": "user", "uuid": "u1", "parentUuid": None, "message": said("user", "Fix it.")},
        {"type": "assistant", "uuid": "u2", "parentUuid": "u1", "message": said("assistant", TEXT)},
    ],
    "a session with a payload in each event": [
        {"timestamp": "2025-05-02T17:09:04Z", "type": "session_meta", "payload": {"id": "s", "cwd": "/repo"}},
        {"type": "response_item", "payload": {"type": "function_call", "name": "shell", "call_id": "c1"}},
    ],
    "spans of an unknown kind": [{"TraceID": "a1", "SpanID": "b2", "op": "llm", "ms": 840}],
    "other names for the speakers": [{"conversations": [{"from": "gpt", "value": "Hello."}]}],
    "prompts": [{"engine": "x", "prompt": "Hi", "completion": "Hello."}],
    "a gateway's rows": [{"question": "Hi", "answer": "Hello.", "usage": {"inputTokens": 9}}],
    "JSON within a text": [{"level": "info", "event": json.dumps({"step": {"toolCalls": [{"name": "ls"}]}})}],
    "a message a line": chat(),
}
TABLES = {
    "tickets": [{"id": 1, "type": "user", "comments": [{"role": "agent", "text": "Mended."}]}],
    "chat between people": [{"thread_id": 1, "sender": "customer", "message": "Hello", "parent_id": 7}],
    "staff": [{"name": "Ann", "role": "assistant"}],
    "chargers": [{"type": "tool", "model": "X1", "input": "230 V", "output": "12 V"}],
    "a bill": [{"model": "gpt-4o", "input_tokens": 900, "output_tokens": 20, "tool_calls": 3}],
    "a library of prompts": [{"name": "greet", "prompt": "Say hi.", "expected_output": "Hi."}],
    "a list of questions": [{"question": "Do you deliver?", "answer": "Yes."}],
}


def refusal(harness, *arguments):
    status, _, errors = harness("init", *arguments, "-o", "new")
    assert status != 0 and not Path("new").exists()
    return " ".join(errors.split())


@pytest.mark.parametrize("log", LOGS)
def test_a_log_in_no_known_form_is_refused_with_the_fix(harness, log):
    told = refusal(harness, write_lines(LOGS[log], "log.jsonl"))
    assert "log.jsonl looks like an agent's log" in told
    assert '{"messages": [...]}' in told and "--table log.jsonl" in told


@pytest.mark.parametrize("table", TABLES)
def test_a_table_stays_a_table(harness, table):
    status, _, errors = harness("init", write_lines(TABLES[table], "rows.jsonl"))
    assert status == 0, errors
    assert read_yaml(Path("suite.yaml"))["tables"] == {"rows": "rows.jsonl"}


def test_a_log_beside_traces_is_refused_too(harness):
    log = write_lines(LOGS["prompts"], "log.jsonl")
    assert "log.jsonl looks like" in refusal(harness, write_lines([whole(chat())]), log)


def test_a_log_that_was_exported_as_a_table_is_refused_until_it_is_called_one(harness):
    rows = [("chat_id", "role", "content"), (1, "user", "Hi"), (1, "assistant", "Hello.")]
    with Path("chats.csv").open("w", newline="") as file:
        csv.writer(file).writerows(rows)
    with closing(sqlite3.connect("app.db")) as database, database:
        database.execute(f"CREATE TABLE chats ({', '.join(rows[0])})")
        database.executemany("INSERT INTO chats VALUES (?, ?, ?)", rows[1:])
    for name in ("chats.csv", "app.db"):
        assert f"--table {name}." in refusal(harness, name)
        assert harness("init", "--table", name, "-o", f"of-{name}")[0] == 0


def test_tickets_that_read_as_traces_can_be_called_a_table(harness):
    file = write_lines([{"id": n, "messages": chat(f"Hi {n}", ())} for n in range(3)], "tickets.jsonl")
    assert "--table tickets.jsonl" in harness("init", file, "-o", "a")[1]
    assert harness("init", file, "--table", file)[0] == 0
    assert read_yaml(Path("suite.yaml"))["tables"] == {"tickets": "tickets.jsonl"}


@pytest.mark.parametrize(("name", "others"), [("log.txt", 0), ("agent.out", 0), ("late.jsonl", 80)])
def test_traces_are_read_whatever_their_name_and_first_records(harness, name, others):
    assert harness("init", write_lines([*[{"level": "info"}] * others, whole(chat())], name))[0] == 0
    assert read_yaml(Path("suite.yaml"))["tasks"][0]["question"] == "Where is order 7?"
