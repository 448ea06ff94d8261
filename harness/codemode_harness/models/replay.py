"""Send earlier replies back whole, to a server that may refuse fields of its own making."""

from collections.abc import Awaitable, Callable, Sequence

from codemode_harness.models.failures import Response, model_fault
from codemode_harness.records import Message

_LEFT_OUT = ((), ("extras",), ("extras", "reasoning"))
_NOTE = "The server refused parts of its own earlier replies, such as their thinking, so those were left out."


class Replay:
    def __init__(self) -> None:
        self.notes: tuple[str, ...] = ()
        self._first_try = 0
        self._took_them = False

    async def send(
        self, messages: Sequence[Message], post: Callable[[Sequence[Message]], Awaitable[Response]]
    ) -> Response:
        """Not every server says what it refused, so the test is whether it answers without them."""
        sent = _without(messages, _LEFT_OUT[self._first_try])
        first = await post(sent)
        self._took_them |= first.ok and any(message.reasoning or message.extras for message in sent)
        for place in range(self._first_try + 1, len(_LEFT_OUT)) if _is_refusal(first) else ():
            if (plainer := _without(messages, _LEFT_OUT[place])) == sent:
                continue
            response = await post(sent := plainer)
            if response.ok:
                self.notes = (_NOTE,)
                # Some refuse them only now and then, as when the tool list has changed.
                self._first_try = self._first_try if self._took_them else place
            if not _is_refusal(response):
                return response
        return first


def _is_refusal(response: Response) -> bool:
    return response.status in (400, 422) and not model_fault(response)


def _without(messages: Sequence[Message], fields: Sequence[str]) -> Sequence[Message]:
    def plain(message: Message) -> Message:
        calls = tuple(call.model_copy(update={"extras": None}) for call in message.calls)
        return message.model_copy(update={"calls": calls, **dict.fromkeys(fields)})

    return [*map(plain, messages)] if fields else [*messages]
