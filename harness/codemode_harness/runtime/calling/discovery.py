"""`find_tools`: search a long list, and load only what matches."""

import logging
import re
from collections.abc import Sequence
from dataclasses import dataclass, field

from codemode_harness import prompts
from codemode_harness.records import Search
from codemode_harness.runtime.gate.catalog import FIND_TOOLS
from codemode_harness.runtime.schema.alternatives import parameters_of
from codemode_tasks.tool import Tool

_MATCHES = 5

FINDER = Tool(
    name=FIND_TOOLS,
    description=prompts.FIND_TOOLS,
    parameters={"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
    returns={"type": "array", "items": {"type": "string"}},
)


class ToolIndex:
    """A BM25 index of each tool's name, description and parameters' names."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        import bm25s

        logging.getLogger("bm25s").setLevel(logging.WARNING)  # It sets itself to DEBUG on import.
        self._tools = {tool.name: tool for tool in tools}
        self._ranker = bm25s.BM25()
        texts = (f"{t.name} {t.name} {t.description} {' '.join(parameters_of(t.parameters))}" for t in tools)
        if tools:
            self._ranker.index([_terms(text) for text in texts], show_progress=False)

    def search(self, query: str) -> list[Tool]:
        """The best matches, after the tools that the query names. A query of names alone gets only those."""
        words = list(dict.fromkeys(re.findall(r"\w+", query[:2000])))
        named = [self._tools[word] for word in words if word in self._tools]
        terms = _terms(query[:2000])
        if len(named) == len(words) or not (self._tools and terms):
            return named[:_MATCHES]
        scores = self._ranker.get_scores(terms)
        scored = sorted(zip(scores, self._tools.values(), strict=True), key=lambda pair: -pair[0])
        return [*named, *(tool for score, tool in scored if score > 0 and tool.name not in words)][:_MATCHES]


def _terms(text: str) -> list[str]:
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text).casefold())
    return [word.removesuffix("s") or word for word in words]


@dataclass
class Discovery:
    """What one episode has found."""

    index: ToolIndex
    searches: list[Search]
    loaded: dict[str, Tool] = field(default_factory=dict)

    def find(self, query: str, reply: int) -> list[str]:
        found = {tool.name: tool for tool in self.index.search(query)}
        self.loaded |= found
        self.searches.append(Search(reply=reply, query=query[:2000], found=tuple(found)))
        return list(found)


def best_queries(names: Sequence[str]) -> list[list[str]]:
    """The queries of a plan, which asks for its tools by name: the least that discovery can cost."""
    return [list(names[start : start + _MATCHES]) for start in range(0, len(names), _MATCHES)]
