"""The run log: append-only JSON Lines, from which every report is computed."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import Field, TypeAdapter, ValidationError

from codemode_harness.calls import Attempt, Call
from codemode_harness.errors import UsageError
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.prices import Price
from codemode_harness.records import Message, Record, ToolDefinition, Usage
from codemode_harness.redaction import Redactor
from codemode_harness.settings import Limits, WriteRules
from codemode_sandbox import Status

FORMAT = 1
LOG_NAME = "log.jsonl"

Outcome = Literal[
    "correct", "wrong_answer", "wrong_state", "no_answer",
    "bad_reply", "step_limit", "context_overflow", "timeout",
]  # fmt: skip
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
Ending = Outcome | Literal["outage", "stopped"]
"""An outage, or the run's own stop, says nothing of the model: such an episode is logged and not counted."""


class ArmRecord(Record):
    label: str
    mode: str
    model: ModelInfo
    price: Price | None = None
    opening: tuple[Message, ...] = ()
    """The instructions and worked examples."""
    definitions: tuple[ToolDefinition, ...] = ()
    definition_tokens: int | None = None
    """Measured before the run, by one request with the definitions and one without."""
    readable: dict[str, list[str]] | None = None
    """The tables and columns that code could read past the gate."""


class TaskRecord(Record):
    id: str
    kind: str
    template: str
    question: str
    answer: Any
    tolerance: float | None = None
    ordered: bool = False
    state: Any = None
    call: dict[str, Any] | None = None
    """In the lab, the expected `tool` and `arguments`."""


class LabRecord(Record):
    experiment: str
    variants: dict[str, str]
    """What each arm is, in a phrase."""
    pairs: tuple[tuple[str, str], ...]
    """The arms that are tested against each other."""
    varied: tuple[str, ...] = ()
    """The arguments that take a fixed set of values."""


class ToolRecord(Record):
    name: str
    source_name: str
    allowed: bool
    writes: bool


class SuiteRecord(Record):
    name: str
    sha256: str
    spec: dict[str, Any] = {}
    tasks: tuple[TaskRecord, ...]
    tools: tuple[ToolRecord, ...] = ()


class SandboxRecord(Record):
    name: str
    layers: tuple[str, ...]


class Header(Record):
    type: Literal["header"] = "header"
    format: int = FORMAT
    started: str
    versions: dict[str, str] = {}
    settings: dict[str, Any] = {}
    seed: int = 0
    repeats: int = 1
    phrasings: int = 1
    margin: float | None = None
    """As a share: 0.05 is five points."""
    suite: SuiteRecord
    arms: tuple[ArmRecord, ...]
    sandbox: SandboxRecord | None = None
    limits: Limits = Limits()
    writes: WriteRules = WriteRules()
    forgiving: bool = False
    lab: LabRecord | None = None
    preflight: tuple[Usage, ...] = ()
    warnings: tuple[str, ...] = ()


class Request(Record):
    usage: Usage = Usage()
    seconds: float = 0
    truncated: bool = False
    characters: dict[str, int] = {}
    """The request's size by cause."""
    retold: bool = False
    """An outside agent rewrote the earlier replies, so their own counts don't measure their replay."""


class Search(Record):
    reply: int
    query: str
    found: tuple[str, ...]


class Block(Record):
    reply: int
    status: Status
    seconds: float
    """Without the time that its tool calls took."""


class Episode(Record):
    type: Literal["episode"] = "episode"
    arm: str
    task: str
    repeat: int = 0
    phrasing: int = 0
    outcome: Ending
    detail: str | None = None
    answer: str | None = None
    expected: Any = None
    state: Any = None
    expected_state: Any = None
    transcript: tuple[Message, ...] = ()
    requests: tuple[Request, ...] = ()
    retries: int = 0
    tool_restarts: int = 0
    """How often the tools' process was replaced, which loses what it held in memory."""
    calls: tuple[Call, ...] = ()
    blocks: tuple[Block, ...] = ()
    searches: tuple[Search, ...] = ()
    attempts: tuple[Attempt, ...] = ()
    seconds: float = 0
    model_seconds: float = 0
    tool_seconds: float = 0
    sandbox_seconds: float = 0


class Note(Record):
    """Something that the report must say, learned after the header was written."""

    type: Literal["note"] = "note"
    text: str


Line = Header | Episode | Note
_LINE: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])


@dataclass(frozen=True)
class Run:
    folder: Path
    header: Header
    episodes: tuple[Episode, ...]
    notes: tuple[str, ...] = ()


class LogWriter:
    def __init__(self, folder: Path, redactor: Redactor) -> None:
        self._path = folder / LOG_NAME
        self._redactor = redactor
        with self._path.open("a+b") as file:
            file.seek(0)
            file.truncate(file.read().rfind(b"\n") + 1)

    def write(self, line: Line) -> None:
        text = json.dumps(self._redactor.without_values(_plain(line.model_dump())), ensure_ascii=False)
        with self._path.open("ab") as file:
            # Half of a surrogate pair, which JSON lets a model or a tool send, has no UTF-8 form.
            file.write(text.encode(errors="replace") + b"\n")


def _plain(value: Any) -> Any:
    return json.loads(json.dumps(value, default=str), parse_constant=str)


def read_run(place: Path) -> Run:
    path = place / LOG_NAME if place.is_dir() else place
    try:
        *texts, tail = path.read_bytes().split(b"\n")
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}. Name a run's folder, under runs/.") from None
    notes = []
    if _is_json(tail):
        texts.append(tail)
    elif tail.strip():
        notes.append("The log's last line was half-written, and is ignored.")
    _require_known_format(texts[0] if texts else b"", path)
    lines = [_parse(text, path, number) for number, text in enumerate(texts, start=1) if text.strip()]
    header = next(line for line in lines if isinstance(line, Header))
    episodes = {(e.arm, e.task, e.repeat, e.phrasing): e for e in lines if isinstance(e, Episode)}
    notes += [line.text for line in lines if isinstance(line, Note)]
    return Run(path.parent, header, tuple(episodes.values()), tuple(notes))


def _is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _require_known_format(first: bytes, path: Path) -> None:
    header = json.loads(first) if _is_json(first) else None
    if not isinstance(header, dict) or header.get("type") != "header":
        raise UsageError(f"{path} doesn't start with a run's header. Name a folder that `compare` wrote.")
    if header.get("format") != FORMAT:
        raise UsageError(
            f"{path} has log format {header.get('format')}, and this version reads format {FORMAT}. "
            "Upgrade codemode-harness."
        )


def _parse(text: bytes, path: Path, number: int) -> Line:
    try:
        return _LINE.validate_python(json.loads(text))
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "it isn't JSON"
        raise UsageError(f"{path}, line {number} is damaged: {cause}. Restore it, or delete it.") from None
