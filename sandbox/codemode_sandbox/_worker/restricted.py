"""CPython under the language policy: checked source, fewer built-ins, and only the public face of modules."""

import ast
import asyncio
import builtins
import linecache
import operator
import sys
import traceback
import types
from collections.abc import Callable
from concurrent import futures
from typing import Any, NoReturn

from RestrictedPython.transformer import INSPECT_ATTRIBUTES, RestrictingNodeTransformer

from codemode_sandbox._hints import quote_line, source_lines
from codemode_sandbox._modules import IMPORTABLE, PURE_MODULES
from codemode_sandbox._worker.engine import CPython, Refusal
from codemode_sandbox._worker.event_loop import make_default
from codemode_sandbox._worker.host import Host

_PLAIN_DUNDERS = """
    aenter aexit aiter anext await
    abs add and annotations bool call cause class contains context delitem doc enter eq exit float floordiv ge
    getitem gt hash iadd init int iter le len lt members missing mod mul name ne neg new next or post_init pow
    qualname radd repr reversed rmul setitem slots str sub truediv xor
"""
_ALLOWED_DUNDERS = frozenset(f"__{name}__" for name in _PLAIN_DUNDERS.split())
_REFUSED_NAMES = frozenset({"__builtins__", "__import__", "__build_class__", "__loader__", "__spec__"})
_STACK_OF_A_TASK = ("get_stack", "print_stack")


_NO_TEXT_AS_CODE = "Write the code directly, or parse text with `json.loads`, `int` or `float`."
_NO_FILES = "There are no files here. Get data from the functions that you were given."
_REFUSED_BUILTINS = {
    "open": _NO_FILES,
    "input": "Nobody can type here. Put the value in the code.",
    "help": "The functions are described in your instructions.",
    "breakpoint": "Use `print` to look at values.",
    **dict.fromkeys(("eval", "exec", "compile"), _NO_TEXT_AS_CODE),
    **dict.fromkeys(("globals", "locals"), "Use variables by name, or keep values in a dict."),
}
# These reach the system, or look up attributes or run code named by a string.
_WITHHELD = {
    "contextlib": {"chdir"},
    "calendar": {"main"},
    "base64": {"main"},
    "email.utils": {"make_msgid"},
    "hashlib": {"file_digest"},
    "io": {"open", "open_code", "FileIO"},
    "string": {"Formatter"},
    "time": {"clock_settime", "clock_settime_ns", "tzset"},
    "typing": {"get_type_hints", "ForwardRef", "evaluate_forward_ref"},
    "uuid": {"getnode", "main", "uuid1", "uuid6"},
    "zoneinfo": {"reset_tzpath"},
}
# Most of these modules is for frames, code objects or processes, so the names are listed that code does get.
_ONLY = {
    "ast": "literal_eval",
    "concurrent.futures": "ALL_COMPLETED FIRST_COMPLETED FIRST_EXCEPTION CancelledError Future TimeoutError "
    "as_completed wait",
    "email": "",
    "traceback": "format_exc format_exception format_exception_only print_exc print_exception",
    "types": "MappingProxyType NoneType SimpleNamespace",
}
# Most of asyncio is for sockets and processes, so here the names are listed that code does get.
_OF_ASYNCIO = """
    ALL_COMPLETED FIRST_COMPLETED FIRST_EXCEPTION CancelledError InvalidStateError QueueEmpty QueueFull
    TimeoutError BoundedSemaphore Condition Event Lock Semaphore LifoQueue PriorityQueue Queue
    Future Task TaskGroup all_tasks as_completed create_task current_task ensure_future gather shield sleep
    timeout timeout_at to_thread wait wait_for iscoroutine iscoroutinefunction isfuture
    get_event_loop get_running_loop set_event_loop
"""


class RefusedImport(Refusal, ModuleNotFoundError):
    pass


