import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.task_file import read_tasks


@pytest.fixture
def load(tmp_path):
    def load(content, name="tasks.csv"):
        (tmp_path / name).write_bytes(content.encode())
        return read_tasks(tmp_path / name)

    return load


def test_rows_become_tasks_with_their_places(load):
    content = '\ufeffID; Question ;Answer;SQL;Ordered;\r\n007;"Two\nlines?";12;;TRUE;\r\n'
    content += ";;;;;\r\n;Why?;;SELECT 1\r\n"
    assert load(content) == [
        ("tasks.csv line 2", {"id": "007", "question": "Two\nlines?", "answer": 12, "ordered": True}),
        ("tasks.csv line 5", {"question": "Why?", "sql": "SELECT 1"}),
    ]


def test_json_lines_keep_their_types(load):
    assert load('\n{"Question": "Q?", "answer": "12", "sql": null}\n', "tasks.jsonl") == [
        ("tasks.jsonl line 2", {"question": "Q?", "answer": "12"})
    ]


@pytest.mark.parametrize(
    ("cell", "answer"),
    [
        *((text, text) for text in ("02134", "no", "1.10", "2024-01-05", "Li, Bo")),
        ("-2.5", -2.5),
        ("1.234", 1.234),
        ('["a", 2, 1.10]', ["a", 2, "1.10"]),
        ('"1,234"', "1,234"),
    ],
)
def test_an_answer_means_what_was_typed(load, cell, answer):
    [(_, task)] = load('question,answer\nQ?,"{}"'.format(cell.replace('"', '""')))
    assert repr(task["answer"]) == repr(answer)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        *(
            (f"question;answer\nQ?;{cell}", "could be a number or")
            for cell in ("1,234", "12,5", "$9.50", "1 200")
        ),
        ("question;answer\nQ?;1.234", "may mean 1234"),
        ("question,answer\nQ?,1,234", "line 2: '234' is under no column name"),
        ("question,answer,kind\nQ?,1,234,\nR?,2,sum", "line 2 has more cells than"),
        ("question,answer\nQ?,['a']", "isn't valid JSON"),
        ("question,answer,Answer\nQ?,1,2", "'answer' is given twice"),
        ("My tasks\nquestion,answer\nQ?,1", "line 1 has no column `question`"),
        ("question,answer\n", "has no tasks"),
    ],
)
def test_a_doubtful_file_is_refused(load, content, message):
    with pytest.raises(SuiteError, match=f"^tasks.csv.*{message}"):
        load(content)
