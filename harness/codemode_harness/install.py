"""Which distribution is installed, and which extra of the slim one a feature needs."""

import shlex
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib.util import find_spec

from codemode_harness.errors import UsageError

WHOLE = "codemode-harness"
SLIM = "codemode-harness-slim"
EXTRAS = {
    "serve": (
        "aiohttp dateutil dotenv filelock genai_prices httpx2 jinja2 jsonschema_rs markdown_it markupsafe "
        "mcp psutil pygments pyjson5 rich sqlglot starlette text_to_num typer uvicorn yaml yarl"
    ),
    "shop": "numpy",
    "compare": "huggingface_hub ollama tokenizers",
    "hosted": "pydantic_ai",
    "local": "gguf ml_dtypes safetensors xllamacpp",
    "tables": "duckdb openpyxl",
    "openapi": "fastmcp",
    "docker": "docker",
    "monty": "pydantic_monty",
    "smolagents": "smolagents",
    "fastmcp": "fastmcp pydantic_monty",
}
"""The modules that each extra in slim/pyproject.toml adds."""


def own_version() -> str:
    from importlib.metadata import version  # It is slow to import, and `--help` needs none of it.

    return version(SLIM if _is_slim() else WHOLE)


def require(extra: str) -> None:
    """Refuse now a job that would find its extra missing in a child process, or after money was spent."""
    if not all(map(find_spec, EXTRAS[extra].split())) and _is_slim():
        raise _lacking(extra)


@contextmanager
def naming_extras() -> Iterator[None]:
    """Turn a failed import into the error that names its extra, where one would mend it."""
    try:
        yield
    except ModuleNotFoundError as error:
        module = (error.name or "").partition(".")[0]
        extra = next((name for name, modules in EXTRAS.items() if module in modules.split()), None)
        if extra is None or not _is_slim():
            raise
        raise _lacking(extra) from None


def _is_slim() -> bool:
    from importlib.metadata import distributions

    return any(distributions(name=SLIM))


def _lacking(extra: str) -> UsageError:
    # Another Python's pip wouldn't find us installed, and would look for the name in an index.
    pip, uv = [sys.executable, "-m", "pip", "install"], ["uv", "pip", "install", "--python", sys.executable]
    command = shlex.join([*(pip if find_spec("pip") else uv), f"{SLIM}[{extra}]"])
    return UsageError(f"This needs the extra `{extra}`, which the slim install lacks. Add it: {command}")
