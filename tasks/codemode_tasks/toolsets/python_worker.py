"""The child process of `PythonToolset`: imports the user's files, lists their tools, and answers calls.

It and all that it imports may run in a user's environment: on Python 3.10, and with no package installed.
"""

import asyncio
import json
import os
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from typing import Any, BinaryIO

from codemode_tasks.errors import ResultUnpassed, SuiteError, ToolError
from codemode_tasks.toolsets.frameworks import Found
from codemode_tasks.toolsets.function_calls import READER, Awaiter, call, encoded, is_of_another_thread
from codemode_tasks.toolsets.limits import shortened
from codemode_tasks.toolsets.python_file import load_tools

_MOST_THREADS = 4096


def main(given: str) -> None:
    requests, replies = _take_pipes()
    setup, sending = json.loads(given), threading.Lock()

    def send(message: bytes) -> None:
        with sending:
            replies.write(message + b"\n")
            replies.flush()

    try:
        tools = load_tools(setup["files"], setup["hooks"], READER)
    except SuiteError as error:
        send(json.dumps({"error": str(error)}).encode())
        return
    send(json.dumps({"tools": [asdict(found.tool) for found in tools.values()]}).encode())
    # One loop for all calls, because an async client belongs to the loop that made it.
    loop = asyncio.new_event_loop()
    if not setup["overlaps"]:
        asyncio.set_event_loop(loop)
        for line in requests:
            send(_reply(json.loads(line), tools, loop.run_until_complete))
        return

    def answer(line: bytes) -> None:
        send(
            _reply(
                json.loads(line), tools, lambda work: asyncio.run_coroutine_threadsafe(work, loop).result()
            )
        )

    # Frameworks run their plain functions in the loop's own threads, of which it would have only a few.
    loop.set_default_executor(ThreadPoolExecutor(_MOST_THREADS))
    threading.Thread(target=loop.run_forever, daemon=True).start()
    threads = ThreadPoolExecutor(_MOST_THREADS)
    for line in requests:
        threads.submit(answer, line)


def _reply(request: dict[str, Any], tools: dict[str, Found], wait_for: Awaiter) -> bytes:
    """A request with no name only asks whether calls get through."""
    name = request.get("name")
    try:
        result = call(tools, name, request["arguments"], wait_for) if name else wait_for(asyncio.sleep(0))
        return b'{"id":%d,"result":%b}' % (request["id"], encoded(result))
    except ToolError as error:
        reply = {"error": shortened(str(error)), "ran": isinstance(error, ResultUnpassed)}
        in_a_thread = threading.current_thread() is not threading.main_thread()
        if in_a_thread and is_of_another_thread(error):
            # Every call would fail like this, and the model would get the blame.
            reply["unfit"] = (
                f"{name} uses a SQLite connection of another thread, and `parallel: true` runs calls in "
                "threads. Open a connection in each call, or write `parallel: isolated`."
            )
        return json.dumps({"id": request["id"], **reply}).encode()


def _take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """Keep stdin and stdout for the protocol. Tools then read an empty stdin, and print to stderr."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return pipes
