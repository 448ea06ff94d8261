"""Time `harness compare` on 1,000 and 10,000 episodes, and watch its memory. Linux only.

    python benchmarks/scale.py

The model is a script on a loopback port: one tool call, then the answer. It exits 1 if a target isn't met.
"""

import asyncio
import json
import os
import re
import socket
import sys
import tempfile
import time
from pathlib import Path

from aiohttp import web

TASKS, MODES, REQUESTS = 50, 2, 2
RUNS = ((1_000, 32), (10_000, 32), (10_000, 256))
MOST_TIME, MOST_GROWTH = 11, 1.1


def scripted(body):
    last = body["messages"][-1]["content"]
    if "Question:" not in last:
        return {"content": f"ANSWER: {''.join(re.findall(r'[0-9]+', last))}"}
    function = {"name": "sum_column", "arguments": '{"table": "orders", "column": "amount"}'}
    if body["tools"][0]["function"]["name"] == "run_python":
        function = {
            "name": "run_python",
            "arguments": "{\"code\": \"print(sum_column('orders', 'amount'))\"}",
        }
    return {"tool_calls": [{"id": "one", "type": "function", "function": function}]}


def megabytes(pid):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGESIZE") / 1e6


async def measure(folder, episodes, jobs):
    """Seconds for the episodes and for the whole command, and memory after a tenth of them and at the end."""
    times, memory, total = [], [], episodes * REQUESTS

    async def chat(request):
        body = await request.json()
        if any("Sum the amounts" in (message["content"] or "") for message in body["messages"]):
            times.append(time.perf_counter())
            if len(times) in (total // 10, total):
                memory.append(megabytes(process.pid))
        choice = {"message": {"role": "assistant", **scripted(body)}, "finish_reason": "stop"}
        usage = {"prompt_tokens": 1000, "completion_tokens": 20}
        return web.json_response({"choices": [choice], "usage": usage})

    app = web.Application()
    app.router.add_post("/v1/chat/completions", chat)
    await (server := web.AppRunner(app)).setup()
    listener = socket.create_server(("127.0.0.1", 0))
    await web.SockSite(server, listener, backlog=1024).start()
    flags = f"-m openai/scripted --base-url http://127.0.0.1:{listener.getsockname()[1]}/v1 --json"
    flags += f" --repeats {episodes // TASKS // MODES} -j {jobs}"
    started = time.perf_counter()
    process = await asyncio.create_subprocess_exec(
        *(Path(sys.executable).with_name("harness"), "compare", "suite.yaml", *flags.split()),
        cwd=folder,
        stdout=asyncio.subprocess.PIPE,
        stderr=asyncio.subprocess.PIPE,
    )
    output, errors = await process.communicate()
    whole = time.perf_counter() - started
    await server.cleanup()
    if process.returncode or sum(arm["correct"] for arm in json.loads(output)["modes"].values()) != episodes:
        sys.exit(f"Not every episode was right:\n{errors.decode()[-2000:]}")
    return times[-1] - times[0], whole, *memory


def main():
    tasks = [{"question": f"Sum the amounts ({n}).", "template": f"t{n}", "answer": 20} for n in range(TASKS)]
    rows = []
    print("episodes  at once  episodes, s  command, s  MB after a tenth  MB at the end")
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "orders.csv").write_text("id,amount\n1,4\n2,7\n3,9\n")
        Path(folder, "suite.yaml").write_text(
            json.dumps({"tables": {"orders": "orders.csv"}, "tasks": tasks})
        )
        for episodes, jobs in RUNS:
            rows.append(asyncio.run(measure(folder, episodes, jobs)))
            print(
                "{:8} {:8} {:12.1f} {:11.1f} {:17.0f} {:14.0f}".format(episodes, jobs, *rows[-1]), flush=True
            )
    small, large, _ = rows
    running, whole, growth = large[0] / small[0], large[1] / small[1], large[3] / large[2]
    print(f"Ten times the episodes: {running:.1f} times the time, or {whole:.1f} for the whole command.")
    print(f"Memory at the end is {growth:.2f} times that after a tenth.")
    sys.exit(max(running, whole) > MOST_TIME or growth > MOST_GROWTH)


if __name__ == "__main__":
    main()
