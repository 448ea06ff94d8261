"""Limits on users' own tools, set well above what real ones need."""

import re

from codemode_tasks.errors import ResultUnpassed, SuiteError

MAX_TOOLS = 2_000
MAX_RESULT_BYTES = 30_000_000
"""As JSON. It is below the sandboxes' limit on a message, so a result reaches every mode or none."""
MAX_ERROR_CHARACTERS = 2_000
START_SECONDS = 60.0


def check_tool_count(count: int, source: str) -> None:
    if count > MAX_TOOLS:
        raise SuiteError(f"{source} offers more than {MAX_TOOLS:,} tools, which is the limit. Offer fewer.")


def check_result_size(size: int) -> None:
    if size > MAX_RESULT_BYTES:
        raise ResultUnpassed(
            f"The result is {size:,} bytes, and the limit is {MAX_RESULT_BYTES:,}. Ask for less."
        )


def shortened(error: str) -> str:
    text = error
    if len(error) > MAX_ERROR_CHARACTERS:
        # Never within a word, since the start of a key wouldn't be recognised and hidden.
        kept = re.sub(r"(?<![\w+/=.%-])[\w+/=.%-]{1,300}\Z", "", error[:MAX_ERROR_CHARACTERS])
        text = f"{kept} [{len(error) - len(kept):,} more characters]"
    return text.encode(errors="backslashreplace").decode()
