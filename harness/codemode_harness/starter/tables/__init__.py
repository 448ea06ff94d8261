"""Drafts questions about tables, each with its SQL and its plan for the built-in table tools."""
