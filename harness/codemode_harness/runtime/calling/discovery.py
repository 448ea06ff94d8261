"""`find_tools`: search a long list, and load only what matches."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from codemode_harness import prompts
from codemode_harness.records import Search
from codemode_harness.runtime.gate.catalog import FIND_TOOLS
from codemode_harness.runtime.schema.alternatives import parameters_of
from codemode_tasks.tool import Tool

_MATCHES = 5
_K1, _B = 1.5, 0.75

FINDER = Tool(
    name=FIND_TOOLS,
    description=prompts.FIND_TOOLS,
    parameters={"type": "object", "properties": {"query": {"type": "string"}}, "required": ["query"]},
    returns={"type": "array", "items": {"type": "string"}},
)


class ToolIndex:
    """A BM25 index of each tool's name, description and parameters' names."""

    def __init__(self, tools: Sequence[Tool]) -> None:
        self._tools = {tool.name: tool for tool in tools}
        texts = (f"{t.name} {t.name} {t.description} {' '.join(parameters_of(t.parameters))}" for t in tools)
        self._weights = bm25_weights([_terms(text) for text in texts])

    def search(self, query: str) -> list[Tool]:
        """The best matches, after the tools that the query names. A query of names alone gets only those."""
        words = list(dict.fromkeys(re.findall(r"\w+", query[:2000])))
        named = [self._tools[word] for word in words if word in self._tools]
        terms = _terms(query[:2000])
        if len(named) == len(words) or not (self._tools and terms):
            return named[:_MATCHES]
        scores = (math.fsum(weights.get(term, 0) for term in terms) for weights in self._weights)
        scored = sorted(zip(scores, self._tools.values(), strict=True), key=lambda pair: -pair[0])
        return [*named, *(tool for score, tool in scored if score > 0 and tool.name not in words)][:_MATCHES]


def bm25_weights(texts: Sequence[Sequence[str]]) -> list[dict[str, float]]:
    """What each term of a query adds to each text's score, by Lucene's BM25.

    The libraries for it need numpy, which would nearly double an install that only serves.
    """
    holders = Counter(term for text in texts for term in set(text))
    rarity = {term: math.log(1 + (len(texts) - n + 0.5) / (n + 0.5)) for term, n in holders.items()}
    total, weights = sum(map(len, texts)) or 1, []
    for text in texts:
        damping = _K1 * (1 - _B + _B * len(text) * len(texts) / total)
        weights.append({term: rarity[term] * n / (n + damping) for term, n in Counter(text).items()})
    return weights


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
