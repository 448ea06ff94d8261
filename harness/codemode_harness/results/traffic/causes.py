"""Why a first arm may be far from production, and what would mend it, by the log's typed fields."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence

from codemode_harness.log.format import ArmRecord, Episode, Header, Traffic
from codemode_harness.results import interventions, wording
from codemode_harness.results.pairs import Pair
from codemode_harness.results.summary import Closeness, Fidelity
from codemode_harness.words import counted

_COMMON = 0.2
"""The share of episodes, calls or turns that a fault must touch to be named."""
_MOST_CAUSES = 3
_NO_SIGN = (
    "The suite's tools, their data or its `system` may not be production's, though the log has no sign of "
    "which: read a conversation with `harness show`."
)
_SELLER = re.compile(r".*/|^(?:[a-z-]+\.)+(?=[a-z])")
_RELEASE = re.compile(r"(?:[-@](?:\d{4}-\d\d-\d\d|\d{8}|00\d))?(?:-v\d+:\d+|[-:]latest)?$")


def likely_causes(found: Fidelity, header: Header, arm: ArmRecord, pairs: Sequence[Pair]) -> tuple[str, ...]:
    """The causes that fit, the likeliest first, each with its fix. The arm finished all these pairs."""
    episodes = [pair.episodes[arm.label] for pair in pairs]
    causes = [
        *_of_the_arm(arm, episodes),
        *_of_the_script(pairs),
        *_of_the_calls(episodes),
        *_of_interventions(header, arm, pairs),
        *_of_the_user(header, arm, pairs),
        *_of_the_model(header, arm),
        *_of_the_prompt(found, header, arm),
    ]
    if found.calls.is_off and header.user is None and any(len(pair.task.turns) > 1 for pair in pairs):
        causes.append("The recorded turns may not fit this run's replies: pass --user-model MODEL.")
    return tuple(causes[:_MOST_CAUSES]) or (_NO_SIGN,)


def lists_its_tools(arm: ArmRecord) -> bool:
    """Whether the arm is of the kind that traces record: a model that calls tools from a list."""
    traits = arm.traits
    is_indirect = traits.runs_code or traits.discovers_tools or traits.is_gateway or traits.vendor_feature
    return traits.has_tools and not is_indirect


def other_model(traffic: Traffic | None, arm: ArmRecord) -> str | None:
    """Production's model, if the traces name one and it isn't the arm's."""
    recorded = traffic.model if traffic else None
    names = [arm.model.name, *([arm.price.listing.model] if arm.price and arm.price.listing else [])]
    return recorded if recorded and _bare(recorded) not in map(_bare, names) else None


def _bare(model: str) -> str:
    """A model's name without its seller and its date, which traces and flags spell in different ways."""
    return _RELEASE.sub("", _SELLER.sub("", model.lower().rpartition("/")[2])).replace(".", "-")


def _is_common(count: float, whole: float) -> bool:
    return count > 0 and count >= _COMMON * whole


def _is_low(one: Closeness | None) -> bool:
    return one is not None and one.is_off and one.measured < one.recorded


def _of_the_arm(arm: ArmRecord, episodes: Sequence[Episode]) -> Iterator[str]:
    if arm.model.scripted:
        yield f"{arm.label} was played by a script: pass production's model with -m."
    if not lists_its_tools(arm):
        yield f"{arm.label} isn't a plain tool list, as the traces' agent is: put `tools` first in --modes."
    if _is_common(count := sum(one.ignored_tools for one in episodes), len(episodes)):
        yield f"In {counted(count, 'episode')} the agent had no tools: have it connect to HARNESS_MCP_URL."
    broken = sum(one.outcome == "bad_reply" or one.reason == "agent_failed" for one in episodes)
    if _is_common(broken, len(episodes)):
        yield f"{counted(broken, 'episode')} ended on a bad reply or a crash: read one with `harness show`."
    if _is_common(count := sum(one.outcome == "context_overflow" for one in episodes), len(episodes)):
        yield f"{counted(count, 'episode')} overflowed the context: give the model production's window."


