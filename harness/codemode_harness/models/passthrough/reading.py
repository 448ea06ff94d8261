"""What is read from a request or a reply in an agent's own API, whichever that is."""

import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from codemode_harness.models.protocol import Reply
from codemode_harness.models.replies import encodable
from codemode_harness.records import Cause, Message, ToolCall, ToolDefinition, Usage

Json = dict[str, Any]
_TEXT_TYPES = ("text", "input_text", "output_text")
CAUSES: dict[str, Cause] = {"system": "instructions", "user": "question", "assistant": "reply"}


class NotCarried(Exception):
    """The request asks for something that the meter can't pass on, or the server won't take it."""


@dataclass(frozen=True)
class TextPlace:
    """Where a message's text stands in a request's body: a string, or a list of parts."""

    holder: Json
    key: str

    def put(self, text: str) -> None:
        """Replace the text. Other parts stay, and so does a cache mark on the last part of text."""
        parts = self.holder.get(self.key)
        if not (isinstance(parts, list) and parts):
            self.holder[self.key] = text
        elif texts := [part for part in parts if part.get("type") in _TEXT_TYPES]:
            texts[-1]["text"] = text
            parts[:] = [part for part in parts if part is texts[-1] or part.get("type") not in _TEXT_TYPES]


@dataclass
class Reading:
    """A request as the model reads it. What passes between a vendor's code and the tools is left out."""

    messages: list[Message] = field(default_factory=list)
    places: dict[int, TextPlace] = field(default_factory=dict)
    """Where each message that the agent wrote stands, by its index. Only those can be cut."""
    tools: list[ToolDefinition] = field(default_factory=list)
    deferred: list[ToolDefinition] = field(default_factory=list)
    """The tools that the model isn't shown until a search finds them."""
    stop: list[str] = field(default_factory=list)
    untranslatable: str | None = None
    """The first thing that only this API can say."""

    def add(self, role: str, holder: Json, key: str, *, skip: str = "", **fields: Any) -> None:
        """Add the message whose text is under this key, without any parts of the type `skip`."""
        self.places[len(self.messages)] = TextPlace(holder, key)
        parts = [part for part in parts_of(holder.get(key), key) if part.get("type") != skip]
        told = {"role": role, "cause": CAUSES.get(role, "result"), "content": self.text_of(parts)}
        self.messages.append(Message.model_validate(told | fields))

    def text_of(self, parts: Iterable[Json], between: str = "\n") -> str:
        """The parts' text, in which any other part stands as its type."""
        texts = []
        for part in parts:
            if (kind := part.get("type")) in (*_TEXT_TYPES, "refusal"):
                texts.append(str(part.get("text") or part.get("refusal") or ""))
            else:
                self.only_here(f"a message has a part of the type `{kind}`")
                texts.append(f"[{' '.join(map(str, filter(None, [kind, part.get('tool_name')])))}]")
        return encodable(between.join(texts))

    def add_tool(self, entry: Json, schema: str, *, is_function: bool) -> None:
        name = str(entry.get("name") or entry.get("type"))
        if not is_function:
            self.only_here(f"it offers a tool of the type `{entry.get('type')}`")
        if entry.get("allowed_callers") not in (None, ["direct"]):
            self.only_here(f"it lets the vendor's code call `{name}`")
        if is_deferred := entry.get("defer_loading"):
            self.only_here(f"it leaves `{name}` for a tool search to find")
        tool = ToolDefinition(
            name=name,
            description=entry.get("description") or "",
            parameters=entry.get(schema) or {"type": "object", "properties": {}},
        )
        (self.deferred if is_deferred else self.tools).append(tool)

    def only_here(self, reason: str) -> None:
        self.untranslatable = self.untranslatable or reason

    def only_as(self, settings: Mapping[str, Any], plain: Mapping[str, Sequence[Any]]) -> None:
        """Note any of these settings that has another value than those which ask for nothing."""
        for name, values in plain.items():
            if (value := settings.get(name)) is not None and value not in values:
                self.only_here(f"it sets `{name}` to {json.dumps(value)[:100]}")


