"""What changed between two runs: their setup, and each arm's accuracy and cost on the tasks they share."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from operator import attrgetter
from typing import Any, Literal

from codemode_harness.errors import RunError, UsageError
from codemode_harness.log.format import ArmRecord, Header, TaskRecord
from codemode_harness.log.migration import with_own_toolset_unnamed
from codemode_harness.log.storage import Run
from codemode_harness.records import SandboxRecord
from codemode_harness.results import billing, stats
from codemode_harness.results.exposure import wording as exposure
from codemode_harness.results.exposure.counts import exposure_of
from codemode_harness.results.overview.bills import bills_of
from codemode_harness.results.pairs import Match, Pair, planned_pairs, whole_pairs
from codemode_harness.results.pairwise import PairedComparison, family
from codemode_harness.results.summary import Amount, Interval, Pricing, Ratio
from codemode_harness.results.traffic.fidelity import check_fidelity, why_no_verdict
from codemode_harness.results.wording import NO_VERDICT, listed
from codemode_harness.words import counted
from codemode_tasks.flows import LABELS

_BEFORE, _AFTER = "before", "after"
Finding = Literal["regression", "improvement", "no change shown"]
Identity = tuple[str, int]
_MOST_LOST = 0.1
"""The share of its pairs that a run may lose to outages and still vouch for anything."""
_SHOWN_LINES = 6
_CONTEXT = 40


@dataclass(frozen=True)
class CostChange:
    in_money: bool
    bill: Ratio
    """The cost after over that before, failures included. It assumes nothing, so it can fail the check."""
    before: Amount | None
    after: Amount | None
    """The bills for 1,000 of the shared tasks, on the terms of `pricing`."""
    pricing: Pricing | None
    ratio: float | None
    """The change in that bill, on the pairs whose usage is known in both runs."""

    @property
    def is_the_bill(self) -> bool:
        """Whether `bill` is on the terms of the two amounts."""
        return self.in_money and not (self.pricing and self.pricing.assumes)

    @property
    def unit(self) -> str:
        return "money" if self.in_money else "tokens"

    def rise_beyond(self, allowed: float) -> float | None:
        """The bill's rise as a share, if it is more than is allowed."""
        total = self.bill.of_totals
        return total - 1 if total and round(total, 9) > 1 + allowed else None


@dataclass(frozen=True)
class Change:
    arm: str
    scripted: bool
    pairs: int
    right_before: int
    right_after: int
    interval: Interval
    p_value: float
    """The p after Holm's correction over the arms."""
    verdict: Finding
    cost: CostChange
    broke: tuple[str, ...]
    fixed: tuple[str, ...]


@dataclass(frozen=True)
class Diff:
    matches: tuple[Match, ...]
    tasks: int
    templates: int
    changes: tuple[Change, ...]
    exposure: tuple[str, ...]
    """Each count of exposure that differs. None is tested, so none fails the check."""
    notes: tuple[str, ...]
    broken: tuple[str, ...]
    """Why a run is too incomplete to show that nothing got worse."""

    @property
    def regressed(self) -> list[str]:
        return [change.arm for change in self.changes if change.verdict == "regression"]


