"""Conversations on the page, in `harness show` and in CSV. test_browser.py opens such a page."""

import csv
import io
import re
from dataclasses import replace

import pytest

from codemode_harness.log.format import ModelLabel, SimulatedUser
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.records import Message, Usage
from codemode_harness.report import conduct, dialogue
from codemode_harness.report.content import Report
from codemode_harness.report.document.terminal import console
from codemode_harness.report.finished import FinishedRun, page_of
from codemode_harness.report.show import print_attempts
from codemode_harness.report.transcripts import Part, attempts
from fakes import code, say
from harness import logs
from harness.report import chats
from harness.report.chats import replied, said

USER = SimulatedUser(model=ModelInfo(name="made-up/user"))
HEADER = chats.run({"tools": [[0]]}).header


def kinds(turn):
    return [[part.kind for part in one.parts] for one in turn.work]


def transcripts_of(run):
    return page_of(FinishedRun(run)).partition('id="transcripts"')[2].partition("<script>")[0]


def printed(run, capsys):
    print_attempts(attempts(Report.of(run))[:1], run.header, console())
    return capsys.readouterr().out


def in_order(text, *pieces):
    return re.search(".*".join(map(re.escape, pieces)), text, re.S) is not None


def test_each_turn_has_its_words_its_own_work_and_its_figures():
    first, second, third = dialogue.turns(chats.episode("tools", "t0", [10, 0, 30]))
    assert (third.said.text, third.reply.text) == (said(3), replied(3))
    assert (kinds(first), kinds(second), kinds(third)) == ([["call", "result"], []], [[]], kinds(first))
    assert third.work[0].parts[1].text == "3" * 30 and [one.number for one in third.work] == [4, 5]
    assert first.description == "2 round-trips, 1 call, tokens: 268 in, 10 out"
    assert (first.tools, first.has_work, second.tools, second.has_work) == ("lookup", True, "", False)


def test_a_turns_unknown_tokens_are_no_zero():
    made = chats.with_usage(chats.episode("tools", "t0", [10, 0]), lambda n, one: Usage() if n else one)
    assert [turn.description.partition("tokens: ")[2] for turn in dialogue.turns(made)] == [
        "at least 120 in, at least 5 out",
        "unknown in, unknown out",
    ]


def test_writes_and_interventions_stay_with_their_reply():
    dry = logs.gate_call("dry_run", 3).model_copy(update={"writes": True})
    failed = logs.gate_call("tool_error", 5).model_copy(update={"error": "No such key."})
    made = chats.episode("tools", "t0", [10, 10, 10], calls=(logs.gate_call(), dry, failed))
    found = dialogue.turns(made, HEADER)
    assert [turn.flags for turn in found] == [[], ["write", "intervention"], ["error"]]
    assert found[1].work[0].parts[-1] == Part("intervention", "1 write ran as a dry run only")


def test_an_agent_with_its_own_loop_shows_what_the_user_got_and_what_its_model_wrote():
    made = chats.episode("tools", "t0", [0, 0])
    got = made.turns[1].model_copy(update={"reply": "Reworded."})
    fetched = Message(role="user", cause="result", content="fetched for turn 2")
    transcript = (*made.transcript[:-1], fetched, made.transcript[-1])
    own = made.model_copy(update={"turns": (made.turns[0], got), "transcript": transcript})
    first, second = dialogue.turns(own)
    assert not first.has_work and second.reply.text == "Reworded."
    assert [part.text for part in second.work[0].parts] == ["fetched for turn 2", replied(2)]


def test_a_reply_is_shown_once_though_the_agent_sent_a_request_after_it():
    made = chats.episode("tools", "t0", [0, 0])
    (only,) = dialogue.turns(made.model_copy(update={"turns": made.turns[:1]}))
    assert kinds(only) == [[], ["text"]] and only.reply.text == replied(1)


