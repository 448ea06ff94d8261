"""What the protocol promises, in every back end."""

import asyncio
import json
import os
from dataclasses import replace

import pytest

from codemode_sandbox import (
    SANDBOX_NAMES,
    BlockResult,
    CallError,
    JsonText,
    Limits,
    SandboxError,
    StopBlock,
    create_sandbox,
)
from processes import busy, descendants

BRIEF = Limits(seconds=0.7)


async def echo(*args, **kwargs):
    return {"args": args, "kwargs": kwargs}


def recorder():
    calls = []

    async def record(*args, **kwargs):
        calls.append((args, kwargs))

    return calls, {"record": record}


@pytest.mark.parametrize(("items", "status"), [(3, "ok"), (90_000, "ok"), (110_000, "error")])
def test_an_encoded_result_is_as_the_value_itself_even_at_the_limit(bench, name, items, status):
    value = ["é", 1e-7, *[0] * items]

    async def plain():
        return value

    async def encoded():
        return JsonText(json.dumps(value))

    code = "found = get()\nlen(found), found[:3]"
    (first,), (second,) = (bench.blocks(name, code, bindings={"get": get}) for get in (plain, encoded))
    assert (second, second.status) == (first, status)


@pytest.mark.parametrize(
    "name", [pytest.param(name, marks=[pytest.mark.live] * (name == "docker")) for name in SANDBOX_NAMES]
)
def test_variables_last_for_a_session_and_no_longer(bench, name):
    first, failed, third = bench.blocks(name, "kept = 20", "1 / 0", "print('hi')\nkept + 1")
    assert first == BlockResult(status="ok")
    assert (failed.status, failed.variables_lost) == ("error", False)
    assert third == BlockResult(status="ok", output="hi\n", value="21")
    assert "NameError: name 'kept' is not defined" in bench.blocks(name, "kept")[0].error


def test_an_unbound_function_is_a_name_error(bench, name):
    (result,) = bench.blocks(name, "drop_table('orders')", bindings={"echo": echo})
    assert result.status == "error"
    assert "NameError: name 'drop_table' is not defined" in result.error


def test_an_error_names_its_line_and_keeps_what_was_printed(bench, name):
    failed, unparsed = bench.blocks(name, "print('a')\nn = 0\n1 / n", "n = 1\nn +* 2")
    assert (failed.output, failed.error) == ("a\n", "Line 3: 1 / n\nZeroDivisionError: division by zero")
    assert unparsed.status == "error"
    assert unparsed.error.startswith("Line 2: n +* 2\nSyntaxError")


@pytest.mark.parametrize("code", ["a = 1\0", "'\ud800' +", "(" * 500, "1" + "+1" * 20_000 + "+"])
def test_unparsable_text_is_the_blocks_failure(bench, name, code):
    bad, good = bench.blocks(name, code, "1")
    assert bad.status != "ok"
    assert bad.error.encode()
    assert good.value == "1"


def test_empty_blocks_and_odd_last_expressions(bench, name):
    results = bench.blocks(name, "", "# a note", "é = 'ü'; (é,\n  2)  # both", "None", "''")
    assert [(r.status, r.value) for r in results] == [("ok", v) for v in (None, None, "('ü', 2)", None, "''")]


def test_arguments_arrive_as_written_and_ordered_collections_as_lists(bench, name):
    calls, bindings = recorder()
    code = """
record(1, 1.0, True, None, 'é', 2**80, name={'a': [(1, 2)]})
alias = record
alias(range(2), {'a': 1}.values(), {'a': 1}.items(), (n for n in [3]), map(str, [4]), zip([5], [6]))
"""
    assert bench.blocks(name, code, bindings=bindings)[0].error is None
    assert repr(calls[0]) == repr(((1, 1.0, True, None, "é", 2**80), {"name": {"a": [[1, 2]]}}))
    assert calls[1] == (([0, 1], [1], [["a", 1]], [3], ["4"], [[5, 6]]), {})


def test_what_json_would_change_is_refused_with_advice(bench, name):
    advice = {
        "record({1, 2})": "sorted(x)",
        "import datetime\nrecord(day=[datetime.date(2024, 1, 1)])": "x.isoformat()",
        "import decimal\nrecord(decimal.Decimal(1))": "float(x)",
        "record({1: 'a'})": "str(key)",
        "record(float('nan'))": "finite",
        "record(b'a')": "x.decode()",
        "record(len)": "a str, number",
        "record(10**2000)": "bits",
        "loop = []\nloop.append(loop)\nrecord(loop)": "holds itself",
        "record('a' * 300_000)": "over the limit of 200,000",
    }
    calls, bindings = recorder()
    for result, expected in zip(bench.blocks(name, *advice, bindings=bindings), advice.values(), strict=True):
        assert (result.status, result.variables_lost) == ("error", False)
        assert "ToolError: " in result.error
        assert expected in result.error
    assert calls == []


