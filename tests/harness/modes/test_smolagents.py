"""smolagents' two agents, end to end against the scripted server."""

import json
import signal
import subprocess
import sys
import threading
from types import SimpleNamespace

import pytest

from codemode_harness import compare
from codemode_harness.log.storage import read_run
from codemode_harness.modes.smolagents.agents import as_reply
from codemode_tasks.scoring import score
from scripted_server import NEVER_ANSWER, ScriptedServer, error, openai_reply

CODE, TOOLS = "smolagents-code", "smolagents-tools"
both_modes = pytest.mark.parametrize("mode", [CODE, TOOLS])
COUNT = ("count_rows", {"table": "orders"})


def code(text, after=""):
    return openai_reply(f"Thought: go.\n<code>\n{text}\n</code>{after}")


def calls(*made):
    return openai_reply(calls=made)


def final(mode, answer):
    return code(f"final_answer({answer!r})") if mode == CODE else calls(("final_answer", {"answer": answer}))


def count(mode):
    return code("print(count_rows('orders'))") if mode == CODE else calls(COUNT)


def is_episode(body):
    return any(str(message["content"]).startswith("New task:") for message in body["messages"])


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setenv("OPENAI_API_KEY", "scripted-key")
    (tmp_path / "orders.csv").write_text("id,amount\n1,10\n2,20\n3,12\n")
    suite = tmp_path / "suite.yaml"

    def run(mode, script, turns=None, **settings):
        task = ({"turns": turns} if turns else {"question": "How many orders are there?"}) | {"answer": 3}
        suite.write_text(json.dumps({"name": "tiny", "tables": {"orders": "orders.csv"}, "tasks": [task]}))
        answer = script if callable(script) else lambda _, replies=iter(script): next(replies)  # noqa: B008
        with ScriptedServer(lambda body: answer(body) if is_episode(body) else openai_reply("OK")) as server:
            try:
                summary = compare(
                    suite,
                    model="openai/m",
                    base_url=server.base_url("openai"),
                    modes=mode,
                    out=tmp_path / "run",
                    block_timeout=120,
                    **settings,
                )
            finally:
                assert not [one for one in threading.enumerate() if one.name.startswith("smolagents")]
        logged = read_run(tmp_path / "run")
        return SimpleNamespace(
            summary=summary,
            header=logged.header,
            episodes=logged.episodes,
            episode=logged.episodes[0],
            sent=list(filter(is_episode, server.bodies)),
        )

    return run


def decisions(episode):
    return [(call.reply, call.tool, call.decision) for call in episode.calls]


@both_modes
def test_an_episode_is_metered_gated_and_labelled(run, mode, capfd):
    done = run(mode, [count(mode), final(mode, 3)])
    episode, arm = done.episode, done.summary.modes[mode]
    assert (episode.outcome, episode.answer) == ("correct", "3")
    assert (arm.round_trips, arm.tool_calls, arm.input_tokens, arm.output_tokens) == (2, 1, 200, 20)
    assert decisions(episode) == [(1, "count_rows", "ok")]
    assert [(b.reply, b.status) for b in episode.blocks] == ([(1, "ok"), (2, "ok")] if mode == CODE else [])
    assert any(mode in text and "own prompts and loop" in text for text in done.header.warnings)

    system, question, replay, result = (message["content"] for message in done.sent[1]["messages"])
    opening = done.header.arms[0].opening[0]
    assert system == opening.content == episode.transcript[0].content
    assert "count_rows" in opening.defines and "count_rows" not in system.replace(opening.defines, "")
    assert "contains" in opening.defines  # A value of an enum, which the library's own stubs would lose.
    assert question == episode.transcript[1].content
    assert replay.endswith(episode.transcript[3].content) and "Calling tools:" in replay
    assert result == episode.transcript[4].content and "3" in result
    causes = ["instructions", "question", "reply", "result", "result", "reply"]
    assert [message.cause for message in episode.transcript] == causes
    sizes = episode.requests[1].characters
    assert (sizes["question"], sizes["results"]) == (len(question), len(result))
    assert sizes["replayed"] == pytest.approx(len(replay), abs=1)
    assert ("tools" in done.sent[0]) == (mode == TOOLS)
    printed = capfd.readouterr()
    assert printed.out == "" and "Step 1" not in printed.err


