"""`await` in each sandbox that has it, and calls that overlap on the host."""

import asyncio
from functools import partial

import pytest

from codemode_sandbox import Awaited, CallError, Limits, SandboxError, StopBlock
from codemode_sandbox._block import MOST_AT_ONCE

slow = partial(pytest.param, marks=pytest.mark.slow)
DOCKER = pytest.param("docker", marks=pytest.mark.live)
in_cpython = pytest.mark.parametrize("name", ["restricted", DOCKER])
everywhere = pytest.mark.parametrize("name", ["restricted", slow("monty"), DOCKER])


class Desk:
    """Bindings that note when each call begins and ends. `meet` returns once `size` calls are under way."""

    def __init__(self):
        self.begun, self.ended, self.most = [], [], 0
        self._all_there = asyncio.Event()
        self.bindings = {name: Awaited(getattr(self, name)) for name in ("get", "meet", "fail", "stop")}

    async def get(self, n, seconds=0):
        self.begun.append(n)
        self.most = max(self.most, len(self.begun) - len(self.ended))
        await asyncio.sleep(seconds)
        self.ended.append(n)
        return {"n": n}

    async def meet(self, n, size):
        self.begun.append(n)
        if len(self.begun) == size:
            self._all_there.set()
        await asyncio.wait_for(self._all_there.wait(), 60)
        return n

    async def fail(self):
        raise CallError("No such order.")

    async def stop(self):
        raise StopBlock("Enough.")


@pytest.fixture
def desk():
    return Desk()


@pytest.fixture
def run(bench, name, desk):
    def run(*codes, **options):
        options = {"bindings": desk.bindings} | options
        return bench.blocks(name, "import asyncio", *codes, **options)[1:]

    return run


@everywhere
@pytest.mark.parametrize(
    "code",
    [
        "await asyncio.gather(*[meet(n, 30) for n in range(30)])",
        "async def main():\n    return await asyncio.gather(*(meet(n, 30) for n in range(30)))\n"
        "asyncio.run(main())",
        "tasks = [asyncio.create_task(meet(n, 30)) for n in range(30)]\n[await task for task in tasks]",
    ],
)
def test_gathered_calls_are_under_way_together_and_begin_in_order(run, desk, code):
    (result,) = run(code)
    assert (result.error, result.value, desk.begun) == (None, str(list(range(30))), list(range(30)))


@everywhere
def test_results_reach_their_own_calls_and_variables_are_kept(run):
    gather = "found = await asyncio.gather(get(1, 0.05), asyncio.sleep(0.01, 'slept'), get(2))"
    assert run(gather, "found")[1].value == "[{'n': 1}, 'slept', {'n': 2}]"


@everywhere
def test_await_needs_no_awaited_function(run, desk):
    code = "async def f(n):\n    await asyncio.sleep(0.01)\n    return get(n)['n']\n"
    top, inner = run(
        f"{code}await asyncio.gather(f(1), f(2))", "asyncio.run(f(3))", bindings={"get": desk.get}
    )
    assert (top.value, inner.value) == ("[1, 2]", "3")


@everywhere
def test_a_failure_cuts_no_other_call_short_and_leaves_nothing_to_the_next_block(run, desk):
    code = "async def two():\n    await get(1, 0.3)\n    await get(2)\nawait asyncio.gather(two(), fail())"
    failed, later = run(code, "await get(3)")
    assert (failed.status, later.value, desk.ended) == ("error", "{'n': 3}", [1, 3])
    assert failed.error.endswith("ToolError: No such order.")


@everywhere
def test_after_a_stop_the_begun_calls_end_and_no_other_begins(run, desk):
    (result,) = run("await asyncio.gather(get(1, 0.05), stop(), get(2))")
    assert (result.status, result.error, desk.begun, desk.ended) == ("stopped", "Enough.", [1], [1])


@everywhere
@pytest.mark.parametrize(
    "code",
    [
        "await stop()",
        "stop()\nawait stop()",
        "await asyncio.gather(get(1, 0.05), stop(), *[get(n) for n in range(2, 300)])",
        "async def safely(call):\n    try:\n        return await call()\n    except BaseException:\n"
        "        print('caught')\nawait asyncio.gather(safely(stop), asyncio.sleep(30))",
    ],
)
def test_after_a_stop_the_next_block_has_its_variables_and_no_leftovers(run, desk, code):
    stopped, after = run(f"kept = 7\n{code}", "await asyncio.gather(get(kept), get(8))")
    assert (stopped.status, stopped.output, stopped.variables_lost) == ("stopped", "", False)
    assert (after.error, after.output, after.value) == (None, "", "[{'n': 7}, {'n': 8}]")
    assert set(desk.begun) <= {1, 7, 8}


@everywhere
def test_a_binding_s_own_fault_is_raised_even_after_a_stop(run, desk):
    async def broken():
        await asyncio.sleep(0.05)
        raise ConnectionError

    with pytest.raises(ConnectionError):
        run("await asyncio.gather(broken(), stop())", bindings=desk.bindings | {"broken": Awaited(broken)})


@pytest.mark.slow
@everywhere
def test_a_flood_of_calls_takes_turns(run, desk):
    (result,) = run("len(await asyncio.gather(*[get(n, 0.2) for n in range(150)]))")
    assert (result.value, desk.begun) == ("150", list(range(150)))
    assert 1 < desk.most <= MOST_AT_ONCE


