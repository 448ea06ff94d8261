"""The three renderers, each given every kind of block."""

import io
import re
import subprocess
import sys
from html.parser import HTMLParser
from typing import get_args

import pytest
from markdown_it import MarkdownIt
from rich.console import Console

from codemode_harness.report import document as doc
from codemode_harness.report.document.html import to_html
from codemode_harness.report.document.markdown import to_markdown
from codemode_harness.report.document.terminal import print_document
from harness import logs


def blocks(text):
    """A block of each kind but the page's own, with `text` wherever one can go."""
    inner = [doc.Paragraph([text, *(doc.Span(text, style) for style in ("code", "good", "soft", "arm"))])]
    entry = doc.Entry(text, text, [text], [text], text, inner)
    table, facts = doc.Table([[text, text], [text, text]]), doc.Facts([(text, text)])
    return [
        doc.Title(text, [(text, text)], [doc.Span(text, link="#a")]),
        doc.Headline([text, text], [text]),
        doc.Section(text, inner, "a", text),
        doc.Subsection(text, inner),
        *inner,
        facts,
        doc.Notes([text, [text]], anchors=[text, text]),
        doc.Code(text, caption=text),
        table,
        doc.Listing([text, text], [entry], "matrix"),
        doc.Cards([doc.Card(text, text, text, text), doc.Card(text)]),
        doc.Figure(text, text, blocks=inner),
        doc.Folded(text, inner),
        doc.Columns([inner, inner]),
        doc.FirstScreen(doc.Headline([text], [text]), table, text, doc.Figure(text), [text], facts, inner),
    ]


def printed(document):
    print_document(document, out := Console(file=io.StringIO(), width=400))
    return out.file.getvalue()


def parsed(html):
    tags, texts, parser = [], [], HTMLParser()
    parser.handle_starttag = lambda tag, attributes: tags.append((tag, [name for name, _ in attributes]))
    parser.handle_data = texts.append
    parser.feed(html)
    return tags, "".join(texts)


def through_markdown(document):
    return parsed(MarkdownIt("commonmark").enable("table").render(to_markdown(document)))


FORMS = {
    "terminal": lambda document: ([], printed(document)),
    "markdown": through_markdown,
    "html": lambda document: parsed(to_html(document)),
}


def test_the_sample_has_every_kind_of_block():
    assert {*map(type, blocks("a")), doc.Embedded} == set(get_args(doc.Block))


@pytest.mark.parametrize("form", FORMS)
def test_every_block_shows_its_text_and_none_takes_it_for_markup(form):
    for hostile, harmless in zip(blocks(logs.MARKUP), blocks("a"), strict=True):
        tags, text = FORMS[form](doc.Document([hostile], "</title><b>", [logs.MARKUP]))
        assert tags == FORMS[form](doc.Document([harmless], "a", ["a"]))[0]
        assert '<img src=x onerror="alert(1)"> [link](x) **bold** | [red]' in text
        assert not re.search("[\x1b\u202e]", text)


@pytest.mark.parametrize("form", ["markdown", "html"])
def test_a_name_or_a_command_in_backticks_is_code_in_prose_and_nowhere_else(form):
    def shown(*some):
        tags, text = FORMS[form](doc.Document(some))
        return [tag for tag, _ in tags].count("code"), text.count("`")

    def in_prose(text):
        return (
            doc.Headline([text, text], [text]),
            doc.Paragraph(text),
            doc.Facts([("a", text)]),
            doc.Notes([text]),
        )

    said = "Set `flows.policy`, and run `harness audit --modes code:rows`."
    assert shown(*in_prose(said)) == (12, 0)
    assert shown(*in_prose([doc.Span(said)])) == (0, 24)
    assert shown(*in_prose("`<b>` and `rm -r x`")) == shown(*in_prose("a`b` and `c`d")) == (0, 24)
    assert shown(
        doc.Title(said), doc.Table([["a"], [said]]), doc.Listing(["a"], [doc.Entry(said, said, [])])
    ) == (0, 12)


@pytest.mark.parametrize("render", [printed, to_markdown, to_html])
def test_a_block_with_nothing_in_it_is_left_out(render):
    empty = [doc.Table([["a"]]), doc.Paragraph(""), doc.Facts([]), doc.Notes([]), doc.Headline([])]
    assert render(doc.Document([doc.Title("a"), *empty])) == render(doc.Document([doc.Title("a")]))


def test_a_pages_menu_has_each_section_with_an_anchor():
    sections = [doc.Section("One", [], "a"), doc.Section("Two", []), doc.Section("Three", [], "c", "3")]
    page = to_html(doc.Document([doc.Title("a"), *sections]))
    assert re.findall(r'href="#(\w)">(\w+)<', page) == [("a", "One"), ("c", "3")]


@pytest.mark.slow
def test_the_terminal_needs_no_templates_and_a_page_needs_no_numpy():
    probe = """
import sys
sys.modules.update(numpy=None, jinja2=None)
import codemode_harness.cli.check, codemode_harness.cli.estimate, codemode_harness.features.audit.report
del sys.modules["jinja2"]
from codemode_harness.report.document import Document, Title, html
print(html.to_html(Document([Title("Shown")])))
"""
    assert "Shown" in subprocess.check_output([sys.executable, "-c", probe], text=True)
