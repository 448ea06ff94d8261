"""A reply that holds a vendor's code, split into an ordinary reply and what the code did."""

from functools import cached_property
from itertools import dropwhile, pairwise

from codemode_harness import prompts
from codemode_harness.models.hosted.programmatic.dialect import Called, Dialect, Json, Part, Said
from codemode_harness.models.protocol import VENDOR_CODE, CodeBlock, CodeOutput, VendorCode
from codemode_harness.models.replies import encodable, mapping


class CodeReply:
    """One response. It may end earlier code, hold code with its output, and begin code that calls tools."""

    def __init__(self, dialect: Dialect, body: Json) -> None:
        self._dialect, self._body = dialect, body
        given = body.get(dialect.items_key)
        self._items = [*map(mapping, given)] if isinstance(given, list) else []
        self._parts = parts = [*map(dialect.part, self._items)]
        self.calls = [part for part in parts if isinstance(part, Called)]
        self._from_code = frozenset(call.id for call in self.calls if call.is_from_code)
        self.is_paused = not self.calls and dialect.is_paused(body, parts)
        begun = {part.id: place for place, part in enumerate(parts) if isinstance(part, CodeBlock)}
        self._whole = begun.keys() & {part.block for part in parts if isinstance(part, CodeOutput)}
        self._cut_off = begun.keys() - self._whole if dialect.is_cut(body) and not self._from_code else set()
        self._last_whole = max((begun[block] for block in self._whole), default=0)

    @property
    def ordinary(self) -> Json:
        """The response without the code, or the words that led up to an output.

        Code that the output limit cut off becomes a call, to be answered with an error as any cut call is.
        """
        items = []
        for place, (item, part) in enumerate(zip(self._items, self._parts, strict=True)):
            if isinstance(part, CodeBlock) and part.id in self._cut_off:
                items.append(self._dialect.call_item(part.id, VENDOR_CODE, {"code": part.code}))
            elif isinstance(part, Called | None) or (isinstance(part, Said) and place >= self._last_whole):
                items.append(item)
        return self._dialect.ended(self._body) | {self._dialect.items_key: items}

    @cached_property
    def code(self) -> VendorCode:
        blocks, said = [], list[str]()
        for place, part in enumerate(self._parts):
            if isinstance(part, Said) and place < self._last_whole:
                said.append(encodable(part.text))
            elif isinstance(part, CodeBlock) and part.id not in self._cut_off:
                blocks.append(part.model_copy(update={"preface": "\n".join(said)}))
                said = []
        return VendorCode(
            blocks=tuple(blocks),
            outputs=tuple(part for part in self._parts if isinstance(part, CodeOutput)),
            calls=self._from_code,
            is_alone=bool(self._from_code or self.is_paused) and not any(map(_is_the_models, self._parts)),
        )

    @property
    def passes(self) -> int:
        """How often the input tokens hold the prompt."""
        if not self._dialect.counts_each_pass:
            return 1
        # Unless it paused, the model read even a last output, and chose to add nothing.
        parts = self._parts if self.is_paused else [*self._parts, None]
        return 1 + sum(
            isinstance(part, CodeOutput) and part.block in self._whole and not isinstance(then, CodeOutput)
            for part, then in pairwise(parts)
        )

    def to_send_back(self, call_ids: list[str]) -> list[Json]:
        """The items as they came, less what the vendor would refuse. The calls get these ids, in turn."""
        ids, kept = iter(call_ids), list[tuple[Json, Part]]()
        for item, part in zip(self._items, self._parts, strict=True):
            if isinstance(part, Called):
                kept.append((item | {self._dialect.call_id_key: next(ids, part.id)}, part))
            elif not (_is_blank(part) or (isinstance(part, CodeBlock) and part.id in self._cut_off)):
                kept.append((item, part))
        if self.is_paused:
            return [item for item, _ in kept]
        # Thinking is refused without what it led to.
        backwards = [item for item, _ in dropwhile(lambda one: one[1] is None, reversed(kept))]
        return backwards[::-1] or [self._dialect.text_item(prompts.SILENCE)]


def _is_blank(part: Part) -> bool:
    return isinstance(part, Said) and not part.text.strip()


def _is_the_models(part: Part) -> bool:
    is_the_codes = isinstance(part, CodeOutput) or (isinstance(part, Called) and part.is_from_code)
    return not (is_the_codes or _is_blank(part))
