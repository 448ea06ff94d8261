"""Tools that are only definitions: a call runs nothing."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from dataclasses import dataclass
from typing import Any

from codemode_tasks.tool import EpisodeTools, NothingToStart, Tool


@dataclass(frozen=True)
class InertToolset(NothingToStart):
    tools: tuple[Tool, ...]
    outside_state = False
    restarts = 0

    def session(self, seed: str) -> AbstractAsyncContextManager[EpisodeTools]:
        return nullcontext(self)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> None:
        return None
