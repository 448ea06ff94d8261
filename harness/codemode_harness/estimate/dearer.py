"""Whether code would make a conversation dearer, even if its first program worked."""

from collections.abc import Sequence

from codemode_harness.calling.code_api import BARE_RUN_PYTHON
from codemode_harness.estimate.api_sizes import stub_characters
from codemode_harness.estimate.steps import Step, questions
from codemode_harness.prompts import PHRASINGS

_WORDING = PHRASINGS[0]
_RULES_OF_CODE = f"{_WORDING.code_in_tool} {_WORDING.rules_of_code((), awaits=False)}"
_OVERHEAD = (
    len(_WORDING.instructions(_RULES_OF_CODE, _WORDING.functions))
    - len(_WORDING.for_tool_list())
    + BARE_RUN_PYTHON.characters
)


def added_by_code(steps: Sequence[Step]) -> int:
    """In characters, so that no usage is needed. It is below 0 where code would send and write less."""
    with_code, earlier_work = 0, sum(map(_calls_before, steps[:1]))
    for asked in questions(steps):
        last = asked[-1]
        prompt = _OVERHEAD + sum(map(stub_characters, last.request.tools)) + last.dialogue + earlier_work
        with_code += prompt + last.reply.characters
        if len(asked) > 1:
            # The program names each tool once, and prints no more than the answer holds.
            calls = {
                call.name: len(call.name) + len(call.arguments) for one in asked for call in one.reply.calls
            }
            program = sum(calls.values())
            printed = min(last.reply.characters, last.sizes["results"] - asked[0].sizes["results"])
            with_code += prompt + 2 * program + printed
            earlier_work += program + printed
    return with_code - sum(step.characters.input + step.characters.output for step in steps)


def _calls_before(first: Step) -> int:
    """Calls that the first recorded request already holds, as worked examples do, would be programs too."""
    return sum(first.sizes[cause] for cause in ("instructions", "question", "replayed")) - first.dialogue