@pytest.mark.slow
@both_modes
def test_a_conversation_keeps_the_memory_and_has_steps_for_each_turn(run, mode):
    script = [count(mode), final(mode, "Of which table?"), count(mode), final(mode, 3)]
    done = run(mode, script, turns=["Count them.", "The orders."], max_steps=2)
    episode = done.episode
    assert (episode.outcome, episode.replies) == ("correct", ("Of which table?", "3"))
    assert decisions(episode) == [(1, "count_rows", "ok"), (3, "count_rows", "ok")]
    first, second = (one.content for one in episode.transcript if one.cause == "question")
    assert first.endswith("Count them.") and second == "New task:\nThe orders."
    assert sum(one.cause == "reply" for one in episode.transcript) == len(episode.requests) == 4
    before, sent = (body["messages"] for body in done.sent[1:3])
    assert sent[: len(before)] == before and sent[-1]["content"].endswith(f"Of which table?\n{second}")
    # The library joins the turn to an observation, and each must still count as itself.
    earlier, sizes = (request.characters for request in episode.requests[1:3])
    assert sizes["question"] == len(first) + len(second)
    assert sizes["results"] - earlier["results"] == len(sent[-1]["content"]) - len(f"\n{second}")


@pytest.mark.slow
@pytest.mark.parametrize("sandbox", ["restricted", "monty"])
def test_a_later_turn_has_the_variables_even_of_the_block_that_ended_the_first(run, sandbox):
    script = [
        code("n = count_rows('orders')\nfinal_answer('Counted.')"),
        code("n + 38"),
        code("final_answer(n)"),
    ]
    done = run(CODE, script, turns=["Count them.", "How many?"], sandbox=sandbox)
    assert done.episode.replies == ("Counted.", "3") and done.sent[2]["messages"][-1]["content"].endswith(
        "41"
    )


@pytest.mark.slow
@both_modes
def test_an_empty_reply_in_a_conversation_gets_the_librarys_error_and_another_step(run, mode):
    done = run(mode, [final(mode, "Which?"), openai_reply(""), final(mode, 3)], turns=["Count.", "Orders."])
    assert done.episode.outcome == "correct" and "Error" in done.sent[2]["messages"][-1]["content"]


@pytest.mark.slow
def test_calls_that_the_library_refuses_are_logged_and_its_errors_count_as_results(run):
    wrong = [("drop_table", {}), ("count_rows", {"table": 7}), ("count_rows", {"table": "nothing"})]
    lenient = [("count_rows", {"table": "orders", "distinct": None}), ("count_rows", '"orders"')]
    as_text = [openai_reply(json.dumps({"name": name, "arguments": COUNT[1]})) for name in (COUNT[0], [1])]
    done = run(TOOLS, [calls(*wrong, COUNT), calls(*lenient), *as_text, final(TOOLS, "4")])
    assert decisions(done.episode) == [
        (1, "drop_table", "unknown_tool"),
        (1, "count_rows", "invalid_arguments"),
        (1, "count_rows", "tool_error"),
        (1, "count_rows", "ok"),
        (2, "count_rows", "ok"),
        (2, "count_rows", "ok"),
        (3, "count_rows", "ok"),
        (4, "[1]", "unknown_tool"),
    ]
    assert done.episode.outcome == "wrong_answer"
    _, joined = done.sent[1]["messages"]
    assert joined["content"].startswith("New task:") and "Unknown tool drop_table" in joined["content"]
    first, second = (request.characters for request in done.episode.requests[:2])
    assert second["question"] == first["question"]
    assert second["results"] == len(joined["content"]) - first["question"] - len("\n")
    assert "'id': 'call_3'" in done.sent[3]["messages"][-2]["content"]


@pytest.mark.slow
def test_code_runs_in_the_sandbox_and_keeps_its_variables(run, tmp_path):
    mark = tmp_path / "written"
    script = [
        code(f"n = count_rows('orders')\nprint('before')\nopen({str(mark)!r}, 'w')"),
        code("drop_table('orders')"),
        calls(COUNT),
        code("final_answer(1, 2)"),
        code("n + 38"),
        code("try:\n    final_answer(answer=n)\nexcept Exception:\n    pass\ncount_rows('orders')"),
    ]
    done = run(CODE, script)
    told = [body["messages"][-1]["content"] for body in done.sent[1:]]
    assert done.episode.outcome == "correct" and not mark.exists()
    assert "Execution logs:\nbefore" in told[0] and "Error:" in told[0]
    assert "at most 1" in told[3]
    assert told[4] == "Observation:\nExecution logs:\nLast output from code snippet:\n41"
    assert [call for call in decisions(done.episode) if call[1] != "open"] == [
        (1, "count_rows", "ok"),
        (2, "drop_table", "unknown_tool"),
        (3, "count_rows", "invalid_arguments"),
    ]
    assert [block.status == "ok" for block in done.episode.blocks] == [False, False, False, True, True]


