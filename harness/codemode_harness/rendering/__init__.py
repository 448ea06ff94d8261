"""One tool, shown two ways that say the same: a definition for function calling, and a Python stub."""

from codemode_harness.rendering.definitions import definition
from codemode_harness.rendering.python import parameter_order, stubs, type_names
from codemode_harness.rendering.renaming import Renamed, rename

__all__ = ["Renamed", "definition", "parameter_order", "rename", "stubs", "type_names"]
