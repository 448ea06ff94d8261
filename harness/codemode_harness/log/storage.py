"""Read a run's log, whole or a line at a time, and append to it."""

import gzip
import json
import os
import zlib
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, BinaryIO

from pydantic import Field, TypeAdapter, ValidationError

from codemode_harness.errors import RunError, UsageError
from codemode_harness.log.format import (
    FORMAT,
    Amendment,
    Episode,
    FurtherDraw,
    Header,
    Judgement,
    JudgeReply,
    Labelling,
    Line,
    Note,
    Resumption,
    WriteLine,
)
from codemode_harness.log.interventions import with_interventions
from codemode_harness.log.labels import EpisodeKey, ModelReview, with_judgement, with_label
from codemode_harness.log.migration import code_place_of, given_answer, reason_of
from codemode_harness.private_files import private
from codemode_harness.records import Message
from codemode_harness.words import counted
from codemode_tasks.redaction import Redactor

LOG_NAME = "log.jsonl"
COMPRESSED_NAME = "log.jsonl.gz"
_HALF_WRITTEN = "The log's last line was half-written, and is ignored."
_UNFINISHED = "Episodes that never ended had sent {} to your tools. The log's `write` lines say which."
_LINE: TypeAdapter[Line] = TypeAdapter(Annotated[Line, Field(discriminator="type")])


@dataclass(frozen=True)
class Run:
    """A run's log, with its amendments and judgements applied."""

    folder: Path
    header: Header
    episodes: tuple[Episode, ...]
    notes: tuple[str, ...] = ()
    replaced: tuple[Episode, ...] = ()
    """Episodes that were run again, since they or their pair were spoiled or cut."""
    resumptions: tuple[Resumption, ...] = ()
    judged: frozenset[EpisodeKey] = frozenset()
    """The keys of the episodes whose outcome is a person's."""
    model_review: ModelReview = field(default_factory=ModelReview)


def log_path(place: Path) -> Path:
    """The log at `place`, which is that file or its folder."""
    if not place.is_dir():
        return place
    is_compressed = (place / COMPRESSED_NAME).exists() and not (place / LOG_NAME).exists()
    return place / (COMPRESSED_NAME if is_compressed else LOG_NAME)


def has_header(folder: Path) -> bool:
    """Whether the run got as far as writing one whole line."""
    path = log_path(folder)
    if not path.is_file():
        return False
    first = next(_texts(path), b"")
    return first.endswith(b"\n") or _is_json(first)


def read_run(place: Path) -> Run:
    path = log_path(place)
    header, lines = read_lines(path)
    episodes: dict[EpisodeKey, Episode] = {}
    openings: dict[tuple[str, int], tuple[Message, ...]] = {}
    notes: list[Note] = []
    replaced, resumptions, review = [], [], ModelReview()
    judged: dict[EpisodeKey, bool] = {}
    unfinished: Counter[EpisodeKey | None] = Counter()
    """The writes of episodes that have no line yet. None stands for those that never will."""
    for line in lines:
        if isinstance(line, WriteLine):
            unfinished[line.key] += line.decision is None
        elif isinstance(line, Episode):
            del unfinished[line.key]
            if earlier := episodes.pop(line.key, None):
                replaced.append(earlier)
                judged.pop(line.key, None)
            review.forget(line.pair)
            episodes[line.key] = _sharing_its_opening(line, openings)
        elif isinstance(line, Note):
            notes.append(line)
        elif isinstance(line, Resumption):
            resumptions.append(line)
            unfinished = Counter({None: unfinished.total()})
            notes = [note for note in notes if not note.stop]
        elif isinstance(line, Amendment):
            header = line.applied_to(header)
        elif isinstance(line, Judgement) and line.key in episodes:
            episodes[line.key] = with_judgement(episodes[line.key], right=line.right)
            judged[line.key] = line.right
        elif isinstance(line, JudgeReply | Labelling | FurtherDraw):
            review.add(line)
    for key, label in review.check(judged).items():
        if key in episodes:
            episodes[key] = with_label(episodes[key], label)
    texts = tuple(note.text for note in notes)
    texts += (_UNFINISHED.format(counted(unfinished.total(), "write")),) if unfinished.total() else ()
    latest = tuple(episodes.values())
    return Run(
        path.parent, header, latest, texts, tuple(replaced), tuple(resumptions), frozenset(judged), review
    )


