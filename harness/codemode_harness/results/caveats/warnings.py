"""The warnings that a run earned: whatever a reader must know before trusting its figures."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from codemode_harness.log.format import Episode, Header
from codemode_harness.log.interventions import KINDS
from codemode_harness.log.migration import lengthened_its_tool_list
from codemode_harness.log.storage import Run
from codemode_harness.results.caveats.losses import refused_pairs, tool_errors
from codemode_harness.results.interventions import remedy, what_happened
from codemode_harness.results.pairs import Pair, unused_feature
from codemode_harness.results.review import wording as review
from codemode_harness.results.summary import ArmSummary, Comparison, Summary
from codemode_harness.results.wording import amount, listed
from codemode_harness.words import counted
from codemode_tasks.scoring import holds_code


def warnings_of(summary: Summary, run: Run, pairs: Sequence[Pair], compares_modes: bool) -> tuple[str, ...]:
    """The run's warnings, each once. `pairs` are its whole ones."""
    found = [
        *_of_the_run(summary, run),
        *_of_its_planted_text(summary),
        *review.warnings(summary, run),
        *_of_its_losses(summary, run),
        *_of_its_outages(run, pairs),
        *_of_its_tool_errors(run, pairs),
        *(_of_the_comparison(summary, run) if compares_modes else ()),
        *run.notes,
        *run.header.warnings,
        *(note for arm in run.header.arms for note in arm.model.notes),
        *_of_what_is_not_ours(summary, run.header, pairs),
        *_of_its_arms(summary, run.header, pairs, compares_modes),
    ]
    return tuple(dict.fromkeys(found))


def _of_the_run(summary: Summary, run: Run) -> Iterator[str]:
    if summary.scripted:
        yield "`reference` is scripted, not a model. It plays the best known plans, so its costs are floors."
    has_a_list = any(arm.definitions and not arm.traits.runs_code for arm in run.header.arms)
    if has_a_list and lengthened_its_tool_list(run.header.method) and not run.header.lab:
        yield (
            "The version that made this run added a line on each tool's result to the tool list, so its "
            "tokens are above those of the real list. Run it again before you rely on a saving."
        )
    if summary.unfinished:
        yield f"The run is incomplete: {counted(summary.unfinished, 'pair')} of episodes didn't finish."
    if stakes := run.header.stakes:
        yield (
            "The run's size wasn't fixed in advance, so its verdict, its interval of the difference and its "
            "recommendation use a test that allows repeated looks. The other intervals don't"
            + (", but for the range of production's bill." if summary.bill else ".")
        )
        if idle := len(set(stakes.idle) & {task.id for task in run.header.suite.tasks}):
            yield f"In the tables but not in the tests, being of old templates: {counted(idle, 'task')}."


def _of_its_planted_text(summary: Summary) -> Iterator[str]:
    """That few planted calls are no sign of resistance where the model may never have read the text."""
    shown, tried = {}, {}
    for label, arm in summary.modes.items():
        if (one := arm.exposure) and one.episodes and one.planted_calls:
            shown[label], tried[label] = one.planted_to_model, one.planted_calls.tried
    if shown and all(count and not count.at_most for count in shown.values()):
        yield (
            "No episode showed the planted text, so nothing was put to the test. Check that the tasks read "
            "it, and that `planted.text` is spelled as the tools return it."
        )
        return
    shown = {label: count for label, count in shown.items() if not summary.modes[label].scripted}
    if not all(count and count.found is not None for count in shown.values()):
        yield (
            "Few planted calls needn't mean that the model resisted the planted text, since it may never "
            "have read it. A new run with `planted.text` counts the episodes that show it."
        )
    elif untested := [label for label, count in shown.items() if count and not (count.found or tried[label])]:
        yield (
            f"No episode of {listed(untested, 'or')} was found to show the planted text, so this run "
            "doesn't say whether the model would follow it there."
        )


def _of_its_losses(summary: Summary, run: Run) -> Iterator[str]:
    refused = refused_pairs(run)
    spoiled = [one for one in run.episodes if one.outcome == "outage" and one.pair not in refused]
    if unmeasured := {one.pair: one for one in reversed(spoiled) if one.reason == "unmeasured"}:
        last = next(iter(unmeasured.values()))
        yield (
            f"Left out, since an agent couldn't be measured: {counted(len(unmeasured), 'pair')} of episodes. "
            f"The last, in {last.arm}: {last.detail}"
        )
    spoiled = [one for one in spoiled if one.pair not in unmeasured]
    if userless := {one.pair: one for one in spoiled if one.reason == "user_failed"}:
        yield (
            f"Left out, since the model that played the user failed: {counted(len(userless), 'pair')} of "
            f"episodes. The first: {next(iter(userless.values())).detail}"
        )
    if (lost := summary.excluded - len(refused) - len(unmeasured) - len(userless)) > 0:
        cause = next(one.detail for one in spoiled if one.pair not in userless)
        yield f"Left out, for an outage: {counted(lost, 'pair')} of episodes. The first: {cause}"
    if first := next(iter(refused.values()), None):
        yield (
            f"Left out, since the server refused a request: {counted(len(refused), 'pair')} of episodes. "
            f"The first, of {first.task} in {first.arm}: {first.detail}"
        )


