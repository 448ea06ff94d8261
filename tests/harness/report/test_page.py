"""The page as a file. test_browser.py opens it."""

import asyncio
import re
from dataclasses import replace
from html.parser import HTMLParser
from pathlib import Path
from xml.etree import ElementTree

import pytest

import codemode_harness
from codemode_harness.api import save_page
from codemode_harness.records import Message, ToolCall
from codemode_harness.report.finished import FinishedRun, page_of
from codemode_harness.report.transcripts import round_trips
from harness import logs


class Parsed(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.links, self.text = [], [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append(tag)
        self.links += [value for name, value in attributes if name in ("href", "src")]

    def handle_data(self, data):
        self.text += data


def test_the_page_has_every_chart_links_only_to_itself_and_keeps_text_as_text():
    parsed = Parsed(page_of(FinishedRun(logs.hostile())))
    assert (parsed.tags.count("svg"), parsed.tags.count("script"), parsed.tags.count("img")) == (8, 1, 0)
    assert all(link.startswith("#") for link in parsed.links)
    assert '<img src=x onerror="alert(1)">' in parsed.text and not re.search("[\x1b\u202e]", parsed.text)


def test_a_run_with_one_arm_and_no_usage_has_the_charts_that_it_can():
    parsed = Parsed(page_of(FinishedRun(logs.run({"code": "0"}, {"code": 0}))))
    assert parsed.tags.count("svg") == 4 and "it compares nothing" in parsed.text


def test_a_run_with_no_episode_has_a_page_with_its_prompts():
    text = Parsed(page_of(FinishedRun(replace(logs.run({"tools": "1", "code": "1"}), episodes=())))).text
    assert "No episode finished." in text and "Instructions for code." in text


@pytest.mark.slow
def test_a_sweep_gets_a_chart_and_a_page_that_links_to_its_points(tmp_path):
    sweep = logs.save_sweep(tmp_path / "s")
    parsed = Parsed(save_page(sweep, pytest.fail).read_text(encoding="utf-8"))
    pages = [link for link in parsed.links if not link.startswith("#")]
    assert len(pages) == 3 and all((sweep / link).is_file() for link in pages)
    chart = ElementTree.parse(sweep / "chart.svg").getroot()
    words = " ".join(chart.itertext())
    assert chart.tag == "{http://www.w3.org/2000/svg}svg"
    assert "break-even, about 100" in words and "overflowed" in words and "prefers-color-scheme:dark" in words


@pytest.fixture
def ends_with(monkeypatch):
    """Stand in for the runner: leave a log, and then return or raise."""

    def install(error=None):
        async def run(settings, watcher, approve=None):
            made = logs.run({"tools": "10", "code": "11"})
            watcher.claimed(logs.save(made, Path("here")))
            if error:
                raise error
            await asyncio.sleep(0)
            return Path("here")

        monkeypatch.setattr("codemode_harness.run.runner.run", run)

    return install


@pytest.mark.parametrize(("error", "expected"), [(None, 0), (KeyboardInterrupt, 130)])
def test_a_run_writes_its_page_and_names_it(harness, ends_with, error, expected):
    ends_with(error)
    status, out, errors = harness("compare")
    assert status == expected and "here/report.html" in "".join((errors if error else out).splitlines()[-2:])
    assert (
        Path("here/report.html").read_text(encoding="utf-8")
        == harness("report", "here", "--format", "html")[1]
    )


def test_the_library_writes_the_page_too(harness, ends_with):
    ends_with()
    assert Path(codemode_harness.compare().run, "report.html").is_file()


def test_a_failure_to_draw_loses_no_run(harness, ends_with, monkeypatch):
    ends_with()
    monkeypatch.setattr("codemode_harness.report.comparison.page.run_charts", lambda report: 1 / 0)
    status, out, errors = harness("compare")
    assert status == 0 and "100% (" in out and "report.html" not in out
    assert "report.html wasn't written (ZeroDivisionError" in errors


def test_a_call_under_a_name_that_python_lacks_is_shown_once():
    reply = Message(
        role="assistant", cause="reply", calls=(ToolCall(id="c", name="look-up", arguments='{"key": "a"}'),)
    )
    episode = logs.episode("tools", "t", transcript=(reply,), calls=(logs.gate_call(tool="look_up"),))
    assert [part.text for part in round_trips(episode)[0].parts] == ['look-up(key="a")']
