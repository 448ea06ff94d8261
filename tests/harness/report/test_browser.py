"""The pages in Chromium. Each test also fails on a console error, a dialog or a request for anything else."""

import re
import shutil
import subprocess
import sys
from dataclasses import replace
from functools import cache
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from codemode_harness.api import save_page
from codemode_harness.log.format import Count, EpisodeExposure
from codemode_harness.log.storage import read_run
from codemode_harness.models.prices import Price
from codemode_harness.records import ModeTraits
from codemode_harness.report.content import Report
from harness import logs
from harness.report import chats

pytestmark = pytest.mark.live
PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)
LAPTOP = {"width": 1366, "height": 768}
PHONE = {"width": 390, "height": 844}
PAPER = {"width": 688, "height": 1017}
"""A4, within the page's margins."""
RELEASE = Path(__file__).parents[2] / "promises/0.1.0"


@cache
def study():
    return read_run(logs.OLD_STUDY / "granite")


def with_a_control():
    """tools and code differ on t1 and t2. Only none differs on t0, and in code t3 stalled on an error."""
    arms = [logs.arm("tools"), logs.arm("code"), logs.arm("none", traits=ModeTraits(has_tools=False))]
    made = logs.run({"tools": "1100" + "1" * 8, "code": "1010" + "1" * 8, "none": "0" * 12}, arms=arms)
    failed = logs.gate_call("tool_error").model_copy(update={"error": "No column <Größe> & no index"})
    stuck = logs.episode("code", "t3", False, calls=(failed,), outcome="step_limit", reason="stalled")
    return replace(
        made,
        episodes=tuple(
            stuck if one.pair == stuck.pair and one.arm == "code" else one for one in made.episodes
        ),
    )


def with_toolsets():
    marks = {"tools": "110000", "code": "101110", "tools:rows": "111000", "code:rows": "101111"}
    tokens = {"tools": (7000, 52_000), "code": 3000, "tools:rows": (123_456, 900_000), "code:rows": 1500}
    return logs.run({label: some * 20 for label, some in marks.items()}, tokens)


def with_seven_arms():
    labels = ("tools", "code", "search", "code-search", "hybrid", "interpreter", "smolagents-tools")
    made = logs.run(dict.fromkeys(labels, "110"), dict.fromkeys(labels, 123_456))
    unseen = Count(found=1000, at_most=2000)
    wrote = {"exposure": EpisodeExposure(writes=2000, unseen_writes=unseen, most_writes=1000)}
    return replace(made, episodes=tuple(one.model_copy(update=wrote) for one in made.episodes))


def with_conversations():
    """In t0, code says more than tools in turn 1, and ends in turn 3. Only t1 has a fourth turn."""
    long = chats.episode("code", "t0", [9, 9, 9], answers_last=False, reply=lambda _: logs.MARKUP + "x" * 300)
    arms = {"tools": [[9, 0, 9], [0, 0, 0, 9]], "code": [long, [0, 0, 0, 0]]}
    return chats.run(arms, Price(input=3, output=15), tasks=[chats.task(0), chats.task(1, 4)])


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH. .ci/programs installs it."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    """Gives a page's address by its name. Each is made once, when a test first asks for it."""
    root = tmp_path_factory.mktemp("pages")
    runs = {
        "plain": lambda: logs.run({"tools": "110000", "code": "101110"}, warnings=("A doubt.",)),
        "study": study,
        "hostile": logs.hostile,
        "long": lambda: logs.run({"tools": "1" * 130, "code": "1" * 129 + "0"}),
        "control": with_a_control,
        "toolsets": with_toolsets,
        "seven": with_seven_arms,
        "chats": with_conversations,
    }

    @cache
    def address(name):
        folder = root / name
        if name == "audit":
            # In a process of its own, since Playwright holds this thread's event loop.
            program = "from codemode_harness.cli import main; main()"
            subprocess.run([sys.executable, "-c", program, "audit", "-o", folder], check=True)
            return (folder / "audit.html").as_uri()
        if name == "sweep":
            logs.save_sweep(folder)
        elif name == "lab":
            shutil.copytree(RELEASE / "lab", folder)
        else:
            logs.save(runs[name](), folder)
        return save_page(folder, pytest.fail).as_uri()

    return address