def diff_runs(before: Run, after: Run, arm_noun: str = "mode") -> Diff:
    matches = _match_arms(before, after, arm_noun)
    old, new = _by_identity(before), _by_identity(after)
    shared = [(old[key], new[key]) for key in new if key in old]
    unkeyed = {pair.task.id for _, pair in shared if pair.task.is_unkeyed}
    # A review judges only where a run's own arms disagree, which is no fair sample of its answers.
    shared = [(a, b) for a, b in shared if not b.task.is_unkeyed]
    if unkeyed and not shared:
        raise UsageError(
            "The runs' tasks have no answer key, so a regression can't be told. Give them answers or, to "
            "compare two models or agents, name both in one `harness compare` and review that."
        )
    broken = (*_why_broken(before, "first"), *_why_broken(after, "second"))
    if not shared and broken:
        raise RunError(f"The runs finished no task in common. {' '.join(broken)}")
    if not shared:
        raise UsageError(
            "The runs finished no task in common: a task is the same only if its question, turns, `user` "
            "and expected answer are. Run both with the same suite, --tasks and --seed."
        )
    _require_the_same_user(before.header, after.header, [pair.task for _, pair in shared])
    compared = family(_before_and_after(match, shared) for match in matches)
    changes = tuple(_change(now.label, one) for (_, now), one in zip(matches, compared, strict=True))
    templates = len(compared[0].gaps)
    notes = _notes(before, after, matches)
    if unkeyed:
        notes.append(f"Left out, for lack of an answer key: {counted(len(unkeyed), 'task')}.")
    if charged := [
        change.arm for change, one in zip(changes, compared, strict=True) if one.uncounted(_AFTER)
    ]:
        notes.append(f"The cost of {listed(charged)} leaves out what is charged beside tokens.")
    if not all(change.scripted for change in changes):
        clean_sweep = stats.difference_p([(size, -size) for size, _ in compared[0].gaps])
        if clean_sweep * len(matches) > stats.ALPHA:
            notes.append(
                f"With only {counted(templates, 'template')}, even the loss of every task might not show."
            )
    tasks = len({b.task.id for _, b in shared})
    exposed = tuple(line for match in matches for line in _exposure_changes(before, after, match, shared))
    return Diff(tuple(matches), tasks, templates, changes, exposed, tuple(notes), broken)


def _require_the_same_user(before: Header, after: Header, tasks: Sequence[TaskRecord]) -> None:
    """Refuse conversations that had different users, since a change could be the user's."""
    if not any(task.is_conversation for task in tasks):
        return
    was, now = (
        f"{one.user.model.name} as their user" if one.user else "their `turns` as written"
        for one in (before, after)
    )
    if was != now:
        raise UsageError(
            f"The first run's conversations had {was}, and the second's {now}, so a change may not be the "
            "agent's. Give both runs the same --user-model, or neither."
        )


def _why_broken(run: Run, name: str) -> Iterator[str]:
    planned, (pairs, lost) = len(run.header.planned_pairs), whole_pairs(run)
    if lost > _MOST_LOST * planned:
        yield f"The {name} run is broken: it lost {lost:,} of {counted(planned, 'pair')} to outages."
    elif unfinished := planned - len(pairs) - lost:
        yield f"The {name} run is broken: it didn't finish {unfinished:,} of {counted(planned, 'pair')}."


def _match_arms(before: Run, after: Run, noun: str) -> list[Match]:
    """Match each arm with one of its mode and, if it can be, its model. Labels depend on the flags' order."""
    left, matched = list(before.header.arms), {}
    for alike in (attrgetter("mode", "model.name"), attrgetter("mode")):
        for now in after.header.arms:
            was = next((arm for arm in left if alike(arm) == alike(now)), None)
            if was and now.label not in matched:
                matched[now.label] = was
                left.remove(was)
    matches = [(matched[now.label], now) for now in after.header.arms if now.label in matched]
    if not matches:
        raise UsageError(f"The runs have no {noun} in common. Run both with the same --{noun}s.")
    if any(was.model.scripted != now.model.scripted for was, now in matches):
        raise UsageError("A script can't be set against a model. Give both runs `-m reference`, or neither.")
    return matches


def _identities(run: Run) -> dict[str, Identity]:
    """Map each task's id to what it asks and expects, since an id may shift or be used again."""
    seen: Counter[str] = Counter()
    found = {}
    for task in run.header.suite.tasks:
        asked = [task.question, task.turns[1:], task.user]
        content = json.dumps([*asked, task.answer, task.state, task.call, task.check], sort_keys=True)
        seen[content] += 1
        found[task.id] = content, seen[content]
    return found


def _by_identity(run: Run) -> dict[tuple[Identity, int, int], Pair]:
    identities = _identities(run)
    return {(identities[pair.task.id], pair.repeat, pair.phrasing): pair for pair in whole_pairs(run)[0]}


