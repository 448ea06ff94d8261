"""One task's transcripts in a terminal."""

from collections.abc import Iterator, Sequence
from itertools import zip_longest

from rich.console import Console, Group, RenderableType
from rich.padding import Padding
from rich.syntax import Syntax
from rich.table import Table
from rich.text import Text

from codemode_harness.log.format import Episode
from codemode_harness.report import transcripts
from codemode_harness.report.document import Document, Title
from codemode_harness.report.document.terminal import print_document, text
from codemode_harness.report.transcripts import Attempt, Part
from codemode_harness.words import printable

_NARROWEST_COLUMN = 50
_MARKS = {"text": "", "call": "call", "made": "↳", "refused": "↳", "result": "→", "error": "→"}
_STYLES = {"call": "cyan", "made": "dim", "refused": "red", "error": "red"}


def print_attempts(attempts: Sequence[Attempt], arms: Sequence[str], out: Console) -> None:
    """Print a task's episodes, side by side where there is room, and otherwise one after another."""
    task = attempts[0].task
    facts = [("Task", f"{task.id} ({task.kind})"), ("Expected", attempts[0].expected)]
    print_document(Document([Title(task.question, facts)]), out)
    for attempt in attempts:
        if which := ", ".join(filter(None, [attempt.which, "" if attempt.counts else "not counted"])):
            out.print()
            out.rule(text(which))
        columns = [list(_episode(attempt.episodes[arm])) for arm in arms if arm in attempt.episodes]
        if out.is_terminal and out.width >= _NARROWEST_COLUMN * len(columns):
            grid = Table.grid(padding=(0, 3), expand=True)
            for _ in columns:
                grid.add_column(ratio=1)
            for row in zip_longest(*columns):
                grid.add_row(*row)
            out.print(grid)
        else:
            for column in columns:
                out.print(Group(*column))


def _episode(episode: Episode) -> Iterator[RenderableType]:
    colour = {"correct": "green", "unjudged": "yellow"}.get(episode.outcome, "red")
    title = Text.assemble("\n", text(episode.arm, "bold"), "  ", (episode.ending.replace("_", " "), colour))
    yield Group(title, *(text(f"{name}: {said}") for name, said in transcripts.endings(episode)))
    yield from turns(episode)


def turns(episode: Episode) -> Iterator[RenderableType]:
    for number, turn in enumerate(transcripts.turns(episode), start=1):
        heading = text(f"Turn {number}  {turn.description}", "dim")
        yield Group(heading, *(Padding.indent(_part(part), 2) for part in turn.parts))


def _part(part: Part) -> RenderableType:
    if part.kind == "code":
        return Syntax(printable(part.text), "python", theme="ansi_dark", word_wrap=True)
    note = f"({part.note})" if part.note else ""
    return text(" ".join(filter(None, [_MARKS[part.kind], part.text, note])), _STYLES.get(part.kind, ""))