@pytest.fixture
def visit(browser, pages):
    faults, tabs = [], []

    def visit(name, fragment="", **options):
        tabs.append(tab := browser.new_page(**options))
        tab.set_default_timeout(PATIENCE)
        tab.on("console", lambda message: faults.append(message.text))
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("dialog", lambda dialog: (faults.append(dialog.message), dialog.dismiss()))
        tab.on("request", lambda request: request.url.startswith("file:") or faults.append(request.url))
        tab.on("requestfailed", lambda request: faults.append(request.url))
        tab.goto(pages(name) + fragment)
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert faults == []


def shown(tab):
    return tab.locator(".task:visible").evaluate_all("tasks => tasks.map(task => task.id.slice(6)).join('')")


@pytest.mark.parametrize("name", ["plain", "study"])
def test_the_five_things_are_on_the_first_screen_of_a_laptop(visit, name):
    screen = visit(name, viewport=LAPTOP).locator("#first-screen")
    table, picture = screen.locator("table"), screen.locator("#picture svg")
    expect(table.locator("thead")).to_contain_text(re.compile("Accuracy.*Tokens.*Seconds.*Bill.*US", re.S))
    expect(screen.locator("#next")).to_contain_text("Next")
    for part in (screen.locator("h1"), screen.locator(".verdict p"), table, picture, screen):
        expect(part).to_be_in_viewport(ratio=1)
    assert table.bounding_box()["x"] + table.bounding_box()["width"] < picture.bounding_box()["x"]


def test_three_caveats_are_in_sight_and_the_rest_one_click_away(visit):
    screen = visit("study", viewport=LAPTOP).locator("#first-screen")
    summary = Report.of(study()).summary
    assert screen.locator("li:visible").all_inner_texts() == list(summary.caveats)
    assert 0 < len(summary.caveats) <= 3 < len(summary.warnings)
    screen.locator("summary").click()
    assert screen.locator("details li:visible").count() >= len(summary.warnings)


def test_accuracy_by_kind_is_a_plain_table_on_a_laptop(visit):
    figure = visit("seven", viewport=LAPTOP).locator("figure", has_text="Accuracy by kind of task")
    figure.locator("summary").click()
    expect(figure.locator("table").first).to_have_css("display", "table")


def test_costs_begins_with_money(visit):
    tab = visit("plain")
    bill = tab.locator("#first-screen tbody tr").first.locator("td").last.inner_text().strip()
    table = tab.locator("#costs ~ * table").first
    assert "US$" in table.inner_text() and re.fullmatch(r"\d+\.\d+", bill) and bill in table.inner_text()


def test_filters(visit):
    tab = visit("plain")
    assert shown(tab) == "012345"
    tab.get_by_label("The modes disagree").check()
    assert shown(tab) == "1234"
    tab.select_option("[name=kind]", label="join")
    assert shown(tab) == "13"
    tab.select_option("[name=outcome]", "wrong_answer")
    tab.select_option("[name=arms]", label="code")
    assert shown(tab) == "1" and tab.locator("output").inner_text() == "1 of 6 shown"
    tab.reload()
    tab.evaluate("document.forms[0].reset()")
    tab.select_option("[name=outcome]", "correct")
    assert shown(tab) == "01234"
    tab.get_by_label("Search questions").fill("question 4")
    assert shown(tab) == "4"


def test_a_link_opens_its_task_even_past_a_filter(visit):
    tab = visit("plain", "#task-t3")
    tools, code = tab.locator("#task-t3 section").all()
    expect(code).to_be_in_viewport()
    assert tools.bounding_box()["y"] == code.bounding_box()["y"]
    assert (
        code.locator(".code .nb").inner_text() == "print" and "lookup" in code.locator(".made").inner_text()
    )
    tab.get_by_label("The modes disagree").check()
    tab.evaluate("location.hash = '#task-t5'")
    expect(tab.locator("#task-t5 section").first).to_be_in_viewport()
    dead = (
        "links => links.filter(link => !document.getElementById(link.hash.slice(1))).map(link => link.hash)"
    )
    assert tab.locator("a").evaluate_all(dead) == []


def test_links_and_filters_reach_the_end_of_a_long_list(visit):
    tab = visit("long", "#task-t100")
    expect(tab.locator("#task-t100 section").first).to_be_in_viewport()
    tab.get_by_label("The modes disagree").check()
    expect(tab.locator("#task-t129")).to_be_in_viewport()


def test_it_works_by_keyboard(visit):
    tab = visit("plain")
    tab.get_by_role("link", name="Transcripts").press("Enter")
    for key in ("Tab", "Tab", "Tab", "Tab", "Space", "Tab", "Tab", "Enter"):
        tab.keyboard.press(key)
    expect(tab.locator("#task-t1 section").first).to_be_visible()
    tab.keyboard.press("Tab")
    tab.keyboard.press("Enter")
    tab.wait_for_url("**#task-t1")


