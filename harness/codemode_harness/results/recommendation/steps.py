"""What to do next, in words, and the command or flag for it."""

from typing import NamedTuple

from codemode_harness.log.format import Header
from codemode_harness.results import stats
from codemode_harness.results.advice import Decision
from codemode_harness.results.choice import Choice
from codemode_harness.results.recommendation import limits
from codemode_harness.results.recommendation.reasons import remedy
from codemode_harness.results.recommendation.sentences import why_no_rival
from codemode_harness.results.review.wording import unit
from codemode_harness.results.summary import Summary
from codemode_harness.words import command, counted
from codemode_tasks import builtin

_STRONGER_MODEL = "ollama/qwen3.5:9b"
_MOST_PAIRS_BY_HAND = 20


class Step(NamedTuple):
    words: str
    how: str = ""


def next_step(decision: Decision, summary: Summary, header: Header) -> Step:
    suite, choice = header.settings.get("suite", "shop"), decision.foremost
    # Without a verdict, neither a review nor more questions could decide anything.
    if summary.fidelity and not summary.fidelity.passed:
        return Step(
            "Mend the likely cause, and try a few tasks before a whole run.", summary.fidelity.causes[0]
        )
    if summary.no_verdict:
        return Step("Run it again with a model playing the user.", "add --user-model MODEL")
    if choice and choice.is_withdrawn:
        return _to_lift_a_doubt(choice, summary, header)
    if decision.kind not in ("switch", "stay") and (step := _to_complete_the_run(summary)):
        return step
    if choice and choice.if_checked:
        return Step("Check more of the model's labels.", command("review", summary.run, "--more"))
    if all(arm.model.scripted for arm in header.arms):
        return Step("Measure a real model.", _on_a_stronger_model(header))
    if all(arm.model.name.startswith("local/") for arm in header.arms):
        words = "Repeat it with a stronger model, such as the one you deploy."
        return Step(words, _on_a_stronger_model(header))
    if choice is None:
        lacks = (
            "a real model in each" if why_no_rival(header) == "scripted" else "two different ways of working"
        )
        return Step(
            f"Run it again with {lacks}.", "--modes tools,code" * (why_no_rival(header) != "scripted")
        )
    if decision.level:
        return Step("Choose among them by what each needs in order to be deployed.")
    if decision.kind == "switch":
        if summary.modes[choice.compared.b].sandbox:
            return Step(
                "Have it reviewed for security, then try it on some real traffic.", command("audit", suite)
            )
        return Step("Try it on some real traffic.")
    if decision.kind == "stay":
        return Step("Measure again when your model or your tools change.")
    return _to_settle(decision, choice, summary, header)


def _on_a_stronger_model(header: Header) -> str:
    suite, modes = header.settings.get("suite", "shop"), ",".join(header.settings.get("modes", ()))
    # The user's own agent or gateway is a mode only beside the flag that defines it.
    traits = [arm.traits for arm in header.arms]
    has_own = any(one.is_outside or (one.is_gateway and not one.runs_code) for one in traits)
    words = ["-m", _STRONGER_MODEL, *["--modes", modes] * (modes not in ("", "tools,code") and not has_own)]
    if suite in ("shop", "intro"):  # A first look is too small to decide, and `--tasks` alone runs shop.
        return command("compare", *words, "--tasks", 60)
    return command("compare", suite, *words)


def _to_complete_the_run(summary: Summary) -> Step | None:
    if summary.unfinished or summary.excluded > summary.refused:
        return Step("Finish the tasks that are missing.", command("resume", summary.run))
    if (review := summary.review) and review.pending:
        disputed = max((one.unjudged for one in summary.comparisons), default=0)
        is_long = review.pending > _MOST_PAIRS_BY_HAND and not review.judges
        words = f"Judge the answers to {counted(review.pending, unit(summary))}"
        words += ", spot checks included" * bool(review.spot_checks and review.pending > disputed)
        how = command("review", summary.run) + " [--judge MODEL]" * is_long
        return Step(words + ", or have a model judge them first" * is_long + ".", how)
    return None