@pytest.mark.slow
@everywhere
def test_results_that_would_not_fit_the_sandbox_do_not_pile_up_on_the_host(run):
    made = []

    async def page():
        made.append(1)
        return "x" * 150_000

    (result,) = run("await asyncio.gather(*[page() for _ in range(2000)])", bindings={"page": Awaited(page)})
    assert (result.status, len(made) < 500) == ("memory", True)


@pytest.mark.slow
@everywhere
def test_waiting_for_calls_is_free_and_sleeping_is_not(run):
    waited, slept = run("await get(1, 2.1)", "await asyncio.sleep(600)", limits=Limits(seconds=2))
    assert (waited.status, waited.binding_seconds > 1, slept.status) == ("ok", True, "timeout")


@everywhere
def test_cancelling_a_run_cancels_its_calls(bench, name):
    sandbox, cancelled, begun = bench.sandbox(name), [], asyncio.Event()

    async def hang():
        begun.set()
        try:
            await asyncio.Event().wait()
        finally:
            cancelled.append(True)

    async def cancel():
        async with sandbox.session({"hang": Awaited(hang)}) as session:
            running = asyncio.create_task(session.run("await hang()"))
            await begun.wait()
            running.cancel()
            await asyncio.wait([running])
            return running.cancelled(), list(cancelled)

    assert bench.wait(cancel()) == (True, [True])


@everywhere
@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("get(1)\nprint('saved')", "`get(...)` was called without `await`, so it never ran"),
        ("print([get(n) for n in range(3)])", "`get(...)` was called without `await`"),
        ("print(asyncio.gather(get(1), get(2)))", "was called without `await`"),
        ("order = get(1)\norder['n']", "A call wasn't awaited"),
        ("await get(1)['n']", "A call wasn't awaited"),
        ("len(get(1))", "A call wasn't awaited"),
        ("await get(get(1))", "A call wasn't awaited"),
        ("[one['n'] for one in asyncio.gather(get(1))]", "A call wasn't awaited"),
    ],
)
def test_a_forgotten_await_is_an_error_that_says_so(run, desk, code, said):
    forgot, later = run(code, "await asyncio.sleep(0)")
    assert (forgot.status, later.status, desk.begun) == ("error", "ok", [])
    assert said in forgot.error


@everywhere
@pytest.mark.parametrize("code", ["await get(1)", "await asyncio.gather(get(1), get(2))"])
def test_awaiting_a_plain_function_says_to_call_it_directly(run, desk, code):
    assert "Call them without `await`" in run(code, bindings={"get": desk.get})[0].error


@everywhere
def test_an_error_describes_an_awaited_result(run):
    assert "`get(...)` is a dict with the keys 'n'" in run("(await get(1))['amount']")[0].error


@in_cpython
@pytest.mark.parametrize(
    ("code", "value"),
    [
        ("[type(r).__name__ for r in await asyncio.gather(fail(), get(1), return_exceptions=True)]",
         "['ToolError', 'dict']"),
        slow("try:\n    await asyncio.wait_for(get(1, 1), 0.01)\nexcept TimeoutError:\n    r = 0\nr", "0"),
        slow("[(await f)['n'] for f in asyncio.as_completed([get(1, 1), get(2)])]", "[2, 1]"),
        ("async with asyncio.TaskGroup() as g:\n    t = g.create_task(get(1))\nt.result()", "{'n': 1}"),
        ("async def rows():\n    yield await get(1)\n[row async for row in rows()]", "[{'n': 1}]"),
        ("t = asyncio.create_task(get(1, 0.01))\nwhile not t.done():\n    await asyncio.sleep(0)\nt.result()",
         "{'n': 1}"),
        ("asyncio.get_event_loop().run_until_complete(get(1))", "{'n': 1}"),
        ("await asyncio.to_thread(len, 'ab')", "2"),
    ],
)  # fmt: skip
def test_the_rest_of_asyncio_works_as_usual(run, code, value):
    (result,) = run(code)
    assert (result.error, result.value) == (None, value)


@in_cpython
def test_a_semaphore_holds_calls_back(run, desk):
    code = (
        "turn = asyncio.Semaphore(2)\nasync def one(n):\n    async with turn:\n        await get(n, 0.01)\n"
    )
    run(f"{code}await asyncio.gather(*map(one, range(6)))")
    assert (sorted(desk.ended), desk.most <= 2) == (list(range(6)), True)


@in_cpython
def test_a_task_that_is_left_behind_finishes_its_call_and_its_failure_is_shown(run, desk):
    (result,) = run("await get(0)\nasyncio.create_task(get(1))\nasyncio.create_task(fail())\nprint('sent')")
    assert (desk.ended, "No such order." in result.output) == ([0, 1], True)


@in_cpython
@pytest.mark.parametrize(
    ("code", "said"),
    [
        ("await asyncio.Event().wait()", "no task, call or timer is left"),
        ("await get(1)\nasyncio.run(get(2))", "Write `await main()`"),
        ("async def main():\n    await get(1)\nmain()", "`main(...)` was called without `await`"),
        ("async with asyncio.TaskGroup() as group:\n    group.create_task(fail())", "No such order."),
    ],
)
def test_a_misuse_fails_at_once_and_keeps_the_variables(run, code, said):
    failed, later = run(code, "await get(5)")
    assert (said in failed.error, failed.variables_lost, later.value) == (True, False, "{'n': 5}")


def test_smolagents_refuses_awaited_functions(bench, desk):
    with pytest.raises(SandboxError, match="has no `await`"):
        bench.blocks("smolagents", "1", bindings=desk.bindings)