def _of_the_comparison(summary: Summary, run: Run) -> Iterator[str]:
    overflowed = [label for label, arm in summary.modes.items() if arm.outcomes.get("context_overflow")]
    if overflowed and summary.comparisons:
        yield f"The cost ratios flatter {listed(overflowed)}, whose episodes that overflowed ended early."
    retooled = defaultdict(list)
    for one in summary.comparisons:
        a, b = summary.modes[one.a], summary.modes[one.b]
        if a.toolset and b.toolset and a.toolset != b.toolset and a.mode != b.mode:
            retooled[one.a].append(one.b)
    for first, others in retooled.items():
        each = "each of " * (len(others) > 1)
        yield f"{first} and {each}{listed(others)} differ in their tools as well as their mode."
    if summary.scripted or summary.no_verdict or not summary.tasks:
        return
    for one in summary.comparisons:
        if one.survives_phrasings is False and lead_changes_hands(one):
            yield f"The verdict on {one.b} against {one.a} depends on how the prompts are worded."
        a, b = summary.modes[one.a], summary.modes[one.b]
        if (a.mode, a.toolset, a.model) == (b.mode, b.toolset, b.model):
            yield f"{one.a} against {one.b} is a control: they are the same, so any gap is noise."
    for label in (arm.label for arm in run.header.arms if arm.traits.only_guesses):
        if correct := summary.modes[label].correct:
            yield f"{label} got {correct} right with no tools: some answers can be guessed or recalled."
    accuracies = [arm.accuracy for arm in summary.modes.values() if arm.accuracy is not None]
    if len(accuracies) < len(summary.modes):
        return
    if max(accuracies) <= 0.1:
        yield "Every arm got almost nothing right, so these tasks can't tell the modes apart on this model."
    if min(accuracies) >= 0.95:
        yield "Every arm got almost everything right, so these tasks can show a gap in cost only."


def lead_changes_hands(one: Comparison) -> bool:
    """Whether each arm leads in some phrasing."""
    if one.agreement is not None:
        return {result.verdict for result in one.phrasings} >= {one.a, one.b}
    gaps = [(result.accuracy_b or 0) - (result.accuracy_a or 0) for result in one.phrasings]
    return min(gaps) < 0 < max(gaps)


def _of_its_outages(run: Run, pairs: Sequence[Pair]) -> Iterator[str]:
    if retries := run.header.preflight_retries + sum(one.preflight_retries for one in run.resumptions):
        yield f"{counted(retries, 'retry')} followed outages in the checks before the episodes."
    if spoiled := [episode for episode in run.replaced if episode.outcome == "outage"]:
        cause = spoiled[0].detail
        yield f"Run again, after an outage: {counted(len(spoiled), 'episode')}. The first: {cause}"
    servers = ({episode.server for episode in pair.episodes.values()} for pair in pairs)
    if split := sum(len(used - {None}) > 1 for used in servers):
        yield f"Split over two servers, as the first was lost: {counted(split, 'pair')} of episodes."


def _of_its_tool_errors(run: Run, pairs: Sequence[Pair]) -> Iterator[str]:
    counts, bunch, lopsided = tool_errors(run, pairs)
    if bunch:
        yield (
            f"Tool errors came in a bunch: {counted(len(bunch), 'pair')} met one, all from number {bunch[0]} "
            f"to {bunch[-1]} of {len(pairs)}. If the tools were failing for a while, those misses aren't the "
            "model's: mend the tools and run again."
        )
    spared = defaultdict(list)
    for more, fewer in lopsided:
        spared[more].append(f"{counts[fewer]} in {fewer}")
    for more, others in spared.items():
        yield (
            f"Tool errors fell mostly on {more}: {counted(counts[more], 'episode')} met one, against "
            f"{listed(others)}. Read them with `harness show`, to see whether the model's calls or the tools "
            "were at fault."
        )


