"""The images and resources that tools send during a block, kept for a client that can show them."""

import json
from collections.abc import Sequence
from typing import Any

MOST_BLOCKS = 20
MOST_BYTES = 20_000_000
"""Code that takes a screenshot in a loop would otherwise flood the client."""


class Attachments:
    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.blocks: list[dict[str, Any]] = []
        """MCP's content blocks, each once."""
        self.left_out = self._bytes = 0

    def add(self, blocks: Sequence[dict[str, Any]], most_text_bytes: int) -> bool:
        """Whether all were kept. A resource's text is read by the model, so it has a result's limit."""
        left_out = self.left_out
        for block in blocks:
            if block in self.blocks:
                continue
            size = len(json.dumps(block))
            is_too_long = "text" in block.get("resource", ()) and size > most_text_bytes
            if is_too_long or len(self.blocks) >= MOST_BLOCKS or self._bytes + size > MOST_BYTES:
                self.left_out += 1
            else:
                self.blocks.append(block)
                self._bytes += size
        return self.left_out == left_out
