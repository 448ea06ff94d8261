import io
import json
import random
from dataclasses import replace

import openpyxl
import pytest

from codemode_harness.episode.judging import judge_answer
from codemode_harness.log.format import Amendment, SequentialDesign
from codemode_harness.log.storage import LogWriter, read_run
from codemode_harness.results.analysis import summarize
from codemode_harness.results.rescore import rescore
from codemode_harness.runtime.gate.calls import Call
from codemode_tasks.redaction import Redactor
from codemode_tasks.suites.suite import Task
from fakes import call, code, say
from harness import logs, unkeyed

SOME = {"tools": "77777777788-9", "code": "7777777777878"}


@pytest.fixture
def folder(tmp_path):
    return logs.save(unkeyed.run(SOME), tmp_path / "run")


def summary_of(folder):
    return summarize(read_run(folder))


def test_before_a_review_no_accuracy_is_claimed(folder):
    summary = summary_of(folder)
    (one,) = summary.comparisons
    assert (one.difference, one.unjudged, one.agreement, one.tokens.ratio) == (None, 3, 10 / 13, 1)
    assert one.difference_ci[0] < -3 / 13 and one.difference_ci[1] > 3 / 13 and one.worst_loss > 2 / 13
    assert {(arm.accuracy, arm.correct, arm.per_correct) for arm in summary.modes.values()} == {(None,) * 3}
    assert summary.review.pending == 3 + 5 and "8 tasks" in summary.recommendation.next_step
    assert any("agree on 77%. Agreement isn't accuracy" in warning for warning in summary.warnings)


@pytest.mark.parametrize("form", ["table", "json", "csv", "md", "html"])
def test_every_form_of_the_report_holds_at_each_stage(harness, folder, form):
    for _ in range(2):
        status, out, _ = harness("report", folder, "--format", form, "--rescore", "--price", "1,4")
        assert status == 0 and "None" not in out and ("unjudged" in out or "not all judged" in out)
        if summary_of(folder).review.pending:
            unkeyed.review(harness, folder)
    assert summarize(rescore(read_run(folder))).comparisons[0].difference == 2 / 13


@pytest.mark.parametrize("seed", [0, 1, *(pytest.param(n, marks=pytest.mark.slow) for n in range(2, 6))])
def test_the_difference_after_a_review_is_the_keyed_one(harness, tmp_path, seed):
    rng = random.Random(seed)
    labels = ("tools", "code", "search", "hybrid")[: 2 + seed % 3]
    answers = {label: "".join(rng.choices("77777689-", k=30)) for label in labels}
    folder = logs.save(unkeyed.run(answers), tmp_path / "run")
    marks = {label: "".join(str(int(one == "7")) for one in given) for label, given in answers.items()}
    keyed, before = summarize(logs.run(marks)).comparisons, summary_of(folder).comparisons
    unkeyed.review(harness, folder)
    for was, now, truth in zip(before, summary_of(folder).comparisons, keyed, strict=True):
        for field in ("difference", "difference_ci", "p_value", "mcnemar_p", "verdict", "worst_loss"):
            assert getattr(now, field) == getattr(truth, field)
        assert was.difference_ci[0] <= truth.difference <= was.difference_ci[1]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arms", "looks", "pairs"), [(("tools", "code"), 79, (74, 5)), (("tools", "code", "none"), 144, (120, 0))]
)
def test_the_study_with_its_key_hidden(harness, tmp_path, arms, looks, pairs):
    study = rescore(read_run(logs.STUDY))
    header = study.header.model_copy(update={"arms": [a for a in study.header.arms if a.label in arms]})
    keyed = replace(study, header=header, episodes=[one for one in study.episodes if one.arm in arms])
    tasks = {task.id: task.model_copy(update={"answer": None}) for task in header.suite.tasks}
    hidden = [judge_answer(one, Task(**tasks[one.task].model_dump())) for one in keyed.episodes]
    key = {
        (tasks[was.task].question, now.answer): was.outcome == "correct"
        for was, now in zip(keyed.episodes, hidden, strict=True)
    }
    right = {asked for asked, is_right in key.items() if is_right}
    suite = header.suite.model_copy(update={"tasks": tuple(tasks.values())})
    blind = replace(keyed, header=header.model_copy(update={"suite": suite, "arms": tuple(header.arms)}))
    folder = logs.save(replace(blind, episodes=hidden), tmp_path / "run")
    assert unkeyed.review(harness, folder, lambda *asked: asked in right) == looks
    review = summary_of(folder).review
    assert (review.disputed, review.spot_checks) == pairs
    for found, truth in zip(summary_of(folder).comparisons, summarize(keyed).comparisons, strict=True):
        assert (found.difference, found.difference_ci) == (truth.difference, truth.difference_ci)


