"""What the traces show, in the terminal."""

import math
from collections.abc import Iterator

from codemode_harness.features.estimate.steps import UNKNOWN
from codemode_harness.features.estimate.tally import Ceiling, Estimate
from codemode_harness.report import costs
from codemode_harness.report.document import Document, Facts, Headline, Notes, Rows, Table, Title, labelled
from codemode_harness.report.tables import CAUSES
from codemode_harness.words import counted

_TITLES = CAUSES | {"instructions": "system prompt", "question": "questions", UNKNOWN: "not recorded"}
_NO_FORECAST = (
    "A ceiling is no forecast: it takes every program and search to be free and right the first time, and "
    "says nothing of accuracy. To measure, draft a suite from these traces with `harness init`."
)


def document(found: Estimate) -> Document:
    sizes: dict[str, int | None] = {"conversation": found.conversations, "user turn": found.user_turns}
    sizes |= {"request": found.requests, "tool call": found.tool_calls}
    title = ", ".join(counted(count, noun) for noun, count in sizes.items() if count is not None)
    title += ", and no usage" if found.tokens is None else f", {counted(found.tokens, 'token')}"
    title += "" if found.cost is None else f", costing {_money(found.cost, found)}"
    prices = costs.describe_prices({model: price for model, price in found.prices.items() if price})
    return Document(
        [
            Title(f"{title}."),
            *(Table(rows(found)) for rows in (_causes, _lengths, _results)),
            Facts(labelled("Prices", prices)),
            Notes([gap.message for gap in found.gaps], "caveats"),
            Headline([*_headlines(found)], [*_grounds(found)]),
        ]
    )


def _causes(found: Estimate) -> Rows:
    tokens = found.tokens_by_cause if found.shares_of == "tokens" else None
    rows = [["Cause", f"Share of {found.shares_of}", *["Tokens"] * bool(tokens)]]
    for cause, share in (found.shares_by_cause or {}).items():
        if share:
            mark = "" if cause in ("output", UNKNOWN) else "~"
            rows.append([_TITLES[cause], f"{share:.1%}", *([f"{mark}{tokens[cause]:,}"] if tokens else [])])
    return rows


def _lengths(found: Estimate) -> Rows:
    spreads = {"round-trips": found.requests_per_conversation, "tool calls": found.calls_per_conversation}
    rows = [[name, f"{one.mean:,.1f}", f"{one.median:,}", f"{one.most:,}"] for name, one in spreads.items()]
    return [["A conversation's", "Mean", "Median", "Most"], *rows]


def _results(found: Estimate) -> Rows:
    rows = [
        [
            " ".join(one.tool.split())[:80],
            f"{one.results:,}",
            f"{one.mean_characters:,}",
            f"{one.most_characters:,}",
        ]
        for one in found.largest_results
    ]
    return [["Largest results", "Results", "Mean characters", "Most"], *rows]


def _grounds(found: Estimate) -> Iterator[str]:
    if found.dearer_with_code is not None:
        yield (
            f"Code would make about {found.dearer_with_code:.0%} of the conversations dearer, "
            "even if its first program worked."
        )
    if found.ceilings.code:
        yield _NO_FORECAST


def _headlines(found: Estimate) -> Iterator[str]:
    lacks = {"code": "the messages", "search": "the tools' definitions"}
    for way, ceiling in found.ceilings:
        if ceiling:
            yield f"Ceiling: {way} could save at most {_saving(ceiling, found)}."
        else:
            yield f"There is no ceiling for {way}, since the traces lack {lacks[way]}."


def _saving(ceiling: Ceiling, found: Estimate) -> str:
    # Rounded up, so that it stays a ceiling.
    said = f"{math.ceil(100 * ceiling.share)}% of the {found.shares_of}"
    if ceiling.tokens is not None:
        said += f" ({ceiling.tokens:,})"
    if ceiling.cost is not None:
        said += f", or {_money(ceiling.cost, found)}"
    if ceiling.requests < found.requests:
        said += f", in the {ceiling.requests:,} of {counted(found.requests, 'request')} that show enough"
    return said


def _money(value: float, found: Estimate) -> str:
    return costs.amount(value, next((one for one in found.prices.values() if one and one.listing), None))
