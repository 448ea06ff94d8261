"""A suite's own judges: the functions that tasks name as `check: file.py:function`."""

from codemode_tasks.checks.running import CheckFailed, Checks

__all__ = ["CheckFailed", "Checks"]