@pytest.mark.slow
def test_text_past_a_stop_sequence_is_logged_but_neither_run_nor_replayed(run):
    invented = "\nObservation: 99\n<code>\nfinal_answer(99)\n</code>"
    done = run(CODE, [code("print(count_rows('orders'))", invented), final(CODE, 3)])
    assert done.episode.outcome == "correct"
    assert done.episode.transcript[2].content.endswith(invented)
    assert "99" not in json.dumps(done.sent[1]["messages"][1:])


@pytest.mark.slow
@both_modes
def test_the_step_limit_is_ours_and_a_cut_result_is_reported(run, mode):
    read = code("print(read_rows('orders'))") if mode == CODE else calls(("read_rows", COUNT[1]))
    done = run(mode, lambda _: read, max_steps=2, max_result_bytes=20)
    assert done.episode.outcome == "step_limit"
    assert len(done.sent) == len(done.episode.requests) == 2
    results = [message for message in done.episode.transcript if message.content.startswith("Observation")]
    assert [f"[Cut: {message.cut_bytes} of" in message.content for message in results] == [True, True]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "answer", "settings", "outcome", "sent"),
    [
        (CODE, error(503, "busy", {"retry-after": "0"}), {}, "outage", 11),
        (TOOLS, error(401, "bad key"), {}, "stopped", 1),
        (TOOLS, openai_reply(""), {}, "bad_reply", 1),
        (CODE, error(400, "too long", code="context_length_exceeded"), {}, "context_overflow", 1),
        (TOOLS, openai_reply(calls=[COUNT], tokens=(10**6, 1)), {"max_tokens": 10**5}, "stopped", 1),
    ],
)
def test_a_failure_ends_the_episode_and_the_agent_does_not_retry(run, mode, answer, settings, outcome, sent):
    done = run(mode, lambda _: answer, **settings)
    assert (done.episode.outcome, len(done.sent)) == (outcome, sent)


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "answer"), [(TOOLS, NEVER_ANSWER), (CODE, code("while True: pass"))])
def test_time_runs_out_in_a_request_or_in_code(run, mode, answer):
    done = run(mode, lambda _: answer, timeout=0.3)
    assert done.episode.outcome == "timeout" and len(done.sent) <= 1


@pytest.mark.slow
def test_ctrl_c_ends_the_agent(run):
    asked = []

    def interrupt(body):
        asked.append(body)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        return NEVER_ANSWER

    # A test run that was started in the background inherits a SIGINT that is ignored.
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            run(CODE, interrupt)
    finally:
        signal.signal(signal.SIGINT, before)
    assert len(asked) == 1


@pytest.mark.slow
def test_episodes_run_side_by_side(run):
    all_started = threading.Barrier(4, timeout=120)

    def answer(body):
        mode = TOOLS if "tools" in body else CODE
        if len(body["messages"]) > 2:
            return final(mode, 3)
        all_started.wait()
        return count(mode)

    done = run([CODE, TOOLS], answer, repeats=2, jobs=4)
    assert [(one.outcome, len(one.requests), len(one.calls)) for one in done.episodes] == [
        ("correct", 2, 1)
    ] * 4


@pytest.mark.parametrize(
    ("given", "expected", "outcome"),
    [
        (1e-05, 0.00001, "correct"),
        ("The total is:\n42", 42, "correct"),
        ("42\nor 43", 42, "no_answer"),
        ("42 or 43", 42, "wrong_answer"),
        ([100, 200], [200, 100], "correct"),
        (["Lee, Ann", "O'Neil"], ["O'Neil", "Lee, Ann"], "correct"),
        ("- Ann\n- Bo", ["Ann", "Bo"], "correct"),
        ([], [], "correct"),
        (0, 0, "correct"),
        (None, "None", "no_answer"),
    ],
)
def test_the_final_answer_reaches_the_scorer_whole(given, expected, outcome):
    task = SimpleNamespace(question="?", answer=expected, tolerance=None, ordered=False)
    assert score(as_reply(given), task).outcome == outcome


@pytest.mark.slow
def test_the_library_is_imported_only_for_its_modes():
    check = "import sys, codemode_harness.modes; sys.exit('smolagents' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
