import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.suites.task_file import key_fault, read_tasks


@pytest.fixture
def load(tmp_path):
    def load(content, name="tasks.csv"):
        (tmp_path / name).write_bytes(content.encode())
        rows = read_tasks(tmp_path / name)
        for fault in filter(None, (key_fault(place, row, [row["question"]]) for place, row in rows)):
            raise SuiteError(fault)
        return rows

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
        ("question,answer\nQ?,1\nTotal,1", "line 3 is a row of totals"),
        ("question,answer\n", "has no tasks"),
    ],
)
def test_a_doubtful_file_is_refused(load, content, message):
    with pytest.raises(SuiteError, match=f"^tasks.csv.*{message}"):
        load(content)


@pytest.mark.parametrize(
    ("question", "cell", "message"),
    [
        ("Q?", "3/4/2024", "2024-04-03 or 2024-03-04"),
        ("Q?", "03.04.2024 14:30", "2024-04-03 14:30:00 or 2024-03-04 14:30:00"),
        ("Q?", "3/14/24", "2024-03-14"),
        ("Q?", "14-Mar-24", "2024-03-14"),
        ("When is it due?", "14.03.24", "2024-03-14"),
        ("What was the score?", "4-Mar", "part of a date"),
        ("Which month was best?", "Mar-24", "part of a date"),
        ("When did order 7 ship?", "45355", "2024-03-04"),
        ("Look at order 7. On what date was it paid?", "45355.5", "2024-03-04 12:00:00"),
        ("What is Ann's hire date?", "45355", "2024-03-04"),
        ("Give the date of the first order.", "45355.00", "2024-03-04"),
        ("Due date of invoice 7?", "45355", "2024-03-04"),
        ("At what time does it open?", "0.375", "09:00:00"),
        ("What is the tracking number?", "1.23457E+11", "lost digits"),
        ("Q?", "1.2345E+03", "lost digits"),
        ("Q?", "\uff11\uff12", "Write 12"),
        ("When\xa0did\xa0it\xa0ship?", "45355", "2024-03-04"),
        ("Q?", "NaN", "error"),
        ("Q?", "#N/A", "error"),
        ("Q?", "#DIV/0!", "error"),
        ("Q?", "########", "error"),
        ("Q?", "=SUM(A1:A9)", "formula"),
        ("Is it paid?", "WAHR", "true or false"),
    ],
)
def test_a_key_that_a_spreadsheet_has_changed_is_refused(load, question, cell, message):
    with pytest.raises(SuiteError, match=f"^tasks.csv line 2, answer.*{message}"):
        load(f"question,answer\n{question},{cell}")
    [(_, task)] = load(f'question,answer\n{question},"""{cell}"""')
    assert task["answer"] == cell


def test_a_dates_serial_number_is_refused_in_json_too(load):
    with pytest.raises(SuiteError, match=r"line 1, answer.*2024-03-04"):
        load('{"question": "When was it paid?", "answer": 45355}', "tasks.jsonl")


@pytest.mark.parametrize(
    ("question", "cell"),
    [
        *(
            (question, "45355")
            for question in (
                "How many orders were placed before that date?",
                "Which order has the latest date?",
                "What was the balance when the year ended?",
                "When the year ended what was the balance?",
                "What is the revenue to date?",
                "What is the same day revenue?",
                "When did it ship and how much did it cost?",
            )
        ),
        ("When was the firm founded?", "1998"),
        ("When did it ship?", "3/14/2024"),
        ("When did it ship?", "4/4/2024"),
        ("Which version is it?", "10.15.17"),
        ("Which channel is it?", "#general"),
    ],
)
def test_a_fair_key_that_only_looks_changed_is_kept(load, question, cell):
    [(_, task)] = load(f"question,answer\n{question},{cell}")
    assert str(task["answer"]) == cell
