"""The run log: append-only JSON Lines, from which every report is computed."""

import gzip
import json
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from codemode_harness.calls import Attempt, Call
from codemode_harness.errors import UsageError
from codemode_harness.models.protocol import ModelInfo
from codemode_harness.prices import Price
from codemode_harness.records import Message, Record, ToolDefinition, Usage
from codemode_harness.settings import Limits, WriteRules
from codemode_sandbox import Status

FORMAT = 1
LOG_NAME = "log.jsonl"
COMPRESSED_NAME = "log.jsonl.gz"
HALF_WRITTEN = "The log's last line was half-written, and is ignored."

Outcome = Literal[
    "correct", "wrong_answer", "wrong_state", "no_answer",
    "bad_reply", "step_limit", "context_overflow", "timeout",
]  # fmt: skip
OUTCOMES: tuple[Outcome, ...] = get_args(Outcome)
Ending = Outcome | Literal["outage", "stopped"]
"""An outage, or the run's own stop, says nothing of the model: such an episode is logged and not counted."""


class _Logged(Record):
    # JSON has no NaN, and null would hide that a model or a tool sent one.
    model_config = ConfigDict(ser_json_inf_nan="strings")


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


class Header(_Logged):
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
    prompts_sha256: str | None = None
    """Covers the tasks, the tools' definitions and the prompts in every phrasing."""
    preflight: tuple[Usage, ...] = ()
    preflight_cost: float = 0
    preflight_retries: int = 0
    warnings: tuple[str, ...] = ()


class Resumption(_Logged):
    """`harness resume` took the run up here."""

    type: Literal["resume"] = "resume"
    started: str
    versions: dict[str, str] = {}
    settings: dict[str, Any] = {}
    preflight: tuple[Usage, ...] = ()
    preflight_cost: float = 0
    preflight_retries: int = 0


class Request(Record):
    usage: Usage = Usage()
    seconds: float = 0
    truncated: bool = False
    characters: dict[str, int] = {}
    """The request's size by cause."""
    reused: bool = False
    """In the lab, another arm had sent this very request. Its reply was used again, and not paid for."""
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


class Episode(_Logged):
    type: Literal["episode"] = "episode"
    arm: str
    task: str
    repeat: int = 0
    phrasing: int = 0
    server: str | None = None
    """The `--base-url` that served it, without credentials."""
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

    @property
    def key(self) -> tuple[str, str, int, int]:
        return self.arm, self.task, self.repeat, self.phrasing


class Note(_Logged):
    """Something that the report must say, learned after the header was written."""

    type: Literal["note"] = "note"
    text: str
    stop: bool = False
    """It says why the run stopped, and holds until the run is resumed."""


Line = Header | Resumption | Episode | Note
_LINE: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])


@dataclass(frozen=True)
class Run:
    folder: Path
    header: Header
    episodes: tuple[Episode, ...]
    notes: tuple[str, ...] = ()
    replaced: tuple[Episode, ...] = ()
    """Spoiled or cut episodes that were run again."""
    resumptions: tuple[Resumption, ...] = ()


def log_path(place: Path) -> Path:
    """`place` is a log, or a folder that holds one."""
    if not place.is_dir():
        return place
    is_compressed = (place / COMPRESSED_NAME).exists() and not (place / LOG_NAME).exists()
    return place / (COMPRESSED_NAME if is_compressed else LOG_NAME)


def has_header(folder: Path) -> bool:
    """False for a run that ended before it had written one whole line."""
    path = log_path(folder)
    if not path.is_file():
        return False
    first = next(_texts(path), b"")
    return first.endswith(b"\n") or is_json(first)


def read_run(place: Path) -> Run:
    path = log_path(place)
    header, lines = read_lines(path)
    episodes: dict[tuple[str, str, int, int], Episode] = {}
    openings: dict[tuple[str, int], tuple[Message, ...]] = {}
    notes: list[Note] = []
    replaced, resumptions = [], []
    for line in lines:
        if isinstance(line, Episode):
            if earlier := episodes.get(line.key):
                replaced.append(earlier)
            episodes[line.key] = _sharing_its_opening(line, openings)
        elif isinstance(line, Note):
            notes.append(line)
        elif isinstance(line, Resumption):
            resumptions.append(line)
            notes = [note for note in notes if not note.stop]
    texts = tuple(note.text for note in notes)
    return Run(path.parent, header, tuple(episodes.values()), texts, tuple(replaced), tuple(resumptions))


def _sharing_its_opening(episode: Episode, openings: dict[tuple[str, int], tuple[Message, ...]]) -> Episode:
    """The instructions and examples are most of a transcript, so one copy an arm is kept in memory."""
    transcript = episode.transcript
    size = next((place for place, said in enumerate(transcript) if said.cause == "question"), 0)
    shared = openings.setdefault((episode.arm, episode.phrasing), transcript[:size])
    if shared != transcript[:size]:
        return episode
    return episode.model_copy(update={"transcript": shared + transcript[size:]})


def read_lines(path: Path) -> tuple[Header, Iterator[Line]]:
    """The header, and the other lines one at a time."""
    texts = _texts(path)
    first = next(texts, b"")
    _require_known_format(first, path)
    header = _parse(first, path, 1)
    assert isinstance(header, Header)
    return header, (
        _parse(text, path, number) if text.endswith(b"\n") or is_json(text) else Note(text=HALF_WRITTEN)
        for number, text in enumerate(texts, start=2)
        if not text.isspace()
    )


def _texts(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb", buffering=2**16) as file:
            yield from file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is no whole gzip file ({error}). Restore it.") from None
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}. Name a run's folder, under runs/.") from None


def is_json(text: bytes) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


def _require_known_format(first: bytes, path: Path) -> None:
    header = json.loads(first) if is_json(first) else None
    if not isinstance(header, dict) or header.get("type") != "header":
        raise UsageError(f"{path} doesn't start with a run's header. Name a folder that `compare` wrote.")
    if header.get("format") != FORMAT:
        raise UsageError(
            f"{path} has log format {header.get('format')}, and this version reads format {FORMAT}. "
            "Upgrade codemode-harness."
        )


def _parse(text: bytes, path: Path, number: int) -> Line:
    # pydantic's own parser is quicker, and refuses the deepest nesting.
    with suppress(ValidationError):
        return _LINE.validate_json(text)
    try:
        return _LINE.validate_python(json.loads(text))
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "it isn't JSON"
        raise UsageError(f"{path}, line {number} is damaged: {cause}. Restore it, or delete it.") from None
