"""`--async-tools`: what code is shown, and that it can do what it is shown."""

import pytest

from codemode_harness import UsageError
from codemode_harness.modes.code import awaiting_lines
from codemode_tasks.suites.plan import parse_plan
from fakes import code, results, say

CODE_MODES = "code,code-search,hybrid"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("source", "settings"),
    [
        ("shop", {"tasks": 48, "toolset": "endpoints", "modes": "code"}),
        ("refunds", {"tasks": 12, "modes": CODE_MODES}),
        ("refunds", {"tasks": 12, "modes": "code", "sandbox": "monty", "code_format": "tool"}),
    ],
)
def test_reference_solves_every_template_by_awaiting(run, source, settings):
    episodes = run(source, async_tools=True, **settings).log.episodes
    assert [(e.arm, e.task, e.outcome) for e in episodes if e.outcome != "correct"] == []


@pytest.mark.slow
def test_only_the_modes_with_stubs_are_shown_anything_else(run, suite):
    def openings(**settings):
        modes = f"tools,interpreter,{CODE_MODES}"
        seen = {}
        for mode in modes.split(","):
            (messages, _), *_ = run(suite(), [say("?")], modes=mode, **settings).model.requests[-1:]
            seen[mode] = "\n".join(message.content for message in messages)
        return seen

    plain, awaited = openings(), openings(async_tools=True)
    assert [mode for mode in plain if plain[mode] != awaited[mode]] == CODE_MODES.split(",")
    assert not any("async" in text or "await" in text for text in plain.values())
    assert "\ndef " not in awaited["code"]
    assert "async def filter_rows(" in awaited["code"]
    assert "late = await filter_rows(" in awaited["code"]
    assert "print(await find_tools(" in awaited["code-search"]


@pytest.mark.parametrize(
    ("step", "written"),
    [
        ("a(n=b(n=1)['n'])", "await a(n=(await b(n=1))['n'])"),
        ("[a(n=1), b(n=2)]", "await asyncio.gather(a(n=1), b(n=2))"),
        ("[a(n=n) for n in range(3)]", "await asyncio.gather(*[a(n=n) for n in range(3)])"),
        ("sum(a(n=n)['n'] for n in range(3))", "sum([(await a(n=n))['n'] for n in range(3)])"),
    ],
)
def test_a_plan_s_calls_are_awaited_and_a_list_of_them_is_gathered(step, written):
    assert awaiting_lines(parse_plan(f"x = {step}\nx").steps)[-1] == f"x = {written}"


def test_code_is_told_of_a_forgotten_await_and_of_a_misread_result(run, suite):
    find = "filter_rows('orders', 'status', '=', 'paid')"
    script = [code(find), code(f"found = await {find}\nprint(len(found))"), say("?")]
    episode = run(suite(), script, modes="code", async_tools=True).episode
    forgot, misread = results(episode)
    assert "Write `await filter_rows(...)`" in forgot
    assert "`found` is one dict" in misread
    assert [block.status for block in episode.blocks] == ["error", "ok"]


def test_a_sandbox_without_await_is_refused_before_the_run(run, suite):
    with pytest.raises(UsageError, match="Drop --async-tools"):
        run(suite(), [say("?")], modes="code", async_tools=True, sandbox="smolagents")
