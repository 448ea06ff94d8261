"""Which source text is accepted. RestrictedPython's walker refuses any syntax that it doesn't know.

The walker rewrites a tree that is then thrown away. What runs is the code as written, so it means what it
means in CPython. (The stock rewriting evaluates `f()` twice in `a = b, c = f()`, for one.)
"""

import ast
from typing import Any

from RestrictedPython.transformer import INSPECT_ATTRIBUTES, RestrictingNodeTransformer

from codemode_sandbox._hints import quote_line, source_lines
from codemode_sandbox._worker.engine import Refusal

_PLAIN_DUNDERS = """
    aenter aexit aiter anext await
    abs add and annotations bool call cause class contains context delitem doc enter eq exit float floordiv ge
    getitem gt hash iadd init int iter le len lt members missing mod mul name ne neg new next or post_init pow
    qualname radd repr reversed rmul setitem slots str sub truediv xor
"""
_ALLOWED_DUNDERS = frozenset(f"__{name}__" for name in _PLAIN_DUNDERS.split())
_REFUSED_NAMES = frozenset({"__builtins__", "__import__", "__build_class__", "__loader__", "__spec__"})
_STACK_OF_A_TASK = ("get_stack", "print_stack")


def attribute_refusal(name: str) -> str | None:
    if name == "__dict__":
        return "The attribute `__dict__` isn't available. Write `vars(x)` instead."
    is_dunder = name.startswith("__") and name.endswith("__")
    if name in INSPECT_ATTRIBUTES or name in _STACK_OF_A_TASK or (is_dunder and name not in _ALLOWED_DUNDERS):
        return f"The attribute `{name}` isn't available. Use ordinary attributes, operators and built-ins."
    return None


def check_source(code: str) -> None:
    policy = _Policy()
    policy.visit(ast.parse(code))
    if policy.refusals:
        line, reason = min(policy.refusals)
        raise Refusal(f"Line {line}: {quote_line(source_lines(code), line)}\n{reason}")


class _Policy(RestrictingNodeTransformer):
    def __init__(self) -> None:
        super().__init__()
        self.refusals: list[tuple[int, str]] = []

    def error(self, node: ast.AST, info: str) -> None:
        self.refusals.append((getattr(node, "lineno", 1), info))

    def not_allowed(self, node: ast.AST) -> None:
        self.error(node, f"The syntax `{type(node).__name__}` isn't available. Write it in plainer Python.")

    def check_name(self, node: Any, name: str | None, allow_magic_methods: bool = False) -> None:
        if name in _REFUSED_NAMES:
            self.error(node, f"`{name}` isn't available. Use built-ins by name, and `import` statements.")

    def check_import_names(self, node: ast.Import | ast.ImportFrom) -> ast.AST:
        """Modules are checked when the import runs, so that code can catch ImportError."""
        if isinstance(node, ast.ImportFrom):
            self._check_attributes(node, [alias.name for alias in node.names])
        for alias in node.names:
            self.check_name(node, alias.asname)
        return node

    def visit_AsyncFunctionDef(self, node: ast.AsyncFunctionDef) -> ast.AST:
        self.check_name(node, node.name)
        self.check_function_argument_names(node)
        return self.node_contents_visit(node)

    def visit_Attribute(self, node: ast.Attribute) -> ast.AST:
        self._check_attributes(node, [node.attr])
        return self.node_contents_visit(node)

    def visit_MatchClass(self, node: ast.MatchClass) -> ast.AST:
        self._check_attributes(node, node.kwd_attrs)
        return self.node_contents_visit(node)

    def _check_attributes(self, node: ast.AST, names: list[str]) -> None:
        for name in names:
            if reason := attribute_refusal(name):
                self.error(node, reason)


_ORDINARY_SYNTAX = """
    AnnAssign Assign AugAssign Call ClassDef Nonlocal Subscript TryStar
    AsyncFor AsyncWith Await
    Match match_case MatchAs MatchMapping MatchOr MatchSequence MatchSingleton MatchStar MatchValue
    ParamSpec TypeAlias TypeVar TypeVarTuple
"""
for _node in _ORDINARY_SYNTAX.split():
    setattr(_Policy, f"visit_{_node}", _Policy.node_contents_visit)
