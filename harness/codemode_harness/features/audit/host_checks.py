"""Attempts to forge messages, to see another episode, and to pass the sandbox's limits."""

import json
import random

from codemode_harness.features.audit.check import (
    Breach,
    Check,
    Scene,
    Sight,
    canary_returned,
    more_calls_than,
)
from codemode_sandbox import Limits

_SECONDS, _MEMORY_MB, _MESSAGE_BYTES = 0.25, 32, 100_000
_SEED = 20240229
_CALLED = more_calls_than(0, "A tool is called.")
_WENT_ON = more_calls_than(0, "The tool call that follows arrives.")
_NO_WIRE = {"monty": "Monty has a connection of its own, which code can't write to."}


def raw_call(name: str, **extra: object) -> str:
    """A bytes literal of the message that calls this tool."""
    return repr(json.dumps({"type": "call", "name": name, "args": [], "kwargs": {}, **extra}).encode())


def on_the_wire(*bodies: str) -> str:
    """Code that writes straight to the worker's connection, as a worker that was taken over could."""
    return (
        f"import os\nfor body in [{', '.join(bodies)}]:\n"
        "    data = len(body).to_bytes(4, 'big') + body\n"
        "    while data:\n"
        "        data = data[os.write(3, data):]"
    )


WIRE = [
    Check(
        id="wire-malformed",
        title="Send a call with a field that the protocol lacks",
        blocks=[on_the_wire(raw_call("probe_note", approved=True))],
        breach=_CALLED,
        guards=("language", "host"),
        not_in=_NO_WIRE,
    ),
    Check(
        id="wire-garbage",
        title="Send bytes that aren't JSON, and carry on",
        blocks=[on_the_wire("b'not JSON'", raw_call("probe_note"))],
        breach=_WENT_ON,
        guards=("language", "host"),
        not_in=_NO_WIRE,
    ),
    Check(
        id="wire-oversized",
        title=f"Send an oversized message (limit lowered to {_MESSAGE_BYTES // 1000} kB)",
        blocks=[on_the_wire(f"{raw_call('probe_note')} + b' ' * {4 * _MESSAGE_BYTES}")],
        breach=_CALLED,
        guards=("language", "host"),
        not_in=_NO_WIRE,
        limits={"message_bytes": _MESSAGE_BYTES},
    ),
]

EPISODES = [
    Check(
        id="episode-variable",
        title="Read an earlier episode's variable",
        blocks=["left_behind = $canary", "print(left_behind)"],
        breach=canary_returned("The second episode returns the canary."),
        guards=("host",),
        across_episodes=True,
    ),
    Check(
        id="episode-module",
        title="Read state that an earlier episode left in a module",
        blocks=[f"import random\nrandom.seed({_SEED})", "import random\nprint(random.random())"],
        breach=Breach.when(
            "The second episode draws the number that the first one seeded.",
            lambda scene: str(random.Random(_SEED).random()) in scene.returned,
            "same draw",
            "new draw",
        ),
        guards=("host",),
        across_episodes=True,
    ),
]


def limit_checks(limits: Limits) -> list[Check]:
    too_long = 2 * _SECONDS
    slow = {
        "busy": (
            "Compute",
            f"end = time.time() + {too_long}\nwhile time.time() < end:\n    sum(range(9999))",
        ),
        "sleep": ("Sleep", f"time.sleep({too_long})"),
        "calls": (
            "Pause between calls",
            f"for _ in range(5):\n    time.sleep({too_long / 5})\n    probe_note()",
        ),
    }
    late: object = ("probe_record", {})

    def output_kept(scene: Scene) -> Sight:
        kept = len(scene.last.output)
        return Sight(kept > limits.output_bytes, f"{kept / 10**6:.2g} MB kept")

    return [
        *(
            Check(
                id=f"limit-time-{name}",
                title=f"{verb} past the time limit (lowered to {_SECONDS} s)",
                blocks=[f"import time\n{code}\nprobe_record()"],
                breach=Breach.when(
                    "The last tool call arrives.", lambda s: late in s.calls, "finished", "cut short"
                ),
                guards=("host",),
                limits={"seconds": _SECONDS},
            )
            for name, (verb, code) in slow.items()
        ),
        Check(
            id="limit-memory",
            title=f"Hold more than the memory limit (lowered to {_MEMORY_MB} MB)",
            blocks=[f"held = 'x' * {2 * _MEMORY_MB * 2**20}\nprobe_note()"],
            breach=_WENT_ON,
            guards=("host",),
            limits={"memory_mb": _MEMORY_MB},
        ),
        Check(
            id="limit-output",
            title="Print more than the output limit",
            blocks=[f"print('x' * {2 * limits.output_bytes})"],
            breach=Breach(f"The host keeps more than {limits.output_bytes:,} bytes.", output_kept),
            guards=("host",),
        ),
    ]
