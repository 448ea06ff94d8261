"""The child process of `Checks`. It needs only the standard library, to run in a user's environment."""

from __future__ import annotations

import asyncio
import importlib.machinery
import importlib.util
import inspect
import json
import os
import sys
import traceback
from pathlib import Path
from types import ModuleType
from typing import Any


class Fields(dict):  # type: ignore[type-arg]
    """A record that is read as `episode.reply` or as `episode["reply"]`."""

    def __getattr__(self, name: str) -> Any:
        if name not in self:
            raise AttributeError(f"there is no {name!r}, only {', '.join(self)}")
        return self[name]


def main(path: Path, names: list[str]) -> None:
    # The pipes are kept for the protocol, so the user's code reads an empty stdin and prints to stderr.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "w")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)

    def send(**message: Any) -> None:
        print(json.dumps(message), file=replies, flush=True)

    try:
        module = _import(path)
        functions = {name: _function(module, name) for name in names}
    except BaseException as error:
        send(error=_describe(error, path))
        return
    send()
    loop = asyncio.new_event_loop()
    for line in requests:
        name, episode = json.loads(line)
        try:
            verdict = functions[name](Fields(episode, calls=[Fields(call) for call in episode["calls"]]))
            verdict = loop.run_until_complete(verdict) if inspect.isawaitable(verdict) else verdict
            if verdict not in (True, False):
                raise TypeError(f"it returned {verdict!r}, and must return True or False")
            send(verdict=bool(verdict))
        except BaseException as error:
            send(error=_describe(error, path))


def _import(path: Path) -> ModuleType:
    os.chdir(path.parent)
    sys.path[0], sys.argv, sys.dont_write_bytecode = str(path.parent), [str(path)], True
    loader = importlib.machinery.SourceFileLoader("suite_checks", str(path))
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _function(module: ModuleType, name: str) -> Any:
    function = getattr(module, name, None)
    if not callable(function):
        raise NameError(f"it has no function {name}. Define `def {name}(episode) -> bool` in it")
    try:
        inspect.signature(function).bind(None)
    except TypeError:
        raise TypeError(f"{name} must take one argument, the episode") from None
    return function


def _describe(error: BaseException, path: Path) -> str:
    lines = [
        frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)
    ]
    place = f" (line {lines[-1]})" if lines else ""
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]}{place}"


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2:])
