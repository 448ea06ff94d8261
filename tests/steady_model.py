"""A served stand-in whose reply depends on the request alone, so that any two runs should agree."""

import re

from scripted_server import openai_reply

TOOLS = 'def double(number: int) -> int:\n    """Double it."""\n    return 2 * number\n'
TASKS = [{"id": f"t{n}", "question": f"What is twice #{n}?", "answer": 2 * n} for n in range(1, 9)]


def episode_of(body):
    """The task and the mode. None for a request of the preflight."""
    asked = [re.search(r"twice #(\d+)", message["content"] or "") for message in body["messages"]]
    number = next((found[1] for found in asked if found), None)
    return number and (f"t{number}", "tools" if "'double'" in str(body.get("tools")) else "code")


def reply(body):
    """It takes its answer from the result, and the tool list spoils every third."""
    if not (episode := episode_of(body)):
        return openai_reply("OK")
    number, mode, last = int(episode[0][1:]), episode[1], body["messages"][-1]["content"]
    tokens = (100 + number + len(body["messages"]), 10 + len(mode))
    if "twice" not in last:
        result = int(re.findall(r"\d+", last)[-1])
        return openai_reply(f"ANSWER: {result + (mode == 'tools' and number % 3 == 0)}", tokens=tokens)
    if mode == "tools":
        return openai_reply(calls=[("double", {"number": number})], tokens=tokens)
    if "tools" not in body:
        return openai_reply(f"```python\nprint(double({number}))\n```", tokens=tokens)
    return openai_reply(calls=[("run_python", {"code": f"print(double({number}))"})], tokens=tokens)


def figures(summary):
    """All of a summary but when, where and for how long it ran, and what it says of its troubles."""
    # Exposure counts the lost attempts too.
    left_out = ("seconds", "latency", "retries", "server", "exposure")
    modes = {
        label: {key: value for key, value in arm.items() if key not in left_out}
        for label, arm in summary["modes"].items()
    }
    comparisons = [
        one | {"deciding": one["deciding"] and one["deciding"] | {"seconds": None}}
        for one in summary["comparisons"]
    ]
    kept = summary.keys() - {"run", "started", "warnings", "unfair_seconds", "caveats", "further_caveats"}
    return {key: summary[key] for key in kept} | {
        "modes": modes,
        "comparisons": comparisons,
        # The outlook says which was the faster, and a command names the run's folder.
        "recommendation": summary["recommendation"] | {"outlook": None, "how": None},
    }
