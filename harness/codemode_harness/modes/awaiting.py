"""A plan's steps as code that awaits its tools, for `--async-tools`."""

import ast
from collections.abc import Collection

from codemode_tasks.plan import Step

_GATHER = "asyncio.gather"


def awaiting_lines(steps: Collection[Step]) -> list[str]:
    """A list of calls, which a tool list would make in one reply, is gathered."""
    lines = [ast.unparse(_Awaiter(step.tools).visit(ast.parse(step.source))) for step in steps]
    return ["import asyncio", *lines] if any(f"{_GATHER}(" in line for line in lines) else lines


class _Awaiter(ast.NodeTransformer):
    def __init__(self, tools: Collection[str]) -> None:
        self._tools = tools

    def visit_Call(self, node: ast.Call) -> ast.expr:
        self.generic_visit(node)
        return ast.Await(node) if ast.unparse(node.func) in self._tools else node

    def visit_List(self, node: ast.List) -> ast.expr:
        self.generic_visit(node)
        calls = [item.value for item in node.elts if isinstance(item, ast.Await)]
        return _gathered(calls) if len(calls) == len(node.elts) > 1 else node

    def visit_ListComp(self, node: ast.ListComp) -> ast.expr:
        self.generic_visit(node)
        if isinstance(node.elt, ast.Await):
            return _gathered([ast.Starred(ast.ListComp(node.elt.value, node.generators))])
        return node

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        """With an `await` inside, it would become an asynchronous generator, which `sum` can't read."""
        if any(isinstance(one, ast.Name) and one.id in self._tools for one in ast.walk(node)):
            return self.visit_ListComp(ast.ListComp(node.elt, node.generators))
        return node


def _gathered(calls: list[ast.expr]) -> ast.expr:
    return ast.Await(ast.Call(ast.Name(_GATHER), calls, []))
