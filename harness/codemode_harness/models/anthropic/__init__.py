"""`anthropic/`: the Messages API."""
