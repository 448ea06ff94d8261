"""A suite: its keys, its tasks and their plans, and how it is put together from a file."""
