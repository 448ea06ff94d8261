import pytest

from codemode_tasks.replies import python_blocks, split_thinking

DRAFT, REAL = "```python\ndraft()\n```", "```python\nreal()\n```"


@pytest.mark.parametrize(
    "code",
    [
        'a = """\n```\n"""\n',
        "a = f'''\n  ```python\n  {b}\n  ```\n'''\n",
        'a = """one \\""" ```\n"""\n',
        "a = 'one\\\n```'\n",
        "# it's like ```\na = '\"\"\"'\n",
        'a = 1  # not a """\n',
        'a = """never closed\n',
        "a = 'never closed\n",
    ],
)
def test_a_block_ends_at_the_first_fence_outside_its_strings_and_comments(code):
    blocks = python_blocks(f"```python\n{code}```\nThat's it.\n{REAL}")
    assert [block.code for block in blocks] == [code, "real()\n"]


@pytest.mark.parametrize(
    "thinking",
    [
        f"<think>{DRAFT}</think>",
        f"<Thinking>\n{DRAFT}\n</Thinking>",
        f"<reasoning>{DRAFT}</reasoning><thought>more</thought>",
        f"[THINK]{DRAFT}[/THINK]",
        f"<|channel|>analysis<|message|>{DRAFT}<|end|><|start|>assistant<|channel|>final<|message|>",
        f"The template opened this.\n{DRAFT}\n</think>",
        f"The template opened this.\n{DRAFT}</think>",
        "```python\ndraft(\n</think>",
        "<think>```python\ndraft('''</think>",
    ],
)
def test_thinking_is_told_from_what_is_said(thinking):
    split = split_thinking(f"{thinking}\n\n{REAL}")
    assert (split.said, split.thinking, split.is_unfinished) == (REAL, thinking, False)


def test_thinking_that_is_never_closed_runs_to_the_end():
    split = split_thinking(f"{REAL}\n<think>{DRAFT}")
    assert (split.said, split.is_unfinished) == (f"{REAL}\n", True)


@pytest.mark.parametrize(
    "reply",
    [
        "```python\nprint(text.split('</think>'))  # or <think>\n```",
        '```python\na = """\n<think>\n"""\n```',
        "The column ends in `</think>`.\nANSWER: 3",
        "ANSWER: <think>",
    ],
)
def test_a_tag_that_is_only_quoted_starts_no_thinking(reply):
    assert split_thinking(reply).said == reply
