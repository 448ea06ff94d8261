"""The findings and the token costs, for a terminal."""

from collections import defaultdict
from collections.abc import Iterator

from rich.console import Console
from rich.text import Text

from codemode_harness.features.lint.run import Lint
from codemode_harness.report.terminal import print_labelled, print_rows, text

MANY = 4


def print_lint(lint: Lint, out: Console) -> None:
    out.print(text(f"Suite {lint.suite}", "bold"))
    notes = list(lint.notes)
    if lint.tokenizer:
        costs = [*lint.tokens.items(), ("All together", lint.total_tokens)]
        rows = [[name, f"{cost.tool_list:,}", f"{cost.stub:,}"] for name, cost in costs]
        print_rows(out, [["Tool", "Tokens in a tool list", "Tokens as a stub"], *rows])
        notes.insert(0, f"Counted with the tokenizer of {lint.tokenizer}. Together, stubs share their types.")
    out.print()
    print_labelled(out, [("Note", note) for note in notes], "yellow")
    out.print()
    for tools, rule, message in _grouped(lint):
        line = Text.assemble(text(f"{tools}: ", "bold"), text(f"[{rule}] ", "cyan"), text(message))
        out.print(line, soft_wrap=not out.is_terminal)
    ignored = f", and {len(lint.ignored)} ignored" if lint.ignored else ""
    verdict = f"{_counted(len(lint.findings), 'finding')} in {_counted(len(lint.tokens), 'tool')}{ignored}."
    hint = " To accept one, pass --ignore RULE:TOOL." if lint.findings else ""
    out.print(Text.assemble(text(verdict, "bold"), hint))


def _grouped(lint: Lint) -> Iterator[tuple[str, str, str]]:
    """What holds for many tools is said once."""
    alike: dict[tuple[str, str], list[str]] = defaultdict(list)
    for finding in lint.findings:
        alike[finding.rule, finding.message].append(finding.tool)
    for (rule, message), tools in alike.items():
        spared = [name for name in lint.tokens if name not in tools]
        if len(tools) < MANY:
            yield from ((tool, rule, message) for tool in tools)
        elif len(spared) < len(tools):
            yield f"Every tool but {', '.join(spared)}".removesuffix(" but "), rule, message
        else:
            yield ", ".join(tools), rule, message


def _counted(number: int, noun: str) -> str:
    return f"{number or 'No'} {noun}{'' if number == 1 else 's'}"
