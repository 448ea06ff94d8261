"""The replies that hold a task's expected value in a form that the scorer can't settle."""

from codemode_harness.log.format import Episode, TaskRecord
from codemode_harness.log.reading import Run
from codemode_harness.report.transcripts import expected
from codemode_harness.results.rescore import rescore
from codemode_harness.results.review_queue import lot
from codemode_harness.review.items import Item, Side
from codemode_tasks.scoring import given_answer, score
from codemode_tasks.suite import Task
from codemode_tasks.thinking import without_thinking


def open_replies(run: Run) -> list[Item]:
    """In a shuffled order, those judged since included. Equal replies to a task are one item.

    Those that only `report --rescore` finds open are among them, or nothing could settle that report.
    """
    tasks = {task.id: task for task in run.header.suite.tasks if task.answer is not None}
    found: dict[str, Item] = {}
    for logged, anew in zip(run.episodes, rescore(run).episodes, strict=True):
        episode = logged if logged.form_miss == "other_form" else anew
        if episode.task in tasks and (episode.form_miss == "other_form" or episode.key in run.judged):
            task = tasks[episode.task]
            shown = _shown(episode, task)
            name = "r-" + lot(run.header, task.id, shown)[:10]
            item = Item(name, task, Side(shown, "", episode), Side("", "", None), _key(task))
            found.setdefault(name, item).a.judged.append(episode)
    return [found[name] for name in sorted(found)]


def _shown(episode: Episode, task: TaskRecord) -> str:
    """What comes before `ANSWER:` may tell the arm, so it is shown only where the doubt lies in it."""
    reply = episode.reply or ""
    answer = given_answer(reply)
    is_enough = score(f"ANSWER: {answer}", Task(**task.model_dump())).form_miss == "other_form"
    return answer if is_enough else without_thinking(reply).strip()


def _key(task: TaskRecord) -> str:
    order = " (in this order)" if task.ordered else ""
    tolerance = "" if task.tolerance is None else f" (within {task.tolerance:g})"
    return (expected(task) or '""') + order + tolerance