def test_a_turn_that_took_no_request_takes_nothing_from_its_neighbours():
    made = chats.episode("tools", "t0", [10, 10])
    canned = made.turns[1].model_copy(update={"reply": "One moment."})
    found = dialogue.turns(made.model_copy(update={"turns": (made.turns[0], canned, made.turns[1])}))
    assert [(len(turn.work), len(turn.calls)) for turn in found] == [(2, 1), (0, 0), (2, 1)]


@pytest.mark.parametrize(
    ("results", "fields", "user", "expected"),
    [
        ([0, 0, 0], {}, None, ""),
        ([0, 0], {}, USER, ""),
        ([0, 9], {"answers_last": False}, None, "Ended in turn 2 of 3, with no reply: step limit."),
        ([0, 9], {"answers_last": False}, USER, "Ended in turn 2, with no reply: step limit."),
        ([0], {"outcome": "stopped"}, None, "Ended after turn 1 of 3: stopped."),
        ([0], {"outcome": "outage", "reason": "user_failed"}, USER, "Ended after turn 1: the model that"),
        ([0, 0], {"reason": "turn_limit"}, USER, "Ended after turn 2: the limit on turns."),
        ([], {"outcome": "outage"}, None, "Ended before the first turn: outage."),
    ],
)
def test_a_conversation_that_ended_early_says_where(results, fields, user, expected):
    made, header = chats.episode("tools", "t0", results, **fields), HEADER.model_copy(update={"user": user})
    found = dialogue.early_end(made, chats.task(0), header)
    assert found.startswith(expected) and bool(found) == bool(expected)


def test_the_work_gives_way_before_the_words_and_every_turn_keeps_some():
    made = chats.episode("tools", "t0", [50_000] * 30, reply=lambda n: "r" * (90_000 if n == 1 else 900))
    for room, kept in ((50_000, 900), (2000, 500)):
        first, *rest = short = dialogue.shortened(dialogue.turns(made), room)
        assert [turn.said.text for turn in short] == [said(n) for n in range(1, 31)]
        assert all(turn.reply.text.count("r") == kept for turn in rest) and "more" in first.reply.note
        assert rest[-1].work[0].parts[1].text.startswith("0" * 200)
        parts = [part for turn in short for one in turn.work for part in (*one.parts, turn.reply)[:2]]
        assert sum(len(part.text) for part in parts) < 51_000


def test_the_page_has_each_turn_once_and_the_prompts_have_only_the_first():
    method, _, rest = page_of(FinishedRun(chats.run({"tools": [[9, 0, 9]]}))).partition('id="transcripts"')
    chat = rest.partition("<noscript>")[2]
    assert said(1) in method and said(2) not in method
    assert [chat.count(words(n)) for n in (1, 2, 3) for words in (said, replied)] == [1] * 6
    assert in_order(chat, said(1), "1" * 9, replied(1), said(2), replied(2), said(3), "3" * 9, replied(3))
    assert "3 turns" in rest and "Simulated" not in chat and "The script" not in chat


def test_turns_that_no_arm_heard_are_still_shown(capsys):
    run = chats.run({"tools": [chats.episode("tools", "t0", [], outcome="outage")]})
    for shown in (transcripts_of(run).partition("<noscript>")[2], printed(run, capsys)):
        assert in_order(shown, said(3), "Ended before the first turn")


def test_a_simulated_user_is_named_with_its_brief_and_each_arm_has_its_own_dialogue(capsys):
    arms = {"tools": [[0, 0]], "code": [chats.episode("code", "t0", [0] * 4, words="Else {}".format)]}
    run = chats.run(arms, user=USER, tasks=[chats.task(0, user="Accept no voucher.")])
    page = transcripts_of(run)
    for shown in (page, printed(run, capsys)):
        assert in_order(shown, "made-up/user, played the user", "no voucher.", said(3), replied(2), "Else 4")
    assert "2 to 4 turns" in page and page.count("Simulated user") == 4


