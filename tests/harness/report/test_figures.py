import pytest

from codemode_harness.log.format import RequestRecord
from codemode_harness.records import Message, ToolCall, Usage
from codemode_harness.report import conduct, transcripts
from codemode_harness.report.content import Report
from codemode_harness.report.transcripts import Part, RoundTrip
from codemode_harness.runtime.calling.session_log import BlockRecord
from harness import logs
from harness.logs import gate_call

CRASH, RAN = BlockRecord(reply=1, status="error", seconds=0), BlockRecord(reply=1, status="ok", seconds=0)


@pytest.mark.parametrize(
    ("fields", "result"),
    [
        ({"outcome": "correct", "calls": ()}, "right"),
        ({"calls": ()}, "not called"),
        ({"calls": (), "blocks": (RAN,)}, "not called"),
        ({}, "called wrong"),
        ({"outcome": "bad_reply", "calls": ()}, "called wrong"),
        ({"calls": (gate_call("tool_error"), gate_call(reply=2))}, "called wrong"),
        ({"calls": (gate_call(), gate_call("invalid_arguments", 2))}, "not recovered"),
        ({"blocks": (CRASH,)}, "not recovered"),
        ({"outcome": "context_overflow"}, "cut off"),
    ],
)
def test_failures_are_kept_apart(fields, result):
    assert conduct.result_of(logs.episode("tools", "t", False, **fields), logs.arm("tools")) == result


def test_code_is_the_interpreters_tool():
    episode = logs.episode("interpreter", "t", False, calls=(), blocks=(RAN,))
    assert conduct.result_of(episode, logs.arm("interpreter", readable={})) == "called wrong"


def test_only_arms_with_tools_can_leave_one_unchosen():
    assert conduct.never_chosen(logs.report({"tools": "1", "none": "0"})) == {"tools": ("spare",)}


def test_latency_gives_p50_and_p95_of_the_parts_that_took_time():
    found = conduct.latency([logs.episode("tools", "t", seconds=n, tool_seconds=0) for n in range(101)])
    assert found == {"whole episode": (50, 95), "in the model": (1.9, 1.9)}


def test_growth_leaves_unknown_usage_out():
    def sized(*sizes):
        return logs.episode(
            "tools", "t", requests=[RequestRecord(usage=Usage(input_tokens=n)) for n in sizes]
        )

    found = conduct.context_by_round_trip([sized(10, 40), sized(20, None), sized(90)])
    assert found == {1: (20, 3), 2: (40, 1)}


def test_a_round_trip_has_its_code_the_calls_that_it_made_and_the_result():
    first, last = transcripts.round_trips(logs.episode("code", "t"))
    made = Part("made", 'lookup(key="a")', "1 byte")
    assert first.parts == (Part("code", logs.CODE), made, Part("result", "found 7"))
    assert last.parts == (Part("text", "ANSWER: 7"),)
    assert last.description == "tokens: 490 in, 10 out"


def test_a_native_call_beside_code_is_shown_once():
    calls = (
        ToolCall(id="1", name="run_python", arguments='{"code": "spare(key=1)"}'),
        ToolCall(id="2", name="lookup", arguments='{"key": "a"}'),
    )
    reply = Message(role="assistant", cause="reply", calls=calls)
    episode = logs.episode("code", "t", transcript=(reply,), calls=(gate_call(tool="spare"), gate_call()))
    answered, unanswered = transcripts.round_trips(episode)
    assert [part.kind for part in answered.parts] == ["code", "call", "made"]
    assert unanswered.request and not unanswered.parts


def test_a_long_transcript_is_shortened_and_says_so():
    parts = (
        Part("text", "short"),
        Part("result", "x" * 5000),
        *[Part("made", "f()")] * 50,
        Part("refused", "g()"),
    )
    (kept,) = transcripts.shortened([RoundTrip(1, None, parts)], 1000)
    short, long, *_, rest, refused = kept.parts
    assert (short, refused) == (parts[0], parts[-1]) and rest.note.startswith("40 more")
    assert len(long.text) < 1000 and long.note.startswith(f"{5001 - len(long.text):,} more characters")


def test_a_pair_with_an_outage_is_listed_but_is_no_disagreement():
    episodes = [
        logs.episode("tools", "t0"),
        logs.episode("code", "t0", outcome="outage", detail="503"),
    ]
    report = Report.of(logs.log(episodes, [logs.task(0)], [logs.arm("tools"), logs.arm("code")]))
    (attempt,) = transcripts.attempts(report)
    assert (attempt.counts, attempt.disagree("tools", "code")) == (False, False)
