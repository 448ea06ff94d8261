"""One client's variables, for as long as it stays. Each block has the limits that an episode has."""

import asyncio
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from typing import Any

from codemode_harness import prompts
from codemode_harness.calling.code_api import CodeApi
from codemode_harness.calling.interpreting import Interpreter
from codemode_harness.calling.native import as_call, error_message
from codemode_harness.gate.catalog import RUN_PYTHON
from codemode_harness.gate.gate import Gate
from codemode_harness.records import Message
from codemode_sandbox import Sandbox, SandboxError


class Reviver:
    """Starts a sandbox again if what makes its workers was killed. Its sessions share one."""

    def __init__(self, sandbox: Sandbox) -> None:
        self._sandbox, self._turn = sandbox, asyncio.Lock()

    async def revive(self) -> None:
        async with self._turn:
            try:
                async with self._sandbox.session({}) as probe:
                    await probe.run("None")
            except SandboxError:
                await self._sandbox.__aexit__(None, None, None)
                await self._sandbox.__aenter__()


class LongSession:
    def __init__(self, interpreter: Interpreter, reviver: Reviver) -> None:
        self._interpreter, self._reviver = interpreter, reviver
        self._turn = asyncio.Lock()
        self._was_cut_off = False

    async def run(self, arguments: Mapping[str, Any]) -> Message:
        """`arguments` are those of a `run_python` call. Blocks take turns."""
        gate, call = self._interpreter.gate, as_call(RUN_PYTHON, arguments)
        async with self._turn:
            gate.renew()
            gate.next_reply()
            self._interpreter.blocks.clear()
            was_cut_off = self._was_cut_off
            try:
                result = await self._interpreter.answer(call)
            except SandboxError as error:
                await self._reviver.revive()
                result = error_message(call, f"{error}\n{prompts.VARIABLES_LOST}")
            except BaseException:
                self._was_cut_off = True
                gate.reply_failed()
                raise
            self._was_cut_off = False
            if result.is_error:
                gate.reply_failed()
            notice = f"{prompts.VARIABLES_LOST}\n" if was_cut_off else ""
            return result.model_copy(update={"content": notice + result.content})


@asynccontextmanager
async def long_session(api: CodeApi, gate: Gate, reviver: Reviver) -> AsyncIterator[LongSession]:
    async with api.open(gate, []) as interpreter:
        yield LongSession(interpreter, reviver)
