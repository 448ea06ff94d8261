"""Loopback servers with Anthropic's and OpenAI's tool search, which keep the rules of the vendors' guides.

Each `search_refusals` holds the rules. A token is four characters of what the model would read.
"""

import json
from dataclasses import dataclass

from sdk_types import messages_misfits, responses_misfits
from vendor_server import Anthropic, Responses, Say, VendorServer

SEARCH_TOKENS = 400
"""What the vendor's own words on its search take."""


@dataclass
class Find(Say):
    """A reply that first searches for each of `queries`, which are names of tools."""

    queries: tuple = ()
    error: str | None = None
    is_paused: bool = False
    is_pending: bool = False
    """Its last search has no result until the next reply, as at Anthropic beside a call or at a pause."""


def tokens(value):
    return len(json.dumps(value)) // 4


def _bare(item):
    return {key: value for key, value in item.items() if key != "cache_control" and value is not None}


class _Searching:
    """What the two vendors share. `defers` and `explains` are off in a server that lacks the feature."""

    defers = explains = True

    def __init__(self):
        super().__init__()
        self.issued = {}
        """The search items of each reply, by the id of each item and call in it."""

    def refusals(self, body):
        yield from self.misfits(body)
        yield from super().refusals(body)
        yield from self.search_refusals(body)
        items = [*map(_bare, self.items(body))]
        for item in items:
            if any(one not in items for one in self.issued.get(item.get("id"), ())):
                yield "A search of an earlier reply is missing or changed."

    def loaded(self, body):
        """The names of the tools that the model can call."""
        listed = [one["name"] for one in body.get("tools", ()) if self.is_listed(one)]
        return listed + [name for item in self.items(body) for name in self.found_by(item)]

    def is_listed(self, tool):
        return "tool_search" not in tool.get("type", "") and not (self.defers and tool.get("defer_loading"))

    def deferred(self, body, names):
        return [one for one in body["tools"] if one.get("defer_loading") and one["name"] in names]

    def read(self, body, found=()):
        """The tokens of one pass over the prompt, with these tools newly loaded."""
        tools = body.get("tools", ())
        shown = [one for one in tools if one.get("name") in {*self.loaded(body), *found}]
        has_search = self.explains and any("tool_search" in one.get("type", "") for one in tools)
        said = [one for one in self.items(body) if one.get("type") != "tool_search_output"]
        return SEARCH_TOKENS * has_search + tokens(
            [body.get("system"), body.get("instructions"), said, shown]
        )

    def remember(self, searches, whole):
        self.issued |= {one["id"]: [*map(_bare, searches)] for one in whole if "id" in one and searches}


class AnthropicSearch(_Searching, Anthropic):
    def misfits(self, body):
        return messages_misfits(body)

    def items(self, body):
        return [block for message in body["messages"] for block in message["content"]]

    def found_by(self, block):
        is_result = block["type"] == "tool_search_tool_result"
        return [one["tool_name"] for one in block["content"].get("tool_references", ())] if is_result else []

    def results(self, body):
        blocks = (block for block in self.items(body) if block["type"] == "tool_result")
        return [block["content"][0]["text"] for block in blocks]

    def pending(self, body):
        answered = {block.get("tool_use_id") for block in self.items(body)}
        return [
            one for one in self.items(body) if one["type"] == "server_tool_use" and one["id"] not in answered
        ]

    def search_refusals(self, body):
        tools, items = body.get("tools", ()), self.items(body)
        if tools and all(tool.get("defer_loading") for tool in tools):
            yield "All tools have defer_loading set. At least one tool must be non-deferred."
        if any(tool.get("defer_loading") and "cache_control" in tool for tool in tools):
            yield "Tools with defer_loading cannot use prompt caching."
        for name in {name for block in items for name in self.found_by(block)} - {
            one["name"] for one in tools
        }:
            yield f"Tool reference '{name}' has no corresponding tool definition"
        last = body["messages"][-1]
        if last["role"] == "user" and self.pending(body) and last["content"][-1]["type"] != "tool_result":
            yield "A server_tool_use was found without a corresponding tool_search_tool_result block."
        if last["role"] == "assistant" and items[-1]["type"] not in (
            "server_tool_use",
            "tool_search_tool_result",
        ):
            yield "This model does not support assistant message prefill."

    def _result(self, body, use, error=None):
        names = [one["name"] for one in self.deferred(body, use["input"]["query"].split())]
        references = [{"type": "tool_reference", "tool_name": name} for name in names]
        found = {"type": "tool_search_tool_search_result", "tool_references": references}
        content = {"type": "tool_search_tool_result_error", "error_code": error} if error else found
        return {"type": "tool_search_tool_result", "tool_use_id": use["id"], "content": content}

    def reply(self, say, body):
        find = say if isinstance(say, Find) else Find()
        reply, late = super().reply(say, body), [self._result(body, use) for use in self.pending(body)]
        thinking, *said = reply["content"]
        said = [one | {"id": f"toolu_{next(self.numbers)}"} if "id" in one else one for one in said]
        searches = []
        for query in find.queries:
            use = {"type": "server_tool_use", "name": "tool_search_tool_bm25", "input": {"query": query}}
            use["id"] = f"srvtoolu_{next(self.numbers)}"
            searches += [use, self._result(body, use, find.error)]
        searches = searches[: -1 if find.is_pending else None]
        self.remember(late + searches, searches + said)
        found = [name for block in late for name in self.found_by(block)]
        # Anthropic reads the prompt again after each search, and its count is the sum.
        passes = [self.read(body, found)]
        for result in searches[1 : None if said else -1 : 2]:
            passes.append(self.read(body, found := found + self.found_by(result)))
        return reply | {
            "content": [*late, thinking, *searches, *said],
            "stop_reason": "pause_turn" if find.is_paused else reply["stop_reason"],
            "usage": {"input_tokens": sum(passes), "output_tokens": 20 * len(passes)},
        }


