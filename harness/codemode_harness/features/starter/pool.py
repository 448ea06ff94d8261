"""Holds the traces' conversations on disk, and gives them back in a random order."""

import pickle
import sqlite3
from collections.abc import Iterator
from hashlib import blake2b
from typing import NamedTuple

from codemode_harness.features.starter.replay import Candidate, main_prompt, opening
from codemode_harness.features.traces.conversation import Thread
from codemode_harness.models.replies import encodable

_TABLES = """
PRAGMA journal_mode = OFF;
CREATE TABLE prompts (digest TEXT PRIMARY KEY, size, text);
CREATE TABLE pool (digest, copy, id, rank, prompt, works, opening, candidate, UNIQUE (digest, copy));
"""
# Prompts that hold the time are all different. One of the usual length then keeps the tokens true.
_COMMONEST_PROMPT = """
WITH used AS (SELECT prompt, size FROM pool JOIN prompts ON prompts.digest = prompt WHERE works >= ?)
SELECT prompt FROM used GROUP BY prompt
ORDER BY count(*) DESC, abs(size - (SELECT avg(size) FROM used)), prompt LIMIT 1
"""
_COMMONEST_OPENING = "SELECT opening, count(*) FROM pool WHERE opening != '' GROUP BY 1 ORDER BY 2 DESC, 1"


class Drawn(NamedTuple):
    id: str
    candidate: Candidate
    prompt: str
    opening: str
    """Like `prompt`, a digest. Empty if no turns come before the first logged question."""


class Pool:
    """A private, temporary SQLite file, so that memory stays flat. Only its own pickles are loaded.

    A conversation's id and rank come from its content and the seed, and not from its place in the files.
    """

    def __init__(self, seed: int) -> None:
        self._seed = seed
        self._database = sqlite3.connect("")
        self._database.executescript(_TABLES)
        self._run = self._database.execute

    def close(self) -> None:
        self._database.close()

    def add(self, candidate: Candidate, thread: Thread) -> None:
        system = encodable(main_prompt(thread))
        prompt, examples = _digest(system), opening(thread)
        self._run("INSERT OR IGNORE INTO prompts VALUES (?, ?, ?)", (prompt, len(system), system))
        whole, flags = (
            candidate.whole,
            (candidate.began_earlier, candidate.is_unanswered, candidate.has_tools),
        )
        digest = _digest((prompt, whole.turns, whole.recorded, flags))[:10]
        (copies,) = self._run(
            "SELECT coalesce(max(copy), 0) FROM pool WHERE digest = ?", (digest,)
        ).fetchone()
        name = f"c-{digest}" + f"-{copies + 1}" * bool(copies)
        place = (digest, copies + 1, name, _digest((self._seed, name)))
        works = thread.lists_tools and not candidate.routes_with
        content = (prompt, works, _digest(examples) if examples else "", pickle.dumps(candidate))
        self._run("INSERT INTO pool VALUES (?, ?, ?, ?, ?, ?, ?, ?)", (*place, *content))

    def commonest_prompt(self, *, with_tools: bool) -> tuple[str, str]:
        """Its digest and its text. `with_tools` counts only agents that list tools and work with them."""
        (digest,) = self._run(_COMMONEST_PROMPT, (with_tools,)).fetchone()
        return digest, self._run("SELECT text FROM prompts WHERE digest = ?", (digest,)).fetchone()[0]

    def commonest_opening(self) -> tuple[str, int]:
        """Its digest, and how many conversations have it."""
        digest, count = self._run(f"{_COMMONEST_OPENING} LIMIT 1").fetchone() or ("", 0)
        return digest, count

    def shuffled(self) -> Iterator[Drawn]:
        for name, stored, *digests in self._run(
            "SELECT id, candidate, prompt, opening FROM pool ORDER BY rank"
        ):
            yield Drawn(name, pickle.loads(stored), *digests)


def _digest(value: object) -> str:
    return blake2b(ascii(value).encode(), digest_size=12).hexdigest()
