"""Whatever bytes a worker sends, the host returns a result and calls only what was bound."""

import asyncio
import json
import socket
from contextlib import aclosing
from dataclasses import dataclass

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from codemode_sandbox import Limits
from codemode_sandbox._session import WireSession
from codemode_sandbox._wire import HEADER, encode, frame

LIMITS = Limits(seconds=60, output_bytes=50, message_bytes=2000)
DONE = encode({"type": "done", "status": "ok", "error": ""})

texts = st.text(st.characters(), max_size=30)
values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=5,
)
calls = st.fixed_dictionaries(
    {
        "type": st.just("call"),
        "name": st.sampled_from(["bound", "bound", "unbound", "__class__", ""]),
        "args": st.lists(values, max_size=2),
        "kwargs": st.dictionaries(texts, values, max_size=2),
    }
)
sound = st.one_of(
    calls,
    st.builds(lambda call, number: call | {"type": "begin", "number": number}, calls, st.integers(-1, 2)),
    st.fixed_dictionaries({"type": st.just("wait"), "seconds": st.floats()}),
    st.fixed_dictionaries({"type": st.sampled_from(["output", "value"]), "text": texts}),
    st.fixed_dictionaries(
        {"type": st.just("done"), "status": st.sampled_from(["ok", "error", "stopped"]), "error": texts}
    ),
    st.just({"type": "ready"}),
)
fields = st.sampled_from(["type", "name", "args", "kwargs", "text", "status", "error", "number", "extra"])
damaged = st.builds(lambda message, field, value: {**message, field: value}, sound, fields, values)
pieces = st.one_of(
    sound.map(encode),
    (damaged | values).map(encode),
    st.builds(lambda data, end: data[:end], sound.map(encode), st.integers(0, 30)),
    st.binary(max_size=20).map(lambda body: HEADER.pack(len(body)) + body),
    st.binary(max_size=8),
)


@dataclass
class ScriptedWorker:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter
    ended: bool = False

    async def end(self):
        self.ended = True
        self.writer.transport.abort()


async def play(data, *, hang_up=True, limits=LIMITS, code="pass"):
    reached = []

    async def bound(*args, **kwargs):
        reached.append([args, kwargs])

    ours, theirs = socket.socketpair()
    reader = asyncio.StreamReader()
    reader.feed_data(encode({"type": "ready"}) + data)
    if hang_up:
        reader.feed_eof()
    worker = ScriptedWorker(reader, (await asyncio.open_connection(sock=ours))[1])

    async def spawn(limits):
        return worker

    with theirs:
        async with asyncio.timeout(30), aclosing(WireSession(spawn, {"bound": bound}, limits)) as session:
            result = await session.run(code)
            assert worker.ended == result.variables_lost
    return result, reached


def raw_call(arguments):
    return frame(f'{{"type":"call","name":"bound","args":[{arguments}],"kwargs":{{}}}}')


@pytest.mark.slow
@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(st.lists(pieces, max_size=5).map(b"".join))
@example(frame("[" * 100_000))
@example(raw_call("9" * 5000))
@example(raw_call("[" * 500 + "]" * 500))
@example(raw_call("1e999"))
@example(raw_call('"\\ud800"'))
@example(raw_call(f'"{"a" * 3000}"'))
def test_no_bytes_crash_or_hang_the_host(bench, data):
    result, reached = bench.wait(play(data))
    assert result.status in ("ok", "error", "refused", "crashed")
    assert len(result.output.encode()) <= LIMITS.output_bytes
    assert f"{result.value}{result.error}".encode()
    for arguments in reached:
        assert (
            len(json.dumps(arguments, allow_nan=False, ensure_ascii=False).encode()) <= LIMITS.message_bytes
        )


def test_a_sound_call_arrives(bench):
    result, reached = bench.wait(play(raw_call("1") + DONE))
    assert (result.status, reached) == ("ok", [[(1,), {}]])


def test_an_unbound_name_is_refused_on_the_host(bench):
    call = encode({"type": "call", "name": "unbound", "args": [], "kwargs": {}})
    result, reached = bench.wait(play(call + raw_call("1") + DONE))
    assert (result.status, result.variables_lost, reached) == ("refused", True, [])


def test_an_oversized_message_is_refused_by_its_header(bench):
    result, _ = bench.wait(play(HEADER.pack(2**31), hang_up=False))
    assert result.status == "crashed"
    assert "over the limit" in result.error


@pytest.mark.parametrize(
    ("data", "code"), [(b"", ""), (DONE[:-1], ""), (DONE, "#" * 5_000_000)], ids=range(3)
)
def test_a_worker_that_stops_writing_or_reading_times_out(bench, data, code):
    result, _ = bench.wait(play(data, hang_up=False, limits=Limits(seconds=0.05), code=code))
    assert result.status == "timeout"
