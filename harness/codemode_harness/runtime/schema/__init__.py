"""One tool, shown two ways: its source's definition for function calling, and a Python stub."""

from codemode_harness.runtime.schema.definitions import Renamed, definition, rename
from codemode_harness.runtime.schema.python import parameter_order, stubs, type_names

__all__ = ["Renamed", "definition", "parameter_order", "rename", "stubs", "type_names"]