class Restricted(CPython):
    def __init__(self, host: Host) -> None:
        super().__init__(host)

        def import_module(name: str, *args: Any, **kwargs: Any) -> types.ModuleType | None:
            if name == "asyncio":  # A loop costs a tenth of a worker's start, and most code needs none.
                make_default(self.loop, _FACES[name])
            return _import(name, *args, **kwargs)

        _BUILTINS["__import__"] = import_module  # A worker has one engine.
        self.namespace["__builtins__"] = _BUILTINS

    def check(self, code: str) -> None:
        policy = _Policy()
        policy.visit(ast.parse(code))
        if policy.refusals:
            line, reason = min(policy.refusals)
            raise Refusal(f"Line {line}: {quote_line(source_lines(code), line)}\n{reason}")


def _attribute_refusal(name: str) -> str | None:
    if name == "__dict__":
        return "The attribute `__dict__` isn't available. Write `vars(x)` instead."
    is_dunder = name.startswith("__") and name.endswith("__")
    if name in INSPECT_ATTRIBUTES or name in _STACK_OF_A_TASK or (is_dunder and name not in _ALLOWED_DUNDERS):
        return f"The attribute `{name}` isn't available. Use ordinary attributes, operators and built-ins."
    return None


class _Policy(RestrictingNodeTransformer):
    """Finds the source that is refused. RestrictedPython's walker refuses any syntax that it doesn't know.

    The walker rewrites a tree that is then thrown away. What runs is the code as written, so it means what it
    means in CPython. (The stock rewriting evaluates `f()` twice in `a = b, c = f()`, for one.)
    """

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
        """Check an import's names. Its module is checked as it runs, so that code can catch ImportError."""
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
            if reason := _attribute_refusal(name):
                self.error(node, reason)


_ORDINARY_SYNTAX = """
    AnnAssign Assign AugAssign Call ClassDef Nonlocal Subscript TryStar
    AsyncFor AsyncWith Await
    Match match_case MatchAs MatchMapping MatchOr MatchSequence MatchSingleton MatchStar MatchValue
    ParamSpec TypeAlias TypeVar TypeVarTuple
"""
for _node in _ORDINARY_SYNTAX.split():
    setattr(_Policy, f"visit_{_node}", _Policy.node_contents_visit)


def _refuser(name: str, advice: str) -> Callable[..., NoReturn]:
    def refuse(*args: object, **kwargs: object) -> NoReturn:
        raise Refusal(f"`{name}` isn't available. {advice}")

    return refuse


def _check_attribute_path(path: object) -> None:
    for name in str.split(path, ".") if isinstance(path, str) else ():
        if reason := _attribute_refusal(name):
            raise Refusal(reason)


def _checking_names(function: Callable[..., object], names: slice) -> Callable[..., object]:
    def checked(*args: object, **kwargs: object) -> object:
        for name in args[names]:
            _check_attribute_path(name)
        return function(*args, **kwargs)

    return checked


def _vars(*objects: object) -> dict[str, Any]:
    if len(objects) != 1 or isinstance(objects[0], type | types.ModuleType):
        raise Refusal("`vars` works only on an instance here. Use `dir(x)` to list names.")
    return vars(objects[0])


def _exit(code: object = None) -> NoReturn:
    raise SystemExit(code)


def _public_face(name: str) -> types.ModuleType:
    """A copy of a module without its private names, or the modules that it imported, such as `sys`."""
    face = types.ModuleType(name)
    module = sys.modules[name]
    for key in {*vars(module), *getattr(module, "__all__", ())}:
        if key.startswith("_") or isinstance(vars(module).get(key), types.ModuleType):
            continue
        if key in _WITHHELD.get(name, ()) or key not in _ONLY.get(name, key).split():
            setattr(face, key, _refuser(f"{name}.{key}", "Work with plain values and the given functions."))
        elif hasattr(module, key):  # A package's `__all__` also names submodules that aren't loaded.
            setattr(face, key, getattr(module, key))
    if exported := getattr(module, "__all__", None):
        vars(face)["__all__"] = [key for key in exported if hasattr(face, key)]
    return face


