"""The `monty` sandbox: Pydantic's interpreter of a subset of Python, in a process of its own."""
