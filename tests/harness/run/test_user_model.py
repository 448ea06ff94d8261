"""A model plays the user: what it sees, how it ends, what its failures are, and where its requests go."""

import asyncio
import json
import re
import time
from contextlib import asynccontextmanager

import pytest

from codemode_harness import UsageError, prompts
from codemode_harness.log.storage import read_run
from codemode_harness.models.protocol import Outage, Refusal
from codemode_harness.models.replies import failed
from codemode_harness.records import Usage
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.limits import Clock
from fakes import FakeModel, call, calls, say
from scripted_server import ScriptedServer, error, openai_reply

TASK = {"question": "I need a total.", "user": "You want the total of all orders.", "answer": 20}
OF_THE_USER = Usage(input_tokens=7, output_tokens=3)
AGENT = [say("Of what?"), say("ANSWER: 20")]
END = r"\[END-\w+\]"
AGENTS_KEY, USERS_KEY = "sk-agent-0123456789abcdef", "sk-user-0123456789abcdef"


class Player(FakeModel):
    """A user with these lines, the last of which repeats. `{end}` in one stands for its prompt's mark."""

    async def complete(self, request):
        if request.messages[0].role != "system":
            return say("OK", OF_THE_USER)
        self.requests.append(request)
        line = self.script[min(len(request.messages) // 2 - 2, len(self.script) - 1)]
        line = await line() if callable(line) else line
        if isinstance(line, Exception):
            raise line
        end = re.search(END, request.messages[0].content)[0]
        return say(line.format(end=end, code=end[5:-1]), OF_THE_USER) if isinstance(line, str) else line


@pytest.fixture
def play(harness, suite, monkeypatch, tmp_path):
    """Run a command with a scripted agent and user, and return its status, errors, log and user."""

    def play(lines, *flags, agent=AGENT, tasks=(TASK,), modes="tools", command=None):
        user = Player("ollama/user", lines)

        @asynccontextmanager
        async def open_model(name, options):
            yield user if name == "ollama/user" else FakeModel(name, agent)

        monkeypatch.setattr("codemode_harness.run.runner.open_model", open_model)
        source = suite(tasks=list(tasks))
        first = ["compare", source, "-m", "ollama/fake", "--user-model", "ollama/user", "--modes", modes]
        status, _, errors = harness(*([command, "run"] if command else [*first, "-o", "run"]), *flags)
        return status, errors, read_run(tmp_path / "run") if status != 2 else None, user

    return play


def test_the_user_hears_only_words_alike_in_each_arm_and_is_counted_apart(play):
    def agent(question, turn, tools):
        looks = ("run_python", {"code": "1"}) if len(tools) < 3 else ("count_rows", {"table": "orders"})
        return [calls(looks, text="Looking."), say("<think>Hm.</think>Of what?"), say("ANSWER: 20")][turn]

    status, _, log, user = play(["All orders.", "{end}"], agent=agent, modes="tools,code")
    assert status == 0 and log.header.user.model.name == "ollama/user"
    assert user.requests[:2] == user.requests[2:] and not user.requests[1].tools
    system, _, *dialogue = user.requests[1].messages
    assert TASK["user"] in system.content and [(one.role, one.content) for one in dialogue] == [
        ("assistant", "I need a total."),
        ("user", prompts.AGENT_REPLIES.format(reply='"Of what?"')),
        ("assistant", "All orders."),
        ("user", prompts.AGENT_REPLIES.format(reply='"20"')),
    ]
    for episode in log.episodes:
        assert (episode.outcome, len(episode.requests)) == ("correct", 3)
        assert episode.user_usage == (OF_THE_USER,) * 2
        assert TASK["user"] not in episode.model_dump_json()


def test_turns_are_the_users_knowledge_and_a_single_question_gets_no_user(play):
    tasks = [{"turns": ["I need a total.", "Of every order."]}, {"question": "How many?"}]
    _, errors, log, user = play(["All orders.", "{end}"], tasks=tasks)
    played, single = log.episodes
    assert [turn.said for turn in played.turns] == ["I need a total.", "All orders."]
    assert '"Of every order."' in user.requests[0].messages[0].content
    assert (single.turns, single.user_usage) == ((), ()) and "word for word" not in errors


@pytest.mark.parametrize(
    ("line", "last_words"),
    [
        ("**{end}**.", []),
        ("end {code}", []),
        ("[END]", []),
        ("\u3010END\u2011{code}\u3011", []),
        ("Yes. \\[END\\-{code}\\]", ["Yes."]),
        ("<think>Done.</think>{end}", []),
        ("Yes, go ahead. {end}", ["Yes, go ahead."]),
        ("{end}\nはい", ["はい"]),
    ],
)
def test_the_user_ends_the_conversation_and_last_words_are_answered(play, line, last_words):
    _, _, log, user = play([line, "More?"])
    (episode,) = log.episodes
    assert [turn.said for turn in episode.turns[1:]] == last_words and len(user.requests) == 1
    assert len(episode.replies) == 1 + len(last_words) and episode.reason is None


@pytest.mark.parametrize("asks", ["Shall I?", "I will add them up. Please confirm (yes)."])
def test_a_user_who_leaves_with_a_question_open_is_called_back_once(play, asks):
    agent = [say("Of what?"), say(asks), say("ANSWER: 20\n\nAnything else?")]
    (episode,) = play(["All orders. {end}", "Yes. {end}"], agent=agent)[2].episodes
    assert ([turn.said for turn in episode.turns[1:]], episode.outcome) == (
        ["All orders.", "Yes."],
        "correct",
    )


def test_a_mark_that_comes_from_the_agent_or_stands_in_thinking_ends_nothing(play):
    lines = ["<think>Not {end} yet.</think>Why [END]?", "{end}"]
    _, _, log, _ = play(lines, agent=[say("Say [END] or [END-000000]."), say("ANSWER: 20")])
    assert [turn.said for turn in log.episodes[0].turns] == ["I need a total.", "Why [END]?"]


@pytest.mark.parametrize(
    ("reply", "flags", "turns", "outcome"),
    [("ANSWER: 20", (), 30, "correct"), ("I wonder.", ("--max-turns", 3), 3, "no_answer")],
)
def test_a_user_that_never_ends_is_an_intervention_and_the_episode_is_judged(
    play, reply, flags, turns, outcome
):
    (episode,) = play(["And?"], *flags, agent=[say(reply)])[2].episodes
    assert (episode.outcome, episode.reason, len(episode.replies)) == (outcome, "turn_limit", turns)
    assert [one.kind for one in episode.interventions] == ["turns"]


def test_a_user_that_ends_at_the_limit_met_none(play):
    (episode,) = play(["All orders.", "{end}"], "--max-turns", 2)[2].episodes
    assert (episode.reason, episode.interventions) == (None, ())


@pytest.mark.slow
@pytest.mark.parametrize(
    ("failure", "said"),
    [
        (Outage("It answered 503."), "503"),
        (Refusal("It was filtered."), "filtered"),
        (say(" "), "empty"),
        (say("<think>Hm.</think>"), "empty"),
        (say("All or").model_copy(update={"truncated": True}), "output limit"),
        (failed("context_overflow", "full"), "context window"),
        (call("count_rows"), "called a tool"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_failure_of_the_user_is_an_outage_that_resume_makes_good(play, failure, said):
    status, _, log, _ = play([failure])
    (episode,) = log.episodes
    assert (status, episode.outcome, episode.reason, episode.retries) == (1, "outage", "user_failed", 0)
    assert said in episode.detail and "ollama/user" in episode.detail
    status, _, log, _ = play(["All orders.", "{end}"], command="resume")
    assert (status, [one.outcome for one in log.episodes]) == (0, ["correct"])


def test_a_run_whose_user_always_fails_stops_early(play):
    tasks = [TASK | {"question": f"I need total {number}."} for number in range(9)]
    status, errors, log, _ = play([say("")], tasks=tasks)
    assert (status, len(log.episodes)) == (1, 4)
    assert "The run stopped early. --user-model can't go on." in errors and "harness resume" in errors


def test_the_users_time_is_off_the_clock(play, monkeypatch):
    clocks, skipped = [], []
    monkeypatch.setattr("codemode_harness.episode.episode.Clock", lambda: clocks.append(Clock()) or clocks[0])
    now = time.perf_counter
    monkeypatch.setattr("time.perf_counter", lambda: now() + sum(skipped))

    async def slowly():
        skipped.append(1000)
        clocks[0].refund(-1000)
        await asyncio.sleep(0.001)
        clocks[0].refund(1000)
        return "All orders. {end}"

    (episode,) = play([slowly])[2].episodes
    assert episode.outcome == "correct" and 0 < episode.seconds < 100


def test_the_users_tokens_count_toward_the_budget_at_its_own_price_also_after_a_resume(play):
    prices = ["--price", "0,0", "--price", "ollama/user=100000,100000"]  # 1 for each of its requests.
    status, errors, log, _ = play(["And?"], *prices, "--max-cost", 3.5)
    assert (status, log.episodes[0].reason, len(log.episodes[0].user_usage)) == (1, "budget_spent", 3)
    assert (log.header.user.price.input, log.header.arms[0].price.input) == (100_000, 0)
    status, errors, *_ = play(["{end}"], "--max-cost", 3.9, command="resume")
    assert status == 1 and "having spent 4" in errors


@pytest.mark.slow
def test_extend_keeps_the_user(play):
    lines = ["All orders.", "{end}"]
    play(lines)
    status, _, log, _ = play(lines, tasks=[TASK, TASK | {"question": "A sum, please."}], command="extend")
    assert status == 0 and [len(one.user_usage) for one in log.episodes] == [2, 2]


@pytest.mark.slow
def test_a_sweep_has_the_user_at_every_point(harness, suite, fake, tmp_path):
    fake(lambda question, turn, tools: say("[END]" if question == prompts.USER_BEGINS else "ANSWER: 20"))
    flags = ["-m", "ollama/fake", "--user-model", "ollama/user", "--vary", "tools=10,20", "-o", "sweep"]
    assert harness("sweep", suite(tasks=[TASK]), *flags)[0] == 0
    points = [read_run(log) for log in (tmp_path / "sweep").glob("*/log.jsonl")]
    assert [len(one.user_usage) for point in points for one in point.episodes] == [1] * 4


@pytest.mark.parametrize(
    ("task", "given", "message"),
    [
        (TASK, {}, "needs a model to play them: task-1. Pass --user-model MODEL"),
        ({"question": "Hm?"}, {"user_model": "ollama/user"}, "would play no one"),
        ({"turns": ["a", "b"]}, {"max_turns": 3}, "--max-turns is for a model that plays the user"),
        (TASK, {"user_model": "reference"}, "can't play a user"),
        (TASK, {"user_model": "olama/user"}, "--user-model: Unknown model provider"),
        (TASK, {"user_model": "anthropic/m"}, "--user-model: ANTHROPIC_API_KEY isn't set.*--user-base-url"),
        (TASK, {"user_model": "ollama/user", "base_url": "localhost:1"}, "Say where it is"),
        (TASK, {"user_model": "ollama/user", "price": "1,1", "max_cost": 1}, "--price ollama/user=INPUT"),
    ],
)
def test_bad_usage_is_refused_before_any_model_is_opened(run, suite, monkeypatch, task, given, message):
    monkeypatch.setattr("codemode_harness.run.runner.Runner._open", None)
    with pytest.raises(UsageError, match=message):
        run(suite(tasks=[task]), AGENT, **given)


def test_a_user_gets_no_sampling_of_the_agents_and_its_address_only_as_the_same_model():
    given = {"model": "ollama/m", "base_url": "http://a", "temperature": 1, "max_output_tokens": 9, "seed": 4}
    given |= {"thinking": True, "provider_options": {"num_ctx": 999, "top_k": 1}}
    plain = Settings.parse({"user_model": "openai/u", "seed": 4}).user_options()
    assert Settings.parse(given | {"user_model": "openai/u"}).user_options() == plain
    same = Settings.parse(given | {"user_model": "ollama/m"}).user_options()
    assert same == plain.model_copy(update={"base_url": "http://a", "context_window": 999})


def as_the_user(body):
    end = re.search(END, body["messages"][0]["content"])
    return openai_reply(end[0] if end else "OK")


@pytest.mark.slow
def test_each_server_gets_its_own_key_and_the_folder_holds_none(harness, suite, monkeypatch, tmp_path):
    monkeypatch.setenv("OPENAI_API_KEY", AGENTS_KEY)
    monkeypatch.setenv("USER_MODEL_API_KEY", USERS_KEY)
    refusals = [error(400, "Filtered.")]

    def user(body):
        return refusals.pop() if refusals and len(body["messages"]) > 1 else as_the_user(body)

    with ScriptedServer(lambda _: openai_reply("ANSWER: 20")) as ours, ScriptedServer(user) as theirs:
        address = f"{theirs.base_url('openai')}?key=in-the-address-0123456789"
        flags = ["-m", "openai/m", "--base-url", ours.base_url("openai"), "--modes", "tools", "-o", "run"]
        flags += ["--option", "top_p=0.5", "--user-model", "openai/u", "--user-base-url", address]
        assert harness("compare", suite(tasks=[TASK]), *flags)[0] == 1
        status, _, errors = harness("resume", "run")
        assert status == 2 and "give these again: --user-base-url URL" in errors
        status, summary, _ = harness("resume", "run", "--user-base-url", address, "--json")
    assert status == 0 and json.loads(summary)["modes"]["tools"]["correct"] == 1
    for server, key in ((ours, AGENTS_KEY), (theirs, USERS_KEY)):
        assert {request.headers["authorization"] for request in server.requests} == {f"Bearer {key}"}
        assert {"top_p" in body for body in server.bodies} == {server is ours}
    kept = "".join(path.read_text() for path in (tmp_path / "run").iterdir())
    assert not any(secret in kept for secret in (AGENTS_KEY, USERS_KEY, "in-the-address"))


@pytest.mark.parametrize(
    ("answer", "fix"), [(error(401, "No."), "USER_MODEL_API_KEY"), (error(404, "No."), "--user-base-url")]
)
def test_a_wrong_key_or_name_is_found_before_the_agent_is_asked(harness, suite, answer, fix):
    with ScriptedServer() as ours, ScriptedServer(lambda _: answer) as theirs:
        flags = ["-m", "openai/m", "--base-url", ours.base_url("openai"), "--modes", "tools"]
        flags += ["--user-model", "openai/u", "--user-base-url", theirs.base_url("openai")]
        status, _, errors = harness("compare", suite(tasks=[TASK]), *flags)
    assert (status, ours.requests) == (1, []) and "--user-model: " in errors and fix in errors
