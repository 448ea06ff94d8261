"""The findings and the token costs, for a terminal."""

from rich.console import Console
from rich.text import Text

from codemode_harness.lint.run import Lint
from codemode_harness.report.terminal import print_labelled, print_rows, text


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
    for finding in lint.findings:
        line = Text.assemble(
            text(f"{finding.tool}: ", "bold"), text(f"[{finding.rule}] ", "cyan"), text(finding.message)
        )
        out.print(line, soft_wrap=not out.is_terminal)
    ignored = f", and {len(lint.ignored)} ignored" if lint.ignored else ""
    verdict = f"{_counted(len(lint.findings), 'finding')} in {_counted(len(lint.tokens), 'tool')}{ignored}."
    hint = " To accept one, pass --ignore RULE:TOOL." if lint.findings else ""
    out.print(Text.assemble(text(verdict, "bold"), hint))


def _counted(number: int, noun: str) -> str:
    return f"{number or 'No'} {noun}{'' if number == 1 else 's'}"
