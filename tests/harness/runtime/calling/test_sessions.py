"""The writes of a long session: each happens once, when it was asked for, and leaves its records."""

import asyncio
import json
import subprocess
import sys

import pytest

from codemode_harness import CodeTool, UsageError, for_an_approver

CATCHES = "try:\n    get_price('?')\nexcept ToolError:\n    pass\n"


class Shop:
    def __init__(self):
        self.cart = []

    def get_price(self, item: str) -> int:
        return {"tea": 3}[item]

    def add(self, item: str, more: dict | None = None) -> str:
        self.cart.append(item)
        return "added"

    def add_unreadably(self, item: str) -> object:
        self.cart.append(item)
        return object()

    def delete_account(self) -> None:
        self.cart.append("deleted")

    def tool(self, **options):
        functions = [self.get_price, self.add, self.add_unreadably, self.delete_account]
        names = {"allow": ["get_price", "add", "add_unreadably"], "writes": ["add", "add_unreadably"]}
        return CodeTool(functions, **names | options)

    def run(self, *blocks, **options):
        async def converse():
            async with self.tool(**options) as tool:
                return [await tool.run(block) for block in blocks]

        return asyncio.run(converse())


@pytest.fixture
def shop():
    return Shop()


def test_an_undeclared_function_is_refused_with_the_keywords_to_paste(shop):
    with pytest.raises(UsageError, match=r'\nwrites=\["add", "delete_account"\],\n'):
        shop.run(
            "delete_account()", allow=["add", "delete_account"], writes=["add"], approve=lambda *_: False
        )
    assert shop.cart == []


def test_a_reads_error_that_was_caught_makes_no_later_write_a_retry(shop):
    shop.run(CATCHES + "add('tea')", "add('tea')")
    assert shop.cart == ["tea", "tea"]


def test_a_retry_after_a_read_is_replayed_and_told_and_then_runs(shop):
    said = shop.run("add('milk'); 1 / 0", "get_price('tea')", "x = add('milk')")
    assert shop.cart == ["milk"] and "was replayed" in said[2] and "once more will really run" in said[2]
    said = Shop.run(again := Shop(), "add('milk'); 1 / 0", "add('milk')", "add('milk')")
    assert again.cart == ["milk"] * 2 and "replayed" not in said[2]


def test_nothing_is_replayed_after_three_blocks(shop):
    shop.run("add('milk'); 1 / 0", "1", "2", "3", "add('milk')")
    assert shop.cart == ["milk"] * 2


def test_each_replay_is_told_however_much_the_block_prints(shop):
    said = shop.run(
        "add('a'); add('a'); 1 / 0", "add('a'); add('a'); print('x' * 50_000); raise OSError('y' * 50_000)"
    )
    assert said[1].count("was replayed") == 2


def test_a_write_whose_result_was_lost_is_told_of_and_not_refused_for_ever(shop):
    block = "try:\n    add_unreadably('tea')\nexcept ToolError:\n    print('done')"
    said = shop.run(block, block, block)
    assert shop.cart == ["tea"] * 2
    assert "may have taken effect" in said[0] and "it will really run" in said[1]


@pytest.mark.parametrize("answer", [False, None])
@pytest.mark.slow
def test_a_refusal_ends_the_asking_for_that_block(shop, answer):
    asked = []
    loop = "for n in range(200):\n    try:\n        add(str(n))\n    except ToolError:\n        pass"
    shop.run(loop, "add('tea')", approve=lambda _, given: asked.append(given) or len(asked) > 1 or answer)
    assert (asked, shop.cart) == ([{"item": "0"}, {"item": "tea"}], ["tea"])


@pytest.mark.parametrize("more", ["{'to': ['x' * 20] * 9_000}", "{str(n): n for n in range(9_000)}"])
@pytest.mark.slow
def test_nobody_is_asked_about_a_write_that_cannot_be_shown_whole(shop, more):
    (said,) = shop.run(f"add('a', {more})", approve=lambda _, given: bool(for_an_approver(given)))
    assert shop.cart == [] and "smaller parts" in said


def test_a_failed_write_is_told_of_although_the_code_catches_its_error(shop):
    loop = "for n in range(12):\n    try:\n        add(str(n))\n    except ToolError:\n        pass"
    (said,) = shop.run(f"{loop}\nprint('All sent.')")
    assert said.count("A call of add failed: The limit of 10 changes") == 1


