"""A run's figures, verdicts and setup in words. Every form of the report uses these."""

from collections.abc import Iterator, Mapping, Sequence

from codemode_harness.log.format import Header
from codemode_harness.records import Product
from codemode_harness.results.summary import ArmSummary, Comparison, Interval, NoVerdict, Summary
from codemode_harness.words import counted

UNKNOWN = "unknown"
NO_VERDICT: dict[NoVerdict | None, str] = {
    None: "a scripted run says nothing of a model's accuracy",
    "fidelity": "the run is too far from production",
    "word_for_word": "recorded turns that are sent word for word give costs alone",
}


def p_value(p: float) -> str:
    return f"{p:.2g}" if p < 0.04 or p > 0.06 else f"{p:.3g}"


def points(gap: float) -> str:
    return f"{abs(gap) * 100:.{0 if abs(gap) >= 0.015 else 1}f} points"


def margin(share: float) -> str:
    return "1 point" if share == 0.01 else f"{share * 100:g} points"


def signed(gap: float) -> str:
    """A gap in points, with its sign. Only zero reads as zero, since the sign may decide a verdict."""
    return f"{gap * 100:+.{0 if abs(gap) >= 0.0095 else 1}f}" if gap else "0"


def signed_range(interval: Interval | None) -> str:
    return "-" if interval is None else f"{signed(interval[0])} to {signed(interval[1])}"


def duration(seconds: float) -> str:
    if seconds >= 0.9995:
        return f"{seconds:,.0f} s" if seconds >= 10 else f"{seconds:.2g} s"
    return f"{seconds * 1000:.0f} ms" if seconds >= 0.01 else f"{seconds * 1000:.2g} ms"


def amount(value: float, *, in_dollars: bool) -> str:
    """A sum of money, to three significant figures and never with an exponent."""
    places = max(0, 2 - int(f"{value:.2e}".partition("e")[2])) if value else 0
    return f"{'$' * in_dollars}{value:,.{places}f}"


def listed(items: Sequence[str], joint: str = "and") -> str:
    return f"{', '.join(items[:-1])} {joint} {items[-1]}" if len(items) > 1 else "".join(items)


def task_noun(run: Summary | Header) -> str:
    """What a reader calls the run's tasks."""
    if isinstance(run, Summary):
        return "conversation" if 0 < run.conversations == run.tasks else "task"
    return "conversation" if {task.is_conversation for task in run.suite.tasks} == {True} else "task"


def why_no_verdict(summary: Summary) -> str:
    """Why a comparison of this run that has no verdict has none, as a clause."""
    return NO_VERDICT[summary.no_verdict]


def disagreement(one: Comparison) -> str:
    counts = f"that only {one.a} got right: {one.only_a}; only {one.b}: {one.only_b}"
    if one.unjudged:
        return f"Tasks judged so far {counts}." if one.only_a or one.only_b else ""
    mcnemar = f"McNemar p = {p_value(one.mcnemar_p)}, which takes tasks as independent and doesn't decide"
    return f"Tasks {counts} ({mcnemar})."


def both_right(one: Comparison) -> str:
    """Name the pairs that cost is weighed on."""
    return "both were right" if one.agreement is None else "both agreed or were right"


def describe_models(summary: Summary) -> list[str]:
    models: dict[str, list[str]] = {}
    for label, arm in summary.modes.items():
        models.setdefault(describe_model(arm), []).append(label)
    return [
        model if len(models) == 1 else f"{', '.join(labels)}: {model}" for model, labels in models.items()
    ]


def describe_run(summary: Summary) -> str:
    repeats = f", {summary.repeats} times each" if summary.repeats > 1 else ""
    repeats += f", in {summary.phrasings} phrasings" if summary.phrasings > 1 else ""
    toolset = f" ({summary.toolset})" if summary.toolset not in (None, "handles") else ""
    whole = f" ({counted(summary.conversations, 'whole conversation')})" if summary.conversations else ""
    return (
        f"{summary.suite}{toolset}: {counted(summary.tasks, 'task')}{whole} "
        f"from {counted(summary.templates, 'template')}{repeats}, seed {summary.seed}, {summary.started[:10]}"
    )


def describe_user(summary: Summary) -> list[str]:
    """That a model played the user, if one did, and what it spent."""
    if (user := summary.user) is None:
        return []
    at_least, spent = "at least " * bool(user.unknown_usage), [counted(user.requests, "request")]
    if user.input_tokens is not None:
        spent.append(at_least + counted(user.input_tokens + (user.output_tokens or 0), "token"))
    if (cost := user.cost_without_caching if user.cost is None else user.cost) is not None:
        money = amount(cost, in_dollars=not user.price or bool(user.price.listing))
        spent.append(f"a cost of {at_least}{money}{' without caching' * (user.cost is None)}")
    return [
        f"A model, {user.model}, played the user. It took {listed(spent)}, which no arm's figures include."
    ]