def _least_turns(pairs: Sequence[Pair]) -> int:
    """The fewest turns that production answered. Each request that made no call ended one."""
    return sum(max(1, was.requests - was.calls) for pair in pairs if (was := pair.task.recorded))


def _of_the_script(pairs: Sequence[Pair]) -> Iterator[str]:
    scripted = [pair for pair in pairs if not pair.task.user]
    tasks = list({pair.task.id: pair for pair in scripted}.values())
    turns, recorded = sum(len(pair.task.turns) or 1 for pair in tasks), _least_turns(tasks)
    if _is_common(recorded - turns, recorded):
        yield (
            f"The tasks have {counted(turns, 'user turn')}, and production had at least {recorded:,}: "
            "draft whole conversations with `harness init`, and keep all their `turns`."
        )


def _of_the_calls(episodes: Sequence[Episode]) -> Iterator[str]:
    calls = [call for episode in episodes for call in episode.calls]
    for decisions, what in (
        (
            ("unknown_tool", "not_allowed"),
            "asked for a tool that the suite lacks or withholds: add or allow it",
        ),
        (("tool_error",), "failed in the tool: give the tools the data that the conversations speak of"),
        (
            ("invalid_arguments",),
            "had arguments that the schema refuses: give the tools production's schemas",
        ),
    ):
        tools = Counter(call.tool for call in calls if call.decision in decisions)
        if _is_common(tools.total(), len(calls)):
            [(tool, _)] = tools.most_common(1)
            yield f"{tools.total():,} of {counted(len(calls), 'call')}, such as to {tool}, {what}."


def _of_interventions(header: Header, arm: ArmRecord, pairs: Sequence[Pair]) -> Iterator[str]:
    met = Counter(kind for pair in pairs for kind in interventions.kinds_met([arm], [pair]))
    for kind, count in sorted(met.items(), key=lambda item: (-item[1], item[0])):
        # These concern the prompt or the last reply, and not the course of a conversation.
        if kind not in (interventions.EXAMPLES, "unread_answer", "question") and _is_common(
            count, len(pairs)
        ):
            what, remedy = interventions.objection(kind, pairs, [arm.label], header)
            yield f"{what[0].upper()}{what[1:]}: {remedy}."


def _of_the_user(header: Header, arm: ArmRecord, pairs: Sequence[Pair]) -> Iterator[str]:
    # An episode that a limit ended says nothing of how long the user would have gone on.
    ended = [pair for pair in pairs if pair.task.turns and pair.episodes[arm.label].reply is not None]
    if header.user is None or not ended:
        return
    turns = sum(len(pair.episodes[arm.label].turns) for pair in ended)
    recorded = sum(len(pair.task.turns) for pair in ended)
    if _is_common(abs(turns - recorded), recorded):
        yield (
            f"{header.user.model.name}, as the user, took {counted(turns, 'turn')} where the real users took "
            f"{recorded:,}: try a stronger --user-model."
        )


def _of_the_model(header: Header, arm: ArmRecord) -> Iterator[str]:
    if not arm.model.scripted and (model := other_model(header.suite.traffic, arm)):
        yield f"Production ran on {model}, and {arm.label} on {arm.model.name}: pass the former with -m."


def _of_the_prompt(found: Fidelity, header: Header, arm: ArmRecord) -> Iterator[str]:
    tokens = found.tokens_a_request
    is_short = _is_low(tokens) or _is_low(found.calls)
    if is_short and (withheld := [tool.source_name for tool in header.tools_of(arm) if not tool.allowed]):
        yield f"The suite withholds {wording.names(withheld, shown=3)}: allow every tool that production has."
    if is_short and not (header.suite.spec.get("system") or arm.traits.is_outside):
        yield "The suite has no system prompt: put production's under `system`."
    if tokens and tokens.is_off and not _is_low(tokens) and arm.example_characters:
        remedy = interventions.remedy(interventions.EXAMPLES, header)
        yield f"Every request held worked examples: {remedy}."
    if tokens and tokens.is_off and not found.calls.is_off:
        size = "shorter" if _is_low(tokens) else "longer"
        yield (
            f"The calls are near, so the prompt, the tools' definitions or their results are {size} than "
            "production's: give the suite the same tools, on data of the same size."
        )
