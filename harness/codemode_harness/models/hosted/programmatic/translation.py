"""A request for a vendor's code, on its way out and back, and what it falls back to if it is refused."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from pydantic_ai.messages import ModelResponse

from codemode_harness.models.failures import one_line
from codemode_harness.models.fallbacks import LastTry
from codemode_harness.models.hosted.programmatic.dialect import (
    Additions,
    Answered,
    Called,
    Dialect,
    Json,
    Turn,
)
from codemode_harness.models.hosted.programmatic.messages import Messages
from codemode_harness.models.hosted.programmatic.reading import CodeReply
from codemode_harness.models.hosted.programmatic.responses import Responses
from codemode_harness.models.hosted.reading import read_reply
from codemode_harness.models.hosted.vendors import Api, Vendor
from codemode_harness.models.protocol import VENDOR_CODE, Outage, Refusal, Reply, Request
from codemode_harness.models.replies import encodable, is_silent, mapping
from codemode_harness.records import Message

_DIALECTS: dict[Api, Dialect] = {"messages": Messages(), "responses": Responses()}
_NO_OUTPUT_SCHEMAS = "The server refused an `output_schema`, so each result's shape went in a description."


class Programmatic:
    """One model's programmatic tool calling."""

    def __init__(self, api: Api) -> None:
        self.notes: dict[str, None] = {}
        self._api = api

    def tries(self, request: Request, last: LastTry) -> Iterator["CodeRequest | None"]:
        """Each form in which to send the request. One that isn't for the vendor's code goes as it is."""
        if request.vendor_feature != "code":
            yield None
            return
        if self._api not in _DIALECTS:
            raise Refusal("Programmatic tool calling needs Anthropic's Messages or OpenAI's Responses.")
        replies = (message for message in reversed(request.messages) if message.cause == "reply")
        container = next((message.extras["container"] for message in replies), None)
        is_typed = _NO_OUTPUT_SCHEMAS not in self.notes
        yield (code := CodeRequest(_DIALECTS[self._api], request, container, is_typed, self.notes))
        first = last.response
        if is_typed and first.is_refusal() and "output_schema" in first.text:
            yield replace(code, has_output_schemas=False)
            if last.response.ok:
                self.notes[_NO_OUTPUT_SCHEMAS] = None
        # Its `expires_at` doesn't tell, since an idle container may be restored.
        elif container and first.is_refusal((400, 404, 410)) and "container" in first.words.lower():
            yield replace(code, container=None)
            if last.response.is_refusal():
                raise Refusal(f"The vendor lost the container in which code ran: {one_line(first.words)}")


@dataclass(frozen=True)
class CodeRequest:
    """The wire's translation for one try."""

    dialect: Dialect
    asked: Request
    container: str | None
    has_output_schemas: bool
    notes: dict[str, None]

    @property
    def opening(self) -> Sequence[Message]:
        """The messages before the model's first reply, which pydantic-ai writes."""
        messages = self.asked.messages
        return messages[: next((at for at, one in enumerate(messages) if one.cause == "reply"), None)]

    def request(self, body: Json) -> Json:
        returns = {tool.name: tool.returns for tool in self.asked.tools}
        more = Additions([*self._turns()], returns, self.container, self.has_output_schemas)
        return self.dialect.write(body, more, self.notes)

    def _turns(self) -> Iterator[Turn]:
        calls: dict[str | None, Json] = {}
        words: list[str] = []
        for message in self.asked.messages[len(self.opening) :]:
            if message.cause == "reply":
                yield from words
                items, words = message.extras["items"], []
                parts = zip(map(self.dialect.part, items), items, strict=True)
                calls = {part.id: item for part, item in parts if isinstance(part, Called)}
                yield items
            elif message.call_id in calls:
                yield Answered(calls[message.call_id], message)
            else:
                words.append(encodable(message.content))  # They must follow all results.
        yield from words

    def response(self, body: Json) -> Json:
        return CodeReply(self.dialect, body).ordinary

    def read(self, ordinary: ModelResponse, body: Json, vendor: Vendor) -> Reply:
        """Our reply, from the response and what pydantic-ai made of its ordinary part."""
        # Several passes together may well write more than the limit on one.
        reply = read_reply(ordinary, body, vendor, self.asked, limit=None, history=())
        whole = CodeReply(self.dialect, body)
        ids = [call.id for call in reply.message.calls if call.name != VENDOR_CODE]
        if not whole.code.calls <= set(ids):
            # Under a new id it would run twice, and the code would never get its result.
            raise Outage("The vendor's code asked again for a call that had its result.", usage=reply.usage)
        container = mapping(body.get("container")).get("id") or self.container
        extras = {"items": whole.to_send_back(ids), "container": container}
        message = reply.message.model_copy(update={"extras": extras, "is_paused": whole.is_paused})
        found = {"code": whole.code, "passes": whole.passes, "used_feature": bool(whole.code.calls)}
        goes_on = whole.is_paused and reply.fault == "bad_reply" and is_silent(reply.message)
        mended = {"fault": None, "detail": None} if goes_on else {}
        return reply.model_copy(update={"message": message, **found, **mended})
