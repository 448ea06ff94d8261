from fakes import say


def spelling(in_tools, in_code):
    return lambda question, turn, tools: say(in_tools if tools else in_code)


def form_warnings(summary):
    return [warning for warning in summary.warnings if "the scorer couldn't settle" in warning]


def test_two_spellings_of_a_date_are_both_right(run, suite):
    path = suite(tasks=[{"question": "When?", "answer": "2024-03-03"}])
    summary = run(path, spelling("ANSWER: March 3, 2024", "ANSWER: 2024-03-03")).summary
    assert [arm.correct for arm in summary.modes.values()] == [1, 1]


def test_a_reply_cut_off_at_the_output_limit_is_no_answer(run, suite):
    cut = say("The first page has 20").model_copy(update={"truncated": True})
    path = suite(tasks=[{"question": "How many?", "answer": 20}])
    assert [one.outcome for one in run(path, lambda *_: cut).log.episodes] == ["no_answer"] * 2


def test_arms_that_differ_in_the_form_of_their_answers_are_told_so(run, suite):
    path = suite(tasks=[{"question": f"Where is {n}?", "answer": "Oslo"} for n in range(3)])
    (warning,) = form_warnings(
        run(path, spelling("ANSWER: Oslo", "ANSWER: row(city=Oslo, Norway) Oslo")).summary
    )
    assert warning.startswith("code: 3 replies held the expected value") and "harness review" in warning


def test_a_wrong_value_is_no_matter_of_form(run, suite):
    path = suite(tasks=[{"question": f"Where is {n}?", "answer": "Oslo"} for n in range(3)])
    assert not form_warnings(run(path, spelling("ANSWER: Oslo", "ANSWER: Bergen")).summary)


def test_a_key_that_a_spreadsheet_rewrote_stops_a_run_and_the_suite_still_loads(harness, suite, tmp_path):
    (tmp_path / "tasks.csv").write_text("question,answer\nWhen was it paid?,3/4/2024\n")
    path = suite(tasks="tasks.csv")
    status, _, errors = harness("compare", path, "-m", "openai/m", "--base-url", "http://127.0.0.1:1/v1")
    assert status == 2 and "tasks.csv line 2" in errors and "2024-03-04" in errors
    status, out, _ = harness("check", path)
    assert status == 0 and "`compare` would refuse this. tasks.csv line 2" in out
