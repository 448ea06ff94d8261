"""Made-up runs on conversations that were drawn from made-up traffic. No model produced their figures."""

from dataclasses import replace

from codemode_harness.log.format import Recorded, RequestRecord, SimulatedUser, Traffic, UserTurn
from codemode_harness.models.prices import Price
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.records import Usage
from harness import logs

PRICE = Price(input=2, output=2, cached=0.2)
USER = SimulatedUser(model=ModelInfo(name="made-up/user"), price=Price(input=1, output=5))
TURNS = ("Return my order.", "It is 1042.")
TRAFFIC = {"conversations": 1000, "requests": 4000, "tokens": 4_000_000, "cost": 8.0, "model": "m"}
"""Conversations of 4 requests and 4,000 tokens each, at PRICE with no caching."""


def task(number, requests=4, calls=2, tokens=4000, **fields):
    recorded = Recorded(requests=requests, calls=calls, tokens=tokens)
    return logs.task(number, **{"turns": TURNS, "recorded": recorded} | fields)


def episode(label, task_id, tokens=4000, requests=4, calls=2, cached=0, decision="ok", **fields):
    each = tokens and tokens // requests
    usage = Usage(input_tokens=each - 10, output_tokens=10, cached_tokens=cached) if tokens else Usage()
    plain = {
        "requests": (RequestRecord(usage=usage, characters={"instructions": 9, "question": 3}),) * requests,
        "calls": (logs.gate_call(decision),) * calls,
        "turns": tuple(
            UserTurn(said=said, requests_before=at, reply="Done.") for at, said in enumerate(TURNS)
        ),
        "user_usage": (Usage(input_tokens=100, output_tokens=20),),
    }
    return logs.episode(label, task_id, **plain | fields)


def run(count=60, *, tasks=None, arms=None, traffic=(), spec=None, header=(), **episodes):
    """Unless changed, `tools` does just what production did, and `code` the same on half the tokens.

    A further keyword is an arm's label, with its episodes' fields, or a function from a task's place to them.
    """
    tasks = tasks or [task(number) for number in range(count)]
    episodes = {"tools": {}, "code": {"tokens": 2000}} | episodes
    arms = arms or [logs.arm(label, price=PRICE) for label in episodes]
    header = {"user": USER, "margin": 0.15} | dict(header)

    def fields(label, number):
        return episodes[label](number) if callable(episodes[label]) else episodes[label]

    made = [
        episode(arm.label, one.id, repeat=repeat, **fields(arm.label, number))
        for arm in arms
        for number, one in enumerate(tasks)
        for repeat in range(header.get("repeats", 1))
    ]
    whole = logs.log(made, tasks, arms, **header)
    suite = whole.header.suite.model_copy(
        update={
            "traffic": None if traffic is None else Traffic(**TRAFFIC | dict(traffic)),
            "spec": {"system": "You help customers."} if spec is None else spec,
        }
    )
    return replace(whole, header=whole.header.model_copy(update={"suite": suite}))
