"""A plan: the best known calls for a task, written once and rendered for each mode."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from codemode_tasks.errors import SuiteError

# With no call and no attribute among these, evaluating an expression can only rearrange values.
_DATA_NODES = (
    *(ast.Constant, ast.Name, ast.Load, ast.Store, ast.Subscript, ast.List, ast.Dict),
    *(ast.UnaryOp, ast.USub, ast.ListComp, ast.comprehension),
)
_FORM = "write each line as `name = tool(argument=value)`, and the answer's expression last"


@dataclass(frozen=True)
class Step:
    name: str
    tool: str
    arguments: Mapping[str, str]
    """Each as an expression over the names of earlier steps."""

    @property
    def source(self) -> str:
        return f"{self.name} = {self.tool}({', '.join(f'{k}={v}' for k, v in self.arguments.items())})"


@dataclass(frozen=True)
class Plan:
    waves: tuple[tuple[Step, ...], ...]
    """The steps of one wave need only those of earlier waves, so they can be called in parallel."""
    answer: str

    @property
    def steps(self) -> list[Step]:
        return [step for wave in self.waves for step in wave]


def evaluate(expression: str, results: Mapping[str, Any]) -> Any:
    return eval(expression, {**results, "__builtins__": {}})


def parse_plan(text: str, params: Mapping[str, Any] | None = None) -> Plan:
    """Names that are in `params` stand for those values."""
    try:
        *lines, last = _Filler(params or {}).visit(ast.parse(text.strip())).body
    except (SyntaxError, ValueError, RecursionError) as error:
        raise SuiteError(f"the plan can't be read ({error}): {_FORM}") from None
    depths: dict[str, int] = {}
    waves: dict[int, list[Step]] = {}
    for line in lines:
        match line:
            case ast.Assign([ast.Name(name)], ast.Call(ast.Name(tool), [], keywords)) if (
                name not in depths and all(keyword.arg for keyword in keywords)
            ):
                needs = [need for keyword in keywords for need in _needs(keyword.value, depths)]
                depths[name] = 1 + max((depths[need] for need in needs), default=0)
                arguments = {str(keyword.arg): _source(keyword.value) for keyword in keywords}
                waves.setdefault(depths[name], []).append(Step(name, tool, arguments))
            case _:
                raise SuiteError(f"plan line {line.lineno}: {_FORM}; use each name once")
    if not isinstance(last, ast.Expr):
        raise SuiteError(f"plan line {last.lineno}: {_FORM}")
    _needs(last.value, depths)
    return Plan(tuple(tuple(waves[depth]) for depth in sorted(waves)), _source(last.value))


def _needs(expression: ast.expr, earlier: Mapping[str, int]) -> set[str]:
    nodes = list(ast.walk(expression))
    if not all(isinstance(node, _DATA_NODES) for node in nodes):
        raise SuiteError(
            f"plan line {expression.lineno}: only values, earlier names, [subscripts] and "
            "[item for item in list] may stand here; give each call its own line"
        )
    names = [node for node in nodes if isinstance(node, ast.Name)]
    needs = {name.id for name in names} - {name.id for name in names if isinstance(name.ctx, ast.Store)}
    if unknown := sorted(needs - earlier.keys()):
        raise SuiteError(f"plan line {expression.lineno}: {unknown[0]!r} is no earlier step; quote a text")
    return needs


def _source(expression: ast.expr) -> str:
    return ast.unparse(expression)


class _Filler(ast.NodeTransformer):
    def __init__(self, params: Mapping[str, Any]) -> None:
        self._params = params

    def visit_Name(self, node: ast.Name) -> ast.expr:
        if node.id in self._params:
            return ast.copy_location(ast.Constant(self._params[node.id]), node)
        return node
