"""The suites that ship with the package."""

from pathlib import Path

FOLDER = Path(__file__).parent
SUITES = ("shop", "refunds")
DEFAULT_TASKS = 3
"""About five minutes on the embedded model."""
