"""The pages in Chromium. Each test also fails on a console error, a dialog or a request for anything else."""

import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from codemode_harness.entry.ending import save_page
from harness import logs

pytestmark = pytest.mark.live
PATIENCE = 60_000
expect.set_options(timeout=PATIENCE)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium")
    assert chromium, "These tests need chromium on PATH. .ci/browser.sh installs it."
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu"])


@pytest.fixture(scope="module")
def pages(tmp_path_factory):
    root = tmp_path_factory.mktemp("pages")
    folders = {
        "plain": logs.save(
            logs.run({"tools": "110000", "code": "101110"}, warnings=("A doubt.",)), root / "plain"
        ),
        "hostile": logs.save(logs.hostile(), root / "hostile"),
        "long": logs.save(logs.run({"tools": "1" * 130, "code": "1" * 129 + "0"}), root / "long"),
        "sweep": logs.save_sweep(root / "sweep"),
    }
    return {name: save_page(folder, pytest.fail).as_uri() for name, folder in folders.items()}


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
        tab.goto(pages[name] + fragment)
        return tab

    yield visit
    for tab in tabs:
        tab.close()
    assert faults == []


def shown(tab):
    return tab.locator(".task:visible").evaluate_all("tasks => tasks.map(task => task.id.slice(6)).join('')")


def test_the_first_screen_has_the_recommendation_the_figures_and_the_caveats(visit):
    tab = visit("plain", viewport={"width": 1280, "height": 800})
    expect(tab.locator("h1")).to_contain_text("more distinct questions")
    for part in (tab.locator("h1"), tab.locator("table").first, tab.locator("#caveats li").last):
        expect(part).to_be_in_viewport(ratio=1)


def test_filters(visit):
    tab = visit("plain")
    assert shown(tab) == "012345"
    tab.get_by_label("The modes disagree").check()
    assert shown(tab) == "1234"
    tab.select_option("[name=kind]", label="join")
    assert shown(tab) == "13"
    tab.select_option("[name=outcome]", "wrong_answer")
    tab.select_option("[name=arm]", label="code")
    assert shown(tab) == "1" and tab.locator("output").inner_text() == "1 of 6 shown"
    tab.reload()
    tab.evaluate("document.forms[0].reset()")
    tab.select_option("[name=outcome]", "correct")
    assert shown(tab) == "01234"
    tab.get_by_label("Search the questions").fill("question 4")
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


def test_a_sweep_leads_to_each_points_page(visit):
    tab = visit("sweep")
    expect(tab.locator("svg")).to_contain_text("break-even, about 100")
    tab.get_by_role("link", name="10,000").click()
    expect(tab.locator("#caveats")).to_contain_text("overflowed the context")