def _before_and_after(match: Match, shared: Sequence[tuple[Pair, Pair]]) -> PairedComparison:
    """Compare an arm's episodes in the two runs as if they were two arms of one."""
    was, now = match

    def paired(old: Pair, new: Pair) -> Pair:
        own = {_BEFORE: old.episodes[was.label], _AFTER: new.episodes[now.label]}
        renamed = {arm: one.model_copy(update={"arm": arm, "task": new.task.id}) for arm, one in own.items()}
        return replace(new, episodes=renamed)

    arms = was.model_copy(update={"label": _BEFORE}), now.model_copy(update={"label": _AFTER})
    return PairedComparison(arms, [paired(old, new) for old, new in shared])


def _change(arm: str, one: PairedComparison) -> Change:
    pairs = one.pairs
    by_task: Counter[str] = Counter()
    for pair in pairs:
        by_task[pair.task.id] += one.gap(pair)
    broke = tuple(task for task, gap in by_task.items() if gap < 0)
    fixed = tuple(task for task, gap in by_task.items() if gap > 0)
    scripted = one.arms[1].model.scripted
    verdict: Finding = "no change shown"
    if scripted and (broke or fixed):
        # A script leaves nothing to chance, so one lost task is real.
        verdict = "regression" if broke else "improvement"
    elif one.verdict in one.labels:
        verdict = "regression" if one.verdict == _BEFORE else "improvement"
    return Change(
        arm=arm,
        scripted=scripted,
        pairs=len(pairs),
        right_before=sum(pair.correct(_BEFORE) for pair in pairs),
        right_after=sum(pair.correct(_AFTER) for pair in pairs),
        interval=one.difference_ci,
        p_value=one.adjusted_p_value,
        verdict=verdict,
        cost=_cost_change(one),
        broke=broke,
        fixed=fixed,
    )


def _cost_change(one: PairedComparison) -> CostChange:
    was, now = (arm.price for arm in one.arms)
    if one.arms[0].model.name == one.arms[1].model.name:
        was = now = now or was  # A change in the model's price is no change in the agent.
    arms = [arm.model_copy(update={"price": price}) for arm, price in zip(one.arms, (was, now), strict=True)]
    bills = bills_of(arms, one.pairs)
    cost: billing.Measure = billing.known_tokens
    if was and now:
        cost = billing.by_arm({_BEFORE: billing.as_billed(was), _AFTER: billing.as_billed(now)})
    before, after = map(bills.amounts.get, (_BEFORE, _AFTER))
    ratio = one.bill.ratio(one.pairs, bills.tariff.cached).of_totals if before and after else None
    return CostChange(bool(was and now), one.bill.ratio(one.pairs, cost), before, after, bills.pricing, ratio)


def _exposure_changes(
    before: Run, after: Run, match: Match, shared: Sequence[tuple[Pair, Pair]]
) -> Iterator[str]:
    was, now = (
        exposure.comparable(exposure_of([pair.episodes[arm.label] for pair in pairs], arm, run.header))
        for run, arm, pairs in zip((before, after), match, zip(*shared, strict=True), strict=True)
    )
    for name, said in now.items():
        if was.get(name, said) != said:
            yield f"{match[1].label}, {name}: {was[name]} → {said}"


def _notes(before: Run, after: Run, matches: Sequence[Match]) -> list[str]:
    """Say which tasks, arms and episodes couldn't be paired."""
    notes = []
    for side, (name, run, other) in enumerate((("first", before, after), ("second", after, before))):
        header, others = run.header, set(_identities(other).values())
        if alone := [task for task, identity in _identities(run).items() if identity not in others]:
            some = ", ".join(alone[:5]) + ", ..." * (len(alone) > 5)
            notes.append(
                f"Left out: {counted(len(alone), 'task')} of the {name} run whose question, turns, `user` or "
                f"expected answer the other doesn't have ({some})."
            )
        if unmatched := [arm.label for arm in header.arms if all(arm is not one[side] for one in matches)]:
            notes.append(f"Left out: {', '.join(unmatched)}, which only the {name} run has.")
        if missing := len(header.planned_pairs) - len(whole_pairs(run)[0]):
            notes.append(f"The {name} run is incomplete: it lacks {counted(missing, 'pair')} of episodes.")
        if why := why_no_verdict(header, check_fidelity(header, planned_pairs(run))):
            notes.append(f"What the {name} run shows may not hold in production, since {NO_VERDICT[why]}.")
    if (before.header.repeats, before.header.phrasings) != (after.header.repeats, after.header.phrasings):
        notes.append("Only the repeats and phrasings that both runs have are paired.")
    return notes


