"""The host, as a worker's engine calls it."""

import itertools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from codemode_sandbox._stopping import Stopped
from codemode_sandbox._values import NotJson, to_json, too_large
from codemode_sandbox._wire import Message


class ToolError(Exception):
    """A function of the host failed or refused."""

    __module__ = "builtins"  # So that a traceback gives the name that code knows.


@dataclass(frozen=True)
class Host:
    names: tuple[str, ...]
    awaited: frozenset[str]
    message_bytes: int
    send: Callable[[Message], None]
    ask: Callable[[Message], Message]
    _numbers = itertools.count()

    def stub(self, name: str) -> Callable[..., object]:
        """A function that makes the call and waits for its result."""

        def stub(*args: object, **kwargs: object) -> object:
            return value_of(self.ask({"type": "call", **self._checked(name, args, kwargs)}))

        stub.__name__ = stub.__qualname__ = name
        return stub

    def begin(self, name: str, args: object, kwargs: Mapping[str, object]) -> int:
        """Send a call without waiting. Its reply will bear the number that this returns."""
        number = next(self._numbers)
        self.send({"type": "begin", "number": number, **self._checked(name, args, kwargs)})
        return number

    def wait(self, seconds: float) -> Message:
        return self.ask({"type": "wait", "seconds": float(seconds)})

    def _checked(self, name: str, args: object, kwargs: Mapping[str, object]) -> dict[str, Any]:
        try:
            arguments = [to_json(args), to_json(kwargs)]
        except NotJson as problem:
            raise ToolError(f"{name}(): {problem}.") from None
        if (size := len(json.dumps(arguments, separators=(",", ":")))) > self.message_bytes:
            raise ToolError(too_large(f"The arguments of {name}()", size, self.message_bytes))
        return {"name": name, "args": arguments[0], "kwargs": arguments[1]}


def value_of(reply: Message) -> object:
    if reply["type"] == "stop":
        raise Stopped
    if reply["type"] == "failure":
        raise ToolError(reply["message"])
    return reply["value"]