def test_an_arm_has_an_accuracy_once_all_its_answers_are_judged(harness, tmp_path):
    folder = logs.save(unkeyed.run({"tools": "7788", "code": "777-"}), tmp_path / "run")
    unkeyed.review(harness, folder)
    assert [arm.accuracy for arm in summary_of(folder).modes.values()] == [0.5, 0.75]


@pytest.mark.slow
@pytest.mark.parametrize(("agreed", "kind"), [("7", "switch"), ("8", "none")])
def test_cost_decides_only_after_the_spot_checks_pass(harness, tmp_path, agreed, kind):
    made = unkeyed.run(dict.fromkeys(["tools", "code"], agreed * 60), {"code": 300}, margin=0.1)
    folder = logs.save(made, tmp_path / "run")
    before = summary_of(folder).recommendation
    assert before.choice is None and "decides nothing" in " ".join(before.reasons)
    assert unkeyed.review(harness, folder) == 5
    assert summary_of(folder).recommendation.kind == kind


@pytest.mark.slow
def test_a_choice_is_made_early_only_if_no_open_pair_could_undo_it(harness, tmp_path):
    made = unkeyed.run({"tools": "7" * 100, "code": "7" * 92 + "8" * 8}, {"code": 300}, margin=0.1)
    folder = logs.save(made, tmp_path / "run")
    sheet = unkeyed.rows(harness("review", folder, "--sheet")[1])
    checks = [row | {"right": "both"} for row in sheet if row["answer_a"] == row["answer_b"]]
    harness("review", folder, "--from", unkeyed.write(tmp_path / "checks.csv", checks))
    assert summary_of(folder).recommendation.choice is None
    disputed = [row | {"right": "both"} for row in sheet if row["answer_a"] != row["answer_b"]]
    harness("review", folder, "--from", unkeyed.write(tmp_path / "most.csv", disputed[1:]))
    summary = summary_of(folder)
    assert (summary.recommendation.choice, summary.comparisons[0].difference) == ("code", None)


def test_arms_that_both_give_up_are_not_weighed_on_cost():
    made = unkeyed.run(dict.fromkeys(["tools", "code"], ["I could not find it"] * 8 + ["7"]))
    assert summarize(made).comparisons[0].both_correct.tokens.pairs == 1


def test_the_same_answer_with_other_writes_is_a_disagreement(harness, tmp_path):
    made = unkeyed.run({"tools": "77", "code": "77"})
    refunds = [
        Call(reply=1, tool="refund", arguments={"id": n}, decision="dry_run", writes=True)
        for n in (1, 1, 1, 2)
    ]
    episodes = [one.model_copy(update={"calls": (c,)}) for one, c in zip(made.episodes, refunds, strict=True)]
    folder = logs.save(replace(made, episodes=episodes), tmp_path / "run")
    assert summary_of(folder).comparisons[0].unjudged == 1
    shown = {
        frozenset([row["writes_a"], row["writes_b"]])
        for row in unkeyed.rows(harness("review", folder, "--sheet")[1])
    }
    assert frozenset(['refund({"id": 1})', 'refund({"id": 2})']) in shown


def test_the_sheet_is_blind_shuffled_and_the_same_each_time(harness, tmp_path):
    folder = logs.save(unkeyed.run({"tools": "7" * 60, "code": "8" * 60}), tmp_path / "run")
    sheet = harness("review", folder, "--sheet")[1]
    rows = unkeyed.rows(sheet)
    assert "tools" not in sheet and "code" not in sheet and sheet == harness("review", folder, "--sheet")[1]
    assert 15 < sum(row["answer_a"] == "7" for row in rows) < 45
    assert [row["question"] for row in rows] != [f"Question {number}?" for number in range(60)]


def test_repeats_that_look_the_same_are_judged_once(harness, tmp_path):
    made = unkeyed.run({"tools": "78", "code": "87"}, repeats=2)
    again = [one.model_copy(update={"repeat": 1}) for one in made.episodes]
    folder = logs.save(replace(made, episodes=(*made.episodes, *again)), tmp_path / "run")
    assert unkeyed.review(harness, folder) == 2
    assert [arm.correct for arm in summary_of(folder).modes.values()] == [2, 2]


