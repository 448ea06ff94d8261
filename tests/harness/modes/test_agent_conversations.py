"""`--agent` on conversations: a real process, in the rehearsal before a run and in the run."""

import asyncio
import shutil
import signal
import sys
from pathlib import Path

import pytest

import plain_agent
from codemode_harness import prompts
from codemode_harness.errors import UsageError
from codemode_harness.modes.agent import dialogue, rehearsal
from fakes import call, decisions, results, say
from tasks.tools.running import is_gone, wait_until

pytestmark = pytest.mark.slow

TOOLS = '''
def amounts() -> list[int]:
    """List the amounts."""
    open("called", "a").write("x")
    return [4, 7, 9]
'''
TURNS = ["Add them up.", "The café's amounts,\u2028all of them,\nand nothing else, please."]
ASKING = [say("Which?"), call("amounts"), say("ANSWER: 20")]
PRELUDE = """
import subprocess, time
from plain_agent import *
print(os.getpid(), file=open("pids", "a"), flush=True)
tools, messages, turns = connect(), [], map(json.loads, sys.stdin)
def reply(said):
    print(json.dumps(answer(messages, said, tools=tools)))
"""
LOOP = "for said in turns: reply(said)"


def pids():
    return list(map(int, Path("pids").read_text().split()))


@pytest.fixture
def converse(run, suite):
    """Runs an agent on one conversation, and checks that none of its processes is left."""

    def converse(body, script=ASKING, turns=TURNS, modes="mine", **settings):
        shutil.copy(plain_agent.__file__, "plain_agent.py")
        Path("agent.py").write_text(f"{PRELUDE}{body}\n")
        source = suite(TOOLS, tasks=[{"turns": turns, "answer": 20}])
        try:
            return run(source, script, agent=f"mine={sys.executable} -S agent.py", modes=modes, **settings)
        finally:
            wait_until(lambda: all(map(is_gone, pids())))

    return converse


@pytest.fixture
def unrehearsed(monkeypatch):
    """The agent's fault shows only in the run."""
    monkeypatch.setattr(rehearsal, "rehearse_agents", lambda *_: asyncio.sleep(0))


def test_one_process_holds_a_conversation_with_no_flush_and_with_steps_for_each_turn(converse):
    done = converse(f"print('Starting.')\n{LOOP}", max_steps=2, max_result_bytes=20)
    episode = done.episode
    assert (episode.outcome, episode.replies) == ("correct", ("Which?", "ANSWER: 20"))
    assert [turn.requests_before for turn in episode.turns] == [0, 1]
    causes = ["question", "reply", "question", "reply", "result", "reply"]
    assert [message.cause for message in episode.transcript] == causes
    first, second = (one.content for one in episode.transcript if one.cause == "question")
    assert first.endswith(prompts.FORM_OF_ANSWER) and second == TURNS[1]
    assert episode.requests[-1].characters["question"] == len(first) + len(second)
    assert episode.requests[-1].characters["results"] == len("[4, 7, 9]")
    # The rehearsal had a process of its own, and reached neither the model nor the tools.
    assert (len(pids()), len(done.model.requests), Path("called").read_text()) == (2, 3, "x")


def test_it_may_work_and_print_while_the_user_thinks(converse, unrehearsed, monkeypatch):
    async def next_turn(self, dialogue):
        while not Path("titled").exists():
            await asyncio.sleep(0.02)
        return TURNS[1] if len(dialogue) == 1 else None

    monkeypatch.setattr("codemode_harness.episode.user._Script.next_turn", next_turn)
    body = f"""
reply(next(turns))
ask([dict(role="user", content="Give it a title.")]); print("x" * 300_000); open("titled", "w")
{LOOP}
"""
    episode = converse(body).episode
    assert episode.replies == ("Which?", "ANSWER: 20") and episode.turns[1].requests_before == 2
    later = [one.cause for one in episode.transcript[2:]]
    assert later == ["result", "reply", "question", "reply", "result", "reply"]


