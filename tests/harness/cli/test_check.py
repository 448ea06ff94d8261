import sys

import pytest

PROMPT = "sends for the first task"


@pytest.fixture
def faulty(suite, tmp_path):
    """Sixty tasks, the last of which has an answer that can be read in two ways."""
    rows = [f"What is {number}?,{number}" for number in range(59)]
    (tmp_path / "tasks.csv").write_text("\n".join(["question,answer", *rows, "When?,3/4/2024"]))
    return suite(tasks="tasks.csv")


def test_a_pipe_gets_the_summary_and_the_faults_first_and_the_prompts_last(harness, faulty):
    out = harness("check", faulty)[1]
    top = "\n".join(out.splitlines()[:10])
    assert "60 tasks" in top and "A run would be refused" in top and "tasks.csv line 61" in top
    assert out.index("What is 58?") < out.index(PROMPT)


@pytest.mark.parametrize("flags", [[], ["--prompts"]])
def test_a_terminal_is_left_showing_the_summary_and_the_faults(harness, faulty, monkeypatch, flags):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    out = harness("check", faulty, *flags)[1]
    bottom = " ".join(" ".join(out.splitlines()[-15:]).split())
    assert "60 tasks" in bottom and "A run would be refused" in bottom and "tasks.csv line 61" in bottom
    assert (PROMPT in out, "add --prompts" in bottom) == (bool(flags), not flags)


def test_a_sound_suite_is_said_to_have_no_fault(harness, suite):
    assert "No fault was found" in "".join(harness("check", suite())[1].splitlines()[:6])
