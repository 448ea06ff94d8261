"""`harness estimate`."""

import json
from pathlib import Path
from typing import Annotated

import typer

from codemode_harness.cli.options import JsonFlag
from codemode_harness.features.estimate.report import document
from codemode_harness.features.estimate.tally import estimate_traces
from codemode_harness.report.document.terminal import print_document

_TRACES = typer.Argument(
    help="OpenAI or Anthropic messages as JSON Lines, Langfuse exports, or OpenTelemetry spans as JSON.",
    show_default=False,
)
_PRICE = typer.Option(
    metavar="[MODEL=]IN,OUT",
    help="Per million tokens: [MODEL=]INPUT,OUTPUT[,CACHED[,CACHE_WRITE]]. Default: the vendor's list price.",
)


def estimate(
    traces: Annotated[list[Path], _TRACES],
    price: Annotated[list[str] | None, _PRICE] = None,
    as_json: JsonFlag = False,
) -> None:
    found = estimate_traces(traces, price or ())
    if as_json:
        print(json.dumps(found.model_dump(), indent=2))
    else:
        print_document(document(found))