def differences(before: Header, after: Header, matches: Sequence[Match]) -> list[str]:
    """What the logs show to have changed in the setup, a line each."""
    found = [*_changed(_facts(before), _facts(after))]
    if before.suite.sha256 != after.suite.sha256:
        found.append("the suite's hash: its file, tasks, data or tool files changed")
    if before.agents_sha256 != after.agents_sha256:
        found.append("an agent's command or scripts changed")
    for was, now in matches:
        found += _changed(
            *({"the model's": arm.model.model_dump(exclude={"name", "notes"})} for arm in (was, now))
        )
        found += (f"{now.label}, {line}" for line in _changed(_runtime(was), _runtime(now)))
        found += (f"{now.label}, {line}" for line in _changed(_definitions(was), _definitions(now)))
        found += (f"{now.label}, {line}" for line in _prompt_changes(was, now))
    return list(dict.fromkeys(found))


def _facts(header: Header) -> dict[str, Any]:
    tools = {f"{one.name} of {one.toolset}" if one.toolset else one.name: one for one in header.suite.tools}
    return {
        **{
            f"--{name.replace('_', '-')}": value
            for name, value in with_own_toolset_unnamed(header.settings).items()
            if name not in ("out", "suite")
        },
        "suite": header.settings.get("suite"),
        "limit on": header.limits.model_dump(),
        "writes": header.writes.model_dump(),
        "allowed tool": {name: tool.allowed for name, tool in tools.items()},
        "flows": {
            "policy": header.flow_policy,
            **{
                label: sorted(name for name, tool in tools.items() if getattr(tool, label)) or None
                for label in LABELS
            },
            "safe": (header.suite.spec.get("flows") or {}).get("safe", {}),
        },
        "version of": header.versions,
    }


def _runtime(arm: ArmRecord) -> dict[str, Any]:
    """Where the arm's code ran, and the product that it stands for."""
    place, product = arm.code_runs_in, arm.product
    return {
        "sandbox": place.model_dump() if isinstance(place, SandboxRecord) else {},
        "place of its code": "a sandbox" if isinstance(place, SandboxRecord) else place,
        "product": product and product.name,
        "product's version": product and product.version,
    }


def _definitions(arm: ArmRecord) -> dict[str, Any]:
    return {f"tool {tool.name}": tool.model_dump(exclude={"name"}) for tool in arm.definitions}


def _changed(before: Mapping[str, Any], after: Mapping[str, Any]) -> Iterator[str]:
    for name in {**before, **after}:
        was, now = before.get(name), after.get(name)
        if isinstance(was, dict) and isinstance(now, dict):
            yield from (f"{name} {line}" for line in _changed(was, now))
        elif was != now:
            yield f"{name}: {' → '.join(_excerpts(was, now))}"


def _excerpts(*values: Any) -> list[str]:
    """The values as text. Of long ones, only the part where they first differ."""
    texts = ["unset" if value is None else json.dumps(value, ensure_ascii=False) for value in values]
    same = next((place for place, pair in enumerate(zip(*texts, strict=False)) if len(set(pair)) > 1), 0)
    start = max(0, same - _CONTEXT)
    end = start + 3 * _CONTEXT
    return ["…" * (start > 0) + text[start:end] + "…" * (len(text) > end) for text in texts]


def _prompt_changes(was: ArmRecord, now: ArmRecord) -> list[str]:
    old, new = (
        [
            line
            for message in arm.opening
            for line in (
                *message.content.splitlines(),
                *(f"{call.name} {call.arguments}" for call in message.calls),
            )
        ]
        for arm in (was, now)
    )
    lines = [line for line in list(difflib.unified_diff(old, new, n=0))[2:] if not line.startswith("@@")]
    shown = [f"prompt: {line[0]} {line[1:].strip()}" for line in lines[:_SHOWN_LINES]]
    return shown + [f"prompt: and {len(lines) - len(shown)} more changed lines"] * (len(lines) > len(shown))
