"""Tools that are only definitions: a call runs nothing."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, Self

from codemode_tasks.tool import Tool, ToolSession


@dataclass(frozen=True)
class InertToolset:
    tools: tuple[Tool, ...]
    outside_state = False
    restarts = 0

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *exc_info: object) -> None:
        return None

    def session(self, seed: str) -> AbstractAsyncContextManager[ToolSession]:
        return nullcontext(self)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> None:
        return None
