from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
PACKAGES = {name: ROOT / name / f"codemode_{name}" for name in ("harness", "tasks", "sandbox")}


def rooms(parent):
    return {path.relative_to(parent).parts[0] for path in parent.glob("*/**/*.py")}


def test_at_most_eight_files_lie_outside_the_rooms():
    assert len(list(PACKAGES["harness"].glob("*.py"))) <= 8


@pytest.mark.parametrize("package", PACKAGES.values(), ids=PACKAGES)
def test_no_room_is_a_heap(package):
    sizes = {init.parent: len(list(init.parent.glob("*.py"))) - 1 for init in package.rglob("__init__.py")}
    assert [room.name for room, files in sizes.items() if files > 16] == []


def test_the_tests_mirror_the_rooms():
    assert rooms(ROOT / "tests/harness") == rooms(PACKAGES["harness"])


@pytest.mark.parametrize("name", ["harness", "tasks"])
def test_the_architecture_page_names_every_room(name):
    page = (ROOT / "docs/architecture.md").read_text()
    assert [room for room in rooms(PACKAGES[name]) if f"`{room}/`" not in page] == []
