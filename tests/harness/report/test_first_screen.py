"""The first screen: the same in each form, within its limits, and with every figure in sight."""

import re
from dataclasses import replace
from pathlib import Path

import pytest

from codemode_harness.log.storage import read_run
from codemode_harness.report.document import Facts
from codemode_harness.report.document.markdown import to_markdown
from codemode_harness.report.finished import FinishedRun, page_of
from harness import logs, unkeyed
from harness.report import screens
from harness.report.screens import flat, printed
from harness.results import generated

PROMISES = Path(__file__).parents[2] / "promises"
STORED = [
    *(PROMISES / "0.2.0" / name for name in ("keyed", "agent", "stopped", "extended", "reviewed")),
    *(PROMISES / "0.1.0" / name for name in ("comparison", "stopped", "sweep/tools-3")),
    logs.STUDY,
    logs.OLD_STUDY / "granite",
    Path(__file__).parents[3] / "examples/study/granite",
]
ADVICE = re.compile(r"(?<![\w-])--[a-z]|\bharness [a-z]+ |\bp =|Holm|\btemplate|\bintervention")
SAVING = {"tools": "1" * 40, "code": "1" * 40}, {"code": 500}


def after_a_run(finished):
    """What `compare` prints when it ends."""
    folder = "runs/2027-01-01-120000-shop"
    brief = finished.document("brief", f"harness report {folder} --full")
    closing = Facts(finished.closing_lines(Path(folder, "report.html")))
    return brief._replace(blocks=[*brief.blocks, closing])


def check(run, *, has_page):
    finished = FinishedRun(replace(run, folder=Path("runs/2027-01-01-120000-shop")))
    summary, found = finished.summary, finished.summary.recommendation
    lines = printed(after_a_run(finished), 110).splitlines()
    assert len(lines) + finished.resume_helps <= 35 and max(map(len, lines)) <= 100
    assert len(summary.caveats) <= 3 and all(arm.name for arm in summary.modes.values())

    record = screens.of_record(to_markdown(finished.document("record")))
    assert len(record.text.split()) <= 400 and not ADVICE.search(record.text)
    seen = [record, *([screens.of_page(page_of(finished))] if has_page else [])]
    for screen in seen:
        assert screens.stray_figures(summary, screen) == [] and screen.rows == record.rows
    for text in (flat("\n".join(lines)), *(screen.text for screen in seen)):
        said = [found.headline, found.outlook, *summary.caveats, "Exposure", found.next_step]
        assert [part for part in said if flat(part) not in text] == []
    # The terminal has the same title and rows, so the same figures.
    assert record.title in flat(" ".join(lines[:2]))
    for _, *cells in record.rows[1:]:
        assert any(flat(line).endswith(" ".join(cells)) for line in lines)


@pytest.mark.slow
@pytest.mark.parametrize("place", STORED, ids=lambda place: "-".join(place.parts[-2:]))
def test_the_first_screen_of_a_stored_run(place):
    check(read_run(place), has_page=place.parent == PROMISES / "0.2.0")


@pytest.mark.parametrize(
    "seed", [15, 16, *(pytest.param(n, marks=pytest.mark.slow) for n in (*range(11), 29))]
)
def test_the_first_screen_of_a_generated_run(seed):
    check(screens.generated(seed), has_page=seed in (5, 6, 10))


@pytest.mark.slow
@pytest.mark.parametrize("seed", [*range(11), 20])
def test_the_first_screen_of_a_run_with_mishaps(seed):
    check(generated.run(seed), has_page=False)


@pytest.mark.parametrize(
    ("said", "stray"),
    [
        ("It would use 50% fewer tokens on these 40 tasks.", []),
        ("It would use 55% fewer tokens.", ["55%"]),
        ("It uses 0.55 times as many.", ["0.55"]),
        ("It could be 50 points worse, on 41 tasks.", ["50 point", "41"]),
    ],
)
def test_a_figure_that_the_table_lacks_is_caught(said, stray):
    finished = FinishedRun(logs.run(*SAVING))
    screen = screens.of_record(to_markdown(finished.document("record")))
    found = finished.summary.recommendation.model_copy(update={"headline": "", "outlook": said})
    assert (
        screens.stray_figures(finished.summary.model_copy(update={"recommendation": found}), screen) == stray
    )