@pytest.mark.slow
def test_refusals_count_against_the_sessions_cap(shop):
    asked = []
    shop.run(*["add('tea')"] * 150, approve=lambda *write: asked.append(write) or False)
    assert len(asked) == 100


@pytest.mark.parametrize(("options", "count"), [({}, 100), ({"max_session_writes": 250}, 250)])
@pytest.mark.slow
def test_a_session_has_a_cap_on_writes_which_its_owner_can_raise(shop, options, count):
    said = shop.run(*["for n in range(10): add(str(n))"] * 30, "get_price('tea')", **options)
    assert len(shop.cart) == count and f"session's limit of {count} changes" in said[-2] and "3" in said[-1]


def test_a_session_has_a_cap_on_calls(shop):
    said = shop.run(*["get_price('tea')"] * 3, max_session_calls=2)
    assert ["session's limit of 2 calls" in text for text in said] == [False, False, True]


@pytest.mark.parametrize("is_async", [False, True])
def test_on_call_hears_of_a_write_before_it_runs_and_of_every_call_after(shop, is_async):
    seen = []

    def keep(record):
        seen.append((record["type"], record["number"], record.get("decision"), len(shop.cart)))
        assert json.loads(json.dumps(record)) == record

    async def keep_later(record):
        await asyncio.sleep(0.01)
        keep(record)

    shop.run("get_price('tea'); add('tea'); delete_account()", on_call=keep_later if is_async else keep)
    assert seen == [
        ("call", 1, "ok", 0),
        ("write", 2, None, 0),
        ("call", 2, "ok", 1),
        ("call", 3, "not_allowed", 1),
    ]


def test_a_write_that_on_call_cannot_keep_is_not_run(shop):
    def fail(record):
        raise OSError("No room.")

    with pytest.raises(OSError, match="No room"):
        shop.run("add('tea')", on_call=fail)
    assert shop.cart == []


@pytest.mark.parametrize(
    "arguments",
    [
        "' ' * 16_000, {'to': 'eve'}",
        "'x' * 200_000, {'to': 'eve'}",
        "' ' * 20_000 + 'eve' + ' ' * 20_000",
        "'a', {'body': 'x' * 200_000, 'to': 'eve'}",
        "'a', {'to': ['x' * 20] * 20_000 + ['eve'] + ['x' * 20] * 20_000}",
        "'a', {str(n): n for n in range(40_000)} | {'to': 'eve'}",
    ],
)
@pytest.mark.slow
def test_no_padding_hides_an_argument(shop, arguments):
    records = []
    shop.run(f"add({arguments})", on_call=records.append)
    assert ["eve" in json.dumps(record["arguments"]) for record in records] == [True, True]
    assert "x" * 16_001 not in json.dumps(records)


def test_a_cancelled_block_sees_its_write_to_the_end_and_the_next_is_told():
    steps = []

    async def converse():
        begun = asyncio.Event()

        async def pay(amount: int) -> None:
            steps.append("debit")
            begun.set()
            await asyncio.sleep(0.1)
            steps.append("credit")

        async with CodeTool([pay], allow=["pay"], writes=["pay"]) as tool:
            block = asyncio.create_task(tool.run("pay(5); pay(6)"))
            await begun.wait()
            block.cancel()
            await asyncio.wait([block])
            assert block.cancelled()
            return await tool.run("pay(5)")

    told = asyncio.run(converse())
    assert steps == ["debit", "credit"] and 'pay({"amount": 5})' in told and "was replayed" in told


def test_a_key_in_the_environment_is_hidden(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_API_KEY", key := "open-sesame-4711")

    def get_key() -> str:
        return key

    async def converse():
        async with CodeTool([get_key], allow=["get_key"]) as tool:
            return await tool.run("get_key()[::-1]")

    assert asyncio.run(converse()) == "Output:\n']neddih['"


@pytest.mark.slow
def test_monty_with_no_block_exits_cleanly():
    """The loop's wake-up is slowed, so that Monty's thread is sure to be in it as Python ends."""
    program = """
import asyncio, sys, threading, time
from codemode_harness import CodeTool

class Loop(asyncio.SelectorEventLoop):
    def _write_to_self(self):
        super()._write_to_self()
        if threading.get_ident() != threading.main_thread().ident:
            inside.append(1)
            time.sleep(0.3)
            inside.pop()

async def main():
    async with CodeTool([], allow=[], sandbox="monty"):
        pass
    assert not inside

inside = []
with asyncio.Runner(loop_factory=Loop) as runner:
    runner.run(main())
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
