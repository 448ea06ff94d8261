import random
from pathlib import Path

import pytest

from codemode_harness.features.starter.traced import form_of, read_trace_content, sampled_tasks
from codemode_tasks.loading import load_suite
from codemode_tasks.suites.yaml_file import read_yaml
from trace_files import (
    SYSTEM,
    anthropic_exchanges,
    chat,
    exchanges,
    genai_spans,
    observations,
    said,
    tool,
    whole,
    write_lines,
)

TOOLS = '''
def get_order(key: str) -> str:
    """Look an order up."""
    raise AssertionError("init must call no tool")

def close_shop() -> str:
    """Close the shop."""
'''
QUESTIONS = [
    *(f"Where is order {n}?" for n in range(10)),
    *(f"Do you deliver to {city} on a weekend?" for city in ("Oslo", "Turin", "New York")),
    "How do I mend a flat tyre?",
]


def asking(questions):
    return [whole(chat(question)) for question in questions]


@pytest.fixture
def init(harness):
    """Returns the suite as it was written, and what was printed."""

    def init(records, *arguments, out="."):
        status, printed, errors = harness("init", write_lines(records), *arguments, "-o", out)
        assert status == 0, errors
        return read_yaml(Path(out, "suite.yaml")), printed

    return init


def questions(suite):
    return [task["question"] for task in suite["tasks"]]


@pytest.mark.parametrize("form", [exchanges, anthropic_exchanges, observations, genai_spans])
def test_each_format_gives_the_prompt_the_tools_and_a_question_with_no_answer(init, form):
    suite, printed = init(form(chat()))
    assert (suite["system"], questions(suite)) == (SYSTEM, ["Where is order 7?"])
    assert set(suite["tasks"][0]) == {"id", "template", "question"}
    assert "The tools to wire up: get_order, refund_order." in printed
    assert "may hold personal data" in printed


def test_the_next_steps_speak_of_no_answers_or_columns(init):
    steps = init(asking(QUESTIONS))[1].partition("Next:")[2]
    assert [line.split()[1] for line in steps.strip().splitlines()] == ["check", "compare", "review"]
    assert "answers" not in steps
    assert "column" not in steps


@pytest.mark.slow
def test_with_a_source_the_draft_loads_and_keeps_the_traces_tools(init, harness):
    Path("tools.py").write_text(TOOLS)
    _, printed = init(asking(QUESTIONS), "tools.py")
    assert "your sources have: get_order." in printed
    assert "your sources lack them: refund_order." in printed
    assert "the traces never name them: close_shop." in printed
    status, checked, errors = harness("check", "suite.yaml")
    assert status == 0, errors
    lines = checked.splitlines()
    assert [line.split()[0] for line in lines if "It is left out" in line] == ["close_shop"]


def test_near_duplicates_share_a_template_and_each_template_comes_before_a_second_of_any(init):
    suite, printed = init(asking(QUESTIONS * 2))
    assert sorted(questions(suite)) == sorted(QUESTIONS)
    openings = {(task["template"], task["question"][:5]) for task in suite["tasks"]}
    assert len(openings) == len({task["template"] for task in suite["tasks"][:3]}) == 3
    assert "3 templates, drawn from 14 distinct questions" in printed
    assert "repeats of a question: 14" in printed


@pytest.mark.parametrize(
    ("one", "other", "templates"),
    [
        ("Mail ann@example.org the bill", "mail bo@example.com the bill!", 1),
        ('Find "red bell" in stock', 'Find "lock" in stock', 1),
        ("Can you tell me where my last order is", "Can you please tell me where my last order is", 1),
        ("Where is order 7?", "Cancel order 7.", 2),
        ("订单7在哪里", "请取消我的订阅", 2),
        ("订单7在哪里", "请退款50元给我", 2),
        ("订单7在哪里", "订单12在哪里", 1),
    ],
)
def test_which_questions_are_alike(one, other, templates):
    tasks = sampled_tasks({question: form_of(question, []) for question in (one, other)}, 2, 0)
    assert len({task["template"] for task in tasks}) == templates


def test_a_word_that_was_passed_to_a_tool_is_a_value():
    assert form_of("is the bell in stock", ['{"item": "bell"}']) == "is the _ in stock"


def test_the_sample_depends_on_the_seed_alone_and_a_larger_one_adds_to_its_end(init):
    def sample(records, count, seed, out):
        return init(records, "--tasks", count, "--seed", seed, out=out)[0]["tasks"]

    first = sample(asking(QUESTIONS), 5, 1, "a")
    assert len(first) == 5
    assert sample(asking(QUESTIONS[::-1]), 9, 1, "b")[:5] == first
    assert sample(asking(QUESTIONS), 5, 2, "c") != first


def test_what_was_left_out_is_counted(init):
    image = [{"type": "image_url", "image_url": {"url": "data:,x"}}]
    records = [
        whole([*chat(), said("user", "And the other one?"), said("assistant", "It hasn't.")]),
        *asking([image, "x" * 4001]),
        whole(chat("Write a title.", ()), tools=[]),
        *genai_spans(chat(), has_content=False)[:1],
        {"level": "info"},
    ]
    suite, printed = init(records)
    assert questions(suite) == ["Where is order 7?"]
    for what in (
        "turns before them",
        "image or a file",
        "4,000 characters",
        "no tools",
        "recorded",
        "skipped",
    ):
        assert f"{what}: 1" in printed


def test_worked_examples_are_no_ones_questions():
    examples = [said("user", "An example?"), said("assistant", "Like so.")]
    lines = [exchanges([*examples, *chat(question)[1:]])[1] for question in QUESTIONS]
    assert set(read_trace_content([write_lines(lines)]).forms) == set(QUESTIONS)


def test_the_commonest_prompt_is_taken_and_the_others_are_told_of(init):
    suite, printed = init([whole(chat("Hi?", system="Another.")), *asking(QUESTIONS[:2])])
    assert suite["system"] == SYSTEM
    assert "commonest of 2 prompts, and 2 of 3 conversations" in printed


PIECES = [
    *"\n\r\t\0\x1b\x7f\x85\u2028\ufeff\"'\\|>&*!%@`é😀",
    *[" #", ": ", "- ", "  ", "\n---\n", "\ntools: {python: x.py}\n", "{id}", "{", "${HOME}", "!!int 1", "a"],
]
SCALARS = ["12", "1.5", "1e+16", "-0.0", "inf", "no", "true", "null", "~", "2024-01-05", "=", "<<", "[a]"]


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_text_stays_text_in_the_draft(init, seed):
    draw = random.Random(seed)
    system, name, *texts = ("".join(draw.choices(PIECES, k=draw.randrange(1, 9))) + "z" for _ in range(60))
    asked = {text.strip() for text in texts} | set(SCALARS)
    Path("orders.csv").write_text("id\n1\n")
    init([whole(chat(one, system=system), [tool(name)]) for one in asked], "orders.csv", "--tasks", 99)
    suite = load_suite("suite.yaml")
    assert {task.question for task in suite.tasks} == asked
    assert suite.system == system.strip()


def test_traces_with_no_questions_write_nothing(harness):
    status, _, errors = harness("init", write_lines(genai_spans(chat(), has_content=False)), "-o", "new")
    assert status != 0
    assert "Record the messages' content" in " ".join(errors.split())
    assert not Path("new").exists()


def test_a_sample_needs_traces(harness):
    status, _, errors = harness("init", "--seed", 1)
    assert status != 0
    assert "Give a trace file" in " ".join(errors.split())
