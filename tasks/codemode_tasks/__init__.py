"""Suites, with their data, tools and tasks, and the scorer that judges answers."""
