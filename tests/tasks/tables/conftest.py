import pytest

from codemode_tasks.tables.database import Database
from codemode_tasks.tables.table import TableFile


@pytest.fixture
def read(tmp_path):
    """Saves the content, if there is any, and reads the file as the table `t`."""

    def read(content=None, name="t.csv", **settings):
        if content is not None:
            (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return Database.from_files({"t": TableFile(path=name, **settings)}, tmp_path).table("t")

    return read
