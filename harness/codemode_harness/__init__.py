"""Measure whether an agent should call tools from a list or write code against them.

The names here are the public ones. The modules beneath may change in any release.
"""

from codemode_harness.api import compare
from codemode_harness.errors import RunError, UsageError
from codemode_harness.summary import Summary

__all__ = ["RunError", "Summary", "UsageError", "compare"]
