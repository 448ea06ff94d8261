"""What a suite can take from traces: the agent's prompt, its tools' names, and its users' questions."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from hashlib import blake2b
from itertools import islice, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from codemode_harness.errors import UsageError
from codemode_harness.features.traces.conversation import Conversation, Gaps, Thread, Turn, decoded
from codemode_harness.features.traces.reading import read_conversations
from codemode_harness.models.replies import encodable
from codemode_harness.words import counted
from codemode_tasks.suites.templates import in_turn

_SAME_SHARE = 0.75
"""The share of their words that two forms have in common if they are one template."""

_SLOT = "_"
_VALUES = re.compile(
    r"""
    "[^"\n]{1,80}" | “[^”\n]{1,80}” | (?<!\w)'[^'\n]{1,80}'(?!\w)   # quoted
    | (?<![!-~])[!-~]*?(?:[0-9@]|://)[!-~]*                         # a number, an id or an address
    | (?<=[\w,;]\ )(?!I\b)[A-ZÀ-ÖØ-Þ]\w*                            # a name within a sentence
    """,
    re.VERBOSE,
)
_MOST_ARGUMENTS = 50

_LONGEST_QUESTION = 4000

_UNREAD = ("bad_record", "unread_rest", "other_record")
_FOLLOW_UP = "follow-ups, which need the turns before them"
_INNER = "questions to other agents within a conversation"
_UNRECORDED = "conversations whose question wasn't recorded"
_MEDIA = "questions with an image or a file"
_LONG = f"questions of over {_LONGEST_QUESTION:,} characters"
_NO_TOOLS = "conversations with no tools"
_REPEATED = "repeats of a question"


class TraceContent(NamedTuple):
    """What `init` takes from traces."""

    system: str
    tools: list[str]
    """The tools' names, the most often called first."""
    forms: dict[str, str]
    """Each distinct question, and its form."""
    notes: list[str]


class _Asked(NamedTuple):
    question: str
    form: str
    fault: str


class _Opening(NamedTuple):
    """How a conversation begins."""

    first: _Asked
    latest: _Asked
    """The question that the first logged request ends on. It is `first`, unless turns come before it."""
    before: bytes
    """A digest of those turns."""
    system: str
    has_tools: bool


def read_trace_content(paths: Sequence[Path]) -> TraceContent:
    gaps, reader = Gaps(), _Reader()
    for conversation in read_conversations(paths, gaps):
        reader.add(conversation)
    return reader.traced([gap.message for gap in gaps if gap.kind in _UNREAD])


class _Reader:
    def __init__(self) -> None:
        self._openings: list[_Opening] = []
        self._calls: Counter[str] = Counter()
        self._left_out: Counter[str] = Counter()
        self._prompts: dict[str, str] = {}

    def add(self, conversation: Conversation) -> None:
        thread = next((one for one in conversation if one.has_tools), conversation[0])
        self._left_out[_INNER] += len(conversation) - 1
        self._calls.update([*(call.name for call in thread.calls), *(run.name for run in thread.tool_runs)])
        for tools in {request.tools for request in thread.requests}:
            self._calls.update({tool.name: 0 for tool in tools})
        request, starts = thread.requests[0], _question_starts(thread.turns)
        logged = [start for start in starts if start < request.sent]
        if not (request.has_prompt and logged):
            self._left_out[_UNRECORDED] += 1
            return
        self._left_out[_FOLLOW_UP] += len(starts) - len(logged)
        first = latest = _asked(thread, logged[0])
        before = b""
        if len(logged) > 1:
            latest = _asked(thread, logged[-1])
            before = blake2b(ascii(thread.turns[: logged[-1]]).encode(), digest_size=12).digest()
        system = self._prompts.setdefault(request.system, request.system)  # One copy of each.
        self._openings.append(_Opening(first, latest, before, system, thread.has_tools))

    def traced(self, notes: list[str]) -> TraceContent:
        openings = [one for one in self._openings if one.has_tools] or self._openings
        self._left_out[_NO_TOOLS] += len(self._openings) - len(openings)
        shared = Counter(one.before for one in openings)
        forms: dict[str, str] = {}
        for one in openings:
            # Turns that open most conversations alike are the agent's worked examples, and no user's.
            has_examples = shared[one.before] > max(2, len(openings) / 2)
            self._left_out[_FOLLOW_UP] += bool(one.before) and not has_examples
            question, form, fault = one.latest if has_examples else one.first
            if fault or question in forms:
                self._left_out[fault or _REPEATED] += 1
            if not fault:
                forms[question] = min(form, forms.get(question, form))
        left_out = "; ".join(f"{what}: {count:,}" for what, count in self._left_out.items() if count)
        if not forms:
            raise UsageError(
                f"The traces hold no question that can be asked again ({left_out}). "
                "Record the messages' content, or write the questions yourself."
            )
        prompts = Counter(one.system for one in openings if one.system)
        system = min(prompts, key=lambda prompt: (-prompts[prompt], prompt), default="")
        notes += [f"Left out: {left_out}."] * bool(left_out)
        notes += _on_the_prompt(prompts[system], len(prompts), len(openings))
        tools = sorted(filter(None, self._calls), key=lambda name: (-self._calls[name], name))
        return TraceContent(encodable(system), list(map(encodable, tools)), forms, notes)


def _on_the_prompt(uses: int, prompts: int, conversations: int) -> Iterator[str]:
    if not prompts:
        yield "The traces hold no system prompt. If your agent has one, add it as `system`."
    elif uses < conversations:
        yield (
            f"`system` is the commonest of {counted(prompts, 'prompt')}, and {uses:,} of {conversations:,} "
            "conversations had it. Check that it suits the others' questions, and names no one user."
        )


def _question_starts(turns: Sequence[Turn]) -> list[int]:
    """Where each user's question begins. Text that comes with a tool's result is the agent's reminder."""
    roles = ["assistant", *(turn.role for turn in turns)]
    return [at for at, turn in enumerate(turns) if turn.role == "user" and roles[at] == "assistant"]


def _asked(thread: Thread, start: int) -> _Asked:
    said = list(takewhile(lambda turn: turn.role == "user", thread.turns[start:]))
    question = encodable("\n\n".join(turn.text.strip() for turn in said)).strip()
    if any(turn.has_media for turn in said):
        return _Asked("", "", _MEDIA)
    if not 0 < len(question) <= _LONGEST_QUESTION:
        return _Asked("", "", _LONG if question else _UNRECORDED)
    reply = thread.turns[start + len(said) :][:1]
    return _Asked(question, form_of(question, [call.arguments for one in reply for call in one.calls]), "")


def sampled_tasks(forms: Mapping[str, str], count: int, seed: int) -> list[dict[str, str]]:
    """One question of each template, then a second of each. A larger `count` only adds to the end."""

    def rank(text: str) -> str:
        return _digest(f"{seed}:{text}")

    by_form: dict[str, list[str]] = defaultdict(list)
    for question in sorted(forms, key=rank):
        by_form[forms[question]].append(question)
    templates: dict[frozenset[str], list[str]] = {}
    for form in sorted(by_form, key=rank):
        if len(templates) == count:
            break
        words = frozenset(form.split())
        alike = (other for other in templates if len(words & other) >= _SAME_SHARE * len(words | other))
        templates.setdefault(next(alike, words), []).extend(by_form[form])
    groups = [[_task(one, group[0]) for one in group[:count]] for group in templates.values()]
    return list(islice(in_turn(groups), count))


def _task(question: str, first_of_its_template: str) -> dict[str, str]:
    return {
        "id": f"q-{_digest(question)}",
        "template": f"like-{_digest(first_of_its_template)}",
        "question": question,
    }


def _digest(text: str) -> str:
    return blake2b(text.encode(), digest_size=5).hexdigest()


def form_of(question: str, arguments: Sequence[str]) -> str:
    """A question's words, with a slot for each value. What the agent passed to a tool is a value too."""
    passed: list[str] = []
    with suppress(RecursionError):
        passed += islice(_texts([decoded(one) for one in arguments]), _MOST_ARGUMENTS)
    form = f" {_words(_VALUES.sub(f' {_SLOT} ', question))} "
    for value in sorted(map(_words, passed), key=len, reverse=True):
        # A search may be given most of the question.
        if 1 < len(value) < len(question) / 2:
            form = form.replace(f" {value} ", f" {_SLOT} ")
    return re.sub(f"(?: {_SLOT}(?= ))+", f" {_SLOT}", form).strip()


def _words(text: str) -> str:
    return " ".join(re.findall(r"\w+", text.casefold()))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _texts(item)
