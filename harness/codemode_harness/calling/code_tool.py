"""`CodeTool`: the stubs, the gate and the sandbox that a comparison measures, for an agent of your own."""

from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from typing import Any, Self

from codemode_harness.calling.code_api import CodeApi
from codemode_harness.calling.long_session import LongSession, Reviver, long_session
from codemode_harness.errors import UsageError
from codemode_harness.gate.catalog import build_catalog, require_known
from codemode_harness.gate.gate import Gate, Rules
from codemode_harness.gate.limits import WriteRules
from codemode_harness.gate.writes import Approver
from codemode_sandbox import SANDBOX_NAMES, create_sandbox
from codemode_tasks.errors import SuiteError
from codemode_tasks.redaction import Redactor
from codemode_tasks.toolsets.in_process import InProcessTools


class CodeTool:
    """One tool, `run_python`, whose code can call the allowed functions and reach nothing else.

    Use it in `async with`, once for each conversation, since its variables last until it is left.
    `writes` names the functions that change something. They are capped, aren't repeated by a retry, and are
    put to `approve` if that is given. The texts in `secrets` are hidden in every result.
    """

    def __init__(
        self,
        functions: Iterable[Callable[..., Any]],
        *,
        allow: Collection[str],
        writes: Collection[str] = (),
        approve: Approver | None = None,
        secrets: Collection[str] = (),
        sandbox: str | None = None,
        async_tools: bool = False,
    ) -> None:
        for key, texts in {"allow": allow, "writes": writes, "secrets": secrets}.items():
            is_a_list = isinstance(texts, Collection) and not isinstance(texts, str)
            if not (is_a_list and all(text and isinstance(text, str) for text in texts)):
                raise UsageError(f"`{key}` takes a list of texts, of which none is empty.")
        if not isinstance(functions, Iterable):
            raise UsageError("Give the functions in a list, even if there is only one.")
        if approve and not writes:
            raise UsageError("`approve` is asked only about writes. Name those functions in `writes`.")
        require_known("`sandbox`", filter(None, [sandbox]), SANDBOX_NAMES, "sandbox")
        with _as_usage_errors():
            self._tools = InProcessTools(functions)
        require_known("`writes`", writes, [tool.name for tool in self._tools.tools])
        self._rules = Rules(
            catalog=build_catalog(self._tools.tools, allow=allow, writing=writes),
            writes=WriteRules(policy="ask" if approve else "allow"),
            approve=approve,
            redactor=Redactor(secrets),
            reads_overlap=async_tools,
        )
        self._api = CodeApi(self._rules.catalog.tools, create_sandbox(sandbox), async_tools)
        self._session: LongSession | None = None
        if self._rules.redactor.without_values(self.definition) != self.definition:
            raise UsageError("A secret stands in a function's docstring or default, which the model reads.")

    @property
    def definition(self) -> dict[str, Any]:
        """The tool's `name`, its `description` with the stubs, and the JSON Schema of its `parameters`."""
        return self._api.definition().model_dump()

    async def run(self, code: str) -> str:
        """Return what the model should read: the code's output, and any error."""
        if self._session is None:
            raise UsageError("The sandbox isn't running. Write `async with CodeTool(...) as tool:`.")
        with _as_usage_errors():
            return (await self._session.run({"code": code})).content

    async def __aenter__(self) -> Self:
        if self._session is not None:
            raise UsageError("This CodeTool is in use. Make one for each conversation.")
        async with AsyncExitStack() as stack:
            reviver = Reviver(await stack.enter_async_context(self._api.sandbox))
            opening = long_session(self._api, Gate(self._rules, self._tools), reviver)
            self._session, self._stack = await stack.enter_async_context(opening), stack.pop_all()
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        self._session = None
        await self._stack.aclose()


@contextmanager
def _as_usage_errors() -> Iterator[None]:
    try:
        yield
    except SuiteError as error:
        raise UsageError(str(error)) from None
