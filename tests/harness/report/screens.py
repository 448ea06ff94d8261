"""Seeded made-up runs of every shape, and a reader of the first screen in each form of their reports."""

import io
import random
import re
from dataclasses import replace
from html import unescape
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from rich.console import Console

from codemode_harness.log.format import RequestRecord, SequentialDesign
from codemode_harness.models.prices import Price
from codemode_harness.records import SandboxRecord, Usage
from codemode_harness.report.document.terminal import print_document
from harness import logs
from harness.report import chats

SHAPES = ("keyed", "unkeyed", "reviewed", "sequential", "lost", "conversations", "scripted")
PRICES = (None, Price(input=3, output=15, cached=0.3), Price(input=3, output=15))
MODELS = ("anthropic/claude-sonnet-4-5-20250929", "openrouter/google/gemini-2.5-flash")
_INLINE = r"(?:span|small|code|strong|a)\b"
SANDBOX = SandboxRecord(name="restricted", layers=("seccomp",))


def _arms(count, price, scripted):
    rivals = [
        ("code", "code", None, 0),
        ("code-search:whole-tables", "code-search", "whole-tables", 0),
        ("search", "search", None, 0),
        ("code:whole-tables", "code", "whole-tables", 0),
        (f"code@{MODELS[1]}", "code", None, 1),
    ]
    return [
        logs.arm(
            label,
            MODELS[model],
            scripted,
            mode=mode,
            toolset=toolset or ("handles" if count > 2 else None),
            price=price,
            code_runs_in=SANDBOX if "code" in mode else "nowhere",
        )
        for label, mode, toolset, model in [("tools", "tools", None, 0), *rivals[: count - 1]]
    ]


def generated(seed):
    """Each run of 35 seeds has every shape with two to six arms. The rest is drawn."""
    dice, shape, count = random.Random(seed), SHAPES[seed % len(SHAPES)], 2 + seed % 5
    arms = _arms(count, dice.choice(PRICES), shape == "scripted")
    size = dice.choice((8, 24) if shape == "conversations" else (12, 30, 40))
    key = {"answer": None} if shape in ("unkeyed", "reviewed") else {}
    tasks = [chats.task(n) if shape == "conversations" else logs.task(n, **key) for n in range(size)]
    hardness, episodes = [dice.random() for _ in tasks], []
    for place, arm in enumerate(arms):
        skill = dice.choice((0.85, 0.85, 1) if place else (0.55, 0.85, 0.85))
        spend = dice.choice((0.3, 0.5, 0.95, 1.4)) if place else 1
        for task, hard in zip(tasks, hardness, strict=True):
            is_right = (hard if dice.random() < 0.9 else dice.random()) < skill
            amount = spend * dice.uniform(0.8, 1.2)
            fields = {"seconds": 9 * amount, "outcome": "correct" if is_right else "wrong_answer"}
            if shape == "lost" and dice.random() < 0.04:
                fields["outcome"] = "outage"
            if key:
                fields["outcome"] = "unjudged"
            if shape == "conversations":
                episodes.append(chats.episode(arm.label, task.id, [int(900 * amount)] * 3, **fields))
                continue
            tokens = int(9000 * amount)
            usage = Usage(input_tokens=tokens, cached_tokens=tokens // 2, output_tokens=tokens // 50)
            requests = (RequestRecord(usage=usage, characters={"instructions": 9, "question": 3}),) * 2
            episodes.append(logs.episode(arm.label, task.id, is_right, requests=requests, **fields))
    if shape == "reviewed":
        disputed = {one.task for one in episodes if one.answer == "7"}
        disputed &= {one.task for one in episodes if one.answer != "7"}
        judged = {"7": "correct", "8": "wrong_answer"}
        episodes = [
            one.model_copy(update={"outcome": judged[one.answer]}) if one.task in disputed else one
            for one in episodes
        ]
    stakes = SequentialDesign(most_tasks=1) if shape == "sequential" else None
    header = {"margin": dice.choice((None, 0.1, 0.25)), "stakes": stakes}
    return replace(logs.log(episodes, tasks, arms, **header), folder=Path("runs/2027-01-01-120000-shop"))


def printed(document, width=100):
    out = Console(file=io.StringIO(), width=width)
    print_document(document, out)
    return out.file.getvalue()


def flat(text):
    return " ".join(text.split())


class Screen(NamedTuple):
    """What a reader sees first. The first of the table's rows is its heading."""

    title: str
    rows: list[list[str]]
    text: str


def _words(html):
    return flat(unescape(re.sub(rf"</?{_INLINE}[^>]*>", "", html)))


def _screen(html, title):
    html = re.sub(r"(?s)<(svg|details)\b.*?</\1>", "", html)
    rows = [
        [_words(cell) for cell in re.findall(r"(?s)<t[hd]\b[^>]*>(.*?)</t[hd]>", row)]
        for row in re.findall(r"(?s)<tr\b.*?</tr>", html)
    ]
    return Screen(_words(title), rows, _words(re.sub(rf"</?(?!{_INLINE})\w+[^>]*>", " ", html)))


def of_record(markdown):
    first, heading, _ = markdown.partition("\n## Appendix\n")
    assert heading
    html = MarkdownIt("commonmark").enable("table").render(first)
    return _screen(html, re.search("Evidence: (.*)</li>", html)[1])


def of_page(html):
    first = html.partition("<main>")[2].partition("<h2 id=")[0]
    return _screen(re.sub(r"(?s)<nav.*?</nav>", "", first), re.search("<strong>(.*?)</strong>", first)[1])


def stray_figures(summary, screen):
    """The figures of the headline and the outlook that the table and the title don't hold as such."""
    found = summary.recommendation
    said = f"{re.sub('^Under [^,]*,', '', found.headline)} {found.outlook}".lower()
    for name in sorted((arm.name for arm in summary.modes.values()), key=len, reverse=True):
        said = said.replace(name.lower(), "")
    changes = [row for row in screen.rows[1:] if row[0].startswith("against ")]
    own = [row for row in screen.rows[1:] if row not in changes]

    def figures(pattern, *cells):
        return {one.rstrip(",") for one in re.findall(pattern, " ".join(cells))}

    number = r"\d[\d,]*(?:\.\d+)?"
    gaps, title = [row[1] for row in changes], re.sub(r"\S*[/-]\S*", "", screen.title)
    margin = figures(f"({number}) point", title)
    held = {
        "%": figures(f"({number})%", *(cell for row in screen.rows[1:] for cell in row[1:])),
        "worse": figures(f"-({number})", *gaps) | margin,
        "better": figures(rf"\+({number})", *gaps),
        "point": figures(number, *gaps) | margin,
        "": figures(number, title) | figures(number, *(row[-1] for row in own)),
    }
    return [
        figure + unit
        for figure, unit, side in re.findall(rf"({number})(%| point|)s?(?: (worse|better))?", said)
        if figure.rstrip(",") not in held[side or unit.strip()]
    ]
