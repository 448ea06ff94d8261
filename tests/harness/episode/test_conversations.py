"""A script is sent turn by turn, and each turn has limits of its own."""

import asyncio
import re
from pathlib import Path

import pytest

from codemode_harness import UsageError, prompts
from codemode_harness.models.protocol import Reply
from codemode_harness.models.replies import failed, make_reply
from codemode_harness.records import Message, Usage
from codemode_harness.run.header import prompts_digest
from codemode_harness.run.preparation import prepare
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.limits import Clock
from fakes import call, calls, code, decisions, results, say
from scripted_server import REPLY, ScriptedServer

TURNS = ["How many orders are there?", "And their total?"]
TWO_TURNS = [{"turns": TURNS, "answer": 20}]
COUNT = call("count_rows", table="orders")
NOTES = '''
def add_note(text: str) -> str:
    """Add a note."""
    return "added"
'''
ADD = call("add_note", text="tea")
RECORDED = {"requests": 4, "calls": 2}


def python(source):
    return call("run_python", code=source)


def nothing(stop="end", reasoning=None):
    return make_reply(
        [], text="", calls=[], usage=Usage(), tools_offered=True, stop=stop, reasoning=reasoning
    )


@pytest.fixture
def notes(suite):
    def write(turns, policy="allow", **writes):
        writes = {"tools": ["add_note"], "policy": policy, **writes}
        return suite(NOTES, allow=["add_note"], writes=writes, tasks=[{"turns": ["Note it."] * turns}])

    return write


KEEP, USE = "kept = count_rows('orders')\nkept", "kept + 17"
SUM = call("sum_column", table="orders", column="amount")
FIND = "find_tools(query='count_rows')"


@pytest.mark.parametrize(
    ("mode", "code_format", "first", "second"),
    [
        ("tools", "tool", [COUNT], SUM),
        ("code", "tool", [python(KEEP)], python(USE)),
        ("code", "fenced", [code(KEEP)], code(USE)),
        ("hybrid", "tool", [python(KEEP)], python(USE)),
        ("interpreter", "tool", [python("kept = len(tables['orders'])")], python(USE)),
        ("search", "tool", [call("find_tools", query="sum_column")], SUM),
        ("code-search", "tool", [python(FIND)], python("count_rows('orders') + 17")),
        ("code:rows", "tool", [python("kept = 3")], python(USE)),
    ],
)
def test_every_mode_keeps_its_history_variables_and_loaded_tools(
    run, suite, mode, code_format, first, second
):
    script = [*first, say("Three."), second, say("ANSWER: 20")]
    done = run(suite(tasks=TWO_TURNS), script, modes=mode, code_format=code_format, examples=False)
    episode = done.episode
    assert episode.outcome == "correct" and results(episode)[-1].removeprefix("Output:\n") == "20"
    assert [(turn.said, turn.requests_before, turn.reply) for turn in episode.turns] == [
        (TURNS[0], 0, "Three."),
        (TURNS[1], 2, "ANSWER: 20"),
    ]
    assert done.model.requests[-1][0] == list(episode.transcript[:-1])
    assert episode.transcript[5] == Message(role="user", cause="question", content=TURNS[1])


def test_steps_calls_and_stalls_are_counted_within_a_turn(run, suite):
    source = suite(tasks=[{"turns": ["Count them."] * 4, "answer": 3}])
    limits = {"max_steps": 3, "max_calls": 2, "max_stalls": 2}
    script = [call("count_rows", table="none"), COUNT, say("ANSWER: 3")] * 4
    episode = run(source, script, modes="tools", **limits).episode
    assert (episode.outcome, len(episode.requests), episode.interventions) == ("correct", 12, ())
    assert run(source, [say("ANSWER: 3")], modes="none", max_stalls=1).episode.outcome == "correct"


