"""Every reader of a user's text takes a byte order mark, and refuses what isn't text."""

import pytest

from codemode_tasks.errors import SuiteError
from codemode_tasks.suites.task_file import read_tasks
from codemode_tasks.suites.yaml_file import read_yaml
from codemode_tasks.tables.database import Database
from codemode_tasks.tables.table import TableFile
from codemode_tasks.user_files import open_text, read_text


def read_table(path, **settings):
    return Database.from_files({"t": TableFile(path=path.name, **settings)}, path.parent).table("t").rows


def read_despite_damage(path):
    with open_text(path, errors="replace") as file:
        return file.read()


READERS = {
    "suite": ("suite.yaml", "name: shop\n", read_yaml),
    "table": ("t.csv", "id,city\n1,Oslo\n", read_table),
    "JSON table": ("t.jsonl", '{"id": 1}\n', read_table),
    "tasks": ("tasks.csv", "question,answer\nHow many?,4\n", read_tasks),
    "damaged": ("sheet.csv", "id,right\n", read_despite_damage),
}


@pytest.fixture(params=READERS)
def read_as(request, tmp_path):
    name, text, read = READERS[request.param]

    def read_as(encoding):
        (tmp_path / name).write_text(text, encoding=encoding)
        return read(tmp_path / name)

    return read_as


def test_a_byte_order_mark_changes_nothing(read_as):
    assert read_as("utf-8-sig") == read_as("utf-8")


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_a_wide_encoding_is_refused_with_or_without_its_mark(read_as, encoding):
    with pytest.raises(SuiteError, match=r"isn't (UTF|utf)-8 text.*Save it as UTF-8"):
        read_as(encoding)


def test_rows_that_were_appended_in_utf_16_are_refused_at_their_line(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(b"city\n" + b"Oslo\n" * 30_000 + "Lima\n".encode("utf-16-le"))
    with pytest.raises(SuiteError, match="line 30002 has a NUL"):
        read_table(path)


def test_a_table_s_error_quotes_the_bad_bytes_and_a_config_s_quotes_nothing(tmp_path):
    (path := tmp_path / "t.csv").write_bytes(b"key\nhunter2 caf\xe9\n")
    with pytest.raises(SuiteError, match=r"near .*hunter2 caf"):
        read_table(path)
    with pytest.raises(SuiteError, match=r"^t\.csv isn't UTF-8 text\. Save it as UTF-8\.$"):
        read_text(path, 100)
