"""Read the dates and times in a text, and judge them against an expected one."""

import re
from dataclasses import dataclass, replace
from datetime import datetime, time, timedelta
from functools import lru_cache

from codemode_tasks.scoring import stance
from codemode_tasks.scoring.stance import Mention
from codemode_tasks.tables.notation import parse_date

_MONTH = (
    r"(?:jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?"
    r"|oct(?:ober)?|(?:nov|dec)(?:ember)?)\b\.?"
)
_WEEKDAYS = ("mon", "tue", "wed", "thu", "fri", "sat", "sun")
_DAY = r"\d\d?(?:st|nd|rd|th)?(?![\d:])"
_DATE = rf"""(?:(?P<weekday>{"|".join(_WEEKDAYS)})(?:s|r|rs|day|sday|nesday|rsday|urday)?\.?,?\ (?:the\ )?)?
(?P<date>
    \d{{4}}(?P<mark>[-/.])\d\d?(?P=mark)\d\d?
    |(?P<unordered>\d\d?(?P<second_mark>[-/.])\d\d?(?P=second_mark)\d{{4}}|\d\d?/\d\d?/\d\d)
    |\d{{4}}[-\ ]{_MONTH}[-\ ]{_DAY}
    |{_DAY}(?:\ of\ |[-\ ]){_MONTH}(?:(?:,?\ |-)\d{{4}})?
    |{_MONTH}\ (?:the\ )?{_DAY}(?:,?\ ?\d{{4}})?
    |{_MONTH}(?:,?\ |\ of\ |-)\d{{4}}
    |(?P<month>(?:19|20)\d\d[-/](?:0[1-9]|1[0-2])|(?:0[1-9]|1[0-2])/(?:19|20)\d\d)
)(?!\d)"""
_CLOCK = r"""(?P<clock>\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?:\ ?[ap]\.?m\b\.?)?
    |\d\d?(?:\.\d\d)?\ ?[ap]\.?m\b\.?|noon|midnight)
    (?!\d)(?P<zone>\ ?(?:z|utc|gmt)?[-+]\d\d:?\d\d(?![\d:])|\ ?(?:utc|gmt)[-+]\d\d?|[-+]00|\ ?(?:z|utc|gmt)\b
    |\ (?-i:[A-Z]{1,3}[SDE]T)\b)?"""
_FLAGS = re.VERBOSE | re.IGNORECASE
_DATE_FIRST = re.compile(rf"(?<![^\W_])(?<!\d[-/.:]){_DATE}(?:(?:t|,?\ (?:at\ |-\ )?){_CLOCK})?", _FLAGS)
_CLOCK_FIRST = re.compile(rf"(?<![^\W_])(?<!\d[.:]){_CLOCK}(?:,?\ (?:on\ )?(?:the\ )?{_DATE})?", _FLAGS)
_RELATIVE = re.compile(
    r"(?i)\b(?:before|after|by|since|until|till|prior to|from|following|preceding)\W+(?:the )?$"
)
_ORDINAL = re.compile(r"(?i)\b(?:(?:twenty|thirty)[- ])?(?:first|second|third|[a-z]{3,9}th)\b")


@dataclass(frozen=True)
class Moment:
    """A date, a time or both. A part that wasn't given is None, and all are if it has no single reading."""

    year: int | None = None
    month: int | None = None
    day: int | None = None
    clock: time | None = None
    offset: timedelta | None = None


@lru_cache(maxsize=4096)
def as_moment(text: str) -> Moment | None:
    """The moment that the whole text is, if it has one reading."""
    found = _read(text) if len(text) < 60 else ()
    is_whole = len(found) == 1 and (found[0].start, found[0].end) == (0, len(text))
    return found[0].meaning if is_whole and found[0].meaning != Moment() else None


def states_moment(text: str, expected: Moment, question: str) -> bool:
    text = _with_ordinal_digits(text)
    moment = stance.stated(text, _read(text), question, _read(question))
    if moment is None or _RELATIVE.search(text[: moment.start]):
        return False
    given = moment.meaning
    if given.year is None and given.month and re.findall(r"\b\d{4}\b", question) == [str(expected.year)]:
        given = replace(given, year=expected.year)
    return _is_same(given, expected)


def readings(text: str) -> set[Moment]:
    """Each moment that the text may mean, as 01/02/2024 may mean two."""
    return set(filter(None, map(as_moment, [text, *parse_date(text).values()])))


