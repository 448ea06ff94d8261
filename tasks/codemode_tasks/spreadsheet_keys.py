"""Notice an expected answer that a spreadsheet has rewritten, since the right reply would then be wrong."""

import re
import unicodedata
from collections.abc import Mapping
from datetime import datetime, timedelta
from typing import Any

from codemode_tasks.data.dates import parse_date
from codemode_tasks.data.numbers import parse_number
from codemode_tasks.scoring.moments import as_moment
from codemode_tasks.yaml_file import Unquoted

_DAY_ZERO = datetime(1899, 12, 30)
_SERIALS = (10_000, 80_000)
"""The days of 1927 to 2119. A smaller number may be a year."""
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sept?|Oct|Nov|Dec)"
_REWRITTEN = {
    rf"\d\d?-{_MONTH}|{_MONTH}-\d\d": "is part of a date, as a spreadsheet shows it. Write the whole value",
    r"#(?:N/A|NV|[A-Z/0]+[!?]|#{2,})|Err:\d{3}|NaN|nan|-?inf": "is a formula's error. Write the value",
    r'=(?:[A-Z.]+\(|").*': "is a spreadsheet's formula. Write its value",
    "WAHR|FALSCH|VRAI|FAUX|VERDADERO|FALSO|ONWAAR|WAAR": "is a spreadsheet's word. Write true or false",
}
# The date must be the very thing asked for, which it isn't in "Which order has the latest date?"
_ASKS_FOR_A_DATE = re.compile(
    r"""(?:^|[.,:;?]\s+)(?:(?:by|since|until)\ )?when(?:'s|\ (?:is|are|was|were|did|does|do|will|has|must))\b
    |(?:^|\b(?:what(?:'s|\ is|\ was)?|which|give(?:\ me)?|tell\ me|state|find|return)\ )(?:the\ )?
    (?:(?!(?:the|a|an|of|on|by|in|to|at|for|per|with|has|had|is|was|that|this|each)\ )[\w'#-]+\ ){0,4}
    (?:date|day|deadline|birthday|timestamp)
    (?=\s*(?:[.,?]|$)|\ (?:of|for|on|and|is|was|were|did|does|do|will|has|had|with|when|that)\b)""",
    re.IGNORECASE | re.VERBOSE,
)
_SHORTENED = re.compile(r"-?\d(?:\.\d+)?E[-+]\d\d")
_ASKS_FOR_A_TIME = re.compile(r"(?i)\bwhat time\b")
_ASKS_FOR_AN_AMOUNT = re.compile(r"(?i)\bhow (?:many|much|long)\b")


def key_fault(place: str, task: Mapping[str, Any]) -> str | None:
    """A text in quotes is taken as it stands, so only numbers and `Unquoted` texts are checked."""
    answer, question = task.get("answer"), " ".join(str(task.get("question", "")).split())
    if re.fullmatch(r"(?i)(?:grand )?total:?", question):
        return f"{place} is a row of totals, and no task. Delete it."
    if not isinstance(answer, Unquoted | int | float):
        return None
    fault = _fault(str(answer), question, is_amount="tolerance" in task)
    return fault and (
        f"{place}, answer: {str(answer)[:60]} {fault}. If you mean this very text, put it inside double "
        "quotes. A spreadsheet leaves a column alone once it is formatted as text."
    )


def _fault(key: str, question: str, *, is_amount: bool) -> str | None:
    if _SHORTENED.fullmatch(key) and not is_amount:
        return "may have lost digits, as a spreadsheet shortens a number. Write them all"
    if re.search("[\uff10-\uff19]", key) and parse_number(plain := unicodedata.normalize("NFKC", key)):
        return f"has full-width digits. Write {plain}"
    wants_a_date = _ASKS_FOR_A_DATE.search(question) and not _ASKS_FOR_AN_AMOUNT.search(question)
    if re.fullmatch(r"\d{1,5}(?:\.\d+)?", key):
        moment = _DAY_ZERO + timedelta(seconds=round(float(key) * 86_400))
        if wants_a_date and _SERIALS[0] <= float(key) < _SERIALS[1]:
            day = str(moment).removesuffix(" 00:00:00")
            return f"looks like a spreadsheet's number for a date. Write the date, probably {day}"
        if 0 < float(key) < 1 and _ASKS_FOR_A_TIME.search(question):
            return f"looks like a spreadsheet's number for a time. Write the time, probably {moment.time()}"
    may_be_a_code = re.fullmatch(r"\d\d?([-.])\d\d?\1\d\d", key) and not wants_a_date
    if (readings := parse_date(key)) and not as_moment(key) and not may_be_a_code:
        days = " or ".join(dict.fromkeys(readings.values()))
        return f"is a date that can be read in more than one way. Write it as {days}"
    return next((fault for form, fault in _REWRITTEN.items() if re.fullmatch(form, key)), None)
