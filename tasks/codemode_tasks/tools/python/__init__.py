"""Python functions as tools. All that the worker imports runs on Python 3.10, with no package installed."""
