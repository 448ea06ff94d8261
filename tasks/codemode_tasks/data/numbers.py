"""Numbers as people write them: with a decimal comma, thousands marks, a currency or a percent sign."""

import re
from dataclasses import dataclass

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


def _layout(decimal: str, thousands: str) -> re.Pattern[str]:
    grouped = rf"[1-9][0-9]{{0,2}}(?P<mark>[{thousands}' ])(?:[0-9]{{3}}(?P=mark))*[0-9]{{3}}"
    lakhs = r"|[1-9][0-9]?(?:,[0-9]{2})+,[0-9]{3}" if thousands == "," else ""
    return re.compile(rf"(?P<whole>[0-9]*|{grouped}{lakhs})(?:[{decimal}](?P<fraction>[0-9]*))?")


_LAYOUTS = {".": _layout(".", ","), ",": _layout(",", ".")}


@dataclass(frozen=True, slots=True)
class Written:
    readings: dict[str, int | float]
    """The value under each decimal mark that fits: `1,234` has two, and `1,5` has one."""
    unit: str


def parse_number(text: str) -> Written | None:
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
    return Written(readings, (with_parts["before"] or "") + (with_parts["after"] or "")) if readings else None
