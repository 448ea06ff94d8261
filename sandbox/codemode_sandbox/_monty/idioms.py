"""Source text that gives Monty the common idioms that it lacks. `rewriting` makes a block use it.

Built-ins are bound as defaults because the model's globals may shadow them.
"""

import collections
import datetime
import decimal
import inspect
import re
import types

from codemode_sandbox._stopping import STOP

TYPES: dict[str, type] = {
    kind.__name__: kind
    for kind in (
        *(str, bytes, int, float, list, tuple, range, dict, set, frozenset, re.Pattern, re.Match),
        *(collections.Counter, collections.defaultdict, collections.deque, decimal.Decimal),
        *(datetime.date, datetime.datetime, datetime.time, datetime.timedelta),
    )
}
"""CPython's own, for the types that Monty has too."""
METHODS = {name: [one for one in dir(kind) if callable(getattr(kind, one))] for name, kind in TYPES.items()}
CLASS_METHODS = {
    name
    for kind in TYPES.values()
    for name in dir(kind)
    if isinstance(inspect.getattr_static(kind, name), types.ClassMethodDescriptorType | staticmethod)
}
_SPACED = {name: f" {' '.join(methods)} " for name, methods in METHODS.items()}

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
    if isinstance(value, type) and name not in {sorted(CLASS_METHODS)!r}:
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