@pytest.mark.parametrize(("limit", "kind"), [("max_steps", "steps"), ("max_stalls", "stall")])
def test_a_later_turn_still_meets_its_limits(run, suite, limit, kind):
    script = [say("Three."), call("count_rows", table="none")]
    episode = run(suite(tasks=TWO_TURNS), script, modes="tools", **{limit: 3}).episode
    assert (episode.outcome, len(episode.requests), episode.replies) == ("step_limit", 4, ("Three.",))
    assert [one.kind for one in episode.interventions] == [kind]


def test_each_turn_has_the_whole_time_limit(run, suite, monkeypatch):
    clocks = []
    monkeypatch.setattr(
        "codemode_harness.episode.episode.Clock", lambda: clocks.append(Clock()) or clocks[-1]
    )

    def taking(seconds):
        async def reply(question, turn, tools):
            clocks[-1].refund(-seconds[turn])
            await asyncio.sleep(0)
            return say("ANSWER: 20")

        return reply

    source = suite(tasks=TWO_TURNS)
    assert run(source, taking([800, 800]), modes="tools").episode.outcome == "correct"
    assert run(source, taking([0, 901]), modes="tools").episode.outcome == "timeout"


@pytest.mark.slow
def test_the_default_cap_on_writes_is_ten_a_turn_and_a_hundred_in_all(run, notes):
    eleven = calls(*[("add_note", {"text": str(number)}) for number in range(11)])
    made = decisions(run(notes(11), [eleven, say("Done.")] * 11, modes="tools", idempotency=False).episode)
    assert made == [*["ok"] * 10, "write_cap"] * 10 + ["write_cap"] * 11


@pytest.mark.parametrize(("key", "flag"), [({"max": 2}, {}), ({}, {"max_writes": 2})])
def test_a_named_cap_on_writes_is_for_the_whole_conversation(run, notes, key, flag):
    episode = run(notes(3, **key), [ADD, say("Done.")] * 3, modes="tools", **flag).episode
    assert decisions(episode) == ["ok", "ok", "write_cap"]


@pytest.mark.parametrize(
    "first",
    [code("add_note('tea')\n1 / 0"), code("add_note('tea')")],
    ids=["after a crash", "in words that read as a quote"],
)
def test_a_write_that_the_user_asks_for_again_really_runs(run, notes, first):
    again = say("I added another:\n```python\nadd_note('tea')\n```")
    episode = run(notes(2), [first, say("Done."), again, say("Done.")], modes="code").episode
    assert decisions(episode) == ["ok", "ok"]


def test_the_approver_is_asked_again_in_a_later_turn(run, notes):
    answers = iter([False, True])
    done = run(notes(2, "ask"), [ADD, say("No?"), ADD, say("Done.")], lambda *_: next(answers), modes="tools")
    assert decisions(done.episode) == ["declined", "ok"]


def test_the_answer_line_is_asked_for_only_where_one_is_compared_and_leaves_room_to_ask(run, suite):
    tasks = [
        {"id": "single", "question": TURNS[0], "answer": 3},
        {"id": "keyed", "turns": TURNS, "sql": "SELECT status, count(*) AS n FROM orders GROUP BY 1"},
        {"id": "drafted", "turns": TURNS, "recorded": RECORDED},
    ]
    done = run(suite(tasks=tasks, system="Be kind."), [say("Hm.")], modes="tools", examples=False)
    told = {one.task: [message.content for message in one.transcript] for one in done.log.episodes}
    asked = {
        task: (prompts.ANSWER_LINE in said[0], prompts.MAY_ASK in said[0]) for task, said in told.items()
    }
    assert asked == {"single": (True, False), "keyed": (True, True), "drafted": (False, False)}
    assert told["keyed"][1].endswith("When you come to the answer, give it as JSON rows: [[status, n], ...]")
    assert told["keyed"][3] == TURNS[1]


