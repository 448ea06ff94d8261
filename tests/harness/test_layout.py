from pathlib import Path

import codemode_harness

PACKAGE = Path(codemode_harness.__file__).parent


def folders(parent):
    return {path.parent.name for path in parent.glob("*/*.py")}


def test_at_most_eight_files_lie_outside_the_rooms():
    assert len(list(PACKAGE.glob("*.py"))) <= 8


def test_the_tests_mirror_the_rooms():
    assert folders(Path(__file__).parent) == folders(PACKAGE)


def test_the_architecture_page_names_every_room():
    page = (Path(__file__).parents[2] / "docs/architecture.md").read_text()
    assert [room for room in folders(PACKAGE) if f"`{room}/`" not in page] == []
