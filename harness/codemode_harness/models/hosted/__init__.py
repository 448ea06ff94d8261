"""Hosted vendors, reached through pydantic-ai."""
