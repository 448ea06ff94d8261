"""Made-up runs whose replies are prose. A reply is right if it says "refunded"."""

from codemode_harness.log.format import UserTurn
from codemode_harness.records import Message
from harness import logs, unkeyed


def episode(label, task_id, reply, **fields):
    made = logs.episode(label, task_id, answer=reply, outcome="unjudged", **fields)
    last = Message(role="assistant", cause="reply", content=reply)
    return made.model_copy(update={"transcript": (*made.transcript[:-1], last)})


def conversation(label, task_id, *dialogue, **fields):
    """`dialogue` has what the user said and what the agent replied, turn by turn. Each takes one request."""
    turns = [UserTurn(said=said, reply=reply, requests_before=n) for n, (said, reply) in enumerate(dialogue)]
    return episode(label, task_id, dialogue[-1][1], turns=tuple(turns), **fields)


def run(marks, tokens=None, first=0, replies=None, **header):
    """`marks` gives each arm a 1 or a 0 a task. `replies` has others, by arm and task's number."""
    numbers = range(first, first + len(next(iter(marks.values()))))
    episodes = [
        episode(
            label,
            f"t{number}",
            (replies or {}).get((label, number))
            or f"{'So,' * place}Order {number} is {'refunded' if mark == '1' else 'lost'}.",
            tokens=(tokens or {}).get(label, 1000),
        )
        for place, (label, some) in enumerate(marks.items())
        for number, mark in zip(numbers, some, strict=True)
    ]
    return logs.log(episodes, [logs.task(n, answer=None) for n in numbers], map(logs.arm, marks), **header)


def is_right(steps):
    return "refunded" in (steps[-1]["agent"] or "")


def person(harness, folder, *flags, most=None):
    """Judge a sheet rightly, and return its rows."""
    status, sheet, errors = harness("review", folder, "--sheet", *flags)
    assert status == 0, errors
    if rows := unkeyed.ruled(sheet, lambda _, answer: "refunded" in answer)[:most]:
        status, _, errors = harness("review", folder, "--from", unkeyed.write(folder / "sheet.csv", rows))
        assert status == 0, errors
    return rows
