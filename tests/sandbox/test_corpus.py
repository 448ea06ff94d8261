"""Blocks as a strong model writes them, against plain CPython. The docs give the counts."""

import ast
import contextlib
import copy
import functools
import io
import re
import runpy
from pathlib import Path

import pytest

from codemode_sandbox import CallError

HERE = Path(__file__).parent
DOCS = (HERE.parent.parent / "docs" / "reference" / "sandboxes.md").read_text(encoding="utf-8")
_PARTS = re.split(
    r"^### (.+)\n", (HERE / "corpus/blocks.txt").read_text(encoding="utf-8"), flags=re.MULTILINE
)
BLOCKS = dict(zip(_PARTS[1::2], _PARTS[2::2], strict=True))
TOOLS = runpy.run_path(str(HERE / "corpus/tools.py"))["TOOLS"]


@functools.cache
def in_cpython(code):
    """The output and the last value, using no code of the sandboxes."""

    def copying(tool):
        return functools.wraps(tool)(lambda *args, **kwargs: copy.deepcopy(tool(*args, **kwargs)))

    scope = {"__name__": "__main__", **{tool.__name__: copying(tool) for tool in TOOLS}}
    tree = ast.parse(code)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    with contextlib.redirect_stdout(io.StringIO()) as output, contextlib.redirect_stderr(output):
        exec(compile(tree, "block", "exec"), scope)
        value = eval(ast.unparse(last), scope) if last else None
    return output.getvalue(), None if value is None else repr(value)


def binding(tool):
    @functools.wraps(tool)
    async def call(*args, **kwargs):
        try:
            return tool(*args, **kwargs)
        except LookupError as error:
            raise CallError(str(error)) from None

    return call


BINDINGS = {tool.__name__: binding(tool) for tool in TOOLS}


def verdict(code, result):
    if result.status == "ok":
        return "same" if (result.output, result.value) == in_cpython(code) else "wrong"
    return "refused" if result.status == "refused" else "error"


def run_all(bench, name):
    if name != "docker":
        return [bench.blocks(name, code, bindings=BINDINGS)[0] for code in BLOCKS.values()]
    # A container is slow to start, so one serves them all, and its variables are cleared in between.
    kept = [*BINDINGS, "ToolError"]
    clear = f"[globals().pop(k) for k in [*globals()] if k[:2] != '__' and k not in {kept}]"
    return bench.blocks(name, *(c for code in BLOCKS.values() for c in (clear, code)), bindings=BINDINGS)[
        1::2
    ]


@pytest.mark.slow
def test_the_documented_share_of_a_strong_model_s_blocks_runs(bench, name):
    verdicts = dict(zip(BLOCKS, map(verdict, BLOCKS.values(), run_all(bench, name)), strict=True))
    found = list(verdicts.values())
    counts = " | ".join(str(found.count(kind)) for kind in ("same", "refused", "error", "wrong"))
    assert f"| `{name}` | {counts} |" in DOCS.partition(f"[{len(BLOCKS)} blocks]")[2].partition("snippets")[0]
    if name != "smolagents":
        assert [title for title, kind in verdicts.items() if kind in ("error", "wrong")] == []


IDIOMS = [
    "next((o['id'], i['sku']) for o in list_orders() if o['id'] > 1001 for i in o['items'] if i['qty'] > 2)",
    "import itertools\nlist(itertools.islice((n * 2 for n in itertools.count()), 3))",
    "totals = (get_order(n)['total'] for n in (1000, 1001))\nnext(totals), sum(totals), list(totals)",
    "for o in (get_order(n) for n in (1000, 1001, 5)):\n    if o['id'] == 1001:\n        break\no['id']",
    "all(print(n) or n < 2 for n in range(5))",
    "try:\n    next(n for n in [])\nexcept StopIteration:\n    print('none')",
    "def f(d, least):\n    return next(k for k, (a, b) in d.items() if a + b > least)\nf({'a': (3, 4)}, 4)",
    "import re\nnext(m[1] for line in ['x', 'a1'] if (m := re.match(r'a(\\d)', line)))",
    "pairs = zip('ab', 'cd')\nnext(reversed([1, 2])), next(pairs), list(pairs), list(pairs)",
    "list, iter, type, d = [1, 2], 3, 'a', {'a': 1}\nnext(n for n in list), max(d, key=d.get)",
    "found = []\nadd = found.append\nadd(1)\nfound, list(map('{:02}'.format, found)), str.upper('a')",
    "from datetime import date\nlist(map(date.isoformat, map(date.fromisoformat, ['2024-01-02'])))",
    "hasattr({}, 'items'), hasattr([], 'items'), getattr({'a': 1}, 'get')('a'), getattr({}, 'x', 3)",
    "from collections import namedtuple\nr = namedtuple('Row', 'count title')(1, 't')\nr.count, r.title",
    "a = {1, 2}\na.union().add(3)\na, a.intersection([1], [1, 2]), set.union({1}, {2})",
    "d, rows = {'a': 1, 'b': 2}, [1, 2, 3]\ndel d['a'], rows[0], rows[-1]\nd, rows",
    "import re\nre.sub('A', lambda m: m[0] * 2, 'banana', count=2, flags=re.I)",
    "import re\nre.compile('a').sub(lambda m: 'b', 'banana'), re.sub('a', 'b', 'a')",
    "class Sum:\n    def sub(self, a, b):\n        return a - b\nSum().sub(3, 1)",
]


@pytest.mark.parametrize("code", IDIOMS)
def test_monty_runs_the_idiom_as_cpython_does(bench, code):
    (result,) = bench.blocks("monty", code, bindings=BINDINGS)
    assert (result.error, result.output, result.value) == (None, *in_cpython(code))


@pytest.mark.parametrize(
    ("code", "what"),
    [
        ("if any((hit := n) > 1 for n in [1, 2, 3]):\n    print(hit)", "a `:=` that outlives"),
        ("class Rows:\n    def __len__(self):\n        return 0\nbool(Rows())", "`__len__` in classes"),
        ("import datetime\ndatetime.UTC", "`datetime.UTC`. Write `timezone.utc`."),
        ("import datetime\ndatetime.date(2024, 1, 2).isocalendar()", "`date.isocalendar`"),
        ("import zoneinfo", "the module `zoneinfo`. Write a fixed offset"),
        ("sorted([1000], key=get_order)", "a way to call your functions from inside a built-in"),
    ],
)
def test_monty_names_what_it_lacks(bench, code, what):
    (result,) = bench.blocks("monty", code, bindings=BINDINGS)
    assert result.status == "refused" and f"\nThis sandbox lacks {what}" in result.error


@pytest.mark.parametrize("code", ["get_order(1000).title", "{}.gett('a')", "import json\njson.parse('1')"])
def test_monty_does_not_take_the_blame_for_a_mistake_in_the_code(bench, code):
    (result,) = bench.blocks("monty", code, bindings=BINDINGS)
    assert result.status == "error" and "AttributeError" in result.error


def test_an_error_in_a_block_that_monty_had_rewritten_quotes_the_line_as_written(bench):
    code = "# Rows.\nrows = [\n    1,\n]\n\nfirst = next(n for n in rows)\nfirst['id']  # Wrong.\nprint(1)"
    assert bench.blocks("monty", code)[0].error.startswith("Line 7: first['id']  # Wrong.\nTypeError")