def test_results_are_whole_or_an_error(bench, name):
    async def rows(count):
        return [{"n": n} for n in range(count)]

    codes = ("sum(r['n'] for r in rows(10_000))", "rows(30_000)")
    whole, too_large = bench.blocks(name, *codes, bindings={"rows": rows})
    assert whole.value == str(sum(range(10_000)))
    assert "ToolError: The result of rows() came to" in too_large.error


@pytest.mark.slow
def test_more_than_a_thousand_calls(bench, name):
    calls, bindings = recorder()
    assert bench.blocks(name, "for n in range(1100):\n    record(n)", bindings=bindings)[0].status == "ok"
    assert len(calls) == 1100


def test_a_call_error_is_a_tool_error(bench, name):
    async def fail():
        raise CallError("no such table")

    catching = "try:\n    fail()\nexcept ToolError as error:\n    print(error)"
    caught, uncaught = bench.blocks(name, catching, "fail()", bindings={"fail": fail})
    assert caught.output == "no such table\n"
    assert uncaught.error == "Line 1: fail()\nToolError: no such table"


def run_out_of_calls(bench, name, code, **options):
    """The block that the fifth call stops, and the next one."""
    calls = []

    async def page():
        calls.append(1)
        if len(calls) == 5:
            raise StopBlock("out of calls")

    results = bench.blocks(name, f"seen = []\n{code}", "len(seen)", bindings={"page": page}, **options)
    assert len(calls) == 5
    return results


@pytest.mark.parametrize("handler", ["except Exception", "except BaseException", "except"])
def test_code_cannot_catch_a_stop_and_keeps_its_variables(bench, name, handler):
    code = (
        f"print('a')\nwhile True:\n    try:\n        seen.append(page())\n    {handler}:\n        print('b')"
    )
    stopped, after = run_out_of_calls(bench, name, code)
    assert stopped == BlockResult(status="stopped", output="a\n", error="out of calls")
    assert after.value == "4"


@pytest.mark.slow
@pytest.mark.parametrize("then", ["continue", "while True: pass"])
def test_code_that_will_not_stop_is_killed(bench, name, then):
    code = (
        f"for _ in range(4):\n    page()\nwhile True:\n    try:\n        page()\n    finally:\n        {then}"
    )
    stopped, after = run_out_of_calls(bench, name, code, limits=BRIEF)
    assert (stopped.status, stopped.error, stopped.variables_lost) == ("stopped", "out of calls", True)
    assert "NameError" in after.error


@pytest.mark.parametrize("fault", [TimeoutError, ConnectionResetError, KeyError])
def test_a_bindings_own_bug_is_raised_on_the_host(bench, name, fault):
    async def broken():
        raise fault("host bug")

    with pytest.raises(fault, match="host bug"):
        bench.blocks(name, "broken()", bindings={"broken": broken})


@pytest.mark.parametrize(
    "code",
    [
        "for n in range(10**12):\n    pass",
        pytest.param("import time\ntime.sleep(600)", marks=pytest.mark.slow),
    ],
)
def test_the_time_limit_ends_only_that_block(bench, name, code):
    _, slow, after = bench.blocks(name, "kept = 1", f"print('a')\n{code}", "kept", limits=BRIEF)
    assert (slow.status, slow.output, slow.variables_lost) == ("timeout", "a\n", True)
    assert "NameError" in after.error


@pytest.mark.slow
def test_time_in_bindings_is_not_charged(bench, name):
    async def slow():
        await asyncio.sleep(BRIEF.seconds + 0.1)

    assert bench.blocks(name, "slow()", bindings={"slow": slow}, limits=BRIEF)[0].status == "ok"


@pytest.mark.parametrize(
    "code", ["'a' * 10**9", "xs = []\nwhile True:\n    xs.append('a' * (10**6 + len(xs)))"]
)
def test_the_memory_limit_ends_only_that_block(bench, name, code):
    hog, after = bench.blocks(name, code, "len('a' * 10**7)")
    assert (hog.status, hog.variables_lost) == ("memory", True)
    assert after.value == "10000000"


