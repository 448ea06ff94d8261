"""Messages between host and worker: four bytes of length, then a JSON object.

Host to worker: `start`, `run`, then a `result` or `failure` for each call, or `stop` to end the block.
Worker to host: `ready` or `unconfined`, then for each block `output`, `value` and `call`, and one `done`.

An awaited call is sent as `begin`, which gets no reply. The worker then sends `wait`, and gets the `result`
or `failure` of any one such call, with its number, or `none_yet` after the seconds that it named. So the host
writes only when it is asked, and knows when the code is idle.
"""

import json
import struct
from typing import Any

Message = dict[str, Any]

HEADER = struct.Struct("!I")
CHUNK_CHARS = 8192
FRAME_SLACK_BYTES = 16 * CHUNK_CHARS
"""Room for a chunk of output however small `message_bytes` is. JSON spends up to 12 bytes a character."""
OUT_OF_MEMORY_EXIT = 77
LONGEST_WAIT_SECONDS = 3600.0
IMPORT_STATUSES: dict[str, Any] = {"refused_import": "refused", "missing_import": "error"}
"""How a worker says that a module isn't on offer, and the status that the block then has."""

_WORKER_MESSAGES: dict[str, dict[str, type]] = {
    "ready": {},
    "unconfined": {"reason": str},
    "output": {"text": str},
    "value": {"text": str},
    "call": {"name": str, "args": list, "kwargs": dict},
    "begin": {"number": int, "name": str, "args": list, "kwargs": dict},
    "wait": {"seconds": float},
    "done": {"status": str, "error": str},
}


class WireError(Exception):
    """The worker sent a message that breaks the protocol."""


def encode(message: Message) -> bytes:
    return frame(json.dumps(message, separators=(",", ":")))


def frame(json_text: str) -> bytes:
    body = json_text.encode()
    return HEADER.pack(len(body)) + body


def decode_from_worker(body: bytes) -> Message:
    try:
        message = json.loads(body.decode())
    except (ValueError, RecursionError):
        raise WireError("a message that isn't JSON") from None
    kind = message.get("type") if isinstance(message, dict) else None
    fields = _WORKER_MESSAGES.get(kind) if isinstance(kind, str) else None
    if fields is None:
        raise WireError("a message of no known type")
    if message.keys() != {"type", *fields} or any(type(message[key]) is not fields[key] for key in fields):
        raise WireError(f"a `{kind}` message with the wrong fields")
    if kind == "done" and message["status"] not in ("ok", "error", "refused", *IMPORT_STATUSES):
        raise WireError("a `done` message with an unknown status")
    if kind == "wait" and not 0 <= message["seconds"] <= LONGEST_WAIT_SECONDS:
        raise WireError("a `wait` message with a time out of range")
    if kind == "begin" and not 0 <= message["number"] < 2**63:
        raise WireError("a `begin` message with a number out of range")
    checked: Message = message
    return checked