def has_moment(text: str, expected: Moment) -> bool:
    """Whether the text has the day and the minute, in any reading or zone. It may leave one of them out."""
    fits: dict[str, list[bool]] = {"date": [], "clock": []}
    its_day = replace(expected, clock=None, offset=None)
    if not expected.day:
        text = re.sub(rf"(?i)\b{_MONTH}(?![ ,-]*(?:of )?\d{{4}})", rf"\g<0> {expected.year}", text)
    for found in _spans(text):
        if found["date"] and expected.month:
            days = readings(found["date"])
            fits["date"] += (_is_same(replace(day, year=day.year or its_day.year), its_day) for day in days)
        if expected.clock and (given := as_moment(found["clock"] or "")) and given.clock:
            late = 60 * (given.clock.hour - expected.clock.hour) + given.clock.minute - expected.clock.minute
            shift = ((_moment(found).offset or timedelta()) - (expected.offset or timedelta())).seconds // 60
            may_be_pm = re.fullmatch(r"(?:[1-9]|1[01]):\d\d", found["clock"])
            fits["clock"].append(late % 1440 in (0, shift, 720 if may_be_pm else 0))
    is_the_instant = any(_is_same(one.meaning, expected) for one in _read(text))
    return is_the_instant or {any(part) for part in fits.values() if part} == {True}


def without_moments(text: str) -> str:
    for found in reversed(_spans(text)):
        text = f"{text[: found.start()]}date{text[found.end() :]}"
    return text


def _is_same(given: Moment, expected: Moment) -> bool:
    if None not in (given.offset, expected.offset, given.day, expected.day, given.year, expected.year):
        return _in_utc(given) == _in_utc(expected)
    if expected.clock is not None:
        # A day alone stands for its midnight, as in SQL, and a key with no zone is taken to be in UTC.
        clock = time() if given.clock is None and given.day else given.clock
        if clock != expected.clock or given.offset not in (None, expected.offset or timedelta()):
            return False
        if expected.month is None:
            return True
    return (given.year, given.month, given.day) == (expected.year, expected.month, expected.day)


def _in_utc(moment: Moment) -> timedelta:
    assert moment.year and moment.month and moment.day and moment.clock is not None
    local = datetime.combine(datetime(moment.year, moment.month, moment.day), moment.clock)
    return local - datetime.min - (moment.offset or timedelta())


def _spans(text: str) -> list[re.Match[str]]:
    spans: list[re.Match[str]] = []
    for found in sorted([*_DATE_FIRST.finditer(text), *_CLOCK_FIRST.finditer(text)], key=re.Match.start):
        if not spans or found.start() >= spans[-1].end():
            spans.append(found)
    return spans


@lru_cache(maxsize=4096)
def _read(text: str) -> tuple[Mention[Moment], ...]:
    return tuple(Mention(*found.span(), _moment(found)) for found in _spans(text))


def _moment(found: re.Match[str]) -> Moment:
    from dateutil.parser import parse

    try:
        moment = Moment()
        if day := found["date"]:
            day = re.sub(r"(?i)\bthe |(?<=,)(?=\d)", " ", day)
            # The parser fills what is missing from a default and guesses an order, so it is asked both ways:
            # a part on which the two readings differ wasn't given.
            one = parse(day, default=datetime(2000, 1, 1))
            other = parse(day, default=datetime(2004, 3, 2), dayfirst=bool(found["unordered"]))
            if found["unordered"] and (one != other or not day[-4:].isdigit()):
                return Moment()
            parts = zip(one.timetuple()[:3], other.timetuple()[:3], strict=True)
            year, month, number = (first if first == second else None for first, second in parts)
            if found["weekday"] and year and found["weekday"].lower() != _WEEKDAYS[one.weekday()]:
                return Moment()
            moment = Moment(year, month, number)
        if clock := found["clock"]:
            clock = {"noon": "12:00", "midnight": "00:00"}.get(clock.lower(), clock)
            clock = re.sub(r"^(\d\d?)\.", r"\1:", clock)
            moment = replace(moment, clock=parse(clock).time(), offset=_offset(found["zone"]))
    except (ValueError, OverflowError):
        return Moment()
    return moment


def _offset(zone: str | None) -> timedelta | None:
    if zone is None:
        return None
    found = re.fullmatch(r"(?i) ?(?:z|utc|gmt)?(?:([-+])(\d\d?):?(\d\d)?)?", zone)
    if found is None:
        raise ValueError("a zone's abbreviation may stand for several offsets")
    offset = timedelta(hours=int(found[2] or 0), minutes=int(found[3] or 0))
    return -offset if found[1] == "-" else offset


def _with_ordinal_digits(text: str) -> str:
    if not (_ORDINAL.search(text) and re.search(_MONTH, text, re.IGNORECASE)):
        return text
    from text_to_num import alpha2digit

    return _ORDINAL.sub(lambda word: str(alpha2digit(word[0], "en", threshold=0)), text)
