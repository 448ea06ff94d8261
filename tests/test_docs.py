"""The docs' generated tables are fresh, their links lead somewhere, and so do those in the source."""

import re
import runpy
import shutil
from functools import cache
from pathlib import Path

import pytest

from codemode_tasks.suites.spec import SuiteSpec

ROOT = Path(__file__).parents[1]
INDEX = ROOT / "docs" / "README.md"
PAGES = [
    ROOT / "README.md",
    *(page for top in ("docs", "examples", "benchmarks") for page in (ROOT / top).rglob("*.md")),
]
SOURCE_FOLDERS = ("harness", "sandbox", "tasks", "benchmarks", "examples", "tests")
SOURCE_SUFFIXES = (".py", ".html", ".yaml")


def prose(page):
    return re.sub(r"^```.*?^```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL | re.MULTILINE)


def relative_links(page):
    without_code = re.sub(r"`[^`\n]*`", "", prose(page))
    return [link for link in re.findall(r"\]\(([^)\s]+)\)", without_code) if not re.match(r"[a-z]+:", link)]


@cache
def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.+)$", prose(page), flags=re.MULTILINE)
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def test_every_relative_link_and_anchor_resolves():
    links = [(page, link) for page in PAGES for link in relative_links(page)]
    assert links
    assert [f"{page.relative_to(ROOT)}: {link}" for page, link in links if not resolves(link, page)] == []


def test_the_index_lists_every_page():
    listed = {(INDEX.parent / link.partition("#")[0]).resolve() for link in relative_links(INDEX)}
    assert [
        page.name for page in INDEX.parent.rglob("*.md") if page != INDEX and page.resolve() not in listed
    ] == []


def test_every_test_and_benchmark_that_a_page_names_exists():
    named = [
        (page, path.rstrip("."))
        for page in PAGES
        for path in re.findall(r"(?<![\w/])(?:tests|benchmarks)/[\w/.-]+", page.read_text(encoding="utf-8"))
    ]
    assert named
    assert [f"{page.relative_to(ROOT)}: {path}" for page, path in named if not (ROOT / path).exists()] == []


def test_every_page_that_the_source_names_exists():
    files = [
        file for top in SOURCE_FOLDERS for file in (ROOT / top).rglob("*") if file.suffix in SOURCE_SUFFIXES
    ]
    named = [
        (file, link)
        for file in files
        for link in re.findall(r"(?<![\w/])docs/[\w/-]+\.md(?:#[\w-]+)?", file.read_text(encoding="utf-8"))
    ]
    assert named
    assert [
        f"{file.relative_to(ROOT)}: {link}" for file, link in named if not resolves(link, ROOT / "README.md")
    ] == []


@pytest.fixture(scope="module")
def stale_pages():
    return runpy.run_path(ROOT / "docs" / "generate.py")["stale_pages"]


@pytest.fixture
def copied(tmp_path):
    """A copy of the page of commands, among copies of the other pages."""
    shutil.copytree(ROOT / "docs", tmp_path / "docs", ignore=shutil.ignore_patterns("images"))
    return tmp_path / "docs" / "reference" / "commands.md"


def test_the_generated_tables_are_up_to_date(stale_pages):
    assert [page.name for page in stale_pages()] == [], "Run: python docs/generate.py"


def test_a_table_that_differs_from_its_declarations_is_found_and_mended(stale_pages, copied):
    right = copied.read_text(encoding="utf-8")
    copied.write_text(right.replace("Default: 1.", "Default: 2."), encoding="utf-8")
    assert stale_pages(copied.parents[1]) == {copied: right}


def test_a_command_with_no_table_is_named(stale_pages, copied):
    text = copied.read_text(encoding="utf-8")
    copied.write_text(text.replace("<!-- generated: harness lab -->", ""), encoding="utf-8")
    with pytest.raises(SystemExit, match="Add <!-- generated: harness lab -->"):
        stale_pages(copied.parents[1])


def test_every_key_of_the_editors_schema_has_a_row():
    schema = SuiteSpec.model_json_schema()
    keys = {key for model in (schema, *schema["$defs"].values()) for key in model.get("properties", ())}
    tables = re.findall(
        r"<!-- generated: \w+ keys -->(.*?)<!-- end -->", "".join(map(prose, PAGES)), re.DOTALL
    )
    rows = re.findall(r"^- `([\w.]+)`(?: \(required\))?: \S", "".join(tables), re.MULTILINE)
    assert keys == {key for row in rows for key in row.split(".")}
