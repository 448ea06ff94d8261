"""How a binding's `StopBlock` ends a block and spares its variables."""

import ast

STOP = "__stop__"
"""The name, among the code's variables, of the exception that unwinds the block."""
MOST_STOPS = 100
"""How often code may go on to call after a stop, as a `finally` does, before its worker is killed."""


class Stopped(KeyboardInterrupt):
    """What unwinds a stopped block. asyncio lets a KeyboardInterrupt out of a task, and stores any other."""


def let_stops_through(tree: ast.AST) -> None:
    """Put `except __stop__: raise` ahead of any handler that would catch a stop."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Try) and any(map(_catches_everything, node.handlers)):
            passing = ast.ExceptHandler(ast.Name(STOP, ast.Load()), None, [ast.Raise()])
            node.handlers.insert(0, ast.fix_missing_locations(ast.copy_location(passing, node.handlers[0])))


def _catches_everything(handler: ast.ExceptHandler) -> bool:
    names = {node.id for node in ast.walk(handler.type or ast.Pass()) if isinstance(node, ast.Name)}
    return handler.type is None or bool(names & {"BaseException", "KeyboardInterrupt"})