def test_markup_is_shown_as_text_and_its_task_has_a_link(visit):
    tab = visit("hostile")
    tab.locator(".task summary").first.click()
    link = tab.get_by_role("link", name="Link to this task").get_attribute("href")
    tab = visit("hostile", link)
    expect(tab.locator(".task[open] dd").first).to_contain_text('</script><img src=x onerror="alert(1)">')
    assert tab.locator("img").count() == 0


def test_transcripts_can_be_read_without_scripts(visit):
    tab = visit("plain", java_script_enabled=False)
    tab.locator("#task-t0 summary").press("Enter")
    assert "print(total)" in tab.locator("#task-t0").inner_text()


@pytest.mark.parametrize("name", ["plain", "hostile", "sweep"])
def test_a_phone_needs_no_sideways_scrolling(visit, name):
    tab = visit(name, "#task-t1", viewport={"width": 360, "height": 740})
    assert tab.evaluate("document.documentElement.scrollWidth") == 360


def test_charts_follow_the_dark_theme_and_print_is_light(visit):
    tab = visit("plain", color_scheme="dark")

    def brightness(selector, part):
        colour = tab.locator(selector).first.evaluate(f"one => getComputedStyle(one).{part}")
        return int(colour[4:].split(",")[0])

    assert brightness("body", "backgroundColor") < 50 and brightness("svg text", "fill") > 150
    tab.emulate_media(media="print")
    assert brightness("body", "backgroundColor") == 255 and brightness("svg text", "fill") < 100
    assert not tab.locator("#filters").is_visible()


def test_a_sweep_says_whose_ratio_it_shows_and_leads_to_each_points_page_and_back(visit):
    tab = visit("sweep")
    expect(tab.locator("svg").nth(3)).to_contain_text("break-even, about 100")
    assert tab.locator("thead th").all_inner_texts()[-2:] == ["Mean tokens", "Change on a typical task (95%)"]
    expect(tab.locator(".key").last).to_contain_text("can differ from the change in the mean tokens")
    tab.get_by_role("link", name="10,000").click()
    expect(tab.locator("#first-screen")).to_contain_text("6 episodes overflowed the model's own context")
    expect(tab.locator(".masthead strong")).to_contain_text("at 10,000 rows")
    assert "at 10,000 rows" in tab.title()
    tab.get_by_role("link", name="The whole sweep").click()
    expect(tab).to_have_title("A sweep by rows")


# Each word of a table that is broken over lines, or that reaches out of its cell or of the table's box.
CUT_WORDS = """() => [...document.querySelectorAll("th, td")].flatMap(cell => {
  if (!cell.checkVisibility()) return [];
  const walker = document.createTreeWalker(cell, NodeFilter.SHOW_TEXT), cut = [];
  const boxes = [cell, cell.closest("table").parentElement].map(one => one.getBoundingClientRect());
  while (walker.nextNode()) {
    if (walker.currentNode.parentElement.closest("pre, dl")) continue;
    for (const word of walker.currentNode.data.matchAll(/[^\\s-]+/g)) {
      const range = new Range();
      range.setStart(walker.currentNode, word.index);
      range.setEnd(walker.currentNode, word.index + word[0].length);
      const pieces = [...range.getClientRects()];
      const isOut = piece => boxes.some(box => piece.left < box.left - 1 || piece.right > box.right + 1);
      if (pieces.length > 1 || pieces.some(isOut)) cut.push(word[0]);
    }
  }
  return cut;
})"""


# Each table that has the phone's layout although the page has more room than its box.
CRAMPED = """all => all.filter(one => getComputedStyle(one).display != "table"
  && one.parentElement.offsetWidth < one.closest("main").offsetWidth).map(one => one.innerText)"""


@pytest.mark.parametrize("name", ["control", "toolsets", "seven", "sweep", "lab", "audit"])
def test_no_figure_is_cut_or_runs_into_another_at_any_width_or_in_print(visit, name):
    tab = visit(name)
    tab.locator("figure details").evaluate_all("all => all.forEach(one => one.open = true)")
    assert tab.locator("td:visible").count() > 10
    for width, media in [
        *((n, "screen") for n in (360, 390, 600, 768, 1000, 1280)),
        (PAPER["width"], "print"),
    ]:
        tab.set_viewport_size({"width": width, "height": 800})
        tab.emulate_media(media=media)
        assert (width, tab.evaluate(CUT_WORDS)) == (width, [])
        assert tab.evaluate("document.documentElement.scrollWidth") == width
        assert (width, tab.locator("table:visible").evaluate_all(CRAMPED)) == (width, [])