def _sharing_its_opening(episode: Episode, openings: dict[tuple[str, int], tuple[Message, ...]]) -> Episode:
    """The episode with its arm's one copy of the opening, which is most of a transcript's memory."""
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
    places = (arm.code_runs_in or code_place_of(arm.mode, arm.traits, header.sandbox) for arm in header.arms)
    arms = (arm.model_copy(update={"code_runs_in": at}) for arm, at in zip(header.arms, places, strict=True))
    header = header.model_copy(update={"arms": tuple(arms)})
    return header, (
        _migrated(_parse(text, path, number), header)
        if text.endswith(b"\n") or _is_json(text)
        else Note(text=_HALF_WRITTEN)
        for number, text in enumerate(texts, start=2)
        if not text.isspace()
    )


def _migrated(line: Line, header: Header) -> Line:
    if not isinstance(line, Episode) or "interventions" in line.model_fields_set:
        return line
    arm = next((arm for arm in header.arms if arm.label == line.arm), None)
    if "reason" not in line.model_fields_set:
        given = (given_answer(line.answer) or "") if arm and arm.traits.has_own_loop else None
        line = line.model_copy(update={"reason": reason_of(line.detail), "given": given})
    return with_interventions(
        line,
        sandbox=header.sandbox.name if header.sandbox else None,
        window=arm.model.context_window if arm else None,
        result_bytes=header.limits.result_bytes,
    )


def _texts(path: Path) -> Iterator[bytes]:
    try:
        with gzip.open(path) if path.suffix == ".gz" else path.open("rb", buffering=2**16) as file:
            yield from file
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UsageError(f"{path} is no whole gzip file ({error}). Restore it.") from None
    except OSError as error:
        raise UsageError(f"Can't read {path}: {error.strerror}. Name a run's folder, under runs/.") from None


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
    # pydantic's own parser is quicker, and refuses the deepest nesting.
    with suppress(ValidationError):
        return _LINE.validate_json(text)
    try:
        return _LINE.validate_python(json.loads(text))
    except ValueError as error:
        cause = error.errors()[0]["msg"] if isinstance(error, ValidationError) else "it isn't JSON"
        raise UsageError(f"{path}, line {number} is damaged: {cause}. Restore it, or delete it.") from None


class LogWriter:
    """Appends to a log, secrets hidden. A write that fails raises `RunError`, and leaves whole lines only."""

    def __init__(self, folder: Path, redactor: Redactor) -> None:
        self._path = folder / LOG_NAME
        self._redactor = redactor
        try:
            with open(self._path, "a+b", opener=private) as file:
                _end_on_a_whole_line(file)
        except OSError as error:
            raise write_failure(self._path, error) from None

    def write(self, line: Line) -> None:
        encoded = self._encode(line) + b"\n"
        try:
            with open(self._path, "ab", opener=private) as file:
                file.write(encoded)
                if isinstance(line, WriteLine):
                    file.flush()
                    os.fsync(file.fileno())
        except OSError as error:
            with suppress(OSError), self._path.open("r+b") as file:
                _end_on_a_whole_line(file)
            raise write_failure(self._path, error) from None

    def _encode(self, line: Line) -> bytes:
        with suppress(ValueError):
            encoded = line.__pydantic_serializer__.to_json(line, fallback=str)
            if not self._redactor.occurs_in(encoded):
                return encoded
        plain = json.loads(json.dumps(line.model_dump(), default=str), parse_constant=str)
        text = json.dumps(self._redactor.without_values(plain), ensure_ascii=False)
        # Half of a surrogate pair, which JSON lets a model or a tool send, has no UTF-8 form.
        return text.encode(errors="replace")


def write_failure(path: Path, error: OSError) -> RunError:
    return RunError(f"Can't write {path}: {error.strerror}. Make room, or move the run's folder.")


def _end_on_a_whole_line(file: BinaryIO) -> None:
    start, tail = file.seek(0, os.SEEK_END), b""
    while start and b"\n" not in tail:
        size = min(start, 2**16 + len(tail))
        start = file.seek(start - size)
        tail = file.read(size) + tail
    unended = tail.rpartition(b"\n")[2]
    end = file.seek(0, os.SEEK_END)
    if _is_json(unended):
        file.write(b"\n")
    elif unended:
        file.truncate(end - len(unended))