class ResponsesSearch(_Searching, Responses):
    def misfits(self, body):
        return responses_misfits(body)

    def items(self, body):
        return body["input"]

    def found_by(self, item):
        return [one["name"] for one in item["tools"]] if item.get("type") == "tool_search_output" else []

    def read(self, body, found=()):
        return super().read(body, found) + self.unhidden(body)

    def unhidden(self, body):
        """The tokens of what OpenAI shows of deferred tools."""
        tools = [one for one in body.get("tools", ()) if one.get("defer_loading") and self.explains]
        return tokens("".join(one["name"] + one["description"] for one in tools))

    def results(self, body):
        return [item["output"] for item in body["input"] if item.get("type") == "function_call_output"]

    def search_refusals(self, body):
        tools = body.get("tools", ())
        deferred = {tool["name"] for tool in tools if tool.get("defer_loading")}
        if deferred and not any(tool["type"] == "tool_search" for tool in tools):
            yield "Invalid Value: 'tools.defer_loading'. Deferred tools require tools.tool_search."
        for call in (item for item in body["input"] if item.get("type") == "function_call"):
            if call["name"] in deferred and call.get("namespace") != call["name"]:
                yield f"Missing namespace for function_call '{call['name']}'."

    def reply(self, say, body):
        reply, searches = super().reply(say, body), []
        thinking, *said = reply["output"]
        for query in say.queries if isinstance(say, Find) else ():
            number, alike = (
                next(self.numbers),
                {"execution": "server", "status": "completed", "call_id": None},
            )
            found = self.deferred(body, query.split())
            searches += [
                alike
                | {"type": "tool_search_call", "id": f"tsc_{number}", "arguments": {"paths": query.split()}},
                alike | {"type": "tool_search_output", "id": f"tso_{number}", "tools": found},
            ]
        said = [one | {"status": "completed"} for one in said]
        for call in said:
            if "name" in call and self.defers and self.deferred(body, [call["name"]]):
                call["namespace"] = call["name"]
        self.remember(searches, searches + said)
        sent = self.read(body, [name for item in searches for name in self.found_by(item)])
        usage = {"input_tokens": sent, "output_tokens": 20, "total_tokens": sent + 20}
        return reply | {"output": [thinking, *searches, *said], "usage": usage}


class SearchServer(VendorServer):
    """Its script is given the server's dialect and the request's body."""

    def __init__(self, vendor, script, edit=lambda reply: reply, **lacks):
        super().__init__(vendor, lambda body: script(self.dialect, body), edit)
        self.dialect = {"anthropic": AnthropicSearch, "openai-responses": ResponsesSearch}[vendor]()
        vars(self.dialect).update(lacks)
        self.answered = []
        """Each body that was taken, with the answer to it."""

    def answer(self, request):
        self.answered.append((request.body, answer := super().answer(request)))
        return answer
