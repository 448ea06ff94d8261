"""A suite's tables, and the files that they come from."""
