"""The standard modules that code may import."""

NAMED_MODULES = (
    *("base64", "calendar", "collections", "csv", "dataclasses", "datetime", "decimal", "difflib"),
    *("functools", "hashlib", "heapq", "html", "io", "itertools", "json", "math", "operator", "random", "re"),
    *("statistics", "string", "textwrap", "time", "typing", "urllib.parse", "uuid", "zoneinfo"),
)
"""The modules that a prompt lists. Each costs tokens in every request, so rarer ones go unmentioned."""

PURE_MODULES = (
    *NAMED_MODULES,
    *("abc", "ast", "binascii", "bisect", "concurrent.futures", "contextlib", "copy", "email.utils", "enum"),
    *("fnmatch", "fractions", "graphlib", "hmac", "ipaddress", "numbers", "pprint", "secrets", "struct"),
    *("tomllib", "traceback", "types", "unicodedata", "xml.etree.ElementTree"),
)

IMPORTABLE = frozenset(
    {
        *PURE_MODULES,
        *("concurrent", "email", "urllib", "xml", "xml.etree"),
        *("__future__", "collections.abc", "html.entities", "html.parser", "json.decoder"),
    }
)