@pytest.mark.slow
@pytest.mark.parametrize("provider", REPLY)
def test_an_empty_reply_ends_no_conversation_and_every_api_takes_the_next_turn(harness, suite, provider):
    reply, seen = REPLY[provider], []

    def answer(body):
        if TURNS[0] not in str(body["messages"]):
            return reply("OK")
        seen.append(body["messages"])
        return [reply(calls=[("count_rows", {"table": "orders"})]), reply(""), reply("ANSWER: 20")][
            len(seen) - 1
        ]

    with ScriptedServer(answer) as server:
        flags = ["-m", f"{provider}/m", "--base-url", server.base_url(provider), "--modes", "tools"]
        status, _, errors = harness("compare", suite(tasks=TWO_TURNS), *flags)
    assert status == 0 and "tools: correct" in errors
    *_, silence, turn = seen[-1]
    assert (silence["role"], turn["role"]) == ("assistant", "user") and prompts.SILENCE in str(silence)
    assert ("cache_control" in str(turn)) == (provider == "anthropic")


@pytest.mark.parametrize(
    "fault",
    [
        failed("context_overflow", "full"),
        Reply(message=say("<tool_call>{").message, fault="bad_reply"),
        failed("bad_reply", "the server ended the reply with `malformed_function_call`"),
        nothing(stop="output_limit"),
    ],
    ids=["overflow", "call as text", "lost call", "cut before a word"],
)
def test_a_conversation_that_a_fault_cuts_short_has_failed(run, suite, fault):
    episode = run(suite(tasks=[{"turns": TURNS * 2}]), [COUNT, say("Three."), fault], modes="tools").episode
    assert (episode.outcome, len(episode.turns)) == (fault.fault, 2)


@pytest.mark.parametrize("mode", ["tools", "code"])
def test_an_empty_reply_that_thinks_ends_its_turn_also_where_code_comes_in_fences(run, suite, mode):
    script = [nothing(reasoning={"reasoning": "Done."}), say("ANSWER: 20")]
    episode = run(suite(tasks=TWO_TURNS), script, modes=mode, code_format="fenced").episode
    assert (episode.outcome, episode.replies) == ("correct", ("", "ANSWER: 20"))


def test_the_digest_covers_later_turns_and_the_user(suite):
    async def digest(task):
        settings = Settings.parse({"suite": suite(tasks=[task]), "model": "ollama/fake", "modes": "tools"})
        async with prepare(settings, settings.load_suite()) as prepared:
            return prompts_digest(prepared, prepared.suite.tasks)

    tasks = [{"turns": [TURNS[0], later]} for later in "ab"]
    tasks += [{"question": TURNS[0], "user": user} for user in "ab"]
    assert len({asyncio.run(digest(task)) for task in tasks}) == 4


@pytest.mark.slow
def test_the_guides_example_runs_with_a_script_and_with_a_played_user(run, tmp_path):
    page = (Path(__file__).parents[3] / "docs/guides/conversations.md").read_text()
    tools, scripted, played = re.findall(r"```(?:python|yaml)\n(.*?)```", page, re.DOTALL)
    (tmp_path / "tools.py").write_text(tools)
    agent = [say("Which?"), say("Shall I?"), call("cancel_order", order=1042), say("Done.")]
    user = [None, say("1042."), say("Yes."), say("[END]")]

    def both(question, turn, tools):
        return (user if question == prompts.USER_BEGINS else agent)[turn]

    for text, given, tasks in ((scripted, {}, 1), (scripted + played, {"user_model": "ollama/user"}, 2)):
        (tmp_path / "suite.yaml").write_text(text)
        episodes = run(str(tmp_path / "suite.yaml"), both, modes="tools", **given).log.episodes
        assert [(one.outcome, len(one.turns)) for one in episodes] == [("correct", 3)] * tasks


def test_recorded_turns_are_said_to_give_costs_alone_before_anything_is_spent(run, suite, capsys):
    source = suite(tasks=[{"turns": TURNS, "recorded": RECORDED}])
    run(source, [say("Hm.")], modes="tools")
    before, _ = capsys.readouterr().err.split("Running 1 episode")
    assert "gives costs alone" in before and "--user-model" in before
    with pytest.raises(UsageError, match=r"--until-decided would never decide.*--user-model"):
        run(source, [say("Hm.")], until_decided=True)
