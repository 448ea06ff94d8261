"""Reads an agent's production logs as conversations, whatever wrote them. Start at `reading.py`."""
