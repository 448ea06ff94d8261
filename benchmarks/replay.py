"""Does a suite that `init` drafts reproduce the conversations that it was drawn from?

It takes a chat log with a `{"model", "messages"}` on each line, drafts a suite from it, and runs `compare`
against a script that gives the recorded replies, over stand-in tools that give the recorded results. No model
is involved. It exits 1 unless `tools` comes within 5% of the log's calls and requests, and fails the check of
fidelity once the tasks are cut to their first turns.
"""

import argparse
import json
import keyword
import sys
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any

import yaml

from codemode_harness import compare
from codemode_harness.cli.init import init
from codemode_harness.results.summary import Fidelity, Summary

TOLERANCE = 0.05
Message = dict[str, Any]
Place = tuple[tuple[str, ...], int]
"""A point in a conversation: all that the user has said, and how many replies followed the last of it."""

_STAND_INS = """import json
from pathlib import Path
from typing import Any

_RESULTS = json.loads(Path(__file__).with_name("results.json").read_text())


def _recorded(tool, arguments):
    given = {name: value for name, value in arguments.items() if value is not None}
    return _RESULTS.get(json.dumps([tool, given], sort_keys=True), "")
"""
_STAND_IN = '''

def {tool}({parameters}) -> str:
    """A stand-in, which gives the recorded result."""
    return _recorded("{tool}", locals())
'''


def text_of(message: Message) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(part.get("text", "") for part in content)


def calls_of(message: Message) -> list[tuple[str, dict[str, Any]]]:
    functions = (call["function"] for call in message.get("tool_calls") or ())
    return [(one["name"], json.loads(one["arguments"] or "{}")) for one in functions]


def place_after(messages: Sequence[Message]) -> Place:
    said, replies = [], 0
    for message in messages:
        if message["role"] == "user":
            said, replies = [*said, text_of(message)], 0
        replies += message["role"] == "assistant"
    return tuple(" ".join(turn.split()) for turn in said), replies


def write_stand_ins(conversations: Sequence[Sequence[Message]], folder: Path) -> Path:
    """A file of tools with the recorded names and parameters."""
    parameters: dict[str, dict[str, None]] = defaultdict(dict)
    results = {}
    for messages in conversations:
        for at, message in enumerate(messages):
            answers = (text_of(one) for one in messages[at + 1 :] if one["role"] == "tool")
            for tool, arguments in calls_of(message):
                parameters[tool] |= dict.fromkeys(arguments)
                given = {name: value for name, value in arguments.items() if value is not None}
                results.setdefault(json.dumps([tool, given], sort_keys=True), next(answers, ""))
    for name in (name for tool, own in parameters.items() for name in (tool, *own)):
        if not name.isidentifier() or keyword.iskeyword(name):
            sys.exit(f"{name!r} can't be a name in Python, so no stand-in can be written for it.")
    functions = (
        _STAND_IN.format(tool=tool, parameters=", ".join(f"{name}: Any = None" for name in own))
        for tool, own in parameters.items()
    )
    (folder / "results.json").write_text(json.dumps(results))
    (folder / "tools.py").write_text(_STAND_INS + "".join(functions), encoding="utf-8")
    return folder / "tools.py"


