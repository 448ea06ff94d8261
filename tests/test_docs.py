"""Links in the docs lead somewhere, and so do the pages that the source names."""

import re
from pathlib import Path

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