def test_a_sheets_texts_stay_text(harness, tmp_path):
    answers = {"tools": ["=1+1", "007", "Zoë"], "code": ["@cmd", "1/2", "x" * 40_000]}
    sheet = harness("review", logs.save(unkeyed.run(answers), tmp_path / "run"), "--sheet")[1]
    shown = {row[side][:5] for row in unkeyed.rows(sheet) for side in ("answer_a", "answer_b")}
    assert shown == {"'=1+1", "'007", "Zoë", "'@cmd", "'1/2", "xxxxx"}
    assert sheet.startswith("\ufeff") and len(sheet) < 32_000


@pytest.mark.parametrize(
    "saved", [{"encoding": "utf-8-sig"}, {"encoding": "cp1252", "delimiter": ";"}, {"delimiter": "\t"}, None]
)
def test_a_sheet_comes_back_as_a_spreadsheet_saves_it(harness, folder, tmp_path, saved):
    filled = [
        {"Notes": 'déjà vu; "so",\nyes'}
        | {name.title(): cell for name, cell in row.items()}
        | {"Right": f" {row['right'].title()} "}
        for row in reversed(unkeyed.ruled(harness("review", folder, "--sheet")[1]))
    ]
    if saved:
        path = unkeyed.write(tmp_path / "back.csv", filled, **saved)
    else:
        book, path = openpyxl.Workbook(), tmp_path / "back.xlsx"
        for row in (filled[0].keys(), *(row.values() for row in filled)):
            book.active.append(list(row))
        book.save(path)
    assert harness("review", folder, "--from", path)[0] == 0
    assert summary_of(folder).comparisons[0].difference == 2 / 13


@pytest.mark.parametrize("typed", ["Both.", "\uff42\uff4f\uff54\uff48", "both\xa0"])
def test_a_ruling_is_read_as_people_type_it(harness, folder, tmp_path, typed):
    filled = [row | {"right": typed} for row in unkeyed.rows(harness("review", folder, "--sheet")[1])]
    assert harness("review", folder, "--from", unkeyed.write(tmp_path / "s.csv", filled))[0] == 0
    assert summary_of(folder).review.pending == 0


def test_choosing_one_of_two_equal_answers_makes_no_difference_between_the_arms(harness, tmp_path):
    folder = logs.save(unkeyed.run({"tools": "777", "code": "777"}), tmp_path / "run")
    filled = [row | {"right": "a"} for row in unkeyed.rows(harness("review", folder, "--sheet")[1])]
    errors = harness("review", folder, "--from", unkeyed.write(tmp_path / "s.csv", filled))[2]
    assert "the same answer, so both count as right" in errors
    assert [arm.correct for arm in summary_of(folder).modes.values()] == [3, 3]
    assert "Saved 0 judgements" in harness("review", folder, "--from", tmp_path / "s.csv")[2]


def test_the_decision_record_says_how_much_was_judged(harness, folder):
    assert "A person has judged" not in harness("report", folder, "--format", "md")[1]
    unkeyed.review(harness, folder)
    said = "A person has judged 8 tasks (3 disagreements and 5 spot checks)."
    assert said in harness("report", folder, "--format", "md")[1]


@pytest.mark.slow
@pytest.mark.parametrize("comes_back", ["before", "after"])
def test_spot_checks_still_count_once_the_run_has_grown(harness, tmp_path, comes_back):
    def of_size(count):
        return unkeyed.run(dict.fromkeys(["tools", "code"], "8" * 5 + "7" * (count - 5)))

    folder = logs.save(of_size(5), tmp_path / "run")
    sheet = unkeyed.write(tmp_path / "s.csv", unkeyed.ruled(harness("review", folder, "--sheet")[1]))
    if comes_back == "before":
        harness("review", folder, "--from", sheet)
    grown, log = of_size(100), LogWriter(folder, Redactor())
    added = grown.header.suite.tasks[5:]
    log.write(Amendment(added=added, stakes=SequentialDesign(most_tasks=1), suite_sha256="", setup_sha256={}))
    for episode in grown.episodes:
        if episode.answer == "7":
            log.write(episode)
    if comes_back == "after":
        assert harness("review", folder, "--from", sheet)[0] == 0
    review = summary_of(folder).review
    assert review.wrong_spot_checks == 5 and review.spot_checks == 5 + review.pending > 5