@dataclass
class Output:
    """All that one reply holds, as it came or as an agent sends it back."""

    texts: list[str] = field(default_factory=list)
    thoughts: list[str] = field(default_factory=list)
    calls: list[ToolCall] = field(default_factory=list)
    """The model's calls to the agent's tools and to the vendor's. Those of the vendor's code are left out."""
    vendor_calls: list[ToolCall] = field(default_factory=list)
    results: list[Message] = field(default_factory=list)
    """What the vendor's tools returned, which the model read before it went on."""
    calls_of_code: list[str] = field(default_factory=list)
    """The ids of the calls that the vendor's code made."""
    passes: int = 1
    """How often the reply's input tokens hold the prompt."""

    def add_call(self, call_id: Any, name: Any, arguments: Any, *, at_vendor: bool = False) -> None:
        text = arguments if isinstance(arguments, str) else json.dumps(arguments or {}, ensure_ascii=False)
        call = ToolCall(id=str(call_id or ""), name=str(name or ""), arguments=encodable(text))
        self.calls.append(call)
        self.vendor_calls += [call] * at_vendor

    def add_result(
        self, call_id: Any, value: Any, *, is_error: bool = False, are_tools: bool = False
    ) -> None:
        """Add a result of the vendor's. If its call is in this reply too, that moves into the result."""
        text = value if isinstance(value, str) else json.dumps(_shown(value), ensure_ascii=False)
        defines = encodable(text) if are_tools else ""
        if call := next((one for one in self.calls if one.id == call_id), None):
            self.calls.remove(call)
            text = f"{call.name}({call.arguments})\n{text}"
        self.results.append(
            Message(
                role="tool",
                cause="result",
                content=encodable(text),
                call_id=str(call_id),
                defines=defines,
                is_error=is_error,
            )
        )

    @property
    def is_the_vendors_alone(self) -> bool:
        """Whether it holds the work of the vendor's tools, and no word or open call of the model's."""
        return bool(self.results or self.calls_of_code) and not (self.text.strip() or self.calls)

    @property
    def text(self) -> str:
        return encodable("".join(self.texts))

    @property
    def messages(self) -> list[Message]:
        reply = Message(role="assistant", cause="reply", content=self.text, calls=tuple(self.calls))
        return self.results if self.is_the_vendors_alone else [*self.results, reply]


class PassedReply(Reply):
    """A reply in the agent's own API."""

    body: Json
    """As the server sent it."""
    results: tuple[Message, ...] = ()
    vendor_calls: tuple[ToolCall, ...] = ()


class Dialect(Protocol):
    """The module of an API."""

    TITLE: str
    LIMIT: str
    """The name of its output limit."""
    THINKING: str
    """The name of its setting for thinking."""
    FIELDS: frozenset[str]
    """The agent's fields that are known to leave the figures whole. The report names any other."""
    COUNTED: frozenset[str]
    """The fields that a count of tokens takes."""
    COUNT_PATH: str

    def read_request(self, body: Json) -> Reading: ...

    def read_output(self, body: Json) -> Output: ...

    def usage(self, body: Json) -> Usage: ...

    def stop_reason(self, body: Json) -> str: ...

    def thinks(self, body: Json) -> bool: ...

    def with_context(self, body: Json, text: str) -> Json:
        """The request with this text before its instructions."""


def objects(value: Any, name: str) -> list[Json]:
    if value is not None and not (isinstance(value, list) and all(isinstance(one, dict) for one in value)):
        raise NotCarried(f"`{name}` isn't a list of objects")
    return value or []


def parts_of(content: Any, name: str) -> list[Json]:
    """A content's parts. A string stands for one part of text."""
    return [{"type": "text", "text": content}] if isinstance(content, str) else objects(content, name)


def _shown(value: Any) -> Any:
    """The value without what is encrypted, or what an SDK may add or reorder as it sends it back."""
    if isinstance(value, dict):
        kept = (name for name in sorted(value) if value[name] is not None and "encrypted" not in name)
        return {name: _shown(value[name]) for name in kept}
    return list(map(_shown, value)) if isinstance(value, list) else value