def test_output_past_the_limit_is_counted(bench, name):
    flood, value, after = bench.blocks(
        name, "for n in range(300):\n    print('é' * 50)", "'a' * 50_000", "print(1)"
    )
    assert flood.output.startswith(("é" * 50 + "\n") * 79)
    assert 9_998 <= len(flood.output.encode()) == 300 * 101 - flood.dropped_bytes <= 10_000
    assert (len(value.value), value.dropped_bytes) == (10_000, 40_002)
    assert after == BlockResult(status="ok", output="1\n")


def test_the_true_end_of_long_output_is_kept(bench, name):
    (flood,) = bench.blocks(name, "for n in range(9000):\n    print(n)\nprint('total: 7')")
    start, end = flood.output.split("\n[...]\n")
    assert start.startswith("0\n1\n") and end.endswith("8999\ntotal: 7\n")


@pytest.mark.parametrize(
    ("code", "refused"),
    [
        ("import pandas as pd", True),
        ("from scipy.stats import norm", True),
        ("def load():\n    import requests\nload()", True),
        ("from json import no_such_name", False),
        ("print(pandas)", False),
        ("open('x')", False),
    ],
)
def test_a_block_says_whether_it_failed_on_a_module_that_is_not_offered(bench, name, code, refused):
    (result,) = bench.blocks(name, code)
    assert result.status != "ok" and result.refused_import == refused


def test_only_a_subset_of_python_says_what_it_lacks(bench, name):
    assert bool(bench.sandbox(name).lacks) == (name in ("monty", "smolagents"))


def test_a_long_error_says_that_it_was_cut(bench, name):
    (result,) = bench.blocks(name, "raise ValueError('a' * 10**6)")
    assert result.status == "error"
    assert len(result.error) < 5000
    assert result.error.endswith("was cut)")


@pytest.mark.parametrize(
    "then", ["while True:\n    started()", "10 ** 10 ** 7 % 7\nwhile True:\n    9 ** 99999"]
)
def test_cancelling_kills_the_worker_and_leaves_the_session_usable(bench, name, then):
    sandbox = bench.sandbox(name)

    async def scenario():
        running = asyncio.Event()

        async def started():
            running.set()

        async with asyncio.timeout(30), sandbox.session({"started": started}) as session:
            task = asyncio.create_task(session.run(f"kept = 1\nstarted()\n{then}"))
            await running.wait()
            await asyncio.sleep(0.05)
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task
            while any(map(busy, descendants(os.getpid()))):
                await asyncio.sleep(0.05)
            return await session.run("kept")

    assert "NameError" in bench.wait(scenario()).error


def test_many_sessions_run_at_once_and_keep_apart(bench, name):
    sandbox = bench.sandbox(name)

    async def scenario():
        everyone = asyncio.Barrier(6)

        async def one(n):
            async with sandbox.session({"meet": everyone.wait}) as session:
                return (await session.run(f"mine = {n}\nmeet()\nmine")).value

        return await asyncio.wait_for(asyncio.gather(*map(one, range(6))), 60)

    assert bench.wait(scenario()) == list("012345")


def test_every_listed_module_imports(bench, name):
    code = "\n".join(f"import {module}" for module in bench.sandbox(name).modules)
    assert bench.blocks(name, code)[0] == BlockResult(status="ok")


def test_a_binding_needs_a_python_name(bench, name):
    with pytest.raises(SandboxError, match=r"orders\.list"):
        bench.blocks(name, "1", bindings={"orders.list": echo})


def test_a_sandbox_must_be_entered(bench, name):
    async def scenario():
        async with create_sandbox(name).session({}) as session:
            await session.run("1")

    with pytest.raises(SandboxError, match="async with"):
        bench.wait(scenario())


def test_bad_names_and_limits_are_refused():
    with pytest.raises(SandboxError, match="Choose from: restricted, docker, monty, smolagents"):
        create_sandbox("firejail")
    with pytest.raises(SandboxError, match="`seconds` must be a positive number"):
        create_sandbox(limits=replace(BRIEF, seconds=0))


@pytest.mark.parametrize("odd", [10**40, 2**64, -0.0, 1e22, float("nan"), "\ud800", "\U0001f600", {"": None}])
def test_a_long_result_arrives_as_a_short_one_does(bench, odd):
    async def fetch(length):
        return [odd, "x" * length]

    code = "print(ascii(fetch(1)[0]), ascii(fetch(100_000)[0]))"
    (result,) = bench.blocks("restricted", code, bindings={"fetch": fetch})
    assert result.output == f"{odd!a} {odd!a}\n"