def reply_to(request: dict[str, Any], replies: dict[Place, Message]) -> dict[str, Any]:
    """The recorded reply, with its calls as code if the request asks for code. Its usage is made up."""
    # A conversation that was recorded up to a tool's result still needs a last word.
    recorded = replies.get(place_after(request["messages"]), {"content": "Done."})
    calls = calls_of(recorded)
    if calls and any(tool["function"]["name"] == "run_python" for tool in request.get("tools", ())):
        calls = [("run_python", {"code": "\n".join(f"print({tool}(**{given!r}))" for tool, given in calls)})]
    entries = [
        {
            "id": f"call_{len(request['messages'])}_{number}",
            "type": "function",
            "function": {"name": tool, "arguments": json.dumps(arguments)},
        }
        for number, (tool, arguments) in enumerate(calls)
    ]
    message = {"role": "assistant", "content": text_of(recorded) or None, "tool_calls": entries or None}
    sent = json.dumps([request["messages"], request.get("tools")])
    return {
        "choices": [{"index": 0, "message": message, "finish_reason": "tool_calls" if calls else "stop"}],
        "usage": {"prompt_tokens": len(sent) // 4, "completion_tokens": len(json.dumps(message)) // 4},
    }


@contextmanager
def replaying(conversations: Sequence[Sequence[Message]]) -> Iterator[str]:
    """The address of a loopback server that gives the recorded replies."""
    replies: dict[Place, Message] = {}
    for messages in conversations:
        for at, message in enumerate(messages):
            if message["role"] == "assistant":
                replies.setdefault(place_after(messages[:at]), message)

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            request = json.loads(self.rfile.read(int(self.headers["content-length"])))
            if not self.path.endswith("/chat/completions"):
                self.send_error(404)
                return
            body = json.dumps(reply_to(request, replies)).encode()
            self.send_response(200)
            self.send_header("content-type", "application/json")
            self.send_header("content-length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def with_first_turns(suite: Path) -> Path:
    """A copy of the suite in which each task has only its first turn, and still its recorded size."""
    spec = yaml.safe_load(suite.read_text(encoding="utf-8"))
    for task in spec["tasks"]:
        task["question"] = task.pop("turns")[0] if "turns" in task else task["question"]
    copy = suite.with_name("first-turns.yaml")
    copy.write_text(yaml.safe_dump(spec), encoding="utf-8")
    return copy


def replay(traces: Path, conversations: Sequence[Sequence[Message]], folder: Path) -> tuple[Summary, Summary]:
    """The runs on whole conversations and on first turns."""
    with redirect_stdout(sys.stderr):
        init([traces, write_stand_ins(conversations, folder)], folder, tasks=len(conversations))
    with replaying(conversations) as url:

        def run(suite: Path) -> Summary:
            # The stand-ins change nothing, so their writes may run.
            out = folder / f"run-{suite.stem}"
            return compare(suite, model="openai/replay", base_url=url, writes="allow", out=out)

        return run(folder / "suite.yaml"), run(with_first_turns(folder / "suite.yaml"))


def show(name: str, found: Fidelity, requests: int, calls: int) -> float:
    """Print a row, and return how far its figures are from the log's."""
    made = {"requests": (found.requests.measured, requests), "calls": (found.calls.measured, calls)}
    cells = [f"{own:,.0f} ({own / logged:.1%})" for own, logged in made.values()]
    print(f"| {name} | {' | '.join(cells)} | {'passes' if found.passed else 'fails'} |")
    return max(abs(own / logged - 1) for own, logged in made.values())


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("traces", type=Path)
    parser.add_argument("--keep", type=Path, metavar="DIR", help="a new folder for the suite and the runs")
    given = parser.parse_args(arguments)
    try:
        lines = given.traces.read_text(encoding="utf-8").split("\n")
        conversations = [json.loads(line)["messages"] for line in lines if line.strip()]
        # The log is counted here too, so that a fault in the product's reader can't hide.
        replies = [one for messages in conversations for one in messages if one["role"] == "assistant"]
        requests, calls = len(replies), sum(len(calls_of(one)) for one in replies)
    except (OSError, ValueError, KeyError, TypeError) as error:
        parser.error(f"{given.traces} must hold a conversation's `messages` on each line: {error!r}")
    if not calls:
        parser.error(f"{given.traces} holds no call of a tool, so there is nothing to reproduce")
    if given.keep and given.keep.exists():
        parser.error(f"{given.keep} exists. Name a new folder")
    with tempfile.TemporaryDirectory() as scratch:
        folder = given.keep or Path(scratch)
        folder.mkdir(parents=True, exist_ok=True)
        whole, first = replay(given.traces, conversations, folder)
    if not (whole.complete and first.complete and whole.fidelity and first.fidelity):
        sys.exit(f"A run didn't finish. {' '.join([*whole.warnings, *first.warnings])}")
    print("| `tools`, scripted | Requests | Calls | Fidelity |\n|---|---:|---:|---|")
    print(f"| recorded, in {len(conversations):,} conversations | {requests:,} | {calls:,} | |")
    gap = show("whole conversations", whole.fidelity, requests, calls)
    show("first turns only", first.fidelity, requests, calls)
    print(f"\nWith first turns only: {first.recommendation.headline}", *first.recommendation.reasons)
    return int(gap > TOLERANCE or not whole.fidelity.passed or first.fidelity.passed)


if __name__ == "__main__":
    sys.exit(main())