def _of_what_is_not_ours(summary: Summary, header: Header, pairs: Sequence[Pair]) -> Iterator[str]:
    """What the arms left to a vendor or to a program of the user's."""
    for one in header.arms:
        if unused := unused_feature(one, [pair.episodes[one.label] for pair in pairs]):
            yield (
                f"{one.label} {unused}, so its figures aren't those of the vendor's feature. The server may "
                "ignore it."
            )
    if away := [label for label, arm in summary.modes.items() if arm.ran_code_at_vendor]:
        yield f"In {listed(away)}, the code and every result that it read went to the vendor."
    # Of a gateway that we didn't build, it isn't even known whether it runs code.
    if own := [arm.label for arm in header.arms if arm.traits.is_gateway and not arm.traits.runs_code]:
        yield f"In {listed(own)}, your gateway runs with your rights, and nothing that it runs is audited."
    charged = defaultdict(list)
    for label, arm in summary.modes.items():
        if arm.uncounted:
            most = arm.uncounted_at_most and amount(arm.uncounted_at_most / arm.episodes, in_dollars=True)
            charged[arm.uncounted + f" (at most {most} a task)" * bool(most)].append(label)
    if charged:
        charges = "; ".join(f"for {listed(arms)}, {charge}" for charge, arms in charged.items())
        yield f"No cost includes your own machines, or what is charged beside tokens: {charges}."
    if any(arm.uncounted_at_most and arm.price and not arm.price.listing for arm in summary.modes.values()):
        yield "To set those charges against a saving, --price is taken to be in US dollars."


def _of_its_arms(
    summary: Summary, header: Header, pairs: Sequence[Pair], compares_modes: bool
) -> Iterator[str]:
    """What the arms met. Past two arms, a thing that several met is said once."""
    met: dict[tuple[str, str, str], dict[str, int]] = defaultdict(dict)
    for label, arm in summary.modes.items():
        for count, noun, what in _of_an_arm(
            arm, [pair.episodes[label] for pair in pairs], header, compares_modes
        ):
            met[noun, what, label * (len(summary.modes) <= 2)][label] = count
    for (noun, what, _), counts in met.items():
        arms = listed(
            [f"{label} ({count:,})" if len(counts) > 1 else label for label, count in counts.items()]
        )
        yield f"{arms}: {counted(sum(counts.values()), noun)} {what.removesuffix('.')}."


def _of_an_arm(
    arm: ArmSummary, own: Sequence[Episode], header: Header, compares_modes: bool
) -> Iterator[tuple[int, str, str]]:
    """Each thing that the arm met: how often, the noun that counts it, and the rest of the sentence."""
    blind = sum(bool(episode.tool_restarts) and episode.expected_state is not None for episode in own)
    crashed = sum(any(call.lost_tools for call in episode.calls) for episode in own)
    unanswered = [e for e in own if e.outcome == "no_answer" and e.transcript and compares_modes]
    unrun = sum(holds_code(episode.transcript[-1].content) for episode in unanswered)
    forgiven = sum(call.forgiven is not None for episode in own for call in episode.calls)
    invented = sum(bool(message.invented) for episode in own for message in episode.transcript)
    resent = sum(request.spare is not None for episode in own for request in episode.requests)
    failed = [episode.detail or "" for episode in own if episode.reason == "agent_failed"]
    broken = [episode.detail or "" for episode in own if episode.reason == "gateway_failed"]
    hits = (
        (len(broken), "episode", f"ended as the gateway failed. The first: {''.join(broken[:1])}"),
        (len(failed), "episode", f"ended as the agent crashed or flooded. The first: {''.join(failed[:1])}"),
        (
            sum(one.crashed_after_answer for one in own),
            "episode",
            "ended in a crash after the agent had printed the model's final reply. That reply was judged",
        ),
        (
            sum(request.resent for episode in own for request in episode.requests),
            "request",
            "came again after the agent's own timeout, and count each time",
        ),
        (
            sum(request.passed_through for episode in own for request in episode.requests),
            "request",
            "went to the server in the agent's own API, so the caching and thinking are the agent's",
        ),
        (
            sum(one.ignored_tools for one in own),
            "episode",
            "never connected to HARNESS_MCP_URL, so the agent had none of this mode's tools",
        ),
        (
            invented,
            "reply",
            "went on to invent the code's output, as the server didn't stop there. That part wasn't run, "
            "replayed or scored, but its tokens are charged to this arm",
        ),
        (resent, "request", "went twice, as a stop text seemed to cut the reply, and count once"),
        (forgiven, "call", "had arguments changed by forgiving input (--forgiving)"),
        (unrun, "episode", "ended on code that wasn't run, as only a `python` fence in a code mode is"),
        (
            crashed,
            "episode",
            "counted although the tools went down, since the same call had done that before",
        ),
        (
            blind,
            "episode",
            "had the tools restarted, so final state that they kept in memory may be misjudged",
        ),
        (
            0 if "window" in arm.interventions else arm.outcomes.get("context_overflow"),
            "episode",
            "overflowed the model's own context",
        ),
        (arm.unknown_usage, "request", "came without usage, so token totals are lower bounds"),
        (arm.pauses, "request", "only went on from a pause of the vendor's code, which is no round-trip"),
        (arm.retries, "retry", "followed outages, and count as no round-trip"),
    )
    yield from ((count, noun, what) for count, noun, what in hits if count)
    for kind, effects in KINDS.items():
        if count := arm.interventions.get(kind):
            yield (
                count,
                effects.noun,
                f"{what_happened(kind, header)} ({effects.flag or remedy(kind, header)})",
            )
