"""What all of the harness's pages share: one layout and look, and one way in for other people's text."""

import base64
import hashlib
import re
from functools import cache, lru_cache
from typing import Any

import jinja2
from markupsafe import Markup, escape
from pygments import highlight
from pygments.formatters.html import HtmlFormatter
from pygments.lexers.python import PythonLexer

from codemode_harness.report import palette
from codemode_harness.report.fitting import fit
from codemode_harness.results import wording
from codemode_harness.words import printable

_LEXER = PythonLexer(stripnl=False, ensurenl=False)
_FORMATTER: "HtmlFormatter[str]" = HtmlFormatter(nowrap=True)


def render(template: str, /, *, package: str = "codemode_harness.report", **context: Any) -> str:
    """The template is in `package`'s templates folder. It extends base.html, and may import parts.html."""
    return _environment(package).get_template(template).render(context)


@cache
def _environment(package: str) -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader([jinja2.PackageLoader(name) for name in (package, __package__)]),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals |= {"palette": palette, "fit": fit}
    environment.filters |= {"python": _python, "prose": _prose, "sha256": _sha256}
    return environment


def _visible(value: Any) -> Any:
    """A character that reorders text, or can't be encoded, is shown as its escape."""
    return printable(value) if isinstance(value, str) and not isinstance(value, Markup) else value


@lru_cache(maxsize=4096)
def _python(code: str) -> Markup:
    return Markup(highlight(printable(code), _LEXER, _FORMATTER).rstrip("\n"))


def _prose(text: str) -> Markup:
    """The harness's sentences put names in backticks, and a flag shouldn't break at its dashes."""
    named = re.sub(wording.QUOTED_NAME, r"<code>\1</code>", str(escape(printable(text))))
    return Markup(re.sub(r"\(--[a-z-]{1,24}\)", r'<span class="flag">\g<0></span>', named))


def _sha256(script: str) -> str:
    return base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
