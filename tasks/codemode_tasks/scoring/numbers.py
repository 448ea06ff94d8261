"""Read the numbers in a text, in digits or in words, and judge them against an expected one."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from decimal import Decimal
from functools import lru_cache

from codemode_tasks.scoring import stance
from codemode_tasks.scoring.moments import without_moments
from codemode_tasks.scoring.stance import Mention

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

_SCALES = {
    "hundred": 10**2, "k": 10**3, "thousand": 10**3, "grand": 10**3, "lakh": 10**5, "m": 10**6, "mm": 10**6,
    "mn": 10**6, "mil": 10**6, "mio": 10**6, "million": 10**6, "crore": 10**7, "b": 10**9, "bn": 10**9,
    "billion": 10**9, "t": 10**12, "tn": 10**12, "trillion": 10**12, "dozen": 12,
}  # fmt: skip
_SCALE_WORD = "hundred|thousand|lakh|million|crore|billion|trillion|dozen"
_NUMBER = re.compile(
    rf"""(?<![^\W_])(?<![^\W\d][-_])(?<!\d\.)
    (?P<sign>[-\u2013]|(?i:minus|negative)\ |^-\ (?=[$€£¥]))?
    (?:(?:[A-Z]{{0,2}}\$|[€£¥₹]|(?:USD|EUR|GBP|CHF|JPY))\ ?(?P<inner_sign>-)?)?
    (?:(?:(?P<whole>\d{{1,6}})\ )?(?P<above>\d{{1,15}})/(?P<below>[1-9]\d{{0,14}})(?![\d/]|\.\d)
      |(?P<point>(?:[1-9]\d{{0,2}}(?P<mark>[,'\ _])\d{{3}}(?:(?P=mark)\d{{3}})*|[1-9]\d?(?:,\d\d)+,\d{{3}})
        (?!\d|,\d)(?:\.\d+)?)
      |(?P<comma>[1-9]\d{{0,2}}(?:[.\ ]\d{{3}})+,\d+|\d+,(?:\d\d?|\d{{4,}})(?!\d|[,.]\d)|0,\d+
        |[1-9]\d{{0,2}}(?:\.\d{{3}}){{2,}}(?!\d))
      |(?P<plain>\d+(?:\.\d+)?|(?<!\.)\.\d+))
    (?:[eE](?P<exponent>[-+]?\d{{1,3}})|\ *[x*]\ *10\^(?P<power>-?\d{{1,3}}))?
    (?:(?P<letter>[kKMBT]|MM|\ [kKMB]|(?<=\d)[mb](?<![^$€£\d.,]\d[mb]))\b
      |\ ?(?P<short>(?i:bn|mn|tn|mil|mio|grand))\b)?
    (?P<scales>(?i:[\ -]?(?:{_SCALE_WORD})s?\b)*)
    (?P<percent>\ ?(?:%|(?i:per\ ?cent|pct)\b))?""",
    re.VERBOSE,
)
_SMALL = (
    "zero|one|two|three|four|five|six|seven|eight|nine|ten|eleven|twelve|(?:thir|four|fif|six|seven|eigh|nine)teen"
    "|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
)
_PART = f"(?:{_SMALL}|hundred|thousand|million|billion)"
_IN_WORDS = re.compile(
    rf"(?i)\b(?:{_SMALL}|a(?= (?:{_SCALE_WORD})))\b(?:(?:,? |-| point |(?<=[dn]) and ){_PART}\b)*"
)
_PRONOUN = re.compile(r"(?i)\b(?:(?:no|the|which|this|that|each|any|every) one|one (?:of|moment|by one))\b")
_PARTS = {"half": 2, "halves": 2, "third": 3, "quarter": 4, "fourth": 4, "fifth": 5, "tenth": 10}
_FRACTION_IN_WORDS = re.compile(rf"(?i)\b(?:(\d+) and )?(?:(\d+|a)[ -]({'|'.join(_PARTS)})s?|^half(?: a)?)\b")
_YEAR_BEFORE = re.compile(r"(?i)\b(?:in|for|of|during|since|year|q[1-4]) $")
_ASKS_FOR_A_YEAR = re.compile(r"(?i)\b(?:which|what) (?:is the |was the )?year\b|^when\b")
_SIGNED = re.compile(r"(?i)\b(?:profit|net|change|growth|gr[eo]w|gain|increase)\b")
_FALL_BEFORE = re.compile(
    r"(?i)\b(?:(?:loss|deficit|decrease|decline|drop|fall) of|lost|down"
    r"|(?:fell|dropped|decreased|declined|shrank|down)(?: by)?) $"
)
_FALL_AFTER = re.compile(r"(?i) (?:loss|deficit|decrease|decline|drop)\b")
_ROUNDED = re.compile(
    r"(?<![\d,])(?P<value>\d[\d,]*\.\d+),? (?:≈|(?:or|which is) (?:about|roughly|approximately)"
    r"|(?:which )?round(?:s|ed) to) [$€£]?(?P<rounded>\d[\d,]*(?:\.\d+)?)"
)
_GLUED = re.compile(r"\.\d|[\^/:]\d|-[A-Za-z]*\d|[A-Za-z]+\d|‰|-$")
_NOTHING = re.compile(
    r"(?i)\W*(?:(?:there (?:are|were|is|was)|i found) )?(?:none|nil|nobody|no one|no (\w+))\b"
)


@dataclass(frozen=True)
class Amount:
    value: Decimal
    scale: int = 1
    """What a word such as "million" multiplied it by."""
    is_percent: bool = False


def as_amount(text: str) -> Amount | None:
    """The number that the whole text is, however it is scaled."""
    said, found = _read(text) if len(text) < 60 and without_moments(text) == text else ("", ())
    if len(found) != 1 or (found[0].start, found[0].end) != (0, len(said)):
        return None
    return Amount(found[0].meaning.value, is_percent=found[0].meaning.is_percent)


def states_number(text: str, expected: float, question: str, tolerance: float | None) -> bool:
    said, amount = _stated(text, question)
    if amount is None:
        return expected == 0 and _says_none(text, question)
    if _has_another_unit(said[amount.start : amount.end], said[amount.end :], question):
        return False
    readings = _readings(amount.meaning, question)
    # Where the question is of profit or change, "a loss of 5" is -5.
    is_a_fall = _FALL_BEFORE.search(said[: amount.start]) or _FALL_AFTER.match(said, amount.end)
    if is_a_fall and _SIGNED.search(question) and not re.search(r"(?i)loss|decrease|drop|fall", question):
        readings = (-abs(value) for value in readings)
    return any(is_close(value, expected, tolerance) for value in readings)


def has_number(text: str, expected: float, question: str, tolerance: float | None) -> bool:
    """Whether the value is anywhere in the text."""
    said, found = _read(text)
    meant = (one for one in found if not said.endswith(("not ", "than "), 0, one.start))
    whole = (one.meaning for one in meant if not re.match(r"\.\d", said[one.end : one.end + 2]))
    return any(is_close(n, expected, tolerance) for one in whole for n in _readings(one, question))


def count_numbers(text: str, question: str) -> int:
    """How many different numbers could be the text's answer."""
    return len({one.meaning for one in stance.candidates(*_read(text), *_read(question))})


def first_number(text: str) -> Decimal | None:
    return next((one.meaning.value for one in _read(text)[1]), None)


def is_close(given: Decimal, expected: float, tolerance: float | None) -> bool:
    exact = Decimal(str(expected))
    if not (given.is_finite() and exact.is_finite()):
        return False
    allowed = min(Decimal("0.005"), abs(exact) / 200) if tolerance is None else Decimal(str(tolerance))
    # The slack absorbs a float sum's last digits, as where a total that should be 0 is 1e-13.
    return abs(given - exact) <= allowed + Decimal("1e-12")


@lru_cache(maxsize=4096)
def _stated(text: str, question: str) -> tuple[str, Mention[Amount] | None]:
    said, found = _read(_without_rounding(text))
    years = [one for one in found if _is_year(said, one)]
    dated = [one for one in years if _YEAR_BEFORE.search(said[: one.start])]
    relevant = years if _ASKS_FOR_A_YEAR.search(question) else [one for one in found if one not in dated]
    amount = stance.stated(said, relevant or found, *_read(question))
    if amount is None or _GLUED.match(said, amount.end):
        return said, None
    # "5 (in millions)" is no 5.
    loose_scale = re.match(rf"(?i)[ (,]*(?:\w+ )?({_SCALE_WORD})", said[amount.end :])
    return said, None if loose_scale and loose_scale[1].lower() not in question.lower() else amount


def _without_rounding(text: str) -> str:
    """The text without a value's rounded repeat, since "62.8333, or about 62.83" is one value."""

    def exact(both: re.Match[str]) -> str:
        value, rounded = (Decimal(both[name].replace(",", "")) for name in ("value", "rounded"))
        half_a_step = Decimal("0.5").scaleb(-len(both["rounded"].partition(".")[2]))
        return both["value"] if abs(value - rounded) <= half_a_step else both[0]

    return _ROUNDED.sub(exact, text)


def _is_year(text: str, mention: Mention[Amount]) -> bool:
    return re.fullmatch(r"(?:19|20)\d\d", text[mention.start : mention.end]) is not None


def _readings(amount: Amount, question: str) -> Iterator[Decimal]:
    asked = question.casefold()
    if not amount.is_percent:
        yield amount.value
        if any(_SCALES[unit] == amount.scale for unit in re.findall(rf"\bin ({_SCALE_WORD})s", asked)):
            yield amount.value / amount.scale
    elif re.search(r"per ?cent|(?<!\d)%", asked) and not re.search("fraction|decimal|ratio\\b", asked):
        yield amount.value
        # "What percentage" is often asked of a key that is a share. "In percent" says which it is.
        if abs(amount.value) <= 100 and not re.search(r"(?:\bin|\bas a) (?:per ?cent|%)", asked):
            yield amount.value / 100
    elif "how many" not in asked:
        yield amount.value / 100
        # A key of 25 can only be in percent, while one of 0.25 is a share.
        if abs(amount.value) > 1:
            yield amount.value


def _says_none(text: str, question: str) -> bool:
    """Whether it gives 0 in words, as "none" and "no orders" do where a count of orders was asked for."""
    nothing, asked = _NOTHING.match(text), question.casefold()
    if not nothing or not re.search("how many|how much|number of|count", asked):
        return False
    if count_numbers(text, question) or stance.offers_another(text, question):
        return False
    return nothing[1] is None or nothing[1].casefold().removesuffix("s") in {
        word.removesuffix("s") for word in stance.words_of(asked)
    }


@lru_cache(maxsize=4096)
def _read(text: str) -> tuple[str, tuple[Mention[Amount], ...]]:
    """The text with its numbers in digits, and those numbers. A date's digits are no number."""
    text = _in_digits(without_moments(text))
    return text, tuple(Mention(*found.span(), _amount(found)) for found in _NUMBER.finditer(text))


def _amount(found: re.Match[str]) -> Amount:
    if found["below"]:
        value = Decimal(found["whole"] or 0) + Decimal(found["above"]) / Decimal(found["below"])
    elif found["comma"]:
        value = Decimal(re.sub(r"[. ]", "", found["comma"]).replace(",", "."))
    else:
        value = Decimal(re.sub(r"[,' _]", "", found["point"] or found["plain"]))
    scale = 1
    for word in (found["letter"], found["short"], *re.findall(_SCALE_WORD, found["scales"].lower())[:3]):
        scale *= _SCALES[word.strip().lower()] if word else 1
    if power := found["exponent"] or found["power"]:
        value = value.scaleb(int(power))
    value = value if scale == 1 else value * scale
    is_negative = found["sign"] or found["inner_sign"]
    return Amount(value.copy_negate() if is_negative else value, scale, bool(found["percent"]))


def _in_digits(text: str) -> str:
    def digits(words: re.Match[str]) -> str:
        if any(one.start() <= words.start() < one.end() for one in _PRONOUN.finditer(text)):
            return words[0]
        from text_to_num import alpha2digit

        spelled = re.sub(r"(?i)^a\b", "one", words[0])
        return str(alpha2digit(re.sub(r"(?<=[dn]),", "", spelled), "en", threshold=0))

    def fraction(words: re.Match[str]) -> str:
        above = words[2] if (words[2] or "").isdigit() else "1"
        return f"{words[1] or ''} {above}/{_PARTS[(words[3] or 'half').lower()]}".strip()

    return _FRACTION_IN_WORDS.sub(fraction, _IN_WORDS.sub(digits, re.sub(r"(?i)\bhalf a\b", "0.5", text)))


def _has_another_unit(number: str, after: str, question: str) -> bool:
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
    """Whether it asks for such a unit, as "in hours" and "how many hours" do, and "last year" doesn't."""
    return re.search(rf"(?:\bin |\bmany |\()(?:us )?(?:{'|'.join(units)})(?![a-z])", question) is not None
