"""Quoting a block's lines in an error."""


def source_lines(code: str) -> list[str]:
    """Split into lines as Python's parser does. `splitlines` would also split at form feeds."""
    return code.replace("\r\n", "\n").replace("\r", "\n").split("\n")


def quote_line(lines: list[str], number: int) -> str:
    text = lines[number - 1].strip() if 0 < number <= len(lines) else ""
    return text if len(text) <= 200 else f"{text[:200]}..."
