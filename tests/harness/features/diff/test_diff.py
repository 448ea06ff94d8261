from dataclasses import replace
from itertools import count

import pytest

from codemode_harness.log.format import SimulatedUser
from codemode_harness.models.prices import Price
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.records import Message, Product, SandboxRecord, ToolDefinition
from harness import logs
from harness.results import drawn

ALL, HALF = "1" * 20, "10" * 10


@pytest.fixture
def diff(harness, tmp_path):
    numbers = count()
    return lambda *runs: harness("diff", *(logs.save(run, tmp_path / str(next(numbers))) for run in runs))


def test_only_a_real_loss_fails(diff):
    good, bad = logs.run({"tools": ALL, "code": ALL}), logs.run({"tools": ALL, "code": HALF})
    status, out, _ = diff(good, bad)
    assert status == 1 and out.splitlines()[-1].startswith("Regression in code:") and "code: t1, t3" in out
    status, out, _ = diff(bad, good)
    assert status == 0 and "improvement" in out
    assert diff(good, good)[0] == 0
    assert diff(good, logs.run({"tools": ALL, "code": "000" + ALL[3:]}, {"code": 9000}))[0] == 0


def test_the_loss_of_one_template_is_one_piece_of_evidence(diff):
    tasks = [logs.task(number, template="odd" if number % 2 else f"t{number}") for number in range(20)]
    assert diff(logs.run({"code": ALL}, tasks=tasks), logs.run({"code": HALF}, tasks=tasks))[0] == 0


def test_a_check_that_cannot_fail_says_so(diff):
    status, out, _ = diff(logs.run({"code": "11111"}), logs.run({"code": "00000"}))
    assert status == 0 and "even the loss of every task" in out


@pytest.mark.parametrize(
    "change",
    [
        {"question": "Another?"},
        {"answer": 9},
        {"state": []},
        {"turns": ("Hi.", "Yes.")},
        {"user": "Be curt."},
    ],
)
def test_an_id_does_not_make_the_same_task(diff, change):
    tasks = [logs.task(number, **(change if number % 2 else {})) for number in range(20)]
    status, out, _ = diff(logs.run({"code": ALL}), logs.run({"code": HALF}, tasks=tasks))
    assert status == 0 and out.startswith("10 tasks in both runs") and "10 tasks of the second run" in out


def test_tasks_and_arms_are_found_under_other_names(diff):
    tasks = [logs.task(number, id=f"new{number}") for number in range(20)]
    before = logs.run(
        {"code": ALL, "code#2": HALF}, arms=[logs.arm("code", "a/x"), logs.arm("code#2", "a/y")]
    )
    arms = [logs.arm("code", "a/y"), logs.arm("code#2", "a/x")]
    status, out, _ = diff(before, logs.run({"code": HALF, "code#2": ALL}, arms=arms, tasks=tasks))
    assert status == 0 and out.startswith("20 tasks in both runs") and "Broke" not in out


def losing(run, count, outcome="outage"):
    lost = [logs.episode("code", f"t{number}", outcome=outcome) for number in range(count)]
    return replace(run, episodes=(*lost, *run.episodes[count:]))


@pytest.mark.parametrize(
    ("count", "outcome", "says"),
    [(30, "outage", "lost 30 of 40 pairs"), (5, "outage", "lost 5 of"), (1, "stopped", "didn't finish 1 of")],
)
def test_a_broken_run_fails_without_being_called_a_regression(diff, count, outcome, says):
    whole = logs.run({"code": ALL * 2})
    broken = losing(whole, count, outcome)
    for runs, name in (((whole, broken), "second"), ((broken, whole), "first")):
        status, out, _ = diff(*runs)
        assert status == 1 and "Regression" not in out
        assert out.splitlines()[-1].startswith(f"The {name} run is broken: it {says}")


def test_a_run_that_lost_every_pair_is_broken_and_not_bad_usage(diff):
    whole = logs.run({"code": ALL})
    status, _, errors = diff(whole, losing(whole, 20))
    assert status == 1 and "lost 20 of 20 pairs" in errors


def test_a_few_outages_are_only_noted(diff):
    whole = logs.run({"code": ALL})
    status, out, _ = diff(whole, losing(whole, 2))
    assert status == 0 and "it lacks 2 pairs" in out


@pytest.mark.parametrize(
    ("tokens", "percent", "says"),
    [
        (1500, "10", "takes 50.0% more tokens"),
        (1500, "50", None),
        (1000, "0", None),
        (500, "0", None),
        # Failures are on the bill, whether they end early or drag on.
        ((1500, 100), "10", None),
        ((1000, 9000), "10", "takes 400.0% more tokens"),
        (0, "10", "can't be checked"),
    ],
)
def test_a_rise_in_cost_fails_only_when_asked_to(harness, tmp_path, tokens, percent, says):
    runs = [
        logs.save(logs.run({"code": HALF}, {"code": spent}), tmp_path / name)
        for name, spent in (("before", 1000), ("after", tokens))
    ]
    status, out, _ = harness("diff", *runs, "--max-cost-rise", percent)
    assert status == bool(says) and (says or "No regression") in out.splitlines()[-1]
    assert harness("diff", *runs)[0] == 0


@pytest.mark.parametrize(
    ("tokens", "rise", "may_be_chance"), [((890, 7690), "23.0%", True), (1500, "50.0%", False)]
)
def test_a_bill_that_a_few_long_failures_raised_fails(harness, tmp_path, tokens, rise, may_be_chance):
    runs = [
        logs.save(logs.run({"code": "000" + "1" * 57}, {"code": spent}), tmp_path / name)
        for name, spent in (("before", 1000), ("after", tokens))
    ]
    status, out, _ = harness("diff", *runs, "--max-cost-rise", "10")
    assert status == 1 and f"takes {rise} more" in out and ("could be chance" in out) == may_be_chance


