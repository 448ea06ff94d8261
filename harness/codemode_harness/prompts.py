"""Every text that the harness shows a model, apart from the tools' own descriptions and errors.

The modes share each sentence that isn't about how to call. A change here changes what is measured.
"""

from collections.abc import Sequence

_ROLE = "You answer questions with the help of tools. Never guess a value: get it from a tool."
_ENDING = "When you have the answer, reply without {call}, in this form:\nANSWER: <the value alone>"

TOOL_LIST = "Call the tools and you get their results. You can make several calls at once."
CODE_IN_FENCES = "Write Python in a ```python block and you get what it prints."
CODE_IN_TOOL = "Pass Python to run_python and you get what it prints."
RUN_PYTHON = "Run Python code. Returns what it printed, and the value of a last expression."

PREFLIGHT_QUESTION = "What is the code of the door called north?"


def tool_list_instructions() -> str:
    return f"{_ROLE}\n{TOOL_LIST}\n{_ENDING.format(call='a call')}"


def code_instructions(how: str, stubs: str, modules: Sequence[str]) -> str:
    api = f"The tools are these functions, which are already defined:\n\n{stubs}\n\n" if stubs else ""
    return (
        f"{_ROLE}\n{how} You can make several calls at once, and variables are kept.\n"
        f"You may import: {', '.join(modules)}.\n{api}{_ENDING.format(call='code')}"
    )


def question(facts: str, text: str) -> str:
    return f"{facts}\n\nQuestion: {text}" if facts else f"Question: {text}"


def answer(value: object) -> str:
    return f"ANSWER: {value}"


# What the gate says. Both modes get these very words.

NO_SUCH_TOOL = "There is no tool {name!r}. {choices}"
NOT_JSON = "The arguments are not a JSON object ({cause}). Send the call again, whole."
TOO_MANY_ARGUMENTS = "{tool} takes at most {count} arguments: {names}."
REPEATED_ARGUMENT = "{tool} got the argument {name!r} twice. Give it once."
UNKNOWN_ARGUMENT = "{tool} has no argument {name!r}. {choices}"
MISSING_ARGUMENT = "{tool} needs {names}{place}."
WRONG_TYPE = "{tool}: {place} must be {expected}, not {given}."
PASS_THE_FIELD = " Pass its field [{field!r}]."
WRONG_CHOICE = "{tool}: {place} can't be {given}. {choices}"
WRONG_VALUE = "{tool}: {place} is invalid: {cause}."
OVER_BUDGET = "The limit of {limit} tool calls is used up. Answer with what you have."
CALL_TIMED_OUT = "{tool} took more than {seconds:g} s and was stopped. Ask for less, or use another tool."
WRITE_TIMED_OUT = "{tool} took more than {seconds:g} s. It may have taken effect, so don't call it again."
WRITE_DENIED = "{tool} changes data, which isn't permitted here. Don't call it again."
WRITE_DECLINED = "The operator declined this call of {tool}. Don't call it again."
WRITE_CAP = "The limit of {limit} changes is used up. Answer with what you have."
DRY_RUN = "Dry run: {tool} was not run and nothing changed. Go on as if it had worked."
HIDDEN = "[hidden]"

# What the modes say of a result.

ERROR = "Error: {text}"
CUT = "\n[Cut: the last {cut} of {total} bytes are not shown. Ask for less at a time, or filter first.]"
OUTPUT = "Output:\n{text}"
NO_OUTPUT = "The code printed nothing. Use print() to see a value."
VARIABLES_LOST = "The interpreter was restarted, and all variables are lost."
BLOCKS_SKIPPED = "The {count} later block(s) of your reply were not run."
NOT_A_CODE_CALL = "{name} can't be called like that. {how}"
