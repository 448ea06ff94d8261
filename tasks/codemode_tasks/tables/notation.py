"""Numbers and dates as people write them."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta

PLAIN_INT = re.compile(r"0|-?[1-9][0-9]{0,17}")
PLAIN_DECIMAL = re.compile(r"-?(?:0|[1-9][0-9]{0,14})(?:\.[0-9]+)?")

_UNIT = r"(?:[A-Z]{0,2}\$|[€£¥₹₩₽₺₪%]|USD|EUR|GBP|CHF|JPY|CAD|AUD|CNY|INR|SEK|NOK|DKK|PLN|BRL|kr\.?|zł)"
_DRESSED = re.compile(
    rf"(?P<sign>[-+]?)(?:(?P<before>{_UNIT}) ?)?(?P<inner>-?)"
    rf"(?P<digits>[.,]?[0-9](?:[0-9.,' ]*[0-9])?\.?)(?P<power>[eE][-+]?[0-9]{{1,3}})?"
    rf"(?: ?(?P<after>{_UNIT}))?(?P<trailing>-?)"
)
_LOOKALIKES = str.maketrans(
    {"\u2212": "-", "\u2013": "-", "\xa0": " ", "\u202f": " ", "\u2009": " ", "\u2019": "'"}
)

ORDERS = ("dmy", "mdy", "ymd")

_ISO = re.compile(r"\d{4}-\d\d-\d\d(?:[ T]\d\d:\d\d(?::\d\d(?:\.\d+)?)?(?:Z|[-+]\d\d:?\d\d)?)?")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {
    spelling: str(number)
    for number, name in enumerate(_MONTHS.split(), start=1)
    for spelling in (name, name[:3], name[:4])
}
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? )?"
    r"(?P<a>[0-9]{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<mark>[-/.] ?| )"
    r"(?P<b>[0-9]{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?(?P<second>[-/.,] ?| )(?P<c>[0-9]{1,4})"
    r"(?:(?:t|,? +)(?P<hour>[0-9]{1,2}):(?P<minute>[0-9]{2})(?::(?P<seconds>[0-9]{2})(?P<part>\.[0-9]+)?)?"
    r"\s?(?P<half>am|pm)? ?(?P<zone>z|utc|[-+][0-9]{2}(?::?[0-9]{2})?)?)?"
)


def _layout(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<mark>[{thousands}' ])(?:[0-9]{{3}}(?P=mark))*[0-9]{{3}}"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    return re.compile(rf"(?P<whole>[0-9]*|{grouped}{lakhs})(?:[{decimal}](?P<fraction>[0-9]*))?")


_LAYOUTS = {".": _layout(".", ","), ",": _layout(",", ".")}


@dataclass(frozen=True, slots=True)
class WrittenNumber:
    readings: dict[str, int | float]
    """The value under each decimal mark that fits: `1,234` has two, and `1,5` has one."""
    unit: str


def parse_number(text: str) -> WrittenNumber | None:
    text = text if text.isascii() else text.translate(_LOOKALIKES)
    bracketed = text.startswith("(") and text.endswith(")")
    with_parts = _DRESSED.fullmatch(text[1:-1] if bracketed else text) if len(text) <= 100 else None
    if with_parts is None:
        return None
    signs = with_parts["sign"] + with_parts["inner"] + with_parts["trailing"] + "-" * bracketed
    if len(signs) > 1:
        return None
    readings: dict[str, int | float] = {}
    for decimal, layout in _LAYOUTS.items():
        if parts := layout.fullmatch(with_parts["digits"]):
            whole = signs + (re.sub("[^0-9]", "", parts["whole"]) or "0")
            if parts["fraction"] is None and not with_parts["power"]:
                readings[decimal] = int(whole)
            else:
                readings[decimal] = float(f"{whole}.{parts['fraction'] or 0}{with_parts['power'] or ''}")
    unit = (with_parts["before"] or "") + (with_parts["after"] or "")
    return WrittenNumber(readings, unit) if readings else None


def parse_date(text: str) -> dict[str, str]:
    """The ISO text under each order of day, month and year that fits. Empty if the text is no date."""
    found = _DATE.fullmatch(text.lower())
    clock = _clock(found) if found else None
    if found is None or clock is None:
        return {}
    parts = found["a"], found["b"], found["c"]
    named = not (parts[0] + parts[1]).isdigit()
    if not named and (found["mark"] != found["second"] or found["mark"] == " "):
        return {}
    # Dots without a year of two or four digits and padded neighbours are a version, such as 1.2.10.
    if not named and found["mark"] == "." and max(map(len, parts)) < 4 and min(map(len, parts)) < 2:
        return {}
    readings = {}
    for order in ORDERS:
        by_letter = dict(zip(order, parts, strict=True))
        if day := _day(by_letter["y"], by_letter["m"], by_letter["d"]):
            readings[order] = day + clock
    if len(parts[0]) == 4 or named:
        # These forms read one way wherever they are written.
        return dict.fromkeys(ORDERS, next(iter(readings.values()))) if readings else {}
    if len(readings) > 1 and found["mark"] != "-":
        readings.pop("ymd", None)
    return readings


def all_iso(texts: Collection[str]) -> bool:
    """Whether the texts can stay as they are: ISO, and with one mark before the time, so that they sort."""
    return all(map(_ISO.fullmatch, texts)) and len({text[10:11] for text in texts} - {""}) <= 1


def duration_texts(durations: Collection[timedelta]) -> dict[timedelta, str]:
    """Each duration as hours, minutes and seconds. The hours are padded to one width, so that they sort."""
    hour = timedelta(hours=1)
    width = len(str(max(map(abs, durations)) // hour))
    return {
        one: f"{'-' * (one.days < 0)}{abs(one) // hour:0{width}}{str(abs(one) % hour)[1:]}"
        for one in durations
    }


def iso_text(moment: date | time) -> str:
    return moment.isoformat(" ") if isinstance(moment, datetime) else moment.isoformat()


def _day(year: str, month: str, day: str) -> str | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    try:
        # Two digits stand for 1969 to 2068, as in POSIX.
        century = 0 if len(year) == 4 else 1900 if int(year) >= 69 else 2000
        return date(century + int(year), int(_MONTH_NUMBERS.get(month, month)), int(day)).isoformat()
    except ValueError:
        return None


def _clock(found: re.Match[str]) -> str | None:
    if found["hour"] is None:
        return ""
    hour = int(found["hour"])
    if found["half"]:
        hour = hour % 12 + (12 if found["half"] == "pm" else 0)
    if hour > 23 or int(found["minute"]) > 59:
        return None
    zone = found["zone"] or ""
    if zone:
        digits = "+0000" if zone in ("z", "utc") else zone.replace(":", "").ljust(5, "0")
        zone = f"{digits[:3]}:{digits[3:]}"
    part = (found["part"] or "").rstrip("0").rstrip(".")
    return f" {hour:02}:{found['minute']}:{found['seconds'] or '00'}{part}{zone}"
