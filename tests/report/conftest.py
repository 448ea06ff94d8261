import pytest

from codemode_harness.cli import main


@pytest.fixture
def harness(capsys, tmp_path, monkeypatch):
    """Run the command in a scratch folder, and return its exit status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def harness(*arguments):
        capsys.readouterr()
        with pytest.raises(SystemExit) as exited:
            main([str(argument) for argument in arguments])
        return exited.value.code, *capsys.readouterr()

    return harness