def describe_model(arm: ArmSummary) -> str:
    window = f"window {arm.context_window:,}" if arm.context_window else None
    if arm.scripted:
        return f"{arm.model} ({'; '.join(filter(None, ['scripted, not a model', arm.server, window]))})"
    sampling = ", ".join(f"{name} {value}" for name, value in arm.sampling.items())
    default = None if "temperature" in arm.sampling else "sampling was the provider's default"
    enforced = {True: "schemas enforced", False: "schemas not enforced", None: "schema enforcement unknown"}
    details = [arm.server, window, sampling, default, enforced[arm.schemas_enforced]]
    return f"{arm.model} ({'; '.join(filter(None, details))})"


def describe_setup(header: Header) -> list[tuple[str, str]]:
    limits = header.limits
    each = "a user turn" if any(task.is_conversation for task in header.suite.tasks) else "an episode"
    bounds = (
        f"{limits.steps} steps, {limits.calls} calls and {limits.episode_seconds:g} s {each}; "
        f"{limits.call_seconds:g} s a call; {limits.block_seconds:g} s a block; "
        f"{limits.result_bytes:,} bytes a result"
    )
    if limits.stalls:
        bounds += f"; {limits.stalls} failed or repeated replies in a row"
    return [
        ("Started", header.started),
        ("Limits", bounds),
        ("Suite's SHA-256", header.suite.sha256),
        ("Versions", ", ".join(f"{name} {version}" for name, version in header.versions.items())),
    ]


def describe_security(summary: Summary) -> list[tuple[str, str]]:
    security = summary.security
    lines = [("Allowed", f"in {toolset}: {names(tools)}") for toolset, tools in security.toolsets.items()]
    lines = lines or [("Allowed", names(security.allowed))]
    if security.withheld:
        lines.append(("Withheld", "in some toolset: " * bool(security.toolsets) + names(security.withheld)))
    if security.writing:
        repeats = "on" if security.idempotent else "off"
        most = f"{security.max_writes} an episode"
        if security.max_writes_in_all is not None:
            most = f"{security.max_writes} a user turn and {security.max_writes_in_all} a conversation"
        rules = f"{security.write_policy}, at most {most}, idempotency {repeats}"
        lines.append(("Writes", f"{names(security.writing)}: {rules}"))
    sandboxes = dict.fromkeys(arm.sandbox for arm in summary.modes.values() if arm.sandbox)
    lines += [("Sandbox", f"{one.name}: {'; '.join(one.layers)}") for one in sandboxes]
    lines += describe_code(summary)
    for label, arm in summary.modes.items():
        lines += [*_readable(label, arm), *_refused(label, arm.refused_tools)]
    return lines


def describe_product(product: Product) -> str:
    return f"{product.name} {product.version}" if product.version else product.name


def describe_code(summary: Summary) -> list[tuple[str, str]]:
    """The products that arms stand for, where each arm's code ran, and how many of its blocks failed."""
    products: dict[str, list[str]] = {}
    places: dict[str, list[str]] = {}
    for label, arm in summary.modes.items():
        if arm.product:
            products.setdefault(describe_product(arm.product), []).append(label)
        if arm.sandbox or arm.blocks:
            place = "At the vendor" if arm.code_runs_in == "vendor" else "In another program"
            shares = places.setdefault(f"In the {arm.sandbox.name} sandbox" if arm.sandbox else place, [])
            if ran := sum(arm.blocks.values()):
                refused = arm.blocks.get("flow_denied", 0)
                failed = ran - refused - arm.blocks.get("ok", 0)
                share = f"{failed / ran:.0%}" + f", not counting {refused:,} that flows ended" * bool(refused)
                shares.append(f"{failed:,} of {counted(ran, 'block')} of {label} failed ({share})")
    named = (f"{listed(arms)} {'is' if len(arms) == 1 else 'are'} {one}" for one, arms in products.items())
    code = (f"{place}, {listed(shares) or 'no block was run'}." for place, shares in places.items())
    return [("Products", f"{'; '.join(named)}.")] * bool(products) + [("Code", " ".join(code))] * bool(places)


def _readable(label: str, arm: ArmSummary) -> Iterator[tuple[str, str]]:
    if arm.readable is not None:
        tables = tuple(f"{name}({', '.join(columns)})" for name, columns in arm.readable.items())
        yield "Readable", f"{label} has no allowlist, and could read all of {names(tables)}"


def _refused(label: str, tools: Mapping[str, int]) -> Iterator[tuple[str, str]]:
    if tools:
        yield "Refused", f"{label} asked for {names([f'{name} ({count})' for name, count in tools.items()])}"


def names(items: Sequence[str], shown: int = 20) -> str:
    more = f" and {len(items) - shown} more" if len(items) > shown else ""
    return (", ".join(items[:shown]) or "none") + more
