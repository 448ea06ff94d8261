import json

import pytest

from codemode_harness.errors import UsageError
from codemode_harness.log.format import UserTurn
from codemode_harness.log.interventions import judged_anew
from codemode_harness.records import Usage
from codemode_harness.results.rescore import rescore
from fakes import call, say
from harness import logs

TURNS = ["I have a question.", "What is the total amount?", "Thanks."]
CHECK = """
def judge(episode):
    return (episode.question, episode.turns, episode.replies, episode.reply, episode.answer) == (
        "Hi.", ["Hi.", "Bye."], ["ANSWER: 20", "Goodbye."], "Goodbye.", "20")
"""


@pytest.fixture
def talk(run, suite):
    def talk(replies, **keys):
        script = [say(reply) if isinstance(reply, str) else reply for reply in replies]
        done = run(suite(tasks=[{"turns": TURNS, **keys}]), script, modes="tools", max_steps=2)
        assert rescore(done.log).episodes == done.log.episodes
        return done.episode

    return talk


def met(episode):
    return [one.kind for one in episode.interventions]


@pytest.mark.parametrize(
    ("replies", "outcome", "answer", "kinds"),
    [
        (["What is it?", "ANSWER: 20", "You're welcome"], "correct", "20", []),
        (["What is it?", "ANSWER: 20", ""], "correct", "20", []),
        (["What is it?", "It is 21.", "You're welcome"], "wrong_answer", "It is 21.", []),
        (["What is it?", "ANSWER: 20", "ANSWER: 21"], "wrong_answer", "21", ["unread_answer"]),
        (["What is it?", "Of which orders?", "Which orders do you mean?"], "no_answer", None, ["question"]),
        (["Go on.", "ANSWER: 20", call("count_rows", table="orders")], "step_limit", None, ["steps"]),
    ],
)
def test_a_run_and_its_rescoring_judge_the_reply_that_holds_the_answer(talk, replies, outcome, answer, kinds):
    episode = talk(replies, answer=20)
    assert (episode.outcome, episode.answer, met(episode)) == (outcome, answer, kinds)


def test_a_reply_that_was_cut_off_is_found_in_its_own_turn(talk):
    def cut(text):
        return say(text).model_copy(update={"truncated": True})

    assert talk(["Go on.", cut("The total is 20"), "Bye."], answer=20).outcome == "no_answer"
    assert talk([cut("Go"), "The total is 20", cut("Bye")], answer=20).outcome == "correct"


def test_a_conversation_with_no_key_is_unjudged_unless_it_broke_off(talk):
    whole = talk(["Go on.", "It is 20.", ""])
    assert (whole.outcome, whole.answer) == ("unjudged", "It is 20.")
    assert (
        talk(["Go on.", say("").model_copy(update={"fault": "context_overflow"})]).outcome
        == "context_overflow"
    )


def test_a_check_gets_the_turns_and_the_replies(talk, tmp_path):
    (tmp_path / "checks.py").write_text(CHECK)
    assert (
        talk(["ANSWER: 20", "Goodbye."], turns=["Hi.", "Bye."], check="checks.py:judge").outcome == "correct"
    )


def test_a_last_question_is_unanswered_unless_a_model_played_the_user_or_its_turn_wrote():
    def kinds(wrote_in=1, **fields):
        turns = (
            UserTurn(said="Hi.", requests_before=0, reply="Done."),
            UserTurn(said="And 7.", requests_before=1, reply=asks),
        )
        write = logs.gate_call(reply=wrote_in).model_copy(update={"writes": True})
        return met(
            judged_anew(
                logs.episode(
                    "tools", "t", outcome="unjudged", given=asks, turns=turns, calls=(write,), **fields
                )
            )
        )

    asks = "Shall I cancel that one too?"
    assert kinds() == ["question"]
    assert kinds(wrote_in=2) == kinds(user_usage=(Usage(),)) == []
    assert kinds(user_usage=(Usage(),), reason="turn_limit") == ["turns"]


@pytest.mark.parametrize(
    ("outcome", "reply", "kinds"),
    [
        ("wrong_state", "Shall I cancel it?", ["user_left"]),
        ("wrong_state", "I will cancel it. Please confirm (yes).", ["user_left"]),
        ("wrong_state", "Please let me know which order you mean.", ["user_left"]),
        ("wrong_state", "Done. Your confirmation is on its way. Let me know if I can help.", []),
        ("wrong_state", "I can't, so please call us. Is there anything else?", []),
        ("correct", "Shall I cancel the other too?", []),
    ],
)
def test_a_played_user_who_leaves_on_a_question_is_not_the_agents_miss(outcome, reply, kinds):
    episode = logs.episode("tools", "t", outcome=outcome, given=reply, user_usage=(Usage(),))
    assert met(judged_anew(episode)) == kinds


def test_reference_refuses_a_conversation(run, suite):
    with pytest.raises(UsageError, match="`reference` can't hold a conversation, and chat is one"):
        run(suite(tasks=[{"id": "chat", "turns": TURNS, "plan": "20"}]))


@pytest.mark.parametrize(
    ("keys", "place"),
    [
        ({"turns": ["Hi.", "It is {}"]}, "the turns of"),
        ({"turns": ["Hi."], "user": "Say {}"}, "the `user` of"),
    ],
)
def test_a_secret_in_what_the_user_says_is_refused(harness, suite, monkeypatch, keys, place):
    monkeypatch.setenv("SHOP_TOKEN", secret := "s3cr3t-value-0123456789")
    task = {
        key: [one.format(secret) for one in said] if key == "turns" else said.format(secret)
        for key, said in keys.items()
    }
    status, out, errors = harness("check", suite(tasks=[task], secrets={"env": ["SHOP_TOKEN"]}))
    assert status == 2 and f"A secret stands in {place} task-1" in errors and secret not in out + errors


def test_check_shows_the_turns_and_the_user(harness, suite):
    status, out, _ = harness("check", suite(tasks=[{"turns": TURNS, "user": "You are in a hurry."}]))
    assert status == 0 and "3. Thanks." in out and "user: You are in a hurry." in out
    assert "will need --user-model MODEL" in out


def test_check_shows_the_prompt_that_a_conversation_gets(harness, suite):
    _, out, _ = harness("check", suite(tasks=[{"turns": TURNS, "answer": 20}]), "--json")
    assert "The user can reply" in json.loads(out)["modes"]["tools"]["messages"][0]["content"]
