"""The suites that ship with the package."""

from pathlib import Path

FOLDER = Path(__file__).parent
SUITES = ("shop", "refunds")
SHOP_SHAPES = ("endpoints", "task-shaped")
DEFAULT_TASKS = 3
"""The tasks of a first look: about five minutes on the embedded model."""