def _asyncio_face() -> types.ModuleType:
    face, given = types.ModuleType("asyncio"), _OF_ASYNCIO.split()
    for key in (key for key in {*given, *vars(asyncio)["__all__"]} if not key.startswith("_")):
        refuser = _refuser(f"asyncio.{key}", "Use `await`, `asyncio.gather` and the given functions.")
        setattr(face, key, getattr(asyncio, key) if key in given else refuser)
    # Its debugging aids quote source files through linecache, and code could choose the file's name.
    linecache.updatecache = lambda *args, **kwargs: []
    return face


class ThreadPoolExecutor(futures.Executor):
    """An executor that runs each function as it is submitted, since there are no threads."""

    def __init__(self, *args: object, **kwargs: object) -> None:
        pass

    def submit(self, fn: Callable[..., Any], /, *args: Any, **kwargs: Any) -> futures.Future[Any]:
        future: futures.Future[Any] = futures.Future()
        try:
            future.set_result(fn(*args, **kwargs))
        except MemoryError:
            raise
        except Exception as error:
            future.set_exception(error)
        return future


def _show_only_blocks_in_tracebacks() -> None:
    """Leaves other frames out of tracebacks, since they would tell the model the host's paths."""
    show = traceback.StackSummary.format_frame_summary

    def show_own(stack: traceback.StackSummary, frame: traceback.FrameSummary, **options: Any) -> str | None:
        return show(stack, frame, **options) if frame.filename.startswith("<block ") else None

    traceback.StackSummary.format_frame_summary = show_own  # type: ignore[method-assign,assignment]


def _faces() -> dict[str, types.ModuleType]:
    faces = {name: _public_face(name) for name in IMPORTABLE}
    for name, face in faces.items():
        if "." in name:
            parent, _, child = name.rpartition(".")
            setattr(faces[parent], child, face)
    vars(faces["operator"]).update(
        attrgetter=_checking_names(operator.attrgetter, slice(None)),
        methodcaller=_checking_names(operator.methodcaller, slice(1)),
    )
    vars(faces["concurrent.futures"])["ThreadPoolExecutor"] = ThreadPoolExecutor
    # Several of its functions and methods take a path in place of a file.
    vars(sys.modules["xml.etree.ElementTree"])["open"] = _refuser("open", _NO_FILES)
    _show_only_blocks_in_tracebacks()
    return faces | {"asyncio": _asyncio_face()}


def _import(
    name: str, scope: object = None, local_scope: object = None, fromlist: Any = None, level: int = 0
) -> types.ModuleType | None:
    if type(fromlist) is list:
        # Only C code passes a list, as `datetime.strptime` does. It takes the module from sys.modules.
        __import__(name)
        return None
    if level or name not in _FACES:
        raise RefusedImport(
            f"The module `{name}` isn't available. The functions that you were given need no import. "
            f"You may import: {', '.join(sorted({*PURE_MODULES, 'asyncio'}))}."
        )
    for member in fromlist or ():
        # Otherwise the interpreter would fall back on a real submodule in sys.modules.
        if member != "*" and not hasattr(_FACES[name], member):
            raise ImportError(f"cannot import name {member!r} from {name!r}")
    return _FACES[name if fromlist else name.partition(".")[0]]


_FACES = _faces()
_BUILTINS: dict[str, object] = {
    **{name: value for name, value in vars(builtins).items() if not name.startswith("_")},
    **{name: _refuser(name, advice) for name, advice in _REFUSED_BUILTINS.items()},
    **{f.__name__: _checking_names(f, slice(1, 2)) for f in (getattr, setattr, delattr)},
    "vars": _vars,
    "exit": _exit,
    "quit": _exit,
    "__build_class__": builtins.__build_class__,
}
for _name in ("copyright", "credits", "license"):  # `license` reads a file.
    _BUILTINS.pop(_name, None)