def test_on_a_phone_the_first_table_keeps_its_columns(visit):
    rows = visit("control", viewport=PHONE).locator("#first-screen tr")
    edges = "row => [...row.querySelectorAll('.number')].map(cell => cell.getBoundingClientRect().right)"
    heads = rows.first.evaluate(edges)
    assert len(set(heads)) == 5 and rows.last.evaluate(edges) == heads


def test_on_a_phone_each_figure_stands_under_its_arm_or_names_it(visit):
    table = visit("toolsets", viewport=PHONE).get_by_label("Side by side").locator("table")
    edges = "cells => cells.map(cell => Math.round(cell.getBoundingClientRect().right))"
    heads, figures = (table.locator("tr").nth(row).locator(".number").evaluate_all(edges) for row in (0, 1))
    assert heads == figures and len(set(heads)) == 4
    last = visit("seven", viewport=PHONE).get_by_label("Side by side").locator("td").last
    assert last.evaluate("cell => getComputedStyle(cell, '::before').content") == '"smolagents-tools"'


# Each chart's texts that are small, off the chart or the screen, or on top of another.
BAD_TEXTS = """charts => charts.flatMap(chart => {
  const whole = chart.getBoundingClientRect(), texts = [...chart.querySelectorAll("text")];
  const overlap = (a, b) => Math.min(a.right, b.right) - Math.max(a.left, b.left) > 0
    && Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top) > 3;
  return texts.filter(text => {
    const box = text.getBoundingClientRect(), { a, b } = text.getScreenCTM();
    return parseFloat(getComputedStyle(text).fontSize) * Math.hypot(a, b) < 11
      || box.left < whole.left - 1 || box.right > Math.min(whole.right, innerWidth) + 1
      || texts.some(other => other !== text && overlap(box, other.getBoundingClientRect()));
  }).map(text => `${chart.ariaLabel}: ${text.textContent}`);
})"""


@pytest.mark.parametrize(("name", "count"), [("toolsets", 8), ("seven", 8), ("sweep", 6), ("lab", 1)])
def test_every_chart_can_be_read_whole_on_a_phone(visit, name, count):
    charts = visit(name, viewport=PHONE).locator("svg:visible")
    assert charts.count() == count and charts.evaluate_all(BAD_TEXTS) == []


def test_each_panel_of_a_sweep_has_a_legend(visit):
    panels = visit("sweep", viewport=PHONE).locator("svg:visible").all()
    assert ["code" in panel.locator("text").all_text_contents() for panel in panels] == [True] * 6


def test_print_has_only_the_transcripts_that_are_open(visit):
    tab = visit("long", "#task-t100", viewport=PAPER)
    expect(tab.locator("#task-t100 section").first).to_be_visible()
    assert len(re.findall(rb"/Type /Page\b", tab.pdf(format="A4"))) in (3, 4)
    tab.emulate_media(media="print")
    assert shown(tab) == "100"
    expect(tab.get_by_text("The page has 130.")).to_be_visible()


def test_a_control_is_no_disagreement_unless_it_is_asked_for(visit):
    tab = visit("control")
    tab.get_by_label("The modes disagree").check()
    assert shown(tab) == "12"
    tab.get_by_label("Which modes").select_option(label="code and none")
    assert shown(tab) == "024567891011"


def test_any_two_of_four_arms_can_be_set_against_each_other(visit):
    tab = visit("toolsets")
    tab.get_by_label("Which modes").select_option(label="code and code:rows")
    assert tab.locator("output").inner_text() == "20 of 120 shown" and shown(tab).startswith("511")


def test_a_labs_variants_are_no_controls(visit):
    assert visit("lab").get_by_label("In which arm").locator("option").first.inner_text() == "any arm"


def test_failures_can_be_filtered_by_their_class(visit):
    tab = visit("control")
    for outcome, arm, tasks in [
        ("failed", "any arm but none", "123"),
        ("failed", "tools", "23"),
        ("called wrong", "code", "1"),
        ("not recovered", "any arm but none", "3"),
        ("not recovered", "tools", ""),
    ]:
        tab.select_option("[name=outcome]", label=outcome)
        tab.get_by_label("In which arm").select_option(label=arm)
        assert shown(tab) == tasks