def test_ctrl_c_in_a_later_turn_leaves_no_process(converse, unrehearsed):
    def interrupt(question, turn, tools):
        return signal.raise_signal(signal.SIGINT) or asyncio.sleep(600) if turn else ASKING[0]

    # A test run that was started in the background inherits a SIGINT that is ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            converse(LOOP, interrupt)
    finally:
        signal.signal(signal.SIGINT, before)


def test_code_keeps_its_variables_from_turn_to_turn(converse, unrehearsed):
    script = [call("run_python", code="kept = amounts()"), say("And?"), call("run_python", code="sum(kept)")]
    done = converse(LOOP, [*script, say("ANSWER: 20")], modes="mine-code")
    assert results(done.episode)[-1] == "Output:\n20"


def test_a_question_is_no_conversation_whatever_our_own_environment_says(run, suite, monkeypatch):
    monkeypatch.setenv("HARNESS_CONVERSATION", "1")
    agent = f"mine={sys.executable} -S {plain_agent.__file__}"
    assert run(suite(), [say("ANSWER: 20")], agent=agent, modes="mine").episode.outcome == "correct"


def test_a_history_that_is_rewritten_on_each_turn_is_shown_once(converse, unrehearsed):
    body = """
for number, said in enumerate(turns):
    messages[:] = [{"role": "system", "content": f"It is {number} o'clock."}, *messages[1:][-2:]]
    reply(f"User: {said}")
"""
    answers = iter([say("One."), say("Two."), say("Three.")])
    transcript = converse(body, lambda *_: next(answers), ["Start.", "yes", "yes"]).episode.transcript
    assert [(one.cause, one.content) for one in transcript[2:] if one.role != "system"] == [
        ("reply", "One."), ("question", "User: yes"), ("reply", "Two."), ("question", "User: yes"),
        ("reply", "Three."),
    ]  # fmt: skip


def test_a_result_in_the_users_name_is_no_turn_and_a_wrapped_turn_is_not_cut(converse, unrehearsed):
    body = """
for said in turns:
    answer(messages, f"<user>{said}</user>")
    reply("x" * 900)
"""
    script = [say("Look."), say("Which?"), say("Look."), say("ANSWER: 20")]
    episode = converse(body, script, max_result_bytes=20).episode
    told = [(one.cause, one.cut_bytes) for one in episode.transcript if one.role == "user"]
    assert told == [("question", 0), ("result", 880)] * 2
    asked = sum(len(one.content) for one in episode.transcript if one.cause == "question")
    assert episode.requests[-1].characters["question"] == asked


def test_replies_with_the_same_words_keep_their_own_signatures(converse, unrehearsed):
    def signed(question, turn, tools):
        reply = say("Go on.")
        return reply.model_copy(update={"message": reply.message.model_copy(update={"reasoning": turn})})

    sent, _ = converse(LOOP, signed, ["One.", "Two.", "Three."]).model.requests[-1]
    assert [one.reasoning for one in sent if one.role == "assistant"] == [0, 1]


def test_what_it_does_after_its_last_reply_counts_and_it_need_not_exit(converse, unrehearsed):
    body = f"""
child = subprocess.Popen(["sleep", "600"], start_new_session=True)
print(child.pid, file=open("pids", "a"), flush=True)
{LOOP}
ask(); mcp("tools/call", name="amounts", arguments={{}})
print(time.time() - os.path.getmtime("agent.py"), file=open("took", "w"), flush=True)
time.sleep(600)
"""
    episode = converse(body).episode
    assert episode.seconds < float(Path("took").read_text()) + 1  # Our wait for its end isn't its time.
    assert (episode.outcome, len(episode.requests), decisions(episode)) == ("correct", 4, ["ok", "ok"])


