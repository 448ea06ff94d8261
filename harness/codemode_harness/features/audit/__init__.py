"""Evidence for a security review: what code can reach, and whether the guards hold."""