def test_markup_in_any_turn_stays_text(capsys):
    made = chats.episode("tools", "t0", [9, 9], words=lambda _: logs.MARKUP, reply=lambda _: logs.MARKUP)
    made = made.model_copy(update={"calls": (logs.gate_call("unknown_tool", 1, logs.MARKUP),)})
    task = chats.task(0, user=logs.MARKUP).model_copy(update={"turns": (logs.MARKUP,) * 2})
    run = chats.run({"tools": [made]}, user=USER, tasks=[task])
    page = transcripts_of(run)
    assert "<img" not in page and page.count("</noscript>") == 1
    assert not re.search("[\x1b\u202e]", page + printed(run, capsys))


def test_a_reply_cannot_pass_for_the_users_turn_in_a_terminal(capsys):
    made = chats.episode("tools", "t0", [0, 0, 0], reply=lambda _: "Done.\nUser   Yes, go ahead.")
    assert len(re.findall("(?m)^User", printed(chats.run({"tools": [made]}), capsys))) == 3


def test_show_prints_a_real_runs_dialogue_with_the_work_under_each_turn(harness, run, suite):
    tools = "def get_price(item: str) -> int:\n    'A price.'\n    return len(item)\n"
    script = [say("Of what?"), code("print(get_price(item='apple') * 111)"), say("ANSWER: 5")]
    source = suite(tools, tasks=[{"id": "chat", "turns": ["A price, please.", "An apple."], "answer": 5}])
    status, out, _ = harness("show", run(source, script, modes=["code"]).folder, "chat")
    first = "Turn 1  1 round-trip, 0 calls", "User   A price, please.", "Agent  Of what?"
    second = "Turn 2  2 round-trips, 1 call", "User   An apple.", '↳ get_price(item="apple")', "555"
    assert status == 0 and in_order(out, *first, *second, "Agent  ANSWER: 5")


def test_csv_has_the_turns_and_the_users_tokens_apart():
    spent = (Usage(input_tokens=70, output_tokens=7), Usage(input_tokens=30))
    arms = {"tools": [chats.episode("tools", "t0", [0, 0], user_usage=spent), logs.episode("tools", "t1")]}
    run = chats.run(arms, user=USER, tasks=[chats.task(0), logs.task(1)])
    keys = ("turns", "input_tokens", "user_input_tokens", "user_output_tokens")
    rows = [[row[key] for key in keys] for row in csv.DictReader(io.StringIO(FinishedRun(run).csv()))]
    assert rows == [["2", "281", "100", ""], ["1", "980", "0", "0"]]


@pytest.mark.parametrize("stands", [True, False])
def test_a_models_label_is_shown_as_one_and_only_once_it_stands(stands, capsys):
    run = logs.run({"tools": "1"})
    label = ModelLabel(judge="made-up/judge", right=True, stratum=(0, True), stands=stands)
    run = replace(run, episodes=(run.episodes[0].model_copy(update={"model_label": label}),))
    page = transcripts_of(run)
    for shown in (page, printed(run, capsys)):
        assert ("model-labelled, by made-up/judge" in shown) == ("judge" in shown) == stands
    assert ("model-labelled" in page.partition("<summary>")[2].partition("</summary>")[0]) == stands
    assert ('data-outcomes="correct model-labelled"' in page) == stands
    (row,) = csv.DictReader(io.StringIO(FinishedRun(run).csv()))
    assert row["model_labelled"] == str(stands).lower()


def write(decision, reply):
    return logs.gate_call(decision, reply, "refund").model_copy(update={"writes": True})


@pytest.mark.parametrize(
    ("fields", "result"),
    [
        ({"calls": (write("tool_error", 1), logs.gate_call(reply=3))}, "not recovered"),
        ({"calls": (write("tool_error", 1), write("ok", 3))}, "called wrong"),
        ({"calls": (logs.gate_call("tool_error", 1), logs.gate_call(reply=3))}, "called wrong"),
        ({"calls": (logs.gate_call(),)}, "called wrong"),
        ({"reason": "turn_limit"}, "cut off"),
    ],
)
def test_a_conversations_failure_is_classed_by_all_of_its_turns(fields, result):
    made = chats.episode("tools", "t0", [9, 9], outcome="wrong_state", **fields)
    assert conduct.result_of(made, logs.arm("tools")) == result
