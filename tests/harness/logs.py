"""Made-up logs. No model produced their answers or their token counts."""

import json
from pathlib import Path

from codemode_harness.log.format import (
    ArmRecord,
    BlockRecord,
    Episode,
    Header,
    RequestRecord,
    SuiteRecord,
    TaskRecord,
    ToolRecord,
)
from codemode_harness.log.interventions import with_interventions
from codemode_harness.log.storage import LOG_NAME, Run
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.records import Message, ToolCall, Usage
from codemode_harness.report.content import Report
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.calls import Call

STUDY = Path(__file__).parents[1] / "promises/0.1.0/study/log.jsonl.gz"
"""A real model's run that 0.1.0 logged."""
OLD_STUDY = Path(__file__).parents[1] / "promises/0.2.0/study"
"""Its folders `granite` and `smollm2` are real models' runs that 0.2.0 logged."""
MARKUP = '</noscript></script><img src=x onerror="alert(1)"> [link](x) **bold** | [red] \x1b[2J \u202e $x$'
CODE = "total = lookup(key='a')\nprint(total)"


def arm(label, model="made-up/m", scripted=False, **fields):
    opening = (Message(role="system", cause="instructions", content=f"Instructions for {label}."),)
    info = ModelInfo(name=model, scripted=scripted)
    return ArmRecord(
        **{"label": label, "mode": label.split("#")[0], "model": info, "opening": opening} | fields
    )


def task(number, **fields):
    kind = ("sum", "join")[number % 2]
    plain = {"id": f"t{number}", "kind": kind, "template": f"t{number}", "answer": 7}
    return TaskRecord(**plain | {"question": f"Question {number}?"} | fields)


def gate_call(decision="ok", reply=1, tool="lookup"):
    return Call(reply=reply, tool=tool, arguments={"key": "a"}, decision=decision, result_bytes=1)


def episode(label, task_id, right=True, tokens=1000, answer=None, **fields):
    """Two requests, which share `tokens`: one that looks a value up, and one that answers."""
    answer, in_code = answer or ("7" if right else "8"), label.startswith("code")
    native = () if in_code else (ToolCall(id="c", name="lookup", arguments='{"key": "a"}'),)
    usage = Usage(input_tokens=tokens // 2 - 10, output_tokens=10) if tokens else Usage()
    plain = {
        "outcome": "correct" if right else "wrong_answer",
        "transcript": (
            *arm(label).opening,
            Message(role="user", cause="question", content=f"The question of {task_id}"),
            Message(
                role="assistant", cause="reply", content=f"```python\n{CODE}\n```" * in_code, calls=native
            ),
            Message(role="tool", cause="result", content=f"found {answer}"),
            Message(role="assistant", cause="reply", content=f"ANSWER: {answer}"),
        ),
        "requests": (RequestRecord(usage=usage, characters={"instructions": 9, "question": 3}),) * 2,
        "calls": (gate_call(),),
        "blocks": (BlockRecord(reply=1, status="ok", seconds=0.01),) * in_code,
        "seconds": 2,
        "model_seconds": 1.9,
        "tool_seconds": 0.1,
    }
    made = Episode(arm=label, task=task_id, answer=answer, **plain | fields)
    return with_interventions(made, sandbox=None, window=None)


def log(episodes, tasks, arms, **header):
    tools = tuple(ToolRecord(name=n, source_name=n, allowed=True, writes=False) for n in ("lookup", "spare"))
    suite = SuiteRecord(name=header.pop("name", "made-up"), sha256="0" * 64, tasks=tuple(tasks), tools=tools)
    header = {"settings": Settings(model=("made-up/m",)).model_dump(mode="json")} | header
    whole = Header(started="2026-01-02T03:04:05+00:00", suite=suite, arms=tuple(arms), **header)
    return Run(Path("made-up"), whole, tuple(episodes))


def run(results, tokens=None, arms=None, tasks=None, **header):
    """`results` gives each arm a 1 or a 0 a task, with a `/` between phrasings.

    `tokens` gives an arm an episode's tokens, or those of a right and of a wrong one.
    """
    episodes = []
    for label, marks in results.items():
        cost = (tokens or {}).get(label, 1000)
        if_right, if_wrong = cost if isinstance(cost, tuple) else (cost, cost)
        for phrasing, some in enumerate(marks.split("/")):
            tasks = tasks or [task(number) for number in range(len(some))]
            episodes += [
                episode(label, one.id, mark == "1", if_right if mark == "1" else if_wrong, phrasing=phrasing)
                for one, mark in zip(tasks, some, strict=False)
            ]
    return log(episodes, tasks, arms or map(arm, results), phrasings=phrasing + 1, **header)


def report(*arguments, **keywords):
    return Report.of(run(*arguments, **keywords))


def hostile():
    """Markup wherever a user, a model or a tool can put text."""
    tasks = [task(0, id=MARKUP, kind=MARKUP, question=MARKUP, answer=MARKUP), task(1)]
    episodes = [
        episode(
            label, one.id, False, answer=MARKUP, detail=MARKUP, calls=(gate_call("unknown_tool", 1, MARKUP),)
        )
        for label in ("tools", "code")
        for one in tasks
    ]
    return log(episodes, tasks, [arm("tools", MARKUP), arm("code", MARKUP)], name=MARKUP, warnings=(MARKUP,))


def save(made, folder):
    folder.mkdir(parents=True)
    lines = (line.model_dump_json() + "\n" for line in (made.header, *made.episodes))
    (folder / LOG_NAME).write_text("".join(lines), encoding="utf-8")
    return folder


def save_sweep(folder):
    """Code's tokens stay flat. The tool list's pass them at 100 rows, and it overflows at 10,000."""
    values = (10, 1000, 10_000)
    for value, tokens in zip(values, (1000, 4000, 8000), strict=True):
        made = run({"tools": "111111", "code": "111111"}, {"tools": tokens, "code": 2000})
        if value == values[-1]:
            full = [episode("tools", f"t{n}", outcome="context_overflow") for n in range(6)]
            made = Run(made.folder, made.header, (*full, *made.episodes[6:]))
        save(made, folder / f"rows-{value}")
    (folder / "sweep.json").write_text(json.dumps({"format": 1, "vary": "rows", "values": values}))
    return folder
