"""The rules, by the ids that users' scripts rely on."""

from collections.abc import Callable, Iterator, Sequence

from codemode_harness.lint.arguments import action_switch, free_form, many_optional
from codemode_harness.lint.choosing import no_when_not, overlap
from codemode_harness.lint.effects import no_dry_run, unbounded_list
from codemode_harness.lint.fixed_sets import free_string
from codemode_harness.lint.identity import identity_argument
from codemode_harness.lint.names import opaque_name
from codemode_harness.lint.servers import dropped_keyword
from codemode_harness.lint.subject import Subject

Rule = Callable[[Subject, Sequence[Subject]], Iterator[str]]
"""From a tool and the others beside it to messages, each of which names a fix."""

DROPPED_KEYWORD = "dropped-keyword"


def _alone(check: Callable[[Subject], Iterator[str]]) -> Rule:
    return lambda tool, _: check(tool)


# What matters most comes first: harm that a call can do, then wrong calls, then waste, then polish.
RULES: dict[str, Rule] = {
    "identity-argument": _alone(identity_argument),
    DROPPED_KEYWORD: _alone(dropped_keyword),
    "free-form-params": _alone(free_form),
    "action-switch": _alone(action_switch),
    "overlap": overlap,
    "opaque-name": _alone(opaque_name),
    "free-string": free_string,
    "unbounded-list": _alone(unbounded_list),
    "many-optional": _alone(many_optional),
    "no-dry-run": no_dry_run,
    "no-when-not": no_when_not,
}