def _to_lift_a_doubt(choice: Choice, summary: Summary, header: Header) -> Step:
    if choice.ground == "examples":
        return Step("Run it again without worked examples.", remedy(choice, header))
    if choice.ground != "charges":
        return Step(limits.step(choice.blamed), remedy(choice, header))
    if remedy(choice, header):
        return _give_prices(summary)
    return Step("Find out what those charges would come to on your traffic.")


def _to_settle(decision: Decision, choice: Choice, summary: Summary, header: Header) -> Step:
    """The step after a whole run that chose nothing."""
    one, saving, report = choice.compared, choice.saving, command("report", summary.run)
    if choice.ground == "mostly_wrong":
        return Step("Read some failures: the model, the tools or the questions matter more than the mode.")
    if choice.ground in ("no_calls", "unused_feature"):
        need = "them" if choice.ground == "no_calls" else "the feature"
        return Step(f"Check that the model can call tools, and that the tasks need {need}.")
    if unread := sum(arm.interventions.get("unread_answer", 0) for arm in summary.modes.values()):
        return Step(
            f"Judge the {counted(unread, 'answer')} that we couldn't score.", command("review", summary.run)
        )
    if choice.ground == "trade":
        words = "Say how much accuracy you would give up to save money, and the report will decide."
        return Step(words, f"{report} --margin POINTS")
    if saving and saving.doubt in ("two_models", "prices", "cached_price") and saving.lower != one.a:
        return _give_prices(summary)
    if decision.nearest and (more := decision.more_questions):
        return _add_questions(more, decision.nearest, choice, summary, header)
    if choice.ground == "alike":
        return Step("Measure again when your model or your tools change.")
    if choice.ground == "phrasing":
        return Step("Read the failures in the wording that reverses it, and try your own prompt.")
    if choice.ground in ("worst_case", "no_pairs"):
        return Step("Find out why those tasks were lost, and run it again.")
    if len(one.gaps) < stats.FEWEST_TEMPLATES or not one.lead:
        if (spare := _spare_templates(header)) > 0:
            return Step("Run more distinct questions.", command("extend", summary.run, "--tasks", spare))
        if header.settings.get("suite", "shop") in builtin.SUITES:
            return Step("Draft a suite of your own, with more distinct questions.", command("init"))
        return Step("Add distinct questions to the suite, and run them.", command("extend", summary.run))
    return Step("Read the tasks on which the two differ, since more questions are unlikely to settle it.")


def _give_prices(summary: Summary) -> Step:
    how = f"{command('report', summary.run)} --price IN,OUT,CACHED"
    return Step("Give the prices that you pay, so that the bill can decide.", how)


def _spare_templates(header: Header) -> int:
    return (header.suite.templates or 0) - len({task.template for task in header.suite.tasks})


def _add_questions(more: int, nearest: Choice, spoken_of: Choice, summary: Summary, header: Header) -> Step:
    """The step that adds `more` questions. Only new templates are evidence, and those may run out."""
    suite, spare = header.settings.get("suite", "shop"), _spare_templates(header)
    goal = "settle it" if nearest is spoken_of else "judge a rival"
    need = f"It would take about {counted(more, 'more distinct question')} to {goal}"
    extend = command("extend", summary.run)
    if spare >= more:
        return Step(f"{need}, so run those.", f"{extend} --tasks {more}")
    if suite in builtin.SUITES:
        return Step(f"{need}, so draft your own suite.", command("init"))
    if traffic := header.suite.traffic:
        # Questions that are written by hand would be no part of the traffic's sample.
        if (size := len(header.suite.tasks) + more) > traffic.conversations:
            return Step(f"{need}, so collect more traces and draft again.")
        draft = f"harness init into another folder, with --tasks {size} and the same seed"
        return Step(
            f"{need}, so draw more conversations.", f"{draft}; add its new tasks to {suite}; {extend}"
        )
    return Step(
        f"{need}, so write some.", f"add about {more - max(0, spare):,} to {suite}, and then: {extend}"
    )
