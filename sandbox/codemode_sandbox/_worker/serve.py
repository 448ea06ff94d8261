"""The worker's side of the wire: run blocks, stream their output, and pass their calls to the host."""

import _thread
import io
import json
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any

from codemode_sandbox import _wire
from codemode_sandbox._wire import CHUNK_CHARS, Message
from codemode_sandbox._worker.confine import limit_memory
from codemode_sandbox._worker.engine import Engine, EngineFactory
from codemode_sandbox._worker.host import Host

Decode = Callable[[bytearray], Any]


class Channel:
    def __init__(self, read_fd: int, write_fd: int, decode: Decode = json.loads) -> None:
        self._read_fd, self._write_fd, self._decode = read_fd, write_fd, decode
        self._lock = _thread.RLock()  # In a container, code may call from several threads.

    def send(self, message: Message) -> None:
        pending = memoryview(_wire.encode(message))
        with self._lock:
            while pending:
                pending = pending[os.write(self._write_fd, pending) :]

    def send_text(self, kind: str, text: str) -> None:
        for start in range(0, len(text), CHUNK_CHARS):
            self.send({"type": kind, "text": text[start : start + CHUNK_CHARS]})

    def receive(self) -> Message:
        try:
            (size,) = _wire.HEADER.unpack(self._read(_wire.HEADER.size))
            message: Message = self._decode(self._read(size))
        except MemoryError:  # Half a message is unread, so the code mustn't catch this and go on.
            os._exit(_wire.OUT_OF_MEMORY_EXIT)
        return message

    def ask(self, message: Message) -> Message:
        with self._lock:
            self.send(message)
            return self.receive()

    def _read(self, size: int) -> bytearray:
        data = bytearray()
        while len(data) < size:
            if not (chunk := os.read(self._read_fd, min(size - len(data), 2**18))):
                os._exit(0)
            data += chunk
        return data


class Output(io.TextIOBase):
    """Sends printed text at once, so that it survives a kill. Text past the limit goes in batches."""

    def __init__(self, channel: Channel, limit: int) -> None:
        self._channel, self._limit = channel, limit
        self._sent = 0
        self._pending = ""

    def write(self, text: str) -> int:
        self._pending += text
        if self._sent <= self._limit or len(self._pending) >= CHUNK_CHARS:
            self.flush()
        return len(text)

    def flush(self) -> None:
        text, self._pending = self._pending, ""
        self._channel.send_text("output", text)
        self._sent += len(text)

    def end_block(self) -> None:
        self.flush()
        self._sent = 0


def serve(
    read_fd: int,
    write_fd: int,
    make_engine: EngineFactory,
    confine: Callable[[], None] | None,
    decode: Decode = json.loads,
) -> None:
    channel = Channel(read_fd, write_fd, decode)
    start = channel.receive()
    names, awaited = tuple(start["names"]), frozenset(start["awaited"])
    engine = make_engine(Host(names, awaited, start["message_bytes"], channel.send, channel.ask))
    sys.stdout = sys.stderr = output = Output(channel, start["output_bytes"])
    warnings.simplefilter("ignore")
    try:
        limit_memory(start["memory_mb"])
        if confine:
            confine()
    except (OSError, ValueError) as error:
        channel.send({"type": "unconfined", "reason": f"{error}. Use the `monty` sandbox."})
        return
    channel.send({"type": "ready"})
    try:
        while True:
            run = channel.receive()
            for name, doc in run["docs"].items():
                engine.stubs[name].__doc__ = doc
            status, error_text = _run_block(engine, run["code"], channel)
            output.end_block()
            channel.send({"type": "done", "status": status, "error": error_text[:CHUNK_CHARS]})
    except MemoryError:
        os._exit(_wire.OUT_OF_MEMORY_EXIT)


def rehearse(make_engine: EngineFactory) -> None:
    """Run a worker's own code before forking, on a pipe that leads back here.

    CPython rewrites code and fills caches on first use, which would make each worker copy shared pages.
    """
    ends = os.pipe()
    channel = Channel(*ends)
    for _ in range(10):
        host = Host(("tool",), frozenset(), CHUNK_CHARS, channel.send, channel.ask)
        engine = make_engine(host)
        _run_block(engine, "found = [len(str(n)) for n in range(3)]\nfound[0] + 1", channel)
        channel.receive()
        output = Output(channel, CHUNK_CHARS)
        print("printed", end="", file=output)
        output.end_block()
        channel.receive()
    for end in ends:
        os.close(end)


def _run_block(engine: Engine, code: str, channel: Channel) -> tuple[str, str]:
    try:
        if (value := engine.execute(code)) is not None:
            channel.send_text("value", repr(value))
    except MemoryError:
        os._exit(_wire.OUT_OF_MEMORY_EXIT)
    except BaseException as error:
        if not (isinstance(error, SystemExit) and error.code in (None, 0)):
            return engine.explain(error)
    return "ok", ""