@pytest.mark.parametrize(
    ("fault", "ending", "words"),
    [
        ("sys.exit()", "unmeasured", "exited with no reply to turn 2"),
        ("print(answer(messages, next(turns), tools=tools)); next(turns)", "unmeasured", "no JSON string"),
        ("next(turns); ask(); raise KeyError('gone')", "agent_failed", "KeyError: 'gone'"),
        ("ask(messages + [dict(role='user', content=next(turns))]); time.sleep(600)", "timeout", ""),
        ("reply(next(turns)); input()", "correct", ""),
    ],
    ids=["exits", "prints plain text", "crashes", "hangs on a call", "crashes at the end of its input"],
)
def test_a_fault_in_the_protocol_is_left_out_and_any_other_counts(
    converse, unrehearsed, fault, ending, words
):
    waits = ending == "timeout" or "JSON" in words
    done = converse(f"reply(next(turns))\n{fault}", timeout=2 if waits else 60)
    episode = done.episode
    assert (episode.reason or episode.outcome) == ending and words in (episode.detail or "")
    assert (done.summary.excluded, episode.crashed_after_answer) == (
        ending == "unmeasured",
        ending == "correct",
    )
    assert [one.cause for one in episode.transcript].count("question") == 2


@pytest.mark.parametrize(
    ("body", "words"),
    [
        ("print(answer(messages, sys.stdin.read()))", "What it printed is no JSON string: The code"),
        ("for said in list(turns): reply(said)", "did nothing with turn 1 until its input had ended"),
        (f"sys.stdout = open(1, 'w', closefd=False)\n{LOOP}", "no reply while its input was open"),
        ("for said in turns: print(answer(messages, said))", "input was open. What it printed is no JSON"),
        ("reply(next(turns))", "exited with no reply to turn 2"),
        ("for said in turns: messages.clear(); reply(said)", "nothing of the first turn"),
        ("import absent", "No module named 'absent'"),
    ],
    ids=[
        "one question",
        "reads to the end",
        "keeps a buffer",
        "plain text",
        "exits",
        "forgets",
        "can't start",
    ],
)
def test_an_agent_that_cannot_hold_a_conversation_is_refused_by_name(converse, monkeypatch, body, words):
    if "input" in words or "JSON" in words:
        monkeypatch.setattr(rehearsal, "FIRST_WAIT", 0.5)
    monkeypatch.setattr("codemode_harness.run.runner.run_preflight", None)  # No model may be asked.
    with pytest.raises(UsageError, match="`mine` and `mine-code` can't hold a conversation") as refusal:
        converse(body, modes="tools,mine,mine-code")
    assert words in str(refusal.value) and "for line in sys.stdin" in str(refusal.value)
    assert not list(Path().glob("run*"))


def test_a_slow_starter_is_given_the_time_that_it_needs(converse, monkeypatch, capsys):
    monkeypatch.setattr(rehearsal, "FIRST_WAIT", 0.2)
    assert converse(f"time.sleep(0.5)\n{LOOP}").episode.outcome == "correct" and len(pids()) == 3
    assert "Still rehearsing two turns with `mine`" in capsys.readouterr().err


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux says how much of a pipe is unread.")
def test_a_greeting_before_a_slow_start_is_no_reply(converse, unrehearsed, monkeypatch):
    monkeypatch.setattr(dialogue, "QUIET_AMID_WORK", 0.05)
    episode = converse(f"print(json.dumps('Welcome.')); time.sleep(0.5)\n{LOOP}").episode
    assert episode.replies == ("Which?", "ANSWER: 20")


@pytest.mark.parametrize(
    "body",
    [
        "for said in turns: print(json.dumps(json.loads(answer(messages, said))['text']))",
        "for said in turns:\n while '{' not in (it := answer(messages, said)): pass\n print(json.dumps(it))",
        f"assert not mcp('tools/call', name='amounts', arguments={{}}).get('isError')\n{LOOP}",
    ],
    ids=["needs JSON", "asks until it gets JSON", "needs a tool to start"],
)
def test_an_agent_that_needs_more_than_a_canned_text_is_let_through(converse, body):
    assert len(converse(body, [say('{"text": "20"}')]).episode.replies) == 2
