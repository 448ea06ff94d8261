"""The findings and the token costs, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from codemode_harness.features.lint.run import Lint
from codemode_harness.report.document import Document, Headline, Notes, Span, Table, Title

_MANY = 4


def document(lint: Lint) -> Document:
    rows, notes = [["Tool", "Tokens in a tool list", "Tokens as a stub"]], list(lint.notes)
    if lint.tokenizer:
        costs = [*lint.tokens.items(), ("All together", lint.total_tokens)]
        rows += [[name, f"{cost.tool_list:,}", f"{cost.stub:,}"] for name, cost in costs]
        notes.insert(0, f"Counted with the tokenizer of {lint.tokenizer}. Together, stubs share their types.")
    findings = [
        (Span(f"{tools}: ", "strong"), Span(f"[{rule}] ", "tag"), message)
        for tools, rule, message in _grouped(lint)
    ]
    ignored = f", and {len(lint.ignored)} ignored" if lint.ignored else ""
    verdict = f"{_counted(len(lint.findings), 'finding')} in {_counted(len(lint.tokens), 'tool')}{ignored}."
    hint = Span(" To accept one, pass --ignore RULE:TOOL." if lint.findings else "", "soft")
    headline = Headline([(verdict, hint)], findings)
    return Document([Title(f"Suite {lint.suite}"), Table(rows), Notes(notes, "caveats"), headline])


def _grouped(lint: Lint) -> Iterator[tuple[str, str, str]]:
    """Each finding's tools, rule and message. What holds for many tools is said once."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for finding in lint.findings:
        alike[finding.rule, finding.message].append(finding.tool)
    for (rule, message), tools in alike.items():
        spared = [name for name in lint.tokens if name not in tools]
        if len(tools) < _MANY:
            yield from ((tool, rule, message) for tool in tools)
        elif len(spared) < len(tools):
            yield f"Every tool but {', '.join(spared)}".removesuffix(" but "), rule, message
        else:
            yield ", ".join(tools), rule, message


def _counted(number: int, noun: str) -> str:
    return f"{number or 'No'} {noun}{'' if number == 1 else 's'}"
