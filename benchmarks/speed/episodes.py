"""The rows that run whole episodes. The server measures them, so start-up is left out alike for all."""

import asyncio
import json
from statistics import mean

from children import ENVIRONMENT, command, cpu_seconds
from contenders import shop
from server import Script

REQUESTS = 4
WARM_UP, MEASURED = 20, 100
AT_ONCE, WAVES, REPLY_SECONDS = 32, 6, 0.2


def cpu_ms(script, peers_python):
    """From the start of one episode to the start of the hundredth after it, with replies at once."""
    marks = (WARM_UP + 1, WARM_UP + MEASURED + 1)
    _, (before, after) = asyncio.run(_play(script, peers_python, marks[1], 1, 0, marks))
    return 1000 * (after - before) / MEASURED


def episodes_a_second(script, peers_python):
    """From the mean start of the second 32 episodes to that of the last 32."""
    starts, _ = asyncio.run(_play(script, peers_python, WAVES * AT_ONCE, AT_ONCE, REPLY_SECONDS))
    return (WAVES - 2) * AT_ONCE / (mean(starts[-AT_ONCE:]) - mean(starts[AT_ONCE : 2 * AT_ONCE]))


async def _play(contender, peers_python, episodes, at_once, delay, marks=()):
    readings = []

    def on_start(number):
        if number in marks:
            readings.append(cpu_seconds(process.pid))

    script = Script(delay, on_start)
    start, arguments = command(contender, peers_python)
    async with await asyncio.start_server(script.serve, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        process = await asyncio.create_subprocess_exec(
            *(*start, url, str(episodes), str(at_once), *arguments),
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
            env=ENVIRONMENT,
        )
        output, errors = await process.communicate()
    if process.returncode:
        raise SystemExit(f"{contender} failed:\n{errors.decode()[-3000:]}")
    answers = [reply.removeprefix("ANSWER: ") for reply in json.loads(output.splitlines()[-1])]
    if answers != [str(shop.answer(case)) for case in range(episodes)]:
        script.faults.add("gave a wrong answer")
    if script.requests != dict.fromkeys(range(episodes), REQUESTS):
        script.faults.add(f"didn't make {REQUESTS} requests in every episode")
    if script.faults:
        raise SystemExit(f"{contender} {'; '.join(sorted(script.faults)[:3])}")
    return script.starts, readings
