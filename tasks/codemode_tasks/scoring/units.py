"""Notice a right number in the wrong unit: 12 minutes, where the question asks for hours."""

import re

_FAMILIES = (
    ("milliseconds?|ms", "seconds?|secs?", "minutes?|mins?", "hours?|hrs?",
     "days?", "weeks?", "months?", "years?"),
    ("milligrams?|mg", "grams?|g", "kilo(?:gram)?s?|kgs?", "tonnes?|tons?", "pounds?|lbs?", "ounces?|oz"),
    ("centimet(?:er|re)s?|cm", "met(?:er|re)s?|m", "kilomet(?:er|re)s?|km", "miles?|mi",
     "feet|ft", "inch(?:es)?"),
    ("bytes?", "kilobytes?|kb", "megabytes?|mb", "gigabytes?|gb", "terabytes?|tb"),
    (r"dollars?|usd|\$", "euros?|eur|€", "pounds?|gbp|£", "yen|jpy|¥", "cents?|pence|¢"),
    ("celsius|°c", "fahrenheit|°f"),
)  # fmt: skip


def conflict(number: str, after: str, question: str) -> bool:
    """Whether the question names a unit, and the number has another of the same family."""
    unit = re.match(r" ?[^\s\d,.;()]*", after)
    given = f"{number} {unit[0] if unit else ''}".casefold().replace("per cent", "")
    if re.fullmatch(r"[-\d., ]*", given):
        return False
    asked = question.casefold()
    for family in _FAMILIES:
        used = {names for names in family if _names(names, given)}
        wanted = {names for names in family if _names(names, asked)}
        if used and wanted and not used & wanted and _asks_in(wanted, asked):
            return True
    # Money is in whole units unless the question says otherwise.
    return _names("cents?|pence|¢", given) and not _names("cents?|pence", asked)


def _names(names: str, text: str) -> bool:
    return re.search(rf"(?<![a-z'])(?:{names})(?![a-z])", text) is not None


def _asks_in(units: set[str], question: str) -> bool:
    """ "In hours" and "how many hours" ask for a unit, while "last year" doesn't."""
    return re.search(rf"(?:\bin |\bmany |\()(?:us )?(?:{'|'.join(units)})(?![a-z])", question) is not None