@pytest.mark.parametrize(("model", "status"), [("a/dear", 1), ("a/cheap", 0)])
def test_a_dearer_model_is_a_rise_in_cost_and_a_new_price_is_not(harness, tmp_path, model, status):
    runs = [
        logs.save(
            logs.run({"code": ALL}, arms=[logs.arm("code", name, price=Price(input=rate, output=rate))]),
            tmp_path / str(rate),
        )
        for name, rate in (("a/cheap", 1), (model, 3))
    ]
    assert harness("diff", *runs, "--max-cost-rise", "10")[0] == status


def test_the_bills_are_in_money_and_a_change_in_tokens_is_called_one(harness, tmp_path):
    runs = [logs.save(logs.run({"code": ALL}, {"code": n}), tmp_path / str(n)) for n in (1000, 1500)]
    out = " ".join(harness("diff", *runs)[1].split())
    # 980 and then 1,480 tokens of input at $3 a million, and 20 of output at $15.
    assert "Bill before 3.24 Bill after 4.74 Change in the bill +46% Change in tokens +50% (" in out
    assert "for 1,000 of these tasks, in US$ at common prices" in out


def test_usage_that_is_unknown_before_is_no_rise_in_the_bill(diff):
    after = logs.run({"code": ALL})
    blank = [logs.episode("code", one.task, tokens=0) for one in after.episodes[:10]]
    out = " ".join(diff(replace(after, episodes=(*blank, *after.episodes[10:])), after)[1].split())
    assert "Bill before at least 1.62 Bill after 3.24 Change in the bill 0%" in out
    assert "on the 10 of 20 whose usage is known" in out


def test_two_unpriced_models_have_no_bills_and_the_report_says_why(diff):
    out = diff(*(logs.run({"code": ALL}, arms=[logs.arm("code", name)]) for name in ("a/b", "a/c")))[1]
    assert "unknown" not in out and "without a price for each model" in out


@pytest.mark.parametrize("percent", ["-1", "nan"])
def test_a_rise_that_is_no_percentage_is_refused(harness, percent):
    status, _, errors = harness("diff", "a", "b", "--max-cost-rise", percent)
    assert status == 2 and "in percent" in errors


def test_a_script_that_loses_one_task_has_regressed(diff):
    arms = [logs.arm("code", scripted=True)]
    status, out, _ = diff(logs.run({"code": "11"}, arms=arms), logs.run({"code": "10"}, arms=arms))
    assert status == 1 and "scripted" in out


def test_it_says_what_differed(diff):
    def run(description, temperature):
        tool = ToolDefinition(name="lookup", description=description, parameters={})
        stubs = Message(role="system", cause="instructions", content=f"Same.\n{description}")
        arms = [logs.arm("tools", definitions=(tool,)), logs.arm("code", opening=(stubs,))]
        return logs.run(
            {"tools": "1", "code": "1"}, arms=arms, settings={"temperature": temperature, "out": description}
        )

    out = diff(run("Finds.", 0), run("Seeks\x1b.", 1))[1]
    assert [line[10:] for line in out.splitlines() if line.startswith("Changed")] == [
        "--temperature: 0 → 1",
        'tools, tool lookup description: "Finds." → "Seeks\\u001b."',
        "code, prompt: - Finds.",
        "code, prompt: + Seeks\\x1b.",
    ]


@pytest.mark.parametrize(
    ("other", "says"),
    [
        (logs.run({"tools": "1"}), "no mode in common"),
        (logs.run({"code": "1"}, tasks=[logs.task(5)]), "no task in common"),
        (logs.run({"code": "1"}, arms=[logs.arm("code", scripted=True)]), "script"),
    ],
)
def test_runs_that_cannot_be_paired_are_refused(diff, other, says):
    status, out, errors = diff(logs.run({"code": "1"}), other)
    assert (status, out) == (2, "") and says in errors


def test_conversations_are_compared_only_with_the_same_user(diff):
    def talks(user=None):
        tasks = [logs.task(number, turns=(f"Question {number}?", "Yes.")) for number in range(20)]
        return logs.run({"code": ALL}, tasks=tasks, user=user and SimulatedUser(model=ModelInfo(name=user)))

    assert diff(talks(), talks())[0] == diff(talks("a/x"), talks("a/x"))[0] == 0
    for other in (talks(), talks("a/y")):
        status, _, errors = diff(talks("a/x"), other)
        assert status == 2 and "the same --user-model" in errors


def test_a_run_that_is_far_from_production_is_said_to_be(diff):
    out = " ".join(diff(drawn.run(20), drawn.run(20, tools={"calls": 0}))[1].split())
    assert "the second run shows may not hold in production" in out and "the first run shows" not in out


def test_it_says_which_arms_product_or_sandbox_changed(harness, tmp_path):
    def saved(version, sandbox):
        product = Product(name="Worker", version=version, needs="a worker", uncounted="CPU time")
        arms = [
            logs.arm("worker", product=product, code_runs_in="program"),
            logs.arm("code", code_runs_in=SandboxRecord(name=sandbox, layers=())),
        ]
        return logs.save(logs.run({"worker": "11", "code": "11"}, arms=arms), tmp_path / version)

    out = harness("diff", saved("0.5", "process"), saved("0.6", "docker"))[1]
    assert 'worker, product\'s version: "0.5" → "0.6"' in out and out.count("Changed") == 2
    assert 'code, sandbox name: "process" → "docker"' in out
    assert "The cost of worker leaves out what is charged beside tokens." in out
