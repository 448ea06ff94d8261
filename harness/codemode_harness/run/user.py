"""The checks of `--user-model` before a run: whether the tasks need one, and whether it answers."""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager

from codemode_harness import prompts
from codemode_harness.episode.meter import Budget, Meter
from codemode_harness.episode.user import UserModel, in_the_users_flags
from codemode_harness.errors import DeadEnd, RunError, UsageError
from codemode_harness.models import check_model
from codemode_harness.models.protocol import Outage, Refusal, Request
from codemode_harness.models.retries import RetryPolicy
from codemode_harness.modes.reference import REFERENCE
from codemode_harness.records import Message
from codemode_harness.results.wording import names
from codemode_harness.run.cautions import sent_word_for_word
from codemode_harness.run.preflight import Findings
from codemode_harness.run.settings import Settings
from codemode_harness.runtime.gate.limits import Clock
from codemode_tasks.suites.suite import Task


def check_user(settings: Settings, tasks: Sequence[Task], *, is_new: bool, prices: Collection[str]) -> None:
    """Refuse a user that the tasks lack or can't use, before any model is downloaded or contacted."""
    if not (name := settings.user_model):
        _check_without_one(settings, tasks, is_new=is_new)
        return
    if is_new and not any(task.is_conversation for task in tasks):
        raise UsageError(
            "--user-model would play no one, since no task of this run has `turns` or `user`. "
            "Drop it, or give a task one of those keys."
        )
    if name == REFERENCE:
        raise UsageError("`reference` plays plans, and can't play a user. Give --user-model a real model.")
    options = settings.user_options()
    if not options.base_url and name.partition("/")[0] in settings.providers_at_base_url:
        # Either guess could send the conversations, and a key, where they weren't meant to go.
        raise UsageError(
            f"--base-url is the agent's server, and {name} may or may not be there. "
            "Say where it is, with --user-base-url URL."
        )
    with blaming_the_user():
        check_model(name, options)
    if settings.max_cost is not None and name not in prices:
        raise UsageError(
            f"--max-cost counts the user's tokens too. Add --price {name}=INPUT,OUTPUT, per million tokens."
        )


def _check_without_one(settings: Settings, tasks: Sequence[Task], *, is_new: bool) -> None:
    fix = "Pass --user-model MODEL" if is_new else "Start a new run with --user-model MODEL"
    if played := [task.id for task in tasks if task.user]:
        raise UsageError(
            f"A task with `user` needs a model to play them: {names(played)}. "
            f"{fix}, or write out the user's `turns` instead."
        )
    for flag, value in (("--user-base-url", settings.user_base_url), ("--max-turns", settings.max_turns)):
        if value:
            raise UsageError(f"{flag} is for a model that plays the user. {fix}, or drop it.")
    if settings.until_decided and sent_word_for_word(settings, tasks):
        raise UsageError(
            "--until-decided would never decide, since recorded turns that are sent word for word give "
            f"costs alone. {fix}, or drop it."
        )


@contextmanager
def blaming_the_user() -> Iterator[None]:
    """Make an error say that it is about the user's model, which may well be the agent's too."""
    try:
        yield
    except (UsageError, RunError) as error:
        kind = next(kind for kind in (UsageError, DeadEnd, RunError) if isinstance(error, kind))
        raise kind(f"--user-model: {in_the_users_flags(error)}") from None


async def try_the_user(user: UserModel, budget: Budget, findings: Findings) -> None:
    """Send one short request, which finds a wrong name or key before any episode is paid for."""
    name, policy = user.model.info.name, RetryPolicy(user.retry_policy.warn, is_running=False)
    meter = Meter(user.model, steps=0, budget=budget, price=user.price, clock=Clock(), retry_policy=policy)
    question = Message(role="user", cause="question", content=prompts.CALIBRATION_QUESTION)
    try:
        reply = await meter.send(Request([question]))
    except Refusal as refusal:
        if refusal.may_be_the_key:
            raise
        raise DeadEnd(f"{refusal.said}\nCheck the model's name against what this server accepts.") from None
    except Outage as outage:
        raise RunError(f"{name} doesn't answer, after {meter.retries} retries: {outage}") from None
    finally:
        findings.count(meter, user.price)
    if (budget.max_tokens or budget.max_cost) and reply.usage.input_tokens is None:
        raise DeadEnd(f"{name} reports no usage, so --max-tokens and --max-cost can't be kept.")
