"""smolagents' local executor, with its own semantics. Only its printing and its errors are adapted."""

import ast
import re
import sys
from typing import Any

import dotenv

from codemode_sandbox._hints import quote_line, source_lines
from codemode_sandbox._modules import IMPORTABLE
from codemode_sandbox._worker.engine import summary
from codemode_sandbox._worker.host import Host, ToolError

# Importing smolagents loads the nearest .env file, which would put the user's keys in every worker.
dotenv.load_dotenv = lambda *args, **kwargs: False

from smolagents import local_python_executor as executor  # noqa: E402

_UNDEFINED = re.compile(r"The variable `(\w+)` is not defined|Forbidden function evaluation: '(\w+)'")
_REFUSED = re.compile(
    r"Forbidden|not allowed|not supported|Unsupported|Cannot assign to name|[Mm]ax\w* number"
)


class _Printed:
    """Stands in for the executor's buffer, so that output is limited and survives a kill."""

    value = ""

    def __iadd__(self, text: str) -> "_Printed":
        sys.stdout.write(text)
        return self

    def __str__(self) -> str:
        return ""


executor.PrintContainer = _Printed


class Smolagents:
    def __init__(self, host: Host) -> None:
        self._executor = executor.LocalPythonExecutor(sorted(IMPORTABLE), timeout_seconds=None)
        self.stubs = {name: host.stub(name) for name in host.names}
        self._executor.send_tools(self.stubs)
        self._executor.send_variables({"ToolError": ToolError})
        self._lines: list[str] = []

    def execute(self, code: str) -> object:
        self._lines = source_lines(code)
        body = ast.parse(code).body
        try:
            value = self._executor(code).output
        except executor.InterpreterError as wrapper:
            raise (wrapper.__context__ or wrapper) from None
        return value if body and isinstance(body[-1], ast.Expr) else None

    def explain(self, error: BaseException) -> tuple[str, str]:
        line = (error.lineno if isinstance(error, SyntaxError) else None) or _statement_line(error)
        place = f"Line {line}: {quote_line(self._lines, line)}\n" if line else ""
        if isinstance(error, executor.InterpreterError):
            if undefined := _UNDEFINED.search(str(error)):
                name = undefined[1] or undefined[2]
                if name in vars(sys.modules["builtins"]):
                    return "refused", f"{place}`{name}` isn't available here. Write the code without it."
                return "error", f"{place}NameError: name {name!r} is not defined"
            if _REFUSED.search(str(error)):
                status = "refused_import" if str(error).startswith("Import ") else "refused"
                return status, f"{place}{str(error).rstrip('.!')}. Write it in plainer Python."
        return "error", place + summary(error)


def _statement_line(error: BaseException) -> int | None:
    """The block's failing line. The executor walks a tree, so only the node that it had reached tells."""
    trace = error.__traceback__
    while trace:
        node: Any = trace.tb_frame.f_locals.get("node")
        if trace.tb_frame.f_code.co_name == "_execute_code" and isinstance(node, ast.stmt):
            return node.lineno
        trace = trace.tb_next
    return None
