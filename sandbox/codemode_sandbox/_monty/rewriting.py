"""Rewrites a block so that Monty runs the common idioms as CPython does, with the helpers of `idioms`."""

import ast
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from codemode_sandbox._monty.idioms import CLASS_METHODS, METHODS
from codemode_sandbox._stopping import let_stops_through

_METHOD_NAMES = {name for names in METHODS.values() for name in names if name[0] != "_"}
_SET_OPERATIONS = ("union", "intersection", "difference")
_IGNORED_BY_MONTY = ("__bool__", "__format__", "__getattr__", "__len__", "__setattr__")
_LISTS_IN_MONTY = ("enumerate", "reversed", "zip")
# A generator given to one of these is used up at once, so Monty's own list does as well, and is faster.
_TAKING_ALL = {
    *("Counter", "deque", "dict", "frozenset", "list", "max", "min", "set", "sorted", "sum", "tuple"),
    *("extend", "fromkeys", "join", "update", "writerows", *_SET_OPERATIONS),
    *("fmean", "fsum", "mean", "median", "mode", "prod", "pstdev", "reduce", "stdev"),
}


class Lacking(Exception):
    """Monty would run this line wrongly, and raise nothing."""

    def __init__(self, line: int, what: str, advice: str) -> None:
        self.line, self.what, self.advice = line, what, advice


@dataclass(frozen=True)
class Rewritten:
    source: str
    starts: Mapping[int, int] = field(default_factory=dict)
    """The line of the block that each statement came from, by its line here. Empty if none has moved."""

    def line_as_written(self, line: int) -> int:
        earlier = [start for start in self.starts if start <= line]
        return self.starts[max(earlier)] if earlier else line


def rewrite(code: str, docs: Mapping[str, str]) -> Rewritten:
    """Raises `Lacking`, or what `ast` raises for code that it can't read."""
    with warnings.catch_warnings(action="ignore"):
        tree = ast.parse(code)
        as_written = ast.dump(tree)
        let_stops_through(tree)
        tree = _Rewriter(tree).visit(tree)
        if docs:
            tree.body[:0] = ast.parse(f"__docs__ = {dict(docs)!r}").body
        if ast.dump(tree) == as_written:
            return Rewritten(code)
        source = ast.unparse(ast.fix_missing_locations(tree))
        pairs = zip(_statements(ast.parse(source)), _statements(tree), strict=True)
    return Rewritten(source, {new.lineno: old.lineno for new, old in pairs})


def _statements(tree: ast.AST) -> list[ast.stmt]:
    return [node for node in ast.walk(tree) if isinstance(node, ast.stmt)]


def _call(helper: str, *args: ast.expr) -> ast.Call:
    return ast.Call(ast.Name(helper, ast.Load()), list(args), [])


def _called(node: ast.AST) -> str:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name)):
            return name
    return ""


def _reads(tree: ast.AST) -> Counter[str]:
    return Counter(n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Load))


class _Rewriter(ast.NodeTransformer):
    def __init__(self, tree: ast.AST) -> None:
        self._tree = tree
        self._parents = {child: node for node in ast.walk(tree) for child in ast.iter_child_nodes(node)}
        self._generators: set[str] = set()
        """The variables that were given a generator expression."""

    def _is_used_up(self, node: ast.expr) -> bool:
        match parent := self._parents.get(node):
            case ast.Starred() | ast.Assign([ast.Tuple() | ast.List()]):
                return True
        return isinstance(parent, ast.Call) and node in parent.args and _called(parent) in _TAKING_ALL

    def visit_GeneratorExp(self, node: ast.GeneratorExp) -> ast.expr:
        if self._is_used_up(node):
            self.generic_visit(node)
            return node
        for inner in ast.walk(node):
            if isinstance(inner, ast.NamedExpr) and inner.target.id in _reads(self._tree) - _reads(node):
                raise Lacking(inner.lineno, "a `:=` that outlives its generator expression", "Write a loop.")
        match self._parents.get(node):
            case ast.Assign([ast.Name(name)]):
                self._generators.add(name)
        self.generic_visit(node)
        value = node.elt
        for loop in reversed(node.generators):
            once = ast.comprehension(loop.target, ast.List([ast.Name("__item__")]), loop.ifs, 0)
            step = ast.Lambda(
                ast.arguments([], [ast.arg("__item__")], None, [], [], None, []), ast.ListComp(value, [once])
            )
            value = _call("__generator__", loop.iter, step, ast.Constant(value is not node.elt))
        return value

    def visit_Name(self, node: ast.Name) -> ast.expr:
        is_stored_generator = node.id in self._generators and isinstance(node.ctx, ast.Load)
        return _call("__drained__", node) if is_stored_generator and self._is_used_up(node) else node

    def visit_Call(self, node: ast.Call) -> ast.expr:
        parent = self._parents.get(node)
        self.generic_visit(node)
        match node.func:
            case ast.Name(name) if name in _LISTS_IN_MONTY:
                if isinstance(parent, ast.Assign) or (parent and _called(parent) == "next"):
                    return _call("__iterator__", node)
            case ast.Attribute(owner, "sub"):
                return ast.Call(ast.Name("__sub__"), [owner, *node.args], node.keywords)
        return node

    def visit_Attribute(self, node: ast.Attribute) -> ast.expr:
        parent = self._parents.get(node)
        self.generic_visit(node)
        if isinstance(parent, ast.Call) and parent.func is node:
            is_unbound = isinstance(node.value, ast.Name) and node.attr in METHODS.get(node.value.id, ())
            needs_help = node.attr in _SET_OPERATIONS or (is_unbound and node.attr not in CLASS_METHODS)
        else:
            needs_help = node.attr in _METHOD_NAMES or node.attr in ("__doc__", "__name__")
        if needs_help and isinstance(node.ctx, ast.Load) and not isinstance(parent, ast.MatchValue):
            return _call("__attribute__", node.value, ast.Constant(node.attr))
        return node

    def visit_Delete(self, node: ast.Delete) -> ast.stmt | list[ast.stmt]:
        self.generic_visit(node)
        steps: list[ast.stmt] = []
        for target in node.targets:
            if not isinstance(target, ast.Subscript) or isinstance(target.slice, ast.Slice):
                return node
            steps.append(ast.copy_location(ast.Expr(_call("__delete__", target.value, target.slice)), node))
        return steps

    def visit_ClassDef(self, node: ast.ClassDef) -> ast.AST:
        for member in node.body:
            if isinstance(member, ast.FunctionDef) and member.name in _IGNORED_BY_MONTY:
                raise Lacking(member.lineno, f"`{member.name}` in classes", "Write an ordinary method.")
        return self.generic_visit(node)
