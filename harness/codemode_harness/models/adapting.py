"""Send each tool as its source gave it, and adapt a form of schema only once the server has refused it."""

import re
from collections.abc import AsyncIterator, Collection, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager

from codemode_harness.models.protocol import Model, ModelInfo, ModelOptions, Outage, Refusal, Reply
from codemode_harness.records import Message, ToolDefinition
from codemode_harness.schema.portable import ADAPTATIONS, Adaptation, portable

_ABOUT_A_SCHEMA = re.compile(r"schema|grammar|function_?declarations|\.parameters", re.IGNORECASE)
_NAMED_TOOLS = 5


@asynccontextmanager
async def adapting(
    opening: AbstractAsyncContextManager[Model], options: ModelOptions
) -> AsyncIterator[Model]:
    async with opening as model:
        yield _Adapting(model, is_strict=options.strict_tools)


class _Adapting:
    def __init__(self, model: Model, *, is_strict: bool) -> None:
        self._model, self._is_strict = model, is_strict
        self._needed: dict[Adaptation, list[str]] = {}
        """With the tools that each was first needed for."""

    @property
    def info(self) -> ModelInfo:
        info = self._model.info
        notes = (_note(adaptation, names) for adaptation, names in self._needed.items())
        return info.model_copy(update={"notes": (*info.notes, *notes)}) if self._needed else info

    async def complete(
        self, messages: Sequence[Message], tools: Sequence[ToolDefinition], stop: Sequence[str] = ()
    ) -> Reply:
        tried: dict[Adaptation, list[str]] = {}
        while True:
            # Another request may learn of a refusal while this one waits.
            applied = {*self._needed, *tried}
            offered = self._offered(tools, applied)
            try:
                reply = await self._model.complete(messages, offered, stop)
            except (Refusal, Outage) as error:
                # llama.cpp answers 500 for a schema that it can't turn into a grammar.
                if self._is_strict or not (more := _next_to_try(str(error), offered, applied)):
                    raise
                tried |= more
            else:
                self._needed = tried | self._needed
                return reply

    async def render(self, messages: Sequence[Message], tools: Sequence[ToolDefinition]) -> str | None:
        return await self._model.render(messages, self._offered(tools, self._needed))

    def _offered(
        self, tools: Sequence[ToolDefinition], applied: Collection[Adaptation]
    ) -> Sequence[ToolDefinition]:
        """No strict mode takes any of these forms."""
        chosen = [one for one in ADAPTATIONS if self._is_strict or one in applied]
        return [portable(tool, chosen) for tool in tools] if chosen else tools


def _next_to_try(
    said: str, offered: Sequence[ToolDefinition], applied: Collection[Adaptation]
) -> dict[Adaptation, list[str]]:
    """Those that the refusal's words ask for or, in unknown words, the first that would change a tool."""
    if not _ABOUT_A_SCHEMA.search(said):
        return {}
    possible = {
        one: names
        for one in ADAPTATIONS
        if one not in applied and (names := [tool.name for tool in offered if one.apply(tool) != tool])
    }
    asked_for = [one for one in possible if re.search(one.refusal, said, re.IGNORECASE)]
    return {one: possible[one] for one in asked_for or list(possible)[:1]}


def _note(adaptation: Adaptation, names: Sequence[str]) -> str:
    more = f" and {len(names) - _NAMED_TOOLS} more" if len(names) > _NAMED_TOOLS else ""
    return (
        f"The server refused a schema, so {', '.join(names[:_NAMED_TOOLS])}{more} went in another form "
        f"({adaptation.form}). Calls are checked against the original."
    )
