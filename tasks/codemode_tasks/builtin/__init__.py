"""The suites that ship with the package."""

from pathlib import Path

FOLDER = Path(__file__).parent
SUITES = ("shop", "refunds", "intro")
SHOP_SHAPES = ("endpoints", "task-shaped")
DEFAULT_TASKS = 3
"""The tasks of a first look, which is a built-in suite with no count given."""