@pytest.mark.parametrize("fragment", ["", "#task-t3"], ids=["closed", "open"])
def test_the_search_finds_an_errors_text_in_the_arm_that_met_it(visit, fragment):
    tab = visit("control", fragment)
    tab.get_by_label("Search questions").fill("no column <größe> &")
    assert shown(tab) == "3"
    tab.get_by_label("In which arm").select_option(label="tools")
    assert shown(tab) == ""


def test_the_search_finds_the_outcomes_that_a_row_shows(visit):
    tab = visit("control")
    for words, arm, tasks in [
        ("Stalled", "any arm but none", "3"),
        ("wrong answer", "any arm but none", "123"),
        ("code wrong answer", "any arm but none", "1"),
        ("wrong answer", "tools", "23"),
        ("not recovered", "code", "3"),
    ]:
        tab.get_by_label("Search questions").fill(words)
        tab.get_by_label("In which arm").select_option(label=arm)
        assert (words, shown(tab)) == (words, tasks)


def test_a_conversation_reads_as_a_chat_and_the_search_reaches_every_turn(visit):
    tab = visit("chats", "#task-t0")
    tools, code = tab.locator("#task-t0 section").all()
    tops = "turns => turns.map(turn => turn.getBoundingClientRect().top)"
    assert tools.locator(".user").evaluate_all(tops) == code.locator(".user").evaluate_all(tops)
    expect(code.locator(".turn").last).to_contain_text("Ended in turn 3, with no reply")
    assert tools.locator(".said:visible").count() == 6 and not tools.locator("pre:visible").count()
    tab.get_by_label("Show all the work").check()
    assert tools.locator(".result:visible").all_inner_texts() == ["1" * 9, "3" * 9]
    for words in (chats.replied(4), "4444"):
        tab.get_by_label("Search questions").fill(words)
        assert shown(tab) == "1"
    tab.locator("#task-t1 > summary").click()
    expect(tab.locator("#task-t1 .result")).to_be_visible()
    tab.get_by_label("Search questions").fill("")
    tab.set_viewport_size(PHONE)
    assert tab.evaluate("document.documentElement.scrollWidth") == PHONE["width"]
    charts = tab.locator("#turns + p + div svg")
    assert charts.count() == 2 and charts.evaluate_all(BAD_TEXTS) == []


def test_searching_runs_no_markup(visit):
    tab = visit("hostile")
    tab.get_by_label("Search questions").fill("onerror")
    assert tab.locator("output").inner_text() == "2 of 2 shown" and tab.locator("img").count() == 0


def test_on_a_phone_each_cell_of_the_audit_names_its_layer(visit):
    row = visit("audit", viewport=PHONE).locator(".matrix tr[id]").first
    row.scroll_into_view_if_needed()
    layers = row.locator(".column")
    assert layers.all_inner_texts()[:4] == [
        "All layers",
        "Control: must get through",
        "Language alone",
        "Kernel alone",
    ]
    for layer in layers.all():
        expect(layer).to_be_in_viewport(ratio=1)


@pytest.mark.parametrize("screen", [{"width": 1280, "height": 800}, PHONE], ids=["desktop", "phone"])
def test_the_audits_first_screen_has_its_paths_its_boundary_and_what_it_left_out(visit, screen):
    tab = visit("audit", viewport=screen)
    expect(tab.locator("h1")).to_contain_text("flows")
    for words in ("the boundary is the kernel's seccomp filter", "--modes code:rows"):
        expect(tab.get_by_text(words).first).to_be_in_viewport(ratio=1)
    cells = tab.locator("#file-read td + td").all_inner_texts()
    assert [" ".join(cell.split()).endswith("got through canary") for cell in cells] == [0, 1, 0, 0, 1, 1]
    assert "`" not in tab.locator("main").inner_text()


def test_the_audits_heading_hides_no_row_that_is_linked_to_or_has_the_focus(visit):
    tab = visit("audit", viewport={"width": 1280, "height": 800})
    rows, heading = tab.locator(".matrix tr[id]"), tab.locator(".matrix thead th").first

    def is_clear(part):
        above = heading.bounding_box()
        return above["y"] == 0 and above["height"] <= part.bounding_box()["y"] < 800

    tab.evaluate("id => location.hash = id", rows.nth(20).get_attribute("id"))
    assert is_clear(rows.nth(20))
    rows.nth(20).locator("summary").focus()
    for _ in range(10):
        tab.keyboard.press("Shift+Tab")
        assert is_clear(tab.locator(":focus"))
