"""What a model can reach: the allowlist, and the checks that every tool call passes."""