@pytest.mark.parametrize(
    ("spoil", "said"),
    [
        (lambda rows: [*rows, rows[0] | {"right": "maybe"}], "row 10: `right` is 'maybe'"),
        (lambda rows: [*rows, rows[0] | {"id": "p-1"}], "no pair with the id 'p-1'"),
        (lambda rows: [rows[0] | {"right": "a"}, rows[0] | {"right": "b"}], "Keep one of them"),
        (lambda rows: [{"id": rows[0]["id"], "verdict": "a"}], "no columns `id` and `right`"),
    ],
)
def test_a_faulty_sheet_saves_nothing(harness, folder, tmp_path, spoil, said):
    filled, before = (
        unkeyed.ruled(harness("review", folder, "--sheet")[1]),
        (folder / "log.jsonl").read_bytes(),
    )
    status, _, errors = harness("review", folder, "--from", unkeyed.write(tmp_path / "s.csv", spoil(filled)))
    assert status == 2 and said in errors and (folder / "log.jsonl").read_bytes() == before


def test_empty_cells_are_skipped_and_a_later_sheet_corrects_an_earlier(harness, folder, tmp_path):
    filled = unkeyed.ruled(harness("review", folder, "--sheet")[1])
    wrong = [row | {"right": "neither" if row["right"] == "both" else ""} for row in filled]
    errors = harness("review", folder, "--from", unkeyed.write(tmp_path / "s.csv", wrong))[2]
    assert "Still to judge" in errors and summary_of(folder).review.wrong_spot_checks == 5
    errors = harness("review", folder, "--from", unkeyed.write(tmp_path / "s.csv", filled))[2]
    assert "in place of earlier ones" in errors and summary_of(folder).comparisons[0].difference == 2 / 13
    assert "Saved 0 judgements" in harness("review", folder, "--from", tmp_path / "s.csv")[2]


def test_a_review_in_the_terminal_is_saved_as_it_goes(harness, folder, monkeypatch):
    rulings = [row["right"] for row in unkeyed.ruled(harness("review", folder, "--sheet")[1])]

    def typing(*lines):
        monkeypatch.setattr("sys.stdin", io.StringIO("".join(f"{line}\n" for line in lines)))
        return harness("review", folder)

    status, out, errors = typing("what?", "t", "neither", "u", rulings[0].upper(), "s", rulings[2])
    assert status == 0 and "Transcript a" in out and "found " in out and "Still to judge: 6 tasks" in errors
    assert "tools" not in out and "code" not in out
    status, out, _ = typing(rulings[1], *rulings[3:])
    assert status == 0 and "+15* (" in out


@pytest.mark.slow
def test_keyed_and_unkeyed_tasks_mix_in_a_real_run(harness, run, suite):
    def script(question, turn, tools):
        if "silent" in question:
            return say("")
        if not turn:
            return call("count", table="orders") if tools else code("print(20)")
        return say("ANSWER: 21" if tools and "differ" in question else "ANSWER: 20")

    tasks = [
        {"question": "keyed", "answer": 20},
        *({"question": one} for one in ("same", "differ", "silent")),
    ]
    done = run(suite(tasks=tasks), script)
    outcomes = [one.outcome for one in done.log.episodes if one.arm == "code"]
    assert outcomes == ["correct", "unjudged", "unjudged", "bad_reply"]
    assert unkeyed.review(harness, done.folder, lambda _, answer: answer == "20") == 2
    summary = json.loads(harness("report", done.folder, "--format", "json")[1])
    assert [arm["accuracy"] for arm in summary["modes"].values()] == [0.5, 0.75]
    assert "for lack of an answer key: 3 tasks" in harness("diff", done.folder, done.folder)[1]


def test_what_needs_a_key_refuses_tasks_without_one(harness, folder, suite):
    status, _, errors = harness("diff", folder, folder)
    assert status == 2 and "no answer key" in errors
    source = suite(tasks=[{"question": "What is it?"}])
    status, _, errors = harness("sweep", source, "-m", "reference", "--vary", "tools=10,20")
    assert status == 2 and "A sweep needs answers" in errors


def test_a_keyed_run_has_nothing_to_review(harness, tmp_path):
    status, _, errors = harness("review", logs.save(logs.run({"tools": "1", "code": "0"}), tmp_path / "run"))
    assert status == 2 and "nothing to review" in errors
