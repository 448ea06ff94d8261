"""Every sandbox against plain CPython. differences.md lists the differences, and the docs count them."""

import ast
import contextlib
import io
import re
from pathlib import Path

import pytest

from codemode_sandbox import SANDBOX_NAMES, CallError

HERE = Path(__file__).parent
DOCS = (HERE.parent.parent / "docs" / "reference" / "sandboxes.md").read_text(encoding="utf-8")
DIFFERENCES = (HERE / "differences.md").read_text(encoding="utf-8")
_PARTS = re.split(r"^### (.+)\n", (HERE / "snippets.txt").read_text(encoding="utf-8"), flags=re.MULTILINE)
SNIPPETS = dict(zip(_PARTS[1::2], _PARTS[2::2], strict=True))


def orders():
    columns = ("id", "city", "status", "amount", "day", "note")
    rows = [
        (1, "Oslo", "paid", 12.5, "2024-01-05", None),
        (2, "Lima", "open", 40.0, "2024-02-29", "gift"),
        (3, "Oslo", "paid", 7.25, "2024-03-01", None),
        (4, "Pune", "void", 19.0, "2024-03-17", None),
        (5, "Lima", "paid", 33.1, "2024-12-31", "late"),
    ]
    return [dict(zip(columns, row, strict=True)) for row in rows]


class ToolError(Exception):
    pass


def in_cpython(code):
    """The output, the last value and the uncaught exception's type, using no code of the sandboxes."""

    def fail():
        raise ToolError("no such order")

    scope = {"__name__": "__main__", "get_orders": orders, "fail": fail, "ToolError": ToolError}
    tree = ast.parse(code)
    last = tree.body.pop() if isinstance(tree.body[-1], ast.Expr) else None
    value = raised = None
    with contextlib.redirect_stdout(io.StringIO()) as output:
        try:
            exec(compile(tree, "snippet", "exec"), scope)
            value = eval(ast.unparse(last), scope) if last else None
        except Exception as error:
            raised = type(error).__name__
    return output.getvalue(), None if value is None else repr(value), raised


async def get_orders():
    return orders()


async def fail():
    raise CallError("no such order")


def run_snippets(bench, name):
    bindings = {"get_orders": get_orders, "fail": fail}
    if name != "docker":
        return [bench.blocks(name, code, bindings=bindings)[0] for code in SNIPPETS.values()]
    # A container is slow to start, so one serves them all, and its variables are cleared in between.
    clear = (
        f"[globals().pop(k) for k in [*globals()] if k[:2] != '__' and k not in {[*bindings, 'ToolError']}]"
    )
    results = bench.blocks(name, *(c for code in SNIPPETS.values() for c in (clear, code)), bindings=bindings)
    assert {result.status for result in results[::2]} == {"ok"}
    return results[1::2]


def verdict(code, result):
    raised = result.error and result.error.splitlines()[-1].partition(":")[0]
    if (result.output, result.value, raised) == in_cpython(code):
        return "same"
    return {"ok": "**wrong**", "refused": "refused"}.get(result.status, "error")


def documented(name):
    table = DIFFERENCES.partition("| snippet | " + " | ".join(SANDBOX_NAMES) + " |\n")[2]
    rows = [[cell.strip(" `") for cell in line.split("|")[1:-1]] for line in table.splitlines()[1:]]
    return {row[0]: cell for row in rows if (cell := row[1 + SANDBOX_NAMES.index(name)])}


@pytest.mark.slow
def test_differences_from_cpython_are_the_documented_ones(bench, name):
    verdicts = dict(zip(SNIPPETS, map(verdict, SNIPPETS.values(), run_snippets(bench, name)), strict=True))
    assert {title: found for title, found in verdicts.items() if found != "same"} == documented(name)
    found = list(verdicts.values())
    counts = " | ".join(str(found.count(kind)) for kind in ("same", "refused", "error", "**wrong**"))
    assert f"| `{name}` | {counts} |" in DOCS.partition(f"{len(SNIPPETS)} snippets")[2]


@pytest.mark.parametrize("faithful", ["restricted", "docker"])
def test_two_sandboxes_match_cpython_and_never_differ_in_silence(faithful):
    differences = documented(faithful)
    assert len(differences) <= 0.05 * len(SNIPPETS)
    assert set(differences.values()) <= {"refused"}


def test_the_set_is_large_and_only_the_snippets_meant_to_raise_do():
    assert len(SNIPPETS) == len(_PARTS) // 2 >= 80
    assert [title for title, code in SNIPPETS.items() if in_cpython(code)[2]] == list(SNIPPETS)[-5:]
