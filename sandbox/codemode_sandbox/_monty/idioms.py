"""Gives Monty the common idioms that it lacks: helpers as source text, and a rewrite that uses them.

Built-ins are bound as defaults because the model's globals may shadow them.
"""

import ast
import collections
import datetime
import decimal
import inspect
import re
import types
import warnings
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field

from codemode_sandbox._stopping import STOP, let_stops_through

TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(str, bytes, int, float, list, tuple, range, dict, set, frozenset, re.Pattern, re.Match),
        *(collections.Counter, collections.defaultdict, collections.deque, decimal.Decimal),
        *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
    )
}
"""CPython's own types, where Monty has them too."""
_METHODS = {name: [one for one in dir(kind) if callable(getattr(kind, one))] for name, kind in TYPES.items()}
_CLASS_METHODS = {
    name
    for kind in TYPES.values()
    for name in dir(kind)
    if isinstance(inspect.getattr_static(kind, name), types.ClassMethodDescriptorType | staticmethod)
}
_SPACED = {name: f" {' '.join(methods)} " for name, methods in _METHODS.items()}

# Monty works a generator expression out in full, so `any(pay(x) for x in xs)` would pay them all.
# Its own `any` and `all` can't wait for a call to the host.
_LAZY = """\
class __generator__:
    def __init__(self, items, step, is_nested, iter=iter):
        self.items, self.step, self.is_nested, self.ready = iter(items), step, is_nested, iter(())
    def __iter__(self):
        return self
    def __next__(self, iter=iter, next=next):
        while True:
            for value in self.ready:
                return value
            found = self.step(next(self.items))
            self.ready = iter(found[0] if found and self.is_nested else found)
    def __repr__(self):
        return "<generator object <genexpr>>"
def __drained__(value, isinstance=isinstance):
    return [item for item in value] if isinstance(value, __generator__) else value
def any(items):
    for item in items:
        if item:
            return True
    return False
def all(items):
    for item in items:
        if not item:
            return False
    return True
__iterator__ = iter
"""

# Monty can call the methods of its own types, but not hand one over, as `key=d.get` asks.
_ATTRIBUTES = f"""\
__docs__ = {{}}
def __has_method__(value, name, isinstance=isinstance, type=type):
    kind = value if isinstance(value, type) else type(value)
    return f" {{name}} " in {_SPACED!r}.get(kind.__name__.split(".")[-1], "") and " " not in name
def hasattr(value, name, hasattr=hasattr):
    return hasattr(value, name) or __has_method__(value, name)
def __attribute__(value, name, *default, getattr=getattr, isinstance=isinstance, type=type, eval=eval,
                  repr=repr):
    try:
        return getattr(value, name)
    except AttributeError:
        pass
    if type(value).__name__ == "function" and name in ("__name__", "__doc__"):
        own_name = repr(value).split()[1].strip("'")
        if name == "__name__" or own_name in __docs__:
            return own_name if name == "__name__" else __docs__[own_name]
    if not __has_method__(value, name):
        return getattr(value, name, *default)
    call = eval(f"lambda self, /, *args, **kwargs: self.{{name}}(*args, **kwargs)")
    if name in ("union", "intersection", "difference"):
        call = __in_turn__(call)
    if isinstance(value, type) and name not in {sorted(_CLASS_METHODS)!r}:
        return call
    return lambda *args, **kwargs: call(value, *args, **kwargs)
def __in_turn__(call):
    def with_each(result, *others):
        for other in others:
            result = call(result, other)
        return result if others else result.copy()
    return with_each
getattr = __attribute__
"""

_STATEMENTS = f"""\
{STOP} = KeyboardInterrupt
def __delete__(container, key):
    container.pop(key)
def __sub__(owner, *args, type=type, **kwargs):
    kind = type(owner).__name__.split(".")[-1]
    names = ("pattern", "repl", "string", "count", "flags")[1 if kind == "Pattern" else 0:]
    given = {{**{{name: value for name, value in __zip__(names, args)}}, **kwargs}}
    if kind not in ("Pattern", "module") or type(given.get("repl", "")).__name__ in ("str", "bytes"):
        return owner.sub(*args, **kwargs)
    pattern = given.get("pattern", owner)
    if type(pattern).__name__ == "str":
        pattern = owner.compile(pattern, given.get("flags", 0))
    text, parts, end = given["string"], [], 0
    for found in [one for one in pattern.finditer(text)][: given.get("count") or None]:
        parts += [text[end : found.start()], given["repl"](found)]
        end = found.end()
    return "".join(parts) + text[end:]
__zip__ = zip
"""

IDIOMS = _LAZY + _ATTRIBUTES + _STATEMENTS


_METHOD_NAMES = {name for names in _METHODS.values() for name in names if name[0] != "_"}
_SET_OPERATIONS = ("union", "intersection", "difference")
_IGNORED_BY_MONTY = ("__bool__", "__format__", "__getattr__", "__len__", "__setattr__")
_LISTS_IN_MONTY = ("enumerate", "reversed", "zip")
# A generator given to one of these is used up at once, so Monty's own list does as well, and is faster.
_TAKING_ALL = {
    *("Counter", "deque", "dict", "frozenset", "list", "max", "min", "set", "sorted", "sum", "tuple"),
    *("extend", "fromkeys", "join", "update", "writerows", *_SET_OPERATIONS),
    *("fmean", "fsum", "mean", "median", "mode", "prod", "pstdev", "reduce", "stdev"),
}


class UnsupportedConstruct(Exception):
    """Monty would run this line wrongly, and raise nothing."""

    def __init__(self, line: int, what: str, advice: str) -> None:
        self.line, self.what, self.advice = line, what, advice


@dataclass(frozen=True)
class Rewritten:
    source: str
    starts: Mapping[int, int] = field(default_factory=dict)
    """The block's line that each statement came from, by its line here. Empty if none has moved."""

    def line_as_written(self, line: int) -> int:
        earlier = [start for start in self.starts if start <= line]
        return self.starts[max(earlier)] if earlier else line


def rewrite(code: str, docs: Mapping[str, str]) -> Rewritten:
    """The block as Monty can run it. Raises `UnsupportedConstruct`, or `ast`'s error for bad syntax."""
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
                raise UnsupportedConstruct(
                    inner.lineno, "a `:=` that outlives its generator expression", "Write a loop."
                )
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
            is_unbound = isinstance(node.value, ast.Name) and node.attr in _METHODS.get(node.value.id, ())
            needs_help = node.attr in _SET_OPERATIONS or (is_unbound and node.attr not in _CLASS_METHODS)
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
                raise UnsupportedConstruct(
                    member.lineno, f"`{member.name}` in classes", "Write an ordinary method."
                )
        return self.generic_visit(node)