def test_the_table_has_the_figures_and_the_range_stands_in_the_column_that_decides():
    def rows(price):
        arms = [logs.arm(label, price=price) for label in ("tools", "code")]
        return screens.of_record(to_markdown(FinishedRun(logs.run(*SAVING, arms)).document("record")))

    heading, tools, code, change = rows(None).rows
    assert heading[-1] == "Bill for 1,000 tasks, in US$" and tools[0] == "The tool list (tools)"
    # 980 tokens in at $3 a million and 20 out at $15, and then 480 and 20. Neither is long enough to cache.
    assert (tools[2:], code[2:]) == (
        ["2.0", "1,000", "2.0 / 2.0", "3.24"],
        ["2.0", "500", "2.0 / 2.0", "1.74"],
    )
    assert change[3].startswith("-50% (") and change[5] == "-46%"
    priced = rows(screens.PRICES[1]).rows[3]
    assert priced[3] == "-50%" and priced[5].startswith("-46% (")


def test_a_range_that_no_column_holds_is_in_the_key():
    arms = [logs.arm(label, price=screens.PRICES[2]) for label in ("tools", "code")]
    finished = FinishedRun(logs.run(SAVING[0], {"tools": 20_000, "code": 2000}, arms))
    screen = screens.of_record(to_markdown(finished.document("record")))
    # 19,980 tokens in and 20 out, against 1,980 and 20.
    assert "Without caching, which decides: -90% (" in screen.text and "(" not in screen.rows[3][5]


def test_a_gap_beside_an_unknown_accuracy_is_explained(harness, tmp_path):
    run = logs.save(unkeyed.run({"tools": "7" * 9 + "8" * 3, "code": "7" * 12}), tmp_path / "r")
    before = flat(harness("report", run)[1])
    assert "not all judged*" in before and "Yet to be judged: 3 tasks" in before
    unkeyed.review(harness, run)
    after = flat(harness("report", run)[1])
    assert "(tools) not all judged*" in after and "+25* (" in after
    assert "* With no answer key, only the gap is known: a person judged the 3 tasks" in after


@pytest.mark.slow
@pytest.mark.parametrize("width", [40, 60, 80])
def test_a_narrow_terminal_breaks_no_figure_and_drops_none(width):
    finished = FinishedRun(screens.generated(14))
    lines = printed(finished.document("brief"), width).splitlines()
    assert max(map(len, lines)) <= width
    rows = finished.document("brief").blocks[1].table.rows
    parts = [part for row in rows[1:] for cell in row[1:] for part in re.split(r" (?=\()", cell)]
    assert [part for part in parts if not any(part in line for line in lines)] == []


def test_a_command_is_never_wrapped():
    command = f"harness report runs/{'x' * 50} --full"
    assert f" {command}\n" in printed(FinishedRun(logs.run(*SAVING)).document("brief", command))


def test_full_begins_with_the_first_screen():
    finished = FinishedRun(logs.run(*SAVING))
    first = printed(finished.document("brief"))
    assert len(first.splitlines()) > 10 and printed(finished.document("full")).startswith(first)


def test_the_key_says_why_one_bill_is_unknown():
    arms = [logs.arm("tools", price=screens.PRICES[1]), logs.arm("code", "made-up/other")]
    said = flat(printed(FinishedRun(logs.run(*SAVING, arms)).document("brief")))
    assert "A model with no price has no bill." in said


@pytest.mark.slow
def test_the_key_says_how_fewer_tokens_can_make_a_higher_bill(harness):
    screen = " ".join(harness("report", logs.OLD_STUDY / "granite")[1].split())
    assert "-50% (-71 to -13) unclear +23%" in screen and "Fewer tokens can cost more, since" in screen
